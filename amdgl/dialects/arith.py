"""MLIR's `arith` dialect, on scalars and on tensors with encodings."""

import operator
from math import nan
from typing import Any, ClassVar

from xdsl.dialects.builtin import i64
from xdsl.interfaces import HasFolderInterface
from xdsl.ir import Attribute
from xdsl.irdl import traits_def
from xdsl.traits import Commutative, ConstantLike

from amdgl.dialects import folding, kinds
from amdgl.dialects.attributes import DenseAttr, Number, number_attr
from amdgl.dialects.fields import Operand, Result
from amdgl.dialects.folding import Algebra, Folded, equals, integer_of, number_of, to_constant
from amdgl.dialects.op import ElementwiseOp, Op, dialect
from amdgl.dialects.properties import ArithFlags, Choice, Flag, Numbers, numbered
from amdgl.dialects.traits import REPEATABLE
from amdgl.dialects.types import mask_like

_COMMUTATIVE = traits_def(Commutative())


def _truncating_quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> int:
    return left - right * _truncating_quotient(left, right)


def _type_of_value(op: "ConstantOp") -> Attribute | None:
    value = op.properties["value"]
    return value.data.type if isinstance(value, DenseAttr) else getattr(value, "type", None)


class ConstantOp(Op, HasFolderInterface):
    """A constant: `ConstantOp(0, i32)`. For a tensor, `value` is one number if a splat, else a flat tuple."""

    name = "arith.constant"
    traits = traits_def(*REPEATABLE, ConstantLike())
    syntax = "attrs $value"
    value: Numbers = Numbers()
    result: Result = Result(kinds.NUMBERS, like=_type_of_value)

    def __init__(self, value: Number | tuple[Number, ...], result: Attribute, **others: Any) -> None:
        super().__init__(number_attr(value, result), result, **others)

    def fold(self) -> list[Attribute]:
        return [self.properties["value"]]


class SelectOp(ElementwiseOp, HasFolderInterface):
    """One of two values. The condition is one bit, or one bit for each element."""

    name = "arith.select"
    condition: Operand = Operand(kinds.BOOLS)
    true_value: Operand = Operand()
    false_value: Operand = Operand(like=lambda op: op.true_value.type)
    result: Result = Result(like=lambda op: op.true_value.type)

    def fold(self) -> Folded:
        condition = number_of(self.condition)
        if condition is not None or self.true_value is self.false_value:
            return [self.true_value if condition else self.false_value]
        is_condition = equals(self.true_value, 1) and equals(self.false_value, 0)
        return [self.condition] if is_condition and self.condition.type == self.result.type else None


class CmpIOp(ElementwiseOp, HasFolderInterface):
    """Compares integers."""

    name = "arith.cmpi"
    syntax = "$predicate , $lhs , $rhs attrs : type(lhs)"
    predicate: Choice = Choice(numbered("eq ne slt sle sgt sge ult ule ugt uge"), type=i64)
    lhs: Operand = Operand(kinds.INTEGERS)
    rhs: Operand = Operand(like=lambda op: op.lhs.type)
    result: Result = Result(like=lambda op: mask_like(op.lhs.type))

    @property
    def sign(self) -> str:
        return self.predicate[:-2]

    @property
    def relation(self) -> str:
        return self.predicate[-2:]

    def fold(self) -> Folded:
        compare = getattr(operator, self.relation)
        if self.lhs is self.rhs:
            return to_constant(self, compare(0, 0))
        numbers = [integer_of(each, self.sign == "s") for each in self.operands]
        return None if None in numbers else to_constant(self, compare(*numbers))


class CmpFOp(ElementwiseOp):
    """Compares floats. With a NaN, the `o` predicates are false and the `u` predicates true."""

    name = "arith.cmpf"
    syntax = "$predicate , $lhs , $rhs {fastmath $fastmath} attrs : type(lhs)"
    predicate: Choice = Choice(
        numbered("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"), type=i64
    )
    lhs: Operand = Operand(kinds.FLOATS)
    rhs: Operand = Operand(like=lambda op: op.lhs.type)
    result: Result = Result(like=lambda op: mask_like(op.lhs.type))
    fastmath: ArithFlags = ArithFlags()


class IntegerBinaryOp(ElementwiseOp, HasFolderInterface):
    syntax = "$lhs , $rhs attrs : type(result)"
    lhs: Operand = Operand(kinds.INTEGERS)
    rhs: Operand = Operand(like=lambda op: op.lhs.type)
    result: Result = Result(like=lambda op: op.lhs.type)
    algebra: ClassVar[Algebra]

    def fold(self) -> Folded:
        return self.algebra.fold(self)


class _WrappingOp(IntegerBinaryOp):
    syntax = "$lhs , $rhs {overflow $overflow_flags} attrs : type(result)"
    overflow_flags: ArithFlags = ArithFlags("overflow", "overflowFlags")


