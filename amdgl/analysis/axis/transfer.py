"""How each op turns its operands' axis information into its result's.

Integer arithmetic wraps, which keeps contiguity and divisibility true modulo the type's range. A step that
depends on order (division, comparison, extension) therefore uses only aligned runs, which cannot straddle the
wrap, or bounds that are proved.

There is one exception. Signed division breaks a run that starts at a negative multiple of the divisor, and
`program_id * BLOCK + range` can overflow in a vast grid. GEMMs need those runs, so where the dividend is
usually not negative, the kernel checks them as it runs: see `whole_runs`.
"""

from collections.abc import Callable

from xdsl.dialects.builtin import IntegerType, TensorType
from xdsl.ir import Operation, SSAValue

from amdgl.analysis.axis.info import USUAL_PROGRAMS, AxisInfo, power_of_two_in
from amdgl.analysis.axis.intervals import ANY, Interval, integer_bits, result_interval
from amdgl.dialects import amdg, arith, tt, ttg, ub
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.queries import constant_of, element_type
from amdgl.dialects.traits import AxisTransfer, attach, trait_of
from amdgl.dialects.types import is_pointer, pointee_bytes
from amdgl.layouts.algebra import stride as stride_of

TransferFunction = Callable[..., AxisInfo]


def transfer_of(*classes: type[Operation]) -> Callable[[TransferFunction], TransferFunction]:
    def register(function: TransferFunction) -> TransferFunction:
        attach(AxisTransfer(function), *classes)
        return function

    return register


def sizes_of(value: SSAValue) -> tuple[int, ...]:
    """The shape of a tensor. Anything else counts as one dimension of size 1."""
    return (value.type.get_shape() if isinstance(value.type, TensorType) else ()) or (1,)


def step_of(value: SSAValue) -> int:
    return pointee_bytes(value.type) if is_pointer(value.type) else 1


def unknown(value: SSAValue) -> AxisInfo:
    ones = (1,) * len(sizes_of(value))
    whole = Interval.of_type(integer_bits(value))
    return AxisInfo(ones, ones, ones, step_of(value), whole, whole, longest_run=1)


def _uniform(op: Operation, number: int) -> AxisInfo:
    signed = Interval(number, number).wrapped(integer_bits(op.results[0])).low
    return AxisInfo.uniform(sizes_of(op.results[0]), signed)


def _scattered(
    lhs: AxisInfo, rhs: AxisInfo, divisor: int, runs: Callable[[int], int] | None = None
) -> AxisInfo:
    """A result that is not contiguous. It is constant where both operands are, and over `runs(dimension)`."""
    constancy = [
        max(min(lhs.constancy[dimension], rhs.constancy[dimension]), runs(dimension) if runs else 1)
        for dimension in lhs.dimensions
    ]
    return AxisInfo.from_axes((1, divisor, run) for run in constancy)._replace(longest_run=1)


def _runs_between_multiples(counting: AxisInfo, bound: AxisInfo, dimension: int) -> int:
    """The run over which `bound` is constant and `counting` counts up without reaching a multiple of it."""
    return min(counting.aligned_run(dimension), bound.constancy[dimension], bound.common_divisor)


@transfer_of(tt.LoadOp, amdg.BufferLoadOp)
def elementwise(op: Operation, *operands: AxisInfo) -> AxisInfo:
    """Equal operands give equal results. Scalar operands are the same everywhere."""
    result = unknown(op.results[0])
    constancy = tuple(map(power_of_two_in, sizes_of(op.results[0])))
    for value, operand in zip(op.operands, operands):
        if isinstance(value.type, TensorType):
            constancy = tuple(map(min, constancy, operand.constancy))
    return result._replace(constancy=constancy)


@transfer_of(arith.ConstantOp)
def _constant(op: Operation) -> AxisInfo:
    number = constant_of(op.results[0])
    if isinstance(number, int):
        return _uniform(op, number)
    return unknown(op.results[0]) if number is None else elementwise(op)


@transfer_of(ub.PoisonOp)
def _poison(op: Operation) -> AxisInfo:
    zeros = AxisInfo.uniform(sizes_of(op.results[0]), 0)
    return unknown(op.results[0]).with_axes(map(zeros.axis, zeros.dimensions))


@transfer_of(tt.GetProgramIdOp, tt.GetNumProgramsOp, ttg.WarpIdOp)
def _index(op: Operation) -> AxisInfo:
    return unknown(op.results[0]).within(Interval(0, ANY.high), Interval(0, USUAL_PROGRAMS - 1))


