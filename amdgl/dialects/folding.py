"""What the `fold` methods of ops share. Floats fold only where every bit stays the same."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, bf16, f16, f32, f64
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.traits import ConstantLike, HasFolder

from amdgl.dialects.attributes import Number, number_attr, to_python
from amdgl.dialects.traits import trait_of
from amdgl.dialects.types import bit_width, element_type

Folded: TypeAlias = Sequence[SSAValue | Attribute] | None
"""For each result, a value that exists or a constant."""


def numbers_in(attribute: Attribute) -> Number | tuple[Number, ...]:
    """One number for a scalar or a splat. The attribute may be amdgl's or xDSL's."""
    if isinstance(attribute, DenseIntOrFPElementsAttr):
        return attribute.get_values()[0] if attribute.is_splat() else tuple(attribute.get_values())
    return to_python(attribute)


def number_of(value: SSAValue | None) -> Number | None:
    """The number that a constant-like op gives, if it is the same in every element."""
    if type(value) is not OpResult or not trait_of(value.op, ConstantLike):
        return None
    folder = trait_of(value.op, HasFolder)  # type: ignore[type-abstract]
    folded = folder.fold(value.op) if folder else None
    attribute = folded[value.index] if folded else None
    number = numbers_in(attribute) if isinstance(attribute, Attribute) else None
    return number if isinstance(number, int | float) else None


def integer_of(value: SSAValue, signed: bool = True) -> int | None:
    """The constant that a value is, read as signed or as unsigned. A signed `true` is -1."""
    number = number_of(value)
    if not isinstance(number, int):
        return None
    modulus = 1 << bit_width(value.type)
    return (number + modulus // 2) % modulus - modulus // 2 if signed else number % modulus


def equals(value: SSAValue, number: float) -> bool:
    constant = number_of(value)
    if isinstance(constant, float):
        return constant == number and math.copysign(1, constant) == math.copysign(1, number)
    return constant is not None and (constant - number) % (1 << bit_width(value.type)) == 0


def to_constant(op: Operation, number: Number | None) -> Folded:
    return None if number is None else [number_attr(number, op.results[0].type)]


def _is_ieee(value: SSAValue) -> bool:
    return element_type(value.type) in (f16, bf16, f32, f64)


class Algebra(NamedTuple):
    """The laws of an op on two integers."""

    compute: Callable[[int, int], int]
    """The result before it wraps."""
    identity: int | None = None
    """The right operand that leaves the left one as it is."""
    decider: tuple[int, int] | None = None
    """The right operand that decides the result, and that result."""
    signed: bool = True
    idempotent: bool = False
    shifts: bool = False
    divides: bool = False

    def fold(self, op: Operation) -> Folded:
        lhs, rhs = op.operands
        if (right := integer_of(rhs, self.signed)) is not None:
            is_defined = right in range(bit_width(lhs.type)) if self.shifts else right or not self.divides
            if is_defined and (left := integer_of(lhs, self.signed)) is not None:
                return to_constant(op, self.compute(left, right))
            if self.identity is not None and equals(rhs, self.identity):
                return [lhs]
            if self.decider and equals(rhs, self.decider[0]):
                return to_constant(op, self.decider[1])
        # `x & x`, and `(x & y) & y`.
        if self.idempotent and (lhs is rhs or (type(lhs.owner) is type(op) and rhs in lhs.owner.operands)):
            return [lhs]
        return None


def floats(compute: Callable[..., float], identity: float | None = None) -> Callable[[Operation], Folded]:
    """The fold of an op for which a double has enough digits to round twice and still be right."""

    def fold(op: Operation) -> Folded:
        numbers = [number_of(operand) for operand in op.operands]
        if None not in numbers and _is_ieee(op.results[0]) and not math.isnan(result := compute(*numbers)):
            return to_constant(op, result)
        return [op.operands[0]] if identity is not None and equals(op.operands[1], identity) else None

    return fold


def exact_float(op: Operation, number: Number | None) -> Folded:
    """Zero is exact in every format; other numbers are tried only in those without special rules."""
    (source,), (result,) = op.operands, op.results
    if number is None or not (_is_ieee(result) or equals(source, 0)):
        return None
    is_exact = to_python(number_attr(number, element_type(result.type))) == number
    return to_constant(op, number) if is_exact else None


def same_type(op: Operation) -> Folded:
    """The fold of an op that changes only a type."""
    return [op.operands[0]] if op.operands[0].type == op.results[0].type else None


def uniform(op: Operation) -> Folded:
    """The fold of an op that only moves or repeats elements."""
    return to_constant(op, number_of(op.operands[0]))


def uniform_or_same_type(op: Operation) -> Folded:
    return uniform(op) or same_type(op)
