"""Constant folding and algebraic identities. Floats fold only where every bit stays the same."""

import math
import operator
from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import IndexType, bf16, f16, f32, f64
from xdsl.ir import Operation, SSAValue

from amdgl.dialects import arith, tt
from amdgl.dialects.attributes import number_attr, to_python
from amdgl.dialects.queries import bit_width, constant_of, element_type
from amdgl.transforms.canonicalize.rules import Replacement, changed, made_by, simplifies

COMMUTATIVE = (
    *(arith.AddIOp, arith.MulIOp, arith.AndIOp, arith.OrIOp, arith.XOrIOp),
    *(arith.MinSIOp, arith.MinUIOp, arith.MaxSIOp, arith.MaxUIOp, arith.AddFOp, arith.MulFOp),
)


def _truncating_quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


# Whether the op reads its operands as signed, and what it computes before wrapping.
_INTEGER_OPS: dict[type[Operation], tuple[bool, Callable[[int, int], int]]] = {
    arith.AddIOp: (True, operator.add),
    arith.SubIOp: (True, operator.sub),
    arith.MulIOp: (True, operator.mul),
    arith.AndIOp: (True, operator.and_),
    arith.OrIOp: (True, operator.or_),
    arith.XOrIOp: (True, operator.xor),
    arith.ShLIOp: (False, operator.lshift),
    arith.ShRSIOp: (True, operator.rshift),
    arith.ShRUIOp: (False, operator.rshift),
    arith.DivSIOp: (True, _truncating_quotient),
    arith.DivUIOp: (False, operator.floordiv),
    arith.FloorDivSIOp: (True, operator.floordiv),
    arith.CeilDivSIOp: (True, lambda left, right: -(-left // right)),
    arith.CeilDivUIOp: (False, lambda left, right: -(-left // right)),
    arith.RemSIOp: (True, lambda left, right: left - right * _truncating_quotient(left, right)),
    arith.RemUIOp: (False, operator.mod),
    arith.MinSIOp: (True, min),
    arith.MinUIOp: (False, min),
    arith.MaxSIOp: (True, max),
    arith.MaxUIOp: (False, max),
}
_FLOAT_OPS: dict[type[Operation], Callable[..., float]] = {
    arith.AddFOp: operator.add,
    arith.SubFOp: operator.sub,
    arith.MulFOp: operator.mul,
    arith.DivFOp: operator.truediv,
    arith.NegFOp: operator.neg,
}
_SHIFTS = (arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp)
_QUOTIENTS = (arith.DivSIOp, arith.DivUIOp, arith.FloorDivSIOp, arith.CeilDivSIOp, arith.CeilDivUIOp)

# The right operand that leaves the left one as it is.
_IDENTITIES: dict[type[Operation], float] = {
    **dict.fromkeys((arith.AddIOp, arith.SubIOp, arith.OrIOp, arith.XOrIOp, arith.MaxUIOp, *_SHIFTS), 0),
    **dict.fromkeys((arith.MulIOp, *_QUOTIENTS), 1),
    **dict.fromkeys((arith.AndIOp, arith.MinUIOp), -1),
    **{tt.AddPtrOp: 0, arith.AddFOp: -0.0, arith.SubFOp: 0.0, arith.MulFOp: 1.0, arith.DivFOp: 1.0},
}
# The right operand that decides the result, and that result.
_DECIDERS: dict[type[Operation], tuple[int, int]] = {
    arith.MulIOp: (0, 0),
    arith.AndIOp: (0, 0),
    arith.OrIOp: (-1, -1),
    arith.RemSIOp: (1, 0),
    arith.RemUIOp: (1, 0),
}

_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


def _width(value: SSAValue) -> int:
    return 64 if isinstance(value.type, IndexType) else bit_width(element_type(value.type))


def integer_of(value: SSAValue, signed: bool = True) -> int | None:
    """The constant that a value is, read as signed or as unsigned. A signed `true` is -1."""
    number = constant_of(value)
    if not isinstance(number, int):
        return None
    modulus = 1 << _width(value)
    return (number + modulus // 2) % modulus - modulus // 2 if signed else number % modulus


def _equals(value: SSAValue, number: float) -> bool:
    constant = constant_of(value)
    if isinstance(constant, float):
        return constant == number and math.copysign(1, constant) == math.copysign(1, number)
    return constant is not None and (constant - number) % (1 << _width(value)) == 0


def _is_ieee(value: SSAValue) -> bool:
    return element_type(value.type) in (f16, bf16, f32, f64)


@simplifies(*_INTEGER_OPS)
def fold_integers(op: arith.IntegerBinaryOp) -> Replacement:
    signed, compute = _INTEGER_OPS[type(op)]
    left, right = integer_of(op.lhs, signed), integer_of(op.rhs, signed)
    if left is None or right is None:
        return None
    if isinstance(op, _SHIFTS) and right not in range(_width(op.result)):
        return None
    if isinstance(op, (*_QUOTIENTS, arith.RemSIOp, arith.RemUIOp)) and right == 0:
        return None
    return arith.ConstantOp(compute(left, right), op.result.type)


@simplifies(*_FLOAT_OPS)
def fold_floats(op: Any) -> Replacement:
    """A double has enough digits for one of these to round twice and still be right."""
    numbers = [constant_of(operand) for operand in op.operands]
    if None in numbers or not _is_ieee(op.result) or (isinstance(op, arith.DivFOp) and not numbers[1]):
        return None
    result = _FLOAT_OPS[type(op)](*numbers)
    return None if math.isnan(result) else arith.ConstantOp(result, op.result.type)


@simplifies(*COMMUTATIVE)
def move_constant_right(op: Any) -> Replacement:
    if made_by(op.lhs, arith.ConstantOp) and not made_by(op.rhs, arith.ConstantOp):
        return changed(op, operands=(op.rhs, op.lhs))
    return None


@simplifies(*_IDENTITIES)
def drop_identity(op: Operation) -> Replacement:
    left, right = op.operands
    return left if _equals(right, _IDENTITIES[type(op)]) else None


@simplifies(*_DECIDERS)
def fold_decided(op: arith.IntegerBinaryOp) -> Replacement:
    decider, result = _DECIDERS[type(op)]
    return arith.ConstantOp(result, op.result.type) if _equals(op.rhs, decider) else None


@simplifies(arith.AndIOp, arith.OrIOp, arith.MinSIOp, arith.MinUIOp, arith.MaxSIOp, arith.MaxUIOp)
def drop_repeated_operand(op: arith.IntegerBinaryOp) -> Replacement:
    """`x & x`, and `(x & y) & y`."""
    inner = made_by(op.lhs, type(op))
    return op.lhs if op.lhs is op.rhs or (inner and op.rhs in inner.operands) else None


@simplifies(arith.SubIOp, arith.XOrIOp)
def cancel_operand(op: arith.IntegerBinaryOp) -> Replacement:
    """`x - x`, and `(x + y) - y`."""
    if op.lhs is op.rhs:
        return arith.ConstantOp(0, op.result.type)
    inner = made_by(op.lhs, arith.AddIOp if isinstance(op, arith.SubIOp) else arith.XOrIOp)
    if inner and op.rhs in inner.operands:
        return inner.lhs if inner.rhs is op.rhs else inner.rhs
    return None


@simplifies(arith.AddIOp)
def cancel_subtraction(op: arith.AddIOp) -> Replacement:
    """`(x - y) + y`."""
    for difference, added in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
        if (inner := made_by(difference, arith.SubIOp)) and inner.rhs is added:
            return inner.lhs
    return None


@simplifies(arith.AddIOp, arith.SubIOp)
def merge_offsets(op: arith.IntegerBinaryOp) -> Replacement:
    """`(x + 3) - 1` is `x + 2`."""
    inner, outer_offset = op.lhs.owner, integer_of(op.rhs)
    if outer_offset is None or not isinstance(inner, arith.AddIOp | arith.SubIOp):
        return None
    if (inner_offset := integer_of(inner.rhs)) is None:
        return None
    total = _INTEGER_OPS[type(op)][1](_INTEGER_OPS[type(inner)][1](0, inner_offset), outer_offset)
    return arith.AddIOp(inner.lhs, arith.ConstantOp(total, op.result.type))


@simplifies(arith.MulIOp, arith.AndIOp, arith.OrIOp, arith.XOrIOp)
def merge_constants(op: Any) -> Replacement:
    """`(x * 3) * 2` is `x * (3 * 2)`, which then folds."""
    inner = made_by(op.lhs, type(op))
    if inner is None or integer_of(op.rhs) is None or integer_of(inner.rhs) is None:
        return None
    return type(op)(inner.lhs, type(op)(inner.rhs, op.rhs))


@simplifies(arith.XOrIOp)
def negate_comparison(op: arith.XOrIOp) -> Replacement:
    if (comparison := made_by(op.lhs, arith.CmpIOp)) and constant_of(op.rhs):
        sign, relation = comparison.predicate[:-2], comparison.predicate[-2:]
        return changed(comparison, predicate=sign + _NEGATED[relation])
    return None


@simplifies(arith.CmpIOp)
def fold_comparison(op: arith.CmpIOp) -> Replacement:
    sign, relation = op.predicate[:-2], op.predicate[-2:]
    left, right = (0 if op.lhs is op.rhs else integer_of(each, sign == "s") for each in op.operands)
    if left is not None and right is not None:
        return arith.ConstantOp(_COMPARISONS[relation](left, right), op.result.type)
    if left is not None:
        return arith.CmpIOp(sign + _MIRRORED[relation], op.rhs, op.lhs)
    widened = op.lhs.owner
    if relation == "ne" and right == 0 and isinstance(widened, arith.ExtUIOp | arith.ExtSIOp):
        return widened.input if widened.input.type == op.result.type else None
    return None


@simplifies(arith.SelectOp)
def fold_select(op: arith.SelectOp) -> Replacement:
    condition = constant_of(op.condition)
    if condition is not None or op.true_value is op.false_value:
        return op.true_value if condition else op.false_value
    is_bool = op.condition.type == op.result.type
    if is_bool and _equals(op.true_value, 1) and _equals(op.false_value, 0):
        return op.condition
    if (negation := made_by(op.condition, arith.XOrIOp)) and constant_of(negation.rhs):
        return arith.SelectOp(negation.lhs, op.false_value, op.true_value)
    return None


@simplifies(arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp, arith.IndexCastUIOp)
def fold_integer_cast(op: arith.CastOp) -> Replacement:
    number = integer_of(op.input, signed=not isinstance(op, arith.ExtUIOp | arith.IndexCastUIOp))
    return None if number is None else arith.ConstantOp(number, op.result.type)


@simplifies(arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp)
def merge_integer_casts(op: arith.CastOp) -> Replacement:
    inner = op.input.owner
    if isinstance(inner, type(op)):
        return type(op)(inner.input, op.result.type)
    if isinstance(op, arith.TruncIOp) and isinstance(inner, arith.ExtSIOp | arith.ExtUIOp):
        if inner.input.type == op.result.type:
            return inner.input
        cast = type(inner) if _width(inner.input) < _width(op.result) else arith.TruncIOp
        return cast(inner.input, op.result.type)
    return None


@simplifies(arith.ExtFOp, arith.TruncFOp, arith.SIToFPOp, arith.UIToFPOp, tt.FpToFpOp)
def fold_exact_float_cast(op: Any) -> Replacement:
    """Zero is exact in every format; other numbers are tried only in those without special rules."""
    (source,) = op.operands
    number = constant_of(source)
    if isinstance(number, int):
        number = integer_of(source, signed=isinstance(op, arith.SIToFPOp))
    if number is None or not (_is_ieee(op.result) or _equals(source, 0)):
        return None
    is_exact = to_python(number_attr(number, element_type(op.result.type))) == number
    return arith.ConstantOp(number, op.result.type) if is_exact else None