@transfer_of(tt.MakeRangeOp)
def _range(op: tt.MakeRangeOp) -> AxisInfo:
    start, end = op.start, op.end
    run = power_of_two_in(end - start)
    divisor = power_of_two_in(start) if run == end - start else min(power_of_two_in(start), run)
    return AxisInfo((run,), (divisor,), (1,), longest_run=run).within(Interval(start, end - 1))


# Shapes


@transfer_of(ttg.ConvertLayoutOp, amdg.InThreadTransposeOp)
def _same(op: Operation, source: AxisInfo) -> AxisInfo:
    return source


@transfer_of(tt.SplatOp)
def _splat(op: Operation, source: AxisInfo) -> AxisInfo:
    sizes = sizes_of(op.results[0])
    return source.with_axes([(1, source.common_divisor, power_of_two_in(size)) for size in sizes])


@transfer_of(tt.ExpandDimsOp)
def _expand_dims(op: tt.ExpandDimsOp, source: AxisInfo) -> AxisInfo:
    axes = [source.axis(dimension) for dimension in source.dimensions]
    axes.insert(op.axis, (1, source.common_divisor, 1))
    return source.with_axes(axes[: len(sizes_of(op.results[0]))])


@transfer_of(tt.BroadcastOp)
def _broadcast(op: Operation, source: AxisInfo) -> AxisInfo:
    sizes = zip(sizes_of(op.operands[0]), sizes_of(op.results[0]))
    axes = [
        source.axis(dimension)
        if old == new
        else (1, source.divisibility_at(dimension, 1), power_of_two_in(new))
        for dimension, (old, new) in enumerate(sizes)
    ]
    return source.with_axes(axes)


@transfer_of(tt.TransOp)
def _trans(op: tt.TransOp, source: AxisInfo) -> AxisInfo:
    return source.with_axes([source.axis(dimension) for dimension in op.order])


def _strides(shape: tuple[int, ...]) -> list[int]:
    return [stride_of(shape, dimension) for dimension in range(len(shape))]