class _TruncatingOp(IntegerBinaryOp):
    syntax = "$lhs , $rhs {exact $is_exact} attrs : type(result)"
    is_exact: Flag = Flag("isExact")


class FloatBinaryOp(ElementwiseOp):
    syntax = "$lhs , $rhs {fastmath $fastmath} attrs : type(result)"
    lhs: Operand = Operand(kinds.FLOATS)
    rhs: Operand = Operand(like=lambda op: op.lhs.type)
    result: Result = Result(like=lambda op: op.lhs.type)
    fastmath: ArithFlags = ArithFlags()


class FloatUnaryOp(ElementwiseOp):
    syntax = "$operand {fastmath $fastmath} attrs : type(result)"
    operand: Operand = Operand(kinds.FLOATS)
    result: Result = Result(like=lambda op: op.operand.type)
    fastmath: ArithFlags = ArithFlags()


class CastOp(ElementwiseOp):
    syntax = "$input attrs : type(input) to type(result)"
    input: Operand = Operand(kinds.NUMBERS)
    result: Result = Result(kinds.NUMBERS)


class _IntegerCastOp(CastOp, HasFolderInterface):
    input: Operand = Operand(kinds.INTEGERS)
    result: Result = Result(kinds.INTEGERS)
    signed: ClassVar[bool] = True

    def fold(self) -> Folded:
        return to_constant(self, integer_of(self.input, self.signed))


class _IntegerToFloatOp(CastOp, HasFolderInterface):
    input: Operand = Operand(kinds.INTEGERS)
    result: Result = Result(kinds.FLOATS)
    signed: ClassVar[bool] = True

    def fold(self) -> Folded:
        return folding.exact_float(self, integer_of(self.input, self.signed))


class _FloatToIntegerOp(CastOp):
    input: Operand = Operand(kinds.FLOATS)
    result: Result = Result(kinds.INTEGERS)


class _FloatCastOp(CastOp, HasFolderInterface):
    syntax = "$input {fastmath $fastmath} attrs : type(input) to type(result)"
    input: Operand = Operand(kinds.FLOATS)
    result: Result = Result(kinds.FLOATS)
    fastmath: ArithFlags = ArithFlags()

    def fold(self) -> Folded:
        return folding.exact_float(self, number_of(self.input))


class AddIOp(_WrappingOp):
    """The sum, which wraps."""

    name = "arith.addi"
    traits = _COMMUTATIVE
    algebra = Algebra(operator.add, identity=0)


class SubIOp(_WrappingOp):
    """The difference, which wraps."""

    name = "arith.subi"
    algebra = Algebra(operator.sub, identity=0)


class MulIOp(_WrappingOp):
    """The product, which wraps."""

    name = "arith.muli"
    traits = _COMMUTATIVE
    algebra = Algebra(operator.mul, identity=1, decider=(0, 0))


class ShLIOp(_WrappingOp):
    """Shifts left."""

    name = "arith.shli"
    algebra = Algebra(operator.lshift, identity=0, shifts=True, signed=False)


class ShRSIOp(_TruncatingOp):
    """Shifts right, copying the sign."""

    name = "arith.shrsi"
    algebra = Algebra(operator.rshift, identity=0, shifts=True)


class ShRUIOp(_TruncatingOp):
    """Shifts right, filling with zeros."""

    name = "arith.shrui"
    algebra = Algebra(operator.rshift, identity=0, shifts=True, signed=False)


class DivSIOp(_TruncatingOp):
    """The signed quotient, rounded toward zero."""

    name = "arith.divsi"
    algebra = Algebra(_truncating_quotient, identity=1, divides=True)


class DivUIOp(_TruncatingOp):
    """The unsigned quotient."""

    name = "arith.divui"
    algebra = Algebra(operator.floordiv, identity=1, divides=True, signed=False)


