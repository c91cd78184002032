"""Interval arithmetic on integers that wrap.

An interval bounds a value's signed reading. Each transfer function gives the bounds of the exact result, and
`Interval.wrapped` then gives up those that the type cannot hold, so nothing here assumes that an op does not
overflow.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation, SSAValue

from amdgl.dialects import arith
from amdgl.dialects.queries import element_type


class Interval(NamedTuple):
    low: int
    high: int
    """Included."""

    @staticmethod
    @cache
    def of_type(bits: int) -> "Interval":
        return Interval(-1 << bits - 1, (1 << bits - 1) - 1)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def join(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def meet(self, other: "Interval") -> "Interval":
        """Bounds that contradict each other are those of code that never runs, so either will do."""
        if other.low <= self.low and self.high <= other.high:
            return self
        both = Interval(max(self.low, other.low), min(self.high, other.high))
        return both if both.low <= both.high else self

    def widened(self, later: "Interval", bits: int) -> "Interval":
        """Give up each bound that `later` has passed, so that a loop's analysis ends."""
        whole = Interval.of_type(bits)
        low = self.low if self.low <= later.low else whole.low
        return Interval(low, self.high if later.high <= self.high else whole.high)

    def multiples_of(self, divisor: int) -> "Interval":
        if divisor == 1:
            return self
        return self.meet(Interval(self.low + -self.low % divisor, self.high - self.high % divisor))

    def wrapped(self, bits: int) -> "Interval":
        whole = Interval.of_type(bits)
        turns = (self.low - whole.low) >> bits << bits
        return Interval(self.low - turns, self.high - turns) if self.high - turns <= whole.high else whole

    def unsigned(self, bits: int) -> "Interval":
        if self.low < 0 <= self.high:
            return Interval(0, (1 << bits) - 1)
        return Interval(self.low % (1 << bits), self.high % (1 << bits))


ANY = Interval.of_type(64)

_MONOTONIC = (
    *(arith.AddIOp, arith.SubIOp, arith.MulIOp),
    *(arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp),
)


def integer_bits(value: SSAValue) -> int:
    element = element_type(value.type)
    return element.bitwidth if isinstance(element, IntegerType) else 64


def _at_corners(function: Callable[[int, int], int], lhs: Interval, rhs: Interval) -> Interval:
    """For a function that is monotonic in each operand while the other stays the same."""
    corners = [function(*corner) for corner in product(lhs, rhs)]
    return Interval(min(corners), max(corners))


def _binary(op: arith.IntegerBinaryOp, lhs: Interval, rhs: Interval) -> Interval | None:
    compute = op.algebra.compute
    if op.algebra.shifts and (rhs.low < 0 or rhs.high >= integer_bits(op.lhs)):
        return None if isinstance(op, arith.ShLIOp) else lhs.join(Interval(0, 0))
    match op:
        case arith.DivSIOp() | arith.DivUIOp():
            if rhs.low < 0:
                return Interval(-lhs.magnitude, lhs.magnitude)
            return _at_corners(compute, lhs, Interval(max(rhs.low, 1), max(rhs.high, 1)))
        case arith.RemSIOp() | arith.RemUIOp():
            largest = max(rhs.magnitude - 1, 0)
            return Interval(max(min(lhs.low, 0), -largest), min(max(lhs.high, 0), largest))
        case arith.AndIOp() | arith.OrIOp() | arith.XOrIOp() if lhs.low == lhs.high and rhs.low == rhs.high:
            return _at_corners(compute, lhs, rhs)
        case arith.AndIOp():
            ceilings = [each.high for each in (lhs, rhs) if each.low >= 0]
            return Interval(0, min(ceilings)) if ceilings else None
        case arith.OrIOp() | arith.XOrIOp():
            low, high = lhs.join(rhs)
            return Interval(0, (1 << high.bit_length()) - 1) if low >= 0 else None
    return _at_corners(compute, lhs, rhs) if op.algebra.shifts or isinstance(op, _MONOTONIC) else None


def _reads_unsigned(op: Operation) -> bool:
    """A left shift gives the same bits under either reading, and the signed one keeps more bounds."""
    if isinstance(op, arith.IntegerBinaryOp):
        return not op.algebra.signed and not isinstance(op, arith.ShLIOp)
    return op.sign == "u" if isinstance(op, arith.CmpIOp) else isinstance(op, arith.ExtUIOp)


def result_interval(op: Operation, operands: Sequence[Interval]) -> Interval | None:
    """The bounds of an integer op's result, if its operands' bounds give any."""
    if _reads_unsigned(op):
        operands = [each.unsigned(integer_bits(op.operands[0])) for each in operands]
    exact: Interval | None = None
    match op:
        case arith.IntegerBinaryOp():
            exact = _binary(op, *operands)
        case arith.ExtSIOp() | arith.ExtUIOp() | arith.TruncIOp() | arith.IndexCastOp():
            exact = operands[0]
        case arith.CmpIOp() if op.sign:
            exact = _at_corners(getattr(operator, op.relation), *operands)
    return exact and exact.wrapped(integer_bits(op.results[0]))