@transfer_of(tt.ReshapeOp)
def _reshape(op: tt.ReshapeOp, source: AxisInfo) -> AxisInfo:
    """A dimension is a range of bits of the flat index, so follow the bits."""
    old_shape, new_shape = sizes_of(op.operands[0]), sizes_of(op.results[0])
    if source.constancy == old_shape:
        return _splat(op, source)
    axes = [(1, source.common_divisor, 1)] * len(new_shape)
    if op.allow_reorder or any(size & (size - 1) for size in old_shape):
        return source.with_axes(axes)

    old_strides = _strides(old_shape)
    constant_bits = sum((run - 1) * stride for run, stride in zip(source.constancy, old_strides))
    starting_at = {
        stride: dimension for dimension, stride in enumerate(old_strides) if old_shape[dimension] > 1
    }
    for dimension, (size, stride) in enumerate(zip(new_shape, _strides(new_shape))):
        contiguity, divisibility, _ = axes[dimension]
        if stride in starting_at:
            contiguity, divisibility, _ = source.axis(starting_at[stride], size)
        axes[dimension] = contiguity, divisibility, min(size, power_of_two_in(constant_bits // stride + 1))
    return source.with_axes(axes)


# Casts


def _aligned(source: AxisInfo) -> AxisInfo:
    return source.with_axes(source.axis(each, source.aligned_run(each)) for each in source.dimensions)


def _resized(source: AxisInfo, bits: int) -> AxisInfo:
    """The runs that fit in half of a type's range. The bounds of the new type are not the source's."""
    return AxisInfo.from_axes(source.axis(dimension, 1 << bits - 1) for dimension in source.dimensions)


@transfer_of(arith.ExtSIOp)
def _sign_extended(op: Operation, source: AxisInfo) -> AxisInfo:
    """The runs of an index stay whole, since they say which way memory lies."""
    bits = integer_bits(op.operands[-1])
    return source if source.is_non_negative or bits >= 32 else _aligned(_resized(source, bits))


@transfer_of(arith.ExtUIOp)
def _zero_extended(op: Operation, source: AxisInfo) -> AxisInfo:
    bits = integer_bits(op.operands[0])
    return source if source.is_non_negative else _aligned(_resized(source, bits + 1))


@transfer_of(arith.TruncIOp, arith.IndexCastOp)
def _truncated(op: Operation, source: AxisInfo) -> AxisInfo:
    return _resized(source, integer_bits(op.results[0]))


@transfer_of(tt.BitcastOp, tt.IntToPtrOp, tt.PtrToIntOp)
def _reinterpreted(op: Operation, source: AxisInfo) -> AxisInfo:
    kinds = (IntegerType, tt.PointerType)
    if not all(isinstance(element_type(value.type), kinds) for value in (*op.operands, *op.results)):
        return elementwise(op, source)
    step = step_of(op.results[0])
    run = None if step == source.step else 1
    return AxisInfo.from_axes((source.axis(dimension, run) for dimension in source.dimensions), step)


# Arithmetic


def _sum(lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    """`lhs + rhs`, where `rhs` counts elements if `lhs` is a pointer."""
    axes = []
    for dimension in lhs.dimensions:
        left, right = lhs.constancy[dimension], rhs.constancy[dimension]
        run = max(min(lhs.contiguity[dimension], right), min(rhs.contiguity[dimension], left))
        divisor = min(lhs.divisibility_at(dimension, run), rhs.divisibility_at(dimension, run) * lhs.step)
        if run == 1 and lhs.step == 1 and min(lhs.aligned_run(dimension), rhs.aligned_run(dimension)) > 1:
            divisor = 2  # Both are odd at odd places.
        axes.append((run, divisor, min(left, right)))
    return AxisInfo.from_axes(axes, lhs.step)


@transfer_of(tt.AddPtrOp)
def _add_pointer(op: Operation, pointer: AxisInfo, offset: AxisInfo) -> AxisInfo:
    return _sum(pointer, _sign_extended(op, offset))


def offset_pointers(base: AxisInfo, offsets: AxisInfo, shape: tuple[int, ...]) -> AxisInfo:
    """The pointers that a scalar base and a tensor of element offsets stand for."""
    return _sum(base.with_axes([(1, base.common_divisor, size) for size in shape]), offsets)


@transfer_of(arith.AddIOp)
def _add(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    return _sum(lhs, rhs)


@transfer_of(arith.SubIOp)
def _subtract(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    if op.operands[0] is op.operands[1]:
        return _uniform(op, 0)
    axes = []
    for dimension in lhs.dimensions:
        run = min(lhs.contiguity[dimension], rhs.constancy[dimension])
        divisor = min(lhs.divisibility_at(dimension, run), rhs.divisibility_at(dimension, run))
        both_constant = min(lhs.constancy[dimension], rhs.constancy[dimension])
        both_counting = min(lhs.aligned_run(dimension), rhs.aligned_run(dimension))
        if both_counting > 1:
            divisor = min(each.divisibility_at(dimension, both_counting) for each in (lhs, rhs))
        axes.append((run, divisor, max(both_constant, both_counting)))
    return AxisInfo.from_axes(axes)


@transfer_of(arith.MulIOp)
def _multiply(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    if 1 in (lhs.constant, rhs.constant):
        return rhs if lhs.constant == 1 else lhs
    return _scattered(lhs, rhs, lhs.common_divisor * rhs.common_divisor)


@transfer_of(arith.ShLIOp)
def _shift_left(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    if rhs.constant is not None and 0 <= rhs.constant < integer_bits(op.results[0]):
        return _multiply(op, lhs, _uniform(op, 1 << rhs.constant))
    return _scattered(lhs, rhs, lhs.common_divisor)


def _rounded_down(lhs: AxisInfo, rhs: AxisInfo, rounds_down: bool) -> AxisInfo:
    """A quotient. If it may round toward zero from below, runs do not line up with multiples of `rhs`."""
    if rhs.constant == 1:
        return lhs
    divisor = 1
    if rhs.constant is not None and rhs.constant == power_of_two_in(rhs.constant):
        divisor = max(lhs.common_divisor // rhs.constant, 1)
    runs = (lambda dimension: _runs_between_multiples(lhs, rhs, dimension)) if rounds_down else None
    return _scattered(lhs, rhs, divisor, runs)


def _within_type(op: Operation, dividend: AxisInfo) -> AxisInfo:
    """Drop divisibility beyond the type's range: there it says that the value wrapped to zero, no more."""
    limit = 1 << (integer_bits(op.results[0]) - 1)
    return dividend._replace(divisibility=tuple(min(divisor, limit) for divisor in dividend.divisibility))


def _rounds_down(op: Operation, dividend: AxisInfo) -> bool:
    return isinstance(op, arith.DivUIOp | arith.RemUIOp) or dividend.usual_bounds.low >= 0


def whole_runs(op: Operation, dividend: AxisInfo, divisor: AxisInfo) -> tuple[int, ...]:
    """The runs over which a quotient is taken to be constant, and a remainder to count up. Unless the op is
    unsigned or its dividend is proved not to be negative, the kernel must check them."""
    if not _rounds_down(op, dividend):
        return (1,) * len(dividend.dimensions)
    return tuple(_runs_between_multiples(dividend, divisor, each) for each in dividend.dimensions)


@transfer_of(arith.DivSIOp, arith.DivUIOp)
def _divide(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    return _rounded_down(_within_type(op, lhs), rhs, _rounds_down(op, lhs))


@transfer_of(arith.ShRSIOp, arith.ShRUIOp)
def _shift_right(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    if rhs.constant is None or not 0 <= rhs.constant < integer_bits(op.results[0]):
        return _scattered(lhs, rhs, 1)
    divisor = AxisInfo.uniform(sizes_of(op.results[0]), 1 << rhs.constant)
    return _rounded_down(_within_type(op, lhs), divisor, rounds_down=True)


def _low_part(lhs: AxisInfo, modulus: AxisInfo, counts_up: bool) -> AxisInfo:
    axes = []
    for dimension in lhs.dimensions:
        run = _runs_between_multiples(lhs, modulus, dimension) if counts_up else 1
        divisor = min(lhs.divisibility_at(dimension, run), modulus.common_divisor)
        axes.append((run, divisor, min(lhs.constancy[dimension], modulus.constancy[dimension])))
    return AxisInfo.from_axes(axes)


@transfer_of(arith.RemSIOp, arith.RemUIOp)
def _remainder(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    return _low_part(lhs, rhs, _rounds_down(op, lhs))


@transfer_of(arith.AndIOp)
def _and(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    if lhs.constant is not None:
        lhs, rhs = rhs, lhs
    if rhs.constant == -1:
        return lhs
    if rhs.constant is not None and rhs.constant & 1:
        low_bits = AxisInfo.uniform(sizes_of(op.results[0]), power_of_two_in(rhs.constant + 1))
        return _low_part(lhs, low_bits, counts_up=True)
    divisor = max(lhs.common_divisor, rhs.common_divisor)
    return _scattered(lhs, rhs, divisor, lambda each: _runs_between_multiples(lhs, rhs, each))


@transfer_of(arith.OrIOp, arith.XOrIOp)
def _or(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    axes = []
    for dimension in lhs.dimensions:
        run = max(_runs_between_multiples(lhs, rhs, dimension), _runs_between_multiples(rhs, lhs, dimension))
        divisor = min(lhs.divisibility_at(dimension, run), rhs.divisibility_at(dimension, run))
        axes.append((run, divisor, min(lhs.constancy[dimension], rhs.constancy[dimension])))
    return AxisInfo.from_axes(axes)


@transfer_of(arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp)
def _extreme(op: Operation, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    return _aligned(lhs).join(_aligned(rhs))


@transfer_of(arith.CmpIOp)
def _compare(op: arith.CmpIOp, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    """The answer to `a < b` or `a >= b` changes only as `a` reaches `b`."""
    if op.predicate in ("eq", "ne"):
        return _scattered(lhs, rhs, 1)
    counting, bound = (lhs, rhs) if op.predicate[1:] in ("lt", "ge") else (rhs, lhs)
    return _scattered(lhs, rhs, 1, lambda each: _runs_between_multiples(counting, bound, each))


@transfer_of(arith.SelectOp)
def _select(op: Operation, condition: AxisInfo, lhs: AxisInfo, rhs: AxisInfo) -> AxisInfo:
    if condition.constant is not None:
        return lhs if condition.constant else rhs
    either = lhs.join(rhs)
    if not isinstance(op.operands[0].type, TensorType) or either.constant is not None:
        return either
    axes = []
    for dimension, run in enumerate(condition.constancy):
        contiguity, divisibility, constancy = either.axis(dimension, run)
        axes.append((contiguity, divisibility, min(constancy, run)))
    return either.with_axes(axes)


def transfer_function(op: Operation) -> TransferFunction | None:
    if len(op.results) != 1:
        return None
    if trait := trait_of(op, AxisTransfer):
        return trait.function
    return elementwise if isinstance(op, ElementwiseOp) and op.is_pure else None


def result_info(op: Operation, operands: list[AxisInfo]) -> AxisInfo:
    """What the op's transfer function gives, with the bounds that interval arithmetic gives."""
    info = (transfer_function(op) or elementwise)(op, *operands)
    if operands and (made_from := max(each.longest_run for each in operands)) < info.longest_run:
        info = info._replace(longest_run=made_from)
    proved, usual = [each.bounds for each in operands], [each.usual_bounds for each in operands]
    bounds = result_interval(op, proved)
    usual_bounds = bounds if usual == proved else result_interval(op, usual)
    info = info.within(bounds or Interval.of_type(integer_bits(op.results[0])), usual_bounds or ANY)
    return info if info.constant is None else _uniform(op, info.constant)
