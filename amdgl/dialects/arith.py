"""MLIR's `arith` dialect, on scalars and on tensors with encodings."""

from typing import Any

from xdsl.dialects.builtin import i64
from xdsl.interfaces import HasFolderInterface
from xdsl.ir import Attribute
from xdsl.irdl import traits_def
from xdsl.traits import Commutative, ConstantLike

from amdgl.dialects import kinds
from amdgl.dialects.attributes import DenseAttr, Number, number_attr
from amdgl.dialects.fields import Operand, Result
from amdgl.dialects.op import ElementwiseOp, Op, dialect
from amdgl.dialects.properties import ArithFlags, Choice, Flag, Numbers, numbered
from amdgl.dialects.traits import REPEATABLE
from amdgl.dialects.types import mask_like

_COMMUTATIVE = traits_def(Commutative())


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


class SelectOp(ElementwiseOp):
    """One of two values. The condition is one bit, or one bit for each element."""

    name = "arith.select"
    condition: Operand = Operand(kinds.BOOLS)
    true_value: Operand = Operand()
    false_value: Operand = Operand(like=lambda op: op.true_value.type)
    result: Result = Result(like=lambda op: op.true_value.type)


class CmpIOp(ElementwiseOp):
    """Compares integers."""

    name = "arith.cmpi"
    syntax = "$predicate , $lhs , $rhs attrs : type(lhs)"
    predicate: Choice = Choice(numbered("eq ne slt sle sgt sge ult ule ugt uge"), type=i64)
    lhs: Operand = Operand(kinds.INTEGERS)
    rhs: Operand = Operand(like=lambda op: op.lhs.type)
    result: Result = Result(like=lambda op: mask_like(op.lhs.type))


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


class IntegerBinaryOp(ElementwiseOp):
    syntax = "$lhs , $rhs attrs : type(result)"
    lhs: Operand = Operand(kinds.INTEGERS)
    rhs: Operand = Operand(like=lambda op: op.lhs.type)
    result: Result = Result(like=lambda op: op.lhs.type)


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


class _IntegerCastOp(CastOp):
    input: Operand = Operand(kinds.INTEGERS)
    result: Result = Result(kinds.INTEGERS)


class _IntegerToFloatOp(CastOp):
    input: Operand = Operand(kinds.INTEGERS)
    result: Result = Result(kinds.FLOATS)


class _FloatToIntegerOp(CastOp):
    input: Operand = Operand(kinds.FLOATS)
    result: Result = Result(kinds.INTEGERS)


class _FloatCastOp(CastOp):
    syntax = "$input {fastmath $fastmath} attrs : type(input) to type(result)"
    input: Operand = Operand(kinds.FLOATS)
    result: Result = Result(kinds.FLOATS)
    fastmath: ArithFlags = ArithFlags()


class AddIOp(_WrappingOp):
    """The sum, which wraps."""

    name = "arith.addi"
    traits = _COMMUTATIVE


class SubIOp(_WrappingOp):
    """The difference, which wraps."""

    name = "arith.subi"


class MulIOp(_WrappingOp):
    """The product, which wraps."""

    name = "arith.muli"
    traits = _COMMUTATIVE


class ShLIOp(_WrappingOp):
    """Shifts left."""

    name = "arith.shli"


class ShRSIOp(_TruncatingOp):
    """Shifts right, copying the sign."""

    name = "arith.shrsi"


class ShRUIOp(_TruncatingOp):
    """Shifts right, filling with zeros."""

    name = "arith.shrui"


class DivSIOp(_TruncatingOp):
    """The signed quotient, rounded toward zero."""

    name = "arith.divsi"


class DivUIOp(_TruncatingOp):
    """The unsigned quotient."""

    name = "arith.divui"


class CeilDivSIOp(IntegerBinaryOp):
    """The signed quotient, rounded up."""

    name = "arith.ceildivsi"


class CeilDivUIOp(IntegerBinaryOp):
    """The unsigned quotient, rounded up."""

    name = "arith.ceildivui"


class FloorDivSIOp(IntegerBinaryOp):
    """The signed quotient, rounded down."""

    name = "arith.floordivsi"


class RemSIOp(IntegerBinaryOp):
    """The signed remainder, with the sign of the dividend."""

    name = "arith.remsi"


class RemUIOp(IntegerBinaryOp):
    """The unsigned remainder."""

    name = "arith.remui"


class AndIOp(IntegerBinaryOp):
    """Bitwise and."""

    name = "arith.andi"
    traits = _COMMUTATIVE


class OrIOp(IntegerBinaryOp):
    """Bitwise or."""

    name = "arith.ori"
    traits = _COMMUTATIVE


class XOrIOp(IntegerBinaryOp):
    """Bitwise exclusive or."""

    name = "arith.xori"
    traits = _COMMUTATIVE


class MinSIOp(IntegerBinaryOp):
    """The signed minimum."""

    name = "arith.minsi"
    traits = _COMMUTATIVE


class MinUIOp(IntegerBinaryOp):
    """The unsigned minimum."""

    name = "arith.minui"
    traits = _COMMUTATIVE


class MaxSIOp(IntegerBinaryOp):
    """The signed maximum."""

    name = "arith.maxsi"
    traits = _COMMUTATIVE


class MaxUIOp(IntegerBinaryOp):
    """The unsigned maximum."""

    name = "arith.maxui"
    traits = _COMMUTATIVE


class AddFOp(FloatBinaryOp):
    """The sum."""

    name = "arith.addf"
    traits = _COMMUTATIVE


class SubFOp(FloatBinaryOp):
    """The difference."""

    name = "arith.subf"


class MulFOp(FloatBinaryOp):
    """The product."""

    name = "arith.mulf"
    traits = _COMMUTATIVE


class DivFOp(FloatBinaryOp):
    """The quotient."""

    name = "arith.divf"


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


class NegFOp(FloatUnaryOp):
    """Flips the sign."""

    name = "arith.negf"


class ExtSIOp(_IntegerCastOp):
    """Widens a signed integer."""

    name = "arith.extsi"


class ExtUIOp(_IntegerCastOp):
    """Widens an unsigned integer."""

    name = "arith.extui"


class TruncIOp(_IntegerCastOp):
    """Keeps the low bits."""

    name = "arith.trunci"


class IndexCastOp(_IntegerCastOp):
    """Converts a signed integer to or from `index`."""

    name = "arith.index_cast"


class IndexCastUIOp(_IntegerCastOp):
    """Converts an unsigned integer to or from `index`."""

    name = "arith.index_castui"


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


class FPToSIOp(_FloatToIntegerOp):
    """Converts to a signed integer, rounding toward zero."""

    name = "arith.fptosi"


class FPToUIOp(_FloatToIntegerOp):
    """Converts to an unsigned integer, rounding toward zero."""

    name = "arith.fptoui"


class BitcastOp(CastOp):
    """Reads the same bits as another type of the same width."""

    name = "arith.bitcast"


DIALECT = dialect("arith", globals())
