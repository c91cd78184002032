"""Widens packed fp4, and fp4 or fp8 that has a power-of-two scale; and narrows to those.

A scale is an E8M0 code: an `i8`, or the exponent field of a bf16. The hardware applies one scale to a group
of values, so a group whose scales are not known to be equal is widened first and then multiplied.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from xdsl.ir import Operation, SSAValue

from amdgl.dialects import amdg, ttg
from amdgl.dialects.queries import element_type, error, layout_of
from amdgl.layouts import DistributedLayout
from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.values import F32, I8, I16, I32, Value
from amdgl.lowering.compute import fp8
from amdgl.lowering.compute.casts import narrow_exactly, resize_float
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.types import scalar_type

_FP4_AS_E5M2 = 0x46444240, 0x3E3C3800
"""The codes of 6, 4, 3, 2 and of 1.5, 1, 0.5, 0: a table that a byte permute reads."""
_UPPER_HALF_WAVE = 4


def _decode_fp4(ctx: Context, packed: Sequence[Value], wanted: ir.Type) -> list[Value]:
    """Two exact values a byte, low half first."""
    build = ctx.build

    def by_hardware(group: list[Value]) -> list[Value]:
        return fp8.widen_scaled(build, ctx.target, group, "fp4", wanted, build.i32(fp8.UNIT_SCALE))

    def by_table(group: list[Value]) -> list[Value]:
        word, halves = build.pack(group, I32), []
        for shift in (0, 4):
            magnitudes = fp8.permute_bytes(
                build, *_FP4_AS_E5M2, build.and_(build.lshr(word, shift), 0x07070707)
            )
            signs = build.and_(build.shl(word, 4 - shift), 0x80808080)
            halves.append(fp8.as_upper_bytes(build, build.or_(magnitudes, signs)))
        return [value for pair in zip(*halves) for value in pair]

    return fp8.in_groups(build, packed, 4, by_hardware if ctx.target.scaled_conversion_group else by_table)


def unpack_fp4(ctx: Context, packed: Sequence[Value], type: ir.Type) -> list[Value]:
    return [narrow_exactly(ctx.build, value, type) for value in _decode_fp4(ctx, packed, type)]


def _scale_code(build: Builder, scale: Value) -> Value:
    if scale.type == I8:
        return build.zext(scale, I32)
    return build.and_(build.lshr(build.zext(build.bitcast(scale, I16), I32), 7), 0xFF)


def _scale_factor(build: Builder, scale: Value) -> Value:
    """Code 0 is 2^-127 and code 255 a NaN. Only these two have the top bit of the mantissa set."""
    code = _scale_code(build, scale)
    is_extreme = build.icmp("ugt", build.sub(code, 1), 253)
    return build.bitcast(build.or_(build.shl(code, 23), build.select(is_extreme, build.i32(1 << 22), 0)), F32)


def _widen_and_scale(
    ctx: Context, codes: Sequence[Value], format: fp8.Fp8Format | None, scales: Sequence[Value], op: Any
) -> list[Value]:
    """`scales` has one for each result. Without a format, the codes are packed fp4."""
    build, target, type = ctx.build, ctx.target, scalar_type(op.output.type)
    per_byte, group_bytes = (1, target.scaled_conversion_group or 4) if format else (2, 4)
    halves_agree = target.scaled_conversion_group < 8 or not layout_of(op.scale.type).lane[_UPPER_HALF_WAVE]
    results = []
    for start in range(0, len(codes), group_bytes):
        group = codes[start : start + group_bytes]
        group_scales = scales[start * per_byte : (start + group_bytes) * per_byte]
        if (
            target.scaled_conversion_group
            and halves_agree
            and len(group) == group_bytes
            and len(set(group_scales)) == 1
        ):
            code = _scale_code(build, group_scales[0])
            results += fp8.widen_scaled(build, target, group, format.suffix if format else "fp4", type, code)
            continue
        values = fp8.decode(build, target, group, format, F32) if format else _decode_fp4(ctx, group, F32)
        for value, scale in zip(values, group_scales):
            product = build.fmul(resize_float(build, value, F32), _scale_factor(build, scale), contract=False)
            results.append(narrow_exactly(build, product, type))
    return results


def _coarsened(layout: DistributedLayout, shape: tuple[int, ...], indices: Sequence[int]) -> tuple[int, ...]:
    """The flat indices in a smaller shape, each of whose elements stands for a block of the layout's."""
    results = []
    for index in indices:
        flat = 0
        for coordinate, fine, coarse in zip(layout.coordinates(index), layout.shape, shape):
            flat = flat * coarse + coordinate * coarse // fine
        results.append(flat)
    return tuple(results)


