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

Binary = Callable[[Interval, Interval], Interval | None]


def integer_bits(value: SSAValue) -> int:
    element = element_type(value.type)
    return element.bitwidth if isinstance(element, IntegerType) else 64


def _at_corners(function: Callable[[int, int], int]) -> Binary:
    """For a function that is monotonic in each operand while the other stays the same."""

    def transfer(lhs: Interval, rhs: Interval) -> Interval:
        corners = [function(*corner) for corner in product(lhs, rhs)]
        return Interval(min(corners), max(corners))

    return transfer


def _truncating_quotient(left: int, right: int) -> int:
    return left // right if left >= 0 else -(-left // right)


def _quotient(lhs: Interval, rhs: Interval) -> Interval | None:
    if rhs.low < 0:
        return Interval(-lhs.magnitude, lhs.magnitude)
    return _at_corners(_truncating_quotient)(lhs, Interval(max(rhs.low, 1), max(rhs.high, 1)))


def _remainder(lhs: Interval, rhs: Interval) -> Interval:
    largest = max(rhs.magnitude - 1, 0)
    return Interval(max(min(lhs.low, 0), -largest), min(max(lhs.high, 0), largest))


def _and(lhs: Interval, rhs: Interval) -> Interval | None:
    if lhs.low == lhs.high and rhs.low == rhs.high:
        return _at_corners(operator.and_)(lhs, rhs)
    ceilings = [each.high for each in (lhs, rhs) if each.low >= 0]
    return Interval(0, min(ceilings)) if ceilings else None


def _within_same_bits(function: Callable[[int, int], int]) -> Binary:
    def transfer(lhs: Interval, rhs: Interval) -> Interval | None:
        if lhs.low == lhs.high and rhs.low == rhs.high:
            return _at_corners(function)(lhs, rhs)
        low, high = lhs.join(rhs)
        return Interval(0, (1 << high.bit_length()) - 1) if low >= 0 else None

    return transfer


_SIGNED: dict[type[Operation], Binary] = {
    arith.AddIOp: _at_corners(operator.add),
    arith.SubIOp: _at_corners(operator.sub),
    arith.MulIOp: _at_corners(operator.mul),
    arith.DivSIOp: _quotient,
    arith.RemSIOp: _remainder,
    arith.MinSIOp: _at_corners(min),
    arith.MaxSIOp: _at_corners(max),
    arith.ShLIOp: _at_corners(operator.lshift),
    arith.ShRSIOp: _at_corners(operator.rshift),
    arith.AndIOp: _and,
    arith.OrIOp: _within_same_bits(operator.or_),
    arith.XOrIOp: _within_same_bits(operator.xor),
}
_UNSIGNED: dict[type[Operation], Binary] = {
    arith.DivUIOp: _quotient,
    arith.RemUIOp: _remainder,
    arith.MinUIOp: _at_corners(min),
    arith.MaxUIOp: _at_corners(max),
    arith.ShRUIOp: _at_corners(operator.rshift),
}
_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def result_interval(op: Operation, operands: Sequence[Interval]) -> Interval | None:
    """The bounds of an integer op's result, if its operands' bounds give any."""
    if not operands:
        return None
    bits = integer_bits(op.operands[0])
    reads_unsigned = isinstance(op, arith.CmpIOp) and op.predicate.startswith("u")
    if reads_unsigned or type(op) in _UNSIGNED or isinstance(op, arith.ExtUIOp):
        operands = [each.unsigned(bits) for each in operands]
    exact: Interval | None = None
    match op:
        case arith.ExtSIOp() | arith.ExtUIOp() | arith.TruncIOp() | arith.IndexCastOp():
            exact = operands[0]
        case arith.CmpIOp() if order := _ORDERS.get(op.predicate[1:]):
            exact = _at_corners(order)(*operands)
        case arith.ShLIOp() | arith.ShRSIOp() | arith.ShRUIOp() if (
            operands[1].low < 0 or operands[1].high >= bits
        ):
            exact = None if isinstance(op, arith.ShLIOp) else operands[0].join(Interval(0, 0))
        case _ if transfer := _SIGNED.get(type(op)) or _UNSIGNED.get(type(op)):
            exact = transfer(*operands)
    return exact and exact.wrapped(integer_bits(op.results[0]))