class CeilDivSIOp(IntegerBinaryOp):
    """The signed quotient, rounded up."""

    name = "arith.ceildivsi"
    algebra = Algebra(lambda left, right: -(-left // right), identity=1, divides=True)


class CeilDivUIOp(IntegerBinaryOp):
    """The unsigned quotient, rounded up."""

    name = "arith.ceildivui"
    algebra = Algebra(lambda left, right: -(-left // right), identity=1, divides=True, signed=False)


class FloorDivSIOp(IntegerBinaryOp):
    """The signed quotient, rounded down."""

    name = "arith.floordivsi"
    algebra = Algebra(operator.floordiv, identity=1, divides=True)


class RemSIOp(IntegerBinaryOp):
    """The signed remainder, with the sign of the dividend."""

    name = "arith.remsi"
    algebra = Algebra(_remainder, decider=(1, 0), divides=True)


class RemUIOp(IntegerBinaryOp):
    """The unsigned remainder."""

    name = "arith.remui"
    algebra = Algebra(operator.mod, decider=(1, 0), divides=True, signed=False)


class AndIOp(IntegerBinaryOp):
    """Bitwise and."""

    name = "arith.andi"
    traits = _COMMUTATIVE
    algebra = Algebra(operator.and_, identity=-1, decider=(0, 0), idempotent=True)


class OrIOp(IntegerBinaryOp):
    """Bitwise or."""

    name = "arith.ori"
    traits = _COMMUTATIVE
    algebra = Algebra(operator.or_, identity=0, decider=(-1, -1), idempotent=True)


class XOrIOp(IntegerBinaryOp):
    """Bitwise exclusive or."""

    name = "arith.xori"
    traits = _COMMUTATIVE
    algebra = Algebra(operator.xor, identity=0)


class MinSIOp(IntegerBinaryOp):
    """The signed minimum."""

    name = "arith.minsi"
    traits = _COMMUTATIVE
    algebra = Algebra(min, idempotent=True)


class MinUIOp(IntegerBinaryOp):
    """The unsigned minimum."""

    name = "arith.minui"
    traits = _COMMUTATIVE
    algebra = Algebra(min, identity=-1, idempotent=True, signed=False)


class MaxSIOp(IntegerBinaryOp):
    """The signed maximum."""

    name = "arith.maxsi"
    traits = _COMMUTATIVE
    algebra = Algebra(max, idempotent=True)


class MaxUIOp(IntegerBinaryOp):
    """The unsigned maximum."""

    name = "arith.maxui"
    traits = _COMMUTATIVE
    algebra = Algebra(max, identity=0, idempotent=True, signed=False)


class AddFOp(FloatBinaryOp, HasFolderInterface):
    """The sum."""

    name = "arith.addf"
    traits = _COMMUTATIVE
    fold = folding.floats(operator.add, identity=-0.0)


class SubFOp(FloatBinaryOp, HasFolderInterface):
    """The difference."""

    name = "arith.subf"
    fold = folding.floats(operator.sub, identity=0.0)


class MulFOp(FloatBinaryOp, HasFolderInterface):
    """The product."""

    name = "arith.mulf"
    traits = _COMMUTATIVE
    fold = folding.floats(operator.mul, identity=1.0)


class DivFOp(FloatBinaryOp, HasFolderInterface):
    """The quotient."""

    name = "arith.divf"
    fold = folding.floats(lambda left, right: left / right if right else nan, identity=1.0)


class RemFOp(FloatBinaryOp):
    """The remainder, with the sign of the dividend."""

    name = "arith.remf"


class MinimumFOp(FloatBinaryOp):
    """The minimum; NaN if either is."""

    name = "arith.minimumf"
    traits = _COMMUTATIVE


class MaximumFOp(FloatBinaryOp):
    """The maximum; NaN if either is."""

    name = "arith.maximumf"
    traits = _COMMUTATIVE


class MinNumFOp(FloatBinaryOp):
    """The minimum; the other operand if one is NaN."""

    name = "arith.minnumf"
    traits = _COMMUTATIVE


class MaxNumFOp(FloatBinaryOp):
    """The maximum; the other operand if one is NaN."""

    name = "arith.maxnumf"
    traits = _COMMUTATIVE


class NegFOp(FloatUnaryOp, HasFolderInterface):
    """Flips the sign."""

    name = "arith.negf"
    fold = folding.floats(operator.neg)


class ExtSIOp(_IntegerCastOp):
    """Widens a signed integer."""

    name = "arith.extsi"


class ExtUIOp(_IntegerCastOp):
    """Widens an unsigned integer."""

    name = "arith.extui"
    signed = False


class TruncIOp(_IntegerCastOp):
    """Keeps the low bits."""

    name = "arith.trunci"


class IndexCastOp(_IntegerCastOp):
    """Converts a signed integer to or from `index`."""

    name = "arith.index_cast"


class IndexCastUIOp(_IntegerCastOp):
    """Converts an unsigned integer to or from `index`."""

    name = "arith.index_castui"
    signed = False


class ExtFOp(_FloatCastOp):
    """Widens a float."""

    name = "arith.extf"


class TruncFOp(_FloatCastOp):
    """Narrows a float, rounding to nearest even."""

    name = "arith.truncf"


class SIToFPOp(_IntegerToFloatOp):
    """Converts a signed integer to the nearest float."""

    name = "arith.sitofp"


class UIToFPOp(_IntegerToFloatOp):
    """Converts an unsigned integer to the nearest float."""

    name = "arith.uitofp"
    signed = False


class FPToSIOp(_FloatToIntegerOp):
    """Converts to a signed integer, rounding toward zero."""

    name = "arith.fptosi"


class FPToUIOp(_FloatToIntegerOp):
    """Converts to an unsigned integer, rounding toward zero."""

    name = "arith.fptoui"


class BitcastOp(CastOp, HasFolderInterface):
    """Reads the same bits as another type of the same width."""

    name = "arith.bitcast"
    fold = folding.same_type


DIALECT = dialect("arith", globals())