def _registers_of(op: Operation, wide: SSAValue, coarse: SSAValue, role: str) -> tuple[int, ...]:
    """For each register of `wide`, the register of `coarse` that holds its byte or its scale."""
    fine, layout = layout_of(wide.type), layout_of(coarse.type)
    registers = layout.registers_holding(_coarsened(fine, layout.shape, fine.register))
    if registers is None or _coarsened(fine, layout.shape, fine.thread) != layout.thread:
        raise error(
            op, f"each thread must hold the {role} of its own values; convert the layout of the {role} first"
        )
    return registers


def _nibble_places(op: Any, wide: SSAValue, packed: SSAValue) -> list[int]:
    """For each register of `wide`, its place among the values that the bytes of `packed` hold."""
    layout = layout_of(wide.type)
    coordinates = layout.along(layout.register_indices, op.axis)
    if any(step & 1 for step in layout.along(layout.thread, op.axis)):
        raise error(op, "a thread must hold both values of each byte; use a layout with pairs along the axis")
    return [
        2 * register + coordinate % 2
        for register, coordinate in zip(_registers_of(op, wide, packed, "bytes"), coordinates)
    ]


@lowers(ttg.Fp4ToFpOp)
def lower_fp4_to_fp(ctx: Context, op: ttg.Fp4ToFpOp) -> None:
    values = unpack_fp4(ctx, ctx[op.src], scalar_type(op.result.type))
    ctx[op.result] = [values[place] for place in _nibble_places(op, op.result, op.src)]


@lowers(amdg.ScaledUpcastFp4Op)
def lower_scaled_upcast_fp4(ctx: Context, op: amdg.ScaledUpcastFp4Op) -> None:
    places = _nibble_places(op, op.output, op.input)
    scales = [ctx[op.scale][0]] * (2 * len(ctx[op.input]))
    for place, register in zip(places, _registers_of(op, op.output, op.scale, "scale")):
        scales[place] = ctx[op.scale][register]
    values = _widen_and_scale(ctx, ctx[op.input], None, scales, op)
    ctx[op.output] = [values[place] for place in places]


@lowers(amdg.ScaledUpcastFp8Op)
def lower_scaled_upcast_fp8(ctx: Context, op: amdg.ScaledUpcastFp8Op) -> None:
    format = fp8.FP8_FORMATS[element_type(op.input.type).name]
    ctx[op.output] = _widen_and_scale(ctx, ctx[op.input], format, ctx[op.scale], op)


def _divided_by_scales(ctx: Context, op: Any) -> list[Value]:
    """The input as f32s. A quotient is exact, unless it is far outside the range of any narrow format."""
    ctx.require(ctx.target.scaled_conversion_group > 0, op)
    build, quotients = ctx.build, []
    for value, register in zip(ctx[op.input], _registers_of(op, op.input, op.scale, "scale")):
        # Code 254 - n stands for the reciprocal of code n; 255, the NaN, wraps to itself.
        reciprocal = _scale_factor(build, build.sub(build.const(I8, 254), ctx[op.scale][register]))
        quotients.append(build.fmul(resize_float(build, value, F32), reciprocal, contract=False))
    return quotients


@lowers(amdg.ScaledDowncastFp8Op)
def lower_scaled_downcast_fp8(ctx: Context, op: amdg.ScaledDowncastFp8Op) -> None:
    format = fp8.FP8_FORMATS[element_type(op.output.type).name]
    ctx[op.output] = fp8.encode(ctx.build, ctx.target, _divided_by_scales(ctx, op), format)


@lowers(amdg.ScaledDowncastFp4Op)
def lower_scaled_downcast_fp4(ctx: Context, op: amdg.ScaledDowncastFp4Op) -> None:
    """The format has no infinity, so the hardware always saturates."""
    build, one = ctx.build, ctx.build.const(F32, 1)

    def encode(eight: list[Value]) -> list[Value]:
        if ctx.target.scaled_conversion_group == 8:
            word = build.intrinsic(
                "llvm.amdgcn.cvt.scalef32.pk8.fp4.f32", I32, build.vector(eight), one, pure=True
            )
        else:
            name, word = "llvm.amdgcn.cvt.scalef32.pk.fp4.f32", build.i32(0)
            for byte in range(4):
                word = build.intrinsic(name, I32, word, *eight[2 * byte : 2 * byte + 2], one, byte, pure=True)
        return build.unpack(word, I8)

    by_place = dict(zip(_nibble_places(op, op.input, op.output), _divided_by_scales(ctx, op)))
    ctx[op.output] = fp8.in_groups(build, [by_place[place] for place in sorted(by_place)], 8, encode)
