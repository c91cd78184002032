"""Elementwise arithmetic.

What MLIR leaves undefined gets some value, as a masked lane may compute it. Only a strict launch refuses it.
"""

import operator
from collections.abc import Callable

import numpy as np

from amdgl.dialects import arith, math, tt
from amdgl.dialects.op import Op
from amdgl.dialects.types import bit_width, pointee_bytes
from amdgl.interpreter.formats import Array, rounded, signed, uniform, unsigned, widened, wrapped
from amdgl.interpreter.ops.tensors import over_tensor
from amdgl.interpreter.warps import Warps, interprets

Formula = Callable[..., Array]


def _truncated_quotient(left: Array, right: Array) -> Array:
    return (left - np.fmod(left, right)) // right


def _ceiling(left: Array, right: Array) -> Array:
    return left // right + (left % right != 0)


def _high_product(left: Array, right: Array) -> Array:
    exact = left.astype(object) * right.astype(object)
    return np.array(exact >> 8 * left.itemsize, left.dtype)


_ON_SIGNED: dict[type[Op], Formula] = {
    arith.DivSIOp: _truncated_quotient,
    arith.RemSIOp: np.fmod,
    arith.CeilDivSIOp: _ceiling,
    arith.FloorDivSIOp: np.floor_divide,
    arith.ShRSIOp: np.right_shift,
    arith.MinSIOp: np.minimum,
    arith.MaxSIOp: np.maximum,
    math.AbsIOp: np.abs,
}
_ON_UNSIGNED: dict[type[Op], Formula] = {
    arith.AddIOp: np.add,
    arith.SubIOp: np.subtract,
    arith.MulIOp: np.multiply,
    arith.DivUIOp: np.floor_divide,
    arith.RemUIOp: np.remainder,
    arith.CeilDivUIOp: _ceiling,
    arith.AndIOp: np.bitwise_and,
    arith.OrIOp: np.bitwise_or,
    arith.XOrIOp: np.bitwise_xor,
    arith.ShLIOp: np.left_shift,
    arith.ShRUIOp: np.right_shift,
    arith.MinUIOp: np.minimum,
    arith.MaxUIOp: np.maximum,
    tt.MulhiUIOp: _high_product,
}
_SHIFTS = arith.ShLIOp | arith.ShRSIOp | arith.ShRUIOp
_SIGNED_DIVISIONS = arith.DivSIOp | arith.RemSIOp | arith.CeilDivSIOp | arith.FloorDivSIOp
_DIVISIONS = _SIGNED_DIVISIONS | arith.DivUIOp | arith.RemUIOp | arith.CeilDivUIOp


def _check_defined(warps: Warps, op: Op, left: Array, right: Array) -> None:
    width = bit_width(op.results[0].type)
    if isinstance(op, _SHIFTS):
        warps.undefined_if(lambda: unsigned(right) >= width, f"shifts by {width} bits or more")
    if isinstance(op, _DIVISIONS):
        warps.undefined_if(lambda: right == 0, "divides by zero")
    if isinstance(op, _SIGNED_DIVISIONS):
        least = -1 << width - 1
        warps.undefined_if(lambda: (signed(left) == least) & (signed(right) == -1), f"divides {least} by -1")


@interprets(*_ON_SIGNED)
def on_signed(warps: Warps, op: Op, *operands: Array) -> Array:
    if warps.launch.is_strict:
        _check_defined(warps, op, operands[0], operands[-1])
    return wrapped(_ON_SIGNED[type(op)](*map(signed, operands)), operands[0].dtype)


@interprets(*_ON_UNSIGNED)
def on_unsigned(warps: Warps, op: Op, *operands: Array) -> Array:
    if warps.launch.is_strict:
        _check_defined(warps, op, *operands)
    return wrapped(_ON_UNSIGNED[type(op)](*map(unsigned, operands)), operands[0].dtype)


def extreme(left: Array, right: Array, is_maximum: bool, keeps_nan: bool = False) -> Array:
    """Of floats. -0 is less than +0."""
    first, second = widened(left), widened(right)
    is_less = np.where(first == second, np.signbit(first), first < second)
    picks_left = np.where(
        np.isnan(first) | np.isnan(second), np.isnan(first) == keeps_nan, is_less != is_maximum
    )
    return np.where(picks_left, left, right)


def float_sum(left: Array, right: Array) -> Array:
    return rounded(widened(left) + widened(right), left.dtype)


_FLOAT_OPS: dict[type[Op], Formula] = {
    # An f64 has over twice the digits of any shorter format, so rounding to it first does no harm.
    arith.AddFOp: np.add,
    arith.SubFOp: np.subtract,
    arith.MulFOp: np.multiply,
    arith.DivFOp: np.divide,
    arith.RemFOp: np.fmod,
    tt.PreciseDivFOp: np.divide,
    tt.ApproxDivFOp: np.divide,
}


@interprets(*_FLOAT_OPS)
def on_floats(warps: Warps, op: Op, left: Array, right: Array) -> Array:
    return rounded(_FLOAT_OPS[type(op)](widened(left), widened(right)), left.dtype)


@interprets(arith.NegFOp)
def negate(warps: Warps, op: Op, operand: Array) -> Array:
    return np.negative(operand)


@interprets(arith.MinNumFOp, arith.MaxNumFOp, arith.MinimumFOp, arith.MaximumFOp)
def float_extreme(warps: Warps, op: Op, left: Array, right: Array) -> Array:
    is_maximum = isinstance(op, arith.MaxNumFOp | arith.MaximumFOp)
    return extreme(left, right, is_maximum, isinstance(op, arith.MinimumFOp | arith.MaximumFOp))


@interprets(tt.ClampFOp)
def clamp(warps: Warps, op: tt.ClampFOp, value: Array, low: Array, high: Array) -> Array:
    keeps_nan = op.propagate_nan == "all"
    return extreme(extreme(value, low, True, keeps_nan), high, False, keeps_nan)


@interprets(arith.CmpIOp)
def compare_integers(warps: Warps, op: arith.CmpIOp, left: Array, right: Array) -> Array:
    read = signed if op.predicate.startswith("s") else unsigned
    return getattr(operator, op.predicate[-2:])(read(left), read(right))


@interprets(arith.CmpFOp)
def compare_floats(warps: Warps, op: arith.CmpFOp, left: Array, right: Array) -> Array:
    first, second, predicate = widened(left), widened(right), op.predicate
    is_unordered = np.isnan(first) | np.isnan(second)
    if predicate in ("false", "true", "ord", "uno"):
        return np.where(is_unordered, predicate in ("true", "uno"), predicate in ("true", "ord"))
    return np.where(is_unordered, predicate.startswith("u"), getattr(operator, predicate[1:])(first, second))


@interprets(arith.SelectOp)
def select(warps: Warps, op: arith.SelectOp, condition: Array, chosen: object, otherwise: object) -> object:
    if isinstance(chosen, np.ndarray) and isinstance(otherwise, np.ndarray):
        return np.where(over_tensor(op.condition, condition, op.result), chosen, otherwise)
    return chosen if uniform(condition) else otherwise


@interprets(tt.AddPtrOp)
def advance(warps: Warps, op: tt.AddPtrOp, pointers: Array, offsets: Array) -> Array:
    return pointers + signed(offsets).astype(np.uint64) * np.uint64(pointee_bytes(op.ptr.type))
