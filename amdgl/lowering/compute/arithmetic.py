"""Elementwise arithmetic. An op is computed once for each distinct set of operands, so a splat costs one."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from llvmlite import ir
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, OpResult

from amdgl.dialects import arith, scf, tt
from amdgl.dialects.loop_hints import UNPACKED_F32
from amdgl.dialects.queries import ancestors, bit_width, element_type, error
from amdgl.dialects.types import pointee_bytes
from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.integers import is_nonnegative
from amdgl.lowering.builder.values import F16, F32, I32, Value, bits_of
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.control_flow import bind, evaluate_region
from amdgl.lowering.types import scalar_type

Compute = Callable[..., Value]

_COMPARISONS_A_DIFFERENCE = 4


def map_registers(compute: Compute, operands: Sequence[Sequence[Value]]) -> list[Value]:
    """`compute` of the operands of each register."""
    rows = list(zip(*operands, strict=True))
    results = {row: compute(*row) for row in dict.fromkeys(rows)}
    return [results[row] for row in rows]


def map_op(ctx: Context, op: Operation, compute: Compute) -> None:
    ctx[op.results[0]] = map_registers(compute, [ctx[operand] for operand in op.operands])


def _intrinsic(name: str) -> Compute:
    return lambda build, *operands: build.intrinsic(f"llvm.{name}", operands[0].type, *operands, pure=True)


def _extreme(name: str) -> Compute:
    def compute(build: Builder, left: Value, right: Value) -> Value:
        less = build.icmp(f"{name[0]}lt", left, right)
        if less.constant is not None:
            return left if bool(less.constant) == name.endswith("min") else right
        result = _intrinsic(name)(build, left, right)
        result.possible_bits &= left.possible_bits | right.possible_bits
        if name == "smax" and (is_nonnegative(left) or is_nonnegative(right)):
            result.possible_bits &= (1 << left.type.width - 1) - 1
        return result

    return compute


def _multiply_high(build: Builder, left: Value, right: Value) -> Value:
    # Built without folding, which would split the product that LLVM matches to one instruction.
    wide = ir.IntType(2 * left.type.width)
    product = build.binary("mul", build.cast("zext", left, wide), build.cast("zext", right, wide))
    return build.cast("trunc", build.binary("lshr", product, build.const(wide, left.type.width)), left.type)


def _rounded_quotient(build: Builder, left: Value, right: Value, up: bool) -> Value:
    inexact = build.icmp("ne", build.srem(left, right), 0)
    truncated_the_other_way = build.icmp("sge" if up else "slt", build.xor(left, right), 0)
    correction = build.zext(build.and_(inexact, truncated_the_other_way), left.type)
    return (build.add if up else build.sub)(build.sdiv(left, right), correction)


def _unsigned_ceiling(build: Builder, left: Value, right: Value) -> Value:
    inexact = build.icmp("ne", build.urem(left, right), 0)
    return build.add(build.udiv(left, right), build.zext(inexact, left.type))


_INTEGER_OPS: dict[type[Operation], Compute] = {
    arith.AddIOp: Builder.add,
    arith.SubIOp: Builder.sub,
    arith.MulIOp: Builder.mul,
    arith.CeilDivSIOp: partial(_rounded_quotient, up=True),
    arith.FloorDivSIOp: partial(_rounded_quotient, up=False),
    arith.CeilDivUIOp: _unsigned_ceiling,
    arith.AndIOp: Builder.and_,
    arith.OrIOp: Builder.or_,
    arith.XOrIOp: Builder.xor,
    arith.ShLIOp: Builder.shl,
    arith.ShRSIOp: Builder.ashr,
    arith.ShRUIOp: Builder.lshr,
    arith.MinSIOp: _extreme("smin"),
    arith.MinUIOp: _extreme("umin"),
    arith.MaxSIOp: _extreme("smax"),
    arith.MaxUIOp: _extreme("umax"),
    tt.MulhiUIOp: _multiply_high,
}

_FLOAT_OPS: dict[type[Operation], Compute] = {
    arith.AddFOp: Builder.fadd,
    arith.SubFOp: Builder.fsub,
    arith.MulFOp: Builder.fmul,
    arith.DivFOp: Builder.fdiv,
    tt.PreciseDivFOp: Builder.fdiv,
    tt.ApproxDivFOp: lambda build, left, right: build.binary("fdiv afn", left, right),
    arith.RemFOp: lambda build, left, right: build.binary("frem", left, right),
    arith.NegFOp: Builder.fneg,
    arith.MinNumFOp: _intrinsic("minnum"),
    arith.MaxNumFOp: _intrinsic("maxnum"),
    arith.MinimumFOp: _intrinsic("minimum"),
    arith.MaximumFOp: _intrinsic("maximum"),
}
_HAVE_PACKED_FORMS = (arith.AddFOp, arith.SubFOp, arith.MulFOp)


@lowers(*_INTEGER_OPS)
def lower_integer_op(ctx: Context, op: Operation) -> None:
    map_op(ctx, op, partial(_INTEGER_OPS[type(op)], ctx.build))


def _require_arithmetic_type(op: Operation) -> None:
    if bit_width(operand := op.operands[0].type) < 16:
        raise error(op, f"'{op.name}' cannot compute in {element_type(operand)}; convert to f16 or f32 first")


def packed_types(op: Operation) -> tuple[ir.Type, ...]:
    """The floats of which one instruction should take two here."""
    return (F16,) if any(UNPACKED_F32 in each.attributes for each in ancestors(op)) else (F16, F32)


@lowers(*_FLOAT_OPS)
def lower_float_op(ctx: Context, op: Operation) -> None:
    _require_arithmetic_type(op)
    build, compute = ctx.build, partial(_FLOAT_OPS[type(op)], ctx.build)
    operands = [ctx[operand] for operand in op.operands]
    first_rows = set(islice(zip(*operands), 2))
    if (
        isinstance(op, _HAVE_PACKED_FORMS)
        and operands[0][0].type in packed_types(op)
        and len(first_rows) == 2
    ):
        pairs = [[build.vector(pair) for pair in zip(values[::2], values[1::2])] for values in operands]
        ctx[op.results[0]] = [each for pair in map_registers(compute, pairs) for each in build.elements(pair)]
    else:
        map_op(ctx, op, compute)


@lowers(tt.ClampFOp)
def lower_clamp(ctx: Context, op: tt.ClampFOp) -> None:
    _require_arithmetic_type(op)
    names = ("minimum", "maximum") if op.propagate_nan == "all" else ("minnum", "maxnum")
    least, most = (partial(_intrinsic(name), ctx.build) for name in names)
    map_op(ctx, op, lambda value, low, high: least(most(value, low), high))


@lowers(arith.CmpIOp)
def lower_integer_comparison(ctx: Context, op: arith.CmpIOp) -> None:
    build, pairs = ctx.build, dict.fromkeys(zip(ctx[op.lhs], ctx[op.rhs]))
    if op.sign == "s" and ctx[op.lhs][0].type == I32 and len(pairs) >= _COMPARISONS_A_DIFFERENCE:
        bases = {tuple(build.split_disjoint(each)[0] for each in pair) for pair in pairs}
        is_constant = any(base.is_constant for pair in bases for base in pair)
        if len(pairs) >= _COMPARISONS_A_DIFFERENCE * len(bases) and not is_constant:
            map_op(ctx, op, partial(_compare_with_difference, build, op.predicate))
            return
    map_op(ctx, op, partial(build.icmp, op.predicate))


def _compare_with_difference(build: Builder, predicate: str, left: Value, right: Value) -> Value:
    """`x + a < y + b` as `a - b < y - x`, so that a mask takes no addition and no register for each element.

    Neither sum can wrap, and saturation leaves the difference on its side of any small constant.
    """
    (x, a), (y, b) = build.split_disjoint(left), build.split_disjoint(right)
    if max(a, b) >= 1 << 30:
        return build.icmp(predicate, left, right)
    return build.icmp(predicate, a - b, build.intrinsic("llvm.ssub.sat", I32, y, x, pure=True))


@lowers(arith.CmpFOp)
def lower_float_comparison(ctx: Context, op: arith.CmpFOp) -> None:
    _require_arithmetic_type(op)
    map_op(ctx, op, partial(ctx.build.fcmp, op.predicate))


def _is_already_selected(op: arith.SelectOp) -> bool:
    """Whether an `scf.if` has made the same choice, as in the epilogue of a loop that Triton pipelined."""
    chosen = op.true_value
    if not isinstance(chosen, OpResult) or not isinstance(branch := chosen.op, scf.IfOp):
        return False
    otherwise: Any = branch.else_region.block.last_op
    return branch.condition is op.condition and otherwise.operands[chosen.index] is op.false_value


@lowers(arith.SelectOp)
def lower_select(ctx: Context, op: arith.SelectOp) -> None:
    conditions, chosen, otherwise = (ctx[operand] for operand in op.operands)
    if _is_already_selected(op):
        ctx[op.result] = chosen
        return
    if len(conditions) == 1:
        conditions = conditions * len(chosen)
    count = 32 // bits_of(chosen[0].type) if isinstance(op.result.type, TensorType) else 0
    runs = [slice(start, start + count) for start in range(0, len(chosen), count)] if count in (2, 4) else []
    if runs and len(chosen) >= count and all(len(set(conditions[run])) == 1 for run in runs):
        feeds_dots = all(isinstance(use.operation, tt.Dot) for use in op.result.uses)
        words = (
            ctx.build.select_word(conditions[run.start], chosen[run], otherwise[run], feeds_dots)
            for run in runs
        )
        ctx[op.result] = [each for word in words for each in word]
    else:
        ctx[op.result] = map_registers(ctx.build.select, [conditions, chosen, otherwise])


@lowers(arith.ExtSIOp, arith.IndexCastOp, arith.ExtUIOp, arith.IndexCastUIOp, arith.TruncIOp)
def lower_resize(ctx: Context, op: arith.CastOp) -> None:
    resize = ctx.build.sext if isinstance(op, arith.ExtSIOp | arith.IndexCastOp) else ctx.build.zext
    map_op(ctx, op, partial(resize, type=scalar_type(op.result.type)))


@lowers(arith.BitcastOp, tt.BitcastOp, tt.IntToPtrOp, tt.PtrToIntOp)
def lower_bitcast(ctx: Context, op: Operation) -> None:
    source, result = scalar_type(op.operands[0].type), scalar_type(op.results[0].type)
    if bits_of(source) != bits_of(result):
        raise error(op, f"'{op.name}' cannot turn {bits_of(source)} bits into {bits_of(result)}")
    map_op(ctx, op, partial(ctx.build.bitcast, type=result))


@lowers(tt.AddPtrOp)
def lower_add_pointer(ctx: Context, op: tt.AddPtrOp) -> None:
    map_op(ctx, op, partial(ctx.build.advance, element_bytes=pointee_bytes(op.ptr.type)))


@lowers(tt.MapElementwiseOp)
def lower_map(ctx: Context, op: tt.MapElementwiseOp) -> None:
    """The region takes `pack` registers of each operand in turn, and yields as many of each result."""
    operands = [ctx[source] for source in op.srcs]
    if len(operands[0]) % op.pack:
        raise error(op, f"a thread holds {len(operands[0])} elements, which is no multiple of {op.pack}")
    results: list[list[Value]] = [[] for _ in op.results]
    for start in range(0, len(operands[0]), op.pack):
        packs = [value for values in operands for value in values[start : start + op.pack]]
        bind(ctx, op.scalar_op.blocks[0].args, packs)
        for index, value in enumerate(evaluate_region(ctx, op.scalar_op)):
            results[index // op.pack].append(value)
    for result, values in zip(op.results, results):
        ctx[result] = values
