"""Every cast with a float on either side.

A cast between floats rounds once: any step on the way is exact, or rounds to odd.
"""

from collections.abc import Sequence
from functools import partial

from llvmlite import ir
from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, Operation

from amdgl.diagnostics import CompileError
from amdgl.dialects import arith, tt
from amdgl.dialects.queries import element_type
from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.values import BF16, F16, F32, F64, I16, I32, Value, bits_of, is_float, vector_type
from amdgl.lowering.compute import fp8
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.types import scalar_type


def resize_float(build: Builder, value: Value, type: ir.Type) -> Value:
    """Convert between f16, bf16, f32 and f64, rounding to nearest even."""
    if value.type == type:
        return value
    if value.constant is not None and value.type != F64:
        return build.const(type, value.constant)
    if bits_of(value.type) == bits_of(type):
        value = resize_float(build, value, F32)
    if value.type == F64 and type != F32:
        value = _round_to_odd(build, value)
    resized = build.cast("fpext" if bits_of(value.type) < bits_of(type) else "fptrunc", value, type)
    resized.may_signal &= value.type != BF16
    return resized


def _chop_to_f32(build: Builder, value: Value) -> Value:
    nearest = build.cast("fptrunc", value, F32)
    widened, exact = (
        build.intrinsic("llvm.fabs", F64, each, pure=True)
        for each in (resize_float(build, nearest, F64), value)
    )
    overshot = build.zext(build.fcmp("ogt", widened, exact), I32)
    return build.bitcast(build.sub(build.bitcast(nearest, I32), overshot), F32)


def _round_to_odd(build: Builder, value: Value) -> Value:
    """An f32 that any narrower format rounds just as it would round the f64."""
    chopped = _chop_to_f32(build, value)
    inexact = build.zext(build.fcmp("one", resize_float(build, chopped, F64), value), I32)
    return build.bitcast(build.or_(build.bitcast(chopped, I32), inexact), F32)


def upper_half(build: Builder, value: Value) -> Value:
    """The bf16 in an f32's upper half."""
    return build.bitcast(build.trunc(build.lshr(build.bitcast(value, I32), 16), I16), BF16)


def _round_to_bf16(build: Builder, pair: Sequence[Value]) -> list[Value]:
    """Two f32s, to nearest even. LLVM's own way takes a further instruction each, to keep a NaN's payload."""
    if all(each.is_constant for each in pair):
        return [resize_float(build, each, BF16) for each in pair]

    def rounded(value: Value) -> Value:
        bits = build.bitcast(value, I32)
        total = build.add(build.add(bits, build.and_(build.lshr(bits, 16), 1)), 0x7FFF)
        return build.select(build.fcmp("uno", value, value), 0x7FFF0000, total)

    low, high = map(rounded, pair)
    return build.unpack(build.permute(low, high, [2, 3, 6, 7]), BF16)


def narrow_exactly(build: Builder, value: Value, type: ir.Type) -> Value:
    """For a value with few significant bits, which a bf16 holds without rounding."""
    if type == BF16 and value.type != BF16:
        return upper_half(build, resize_float(build, value, F32))
    return resize_float(build, value, type)


def _chop(build: Builder, values: Sequence[Value], type: ir.Type) -> list[Value]:
    """Narrow, rounding toward zero."""

    def to_f16(pair: list[Value]) -> list[Value]:
        return build.elements(build.intrinsic("llvm.amdgcn.cvt.pkrtz", vector_type(F16, 2), *pair, pure=True))

    singles = [
        _chop_to_f32(build, each) if each.type == F64 else resize_float(build, each, F32) for each in values
    ]
    if type == F16:
        return fp8.in_groups(build, singles, 2, to_f16)
    if type == BF16:  # the upper half of a signalling NaN can read as infinity
        return [upper_half(build, _quieted(build, each)) for each in singles]
    return singles


def _quieted(build: Builder, value: Value) -> Value:
    if not value.may_signal:
        return value
    return build.select(build.fcmp("uno", value, value), build.const(F32, float("nan")), value)


def _format_of(type: Attribute) -> fp8.Fp8Format | None:
    if type.name not in fp8.FP8_FORMATS and not is_float(scalar_type(type)):
        raise CompileError(
            f"there is no conversion to or from {type}; use f16, bf16, f32, f64 or an fp8 type"
        )
    return fp8.FP8_FORMATS.get(type.name)


def convert_floats(
    ctx: Context, values: Sequence[Value], source: Attribute, result: Attribute, toward_zero: bool = False
) -> list[Value]:
    """Convert between the element types of two float types, 8-bit ones included."""
    source, result = element_type(source), element_type(result)
    if source == result:
        return list(values)
    build, type = ctx.build, scalar_type(result)
    source_format, result_format = _format_of(source), _format_of(result)
    if source_format:
        values = fp8.decode(build, ctx.target, values, source_format, type)
    if result_format:
        singles = [
            _round_to_odd(build, each) if each.type == F64 else resize_float(build, each, F32)
            for each in values
        ]
        if toward_zero:
            return fp8.encode_toward_zero(build, ctx.target, singles, result_format)
        return fp8.encode(build, ctx.target, singles, result_format)
    if toward_zero and type != F64:
        return _chop(build, values, type)
    is_in_software = (source, type) == (f32, BF16) and not ctx.target.has_bf16_conversion
    if is_in_software and len(set(values[:2])) == 2:
        return fp8.in_groups(build, values, 2, partial(_round_to_bf16, build))
    if not source_format:
        return [resize_float(build, value, type) for value in values]
    widened = [narrow_exactly(build, value, type) for value in values]
    for value in widened:
        value.may_signal = False
    return widened


@lowers(arith.ExtFOp, arith.TruncFOp, tt.FpToFpOp)
def lower_float_cast(ctx: Context, op: Operation) -> None:
    (source,), (result,) = op.operands, op.results
    toward_zero = isinstance(op, tt.FpToFpOp) and op.rounding == "rtz"
    ctx[result] = convert_floats(ctx, ctx[source], source.type, result.type, toward_zero)


def _shorten_to_odd(build: Builder, value: Value, is_signed: bool) -> Value:
    """An integer that an f32 holds, and that rounds to the same bf16. It folds away for a known short one."""
    digits, kept = 24, 10  # an f32's, and two more than a bf16's
    extend = build.sext if is_signed else build.zext
    for width in range(digits, bits_of(value.type), digits - kept):
        dropped = (1 << width - kept) - 1
        fits = build.icmp("eq", extend(build.trunc(value, ir.IntType(width)), value.type), value)
        sticky = build.add(build.and_(value, dropped), dropped)
        value = build.select(fits, value, build.and_(build.or_(value, sticky), ~dropped))
    return value


@lowers(arith.SIToFPOp, arith.UIToFPOp)
def lower_integer_to_float(ctx: Context, op: Operation) -> None:
    (source,), (result,) = op.operands, op.results
    build, opcode, type = ctx.build, op.name.removeprefix("arith."), scalar_type(result.type)
    if format := _format_of(element_type(result.type)):
        ctx[result] = fp8.encode(
            build, ctx.target, [build.cast(opcode, each, F32) for each in ctx[source]], format
        )
    elif type == BF16 and bits_of(scalar_type(source.type)) <= 8:
        ctx[result] = [upper_half(build, build.cast(opcode, value, F32)) for value in ctx[source]]
    elif type == BF16:  # LLVM would round to f32 first
        shortened = [_shorten_to_odd(build, each, isinstance(op, arith.SIToFPOp)) for each in ctx[source]]
        ctx[result] = [build.cast(opcode, value, type) for value in shortened]
    else:
        ctx[result] = [build.cast(opcode, value, type) for value in ctx[source]]


@lowers(arith.FPToSIOp, arith.FPToUIOp)
def lower_float_to_integer(ctx: Context, op: Operation) -> None:
    (source,), (result,) = op.operands, op.results
    values = ctx[source]
    if format := _format_of(element_type(source.type)):
        values = fp8.decode(ctx.build, ctx.target, values, format, F32)
    ctx[result] = [
        ctx.build.cast(op.name.removeprefix("arith."), each, scalar_type(result.type)) for each in values
    ]
