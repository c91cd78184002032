"""MLIR's `arith` dialect, on scalars and on tensors with encodings."""

from typing import Any

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from amdgl.dialects import kinds
from amdgl.dialects.attributes import DenseAttr, number_attr
from amdgl.dialects.fields import ArithFlags, Choice, Flag, Operand, Plain, Result, numbered
from amdgl.dialects.op import PURE, ElementwiseOp, Op, dialect
from amdgl.dialects.types import mask_like


def fast_math_flags() -> ArithFlags:
    return ArithFlags("fastmath", "fastmath")


def _type_of_value(op: Any) -> Any:
    value = op.properties["value"]
    return value.data.type if isinstance(value, DenseAttr) else getattr(value, "type", None)


class ConstantOp(Op):
    """A constant: `ConstantOp(0, i32)`. For a tensor, `value` is one number if a splat, else a flat tuple."""

    name = "arith.constant"
    traits = PURE
    syntax = "attrs $value"
    value = Plain()
    result = Result(kinds.NUMBERS, like=_type_of_value)

    def __init__(self, value: Any, result: Attribute, **others: Any) -> None:
        super().__init__(number_attr(value, result), result, **others)


class SelectOp(ElementwiseOp):
    """One of two values. The condition is one bit, or one bit for each element."""

    name = "arith.select"
    condition = Operand(kinds.BOOLS)
    true_value = Operand()
    false_value = Operand(like=lambda op: op.true_value.type)
    result = Result(like=lambda op: op.true_value.type)


class CmpIOp(ElementwiseOp):
    """Compares integers."""

    name = "arith.cmpi"
    syntax = "$predicate , $lhs , $rhs attrs : type(lhs)"
    predicate = Choice(numbered("eq ne slt sle sgt sge ult ule ugt uge"), type=i64)
    lhs = Operand(kinds.INTEGERS)
    rhs = Operand(like=lambda op: op.lhs.type)
    result = Result(like=lambda op: mask_like(op.lhs.type))


class CmpFOp(ElementwiseOp):
    """Compares floats. With a NaN, the `o` predicates are false and the `u` predicates true."""

    name = "arith.cmpf"
    syntax = "$predicate , $lhs , $rhs {fastmath $fastmath} attrs : type(lhs)"
    predicate = Choice(
        numbered("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"), type=i64
    )
    lhs = Operand(kinds.FLOATS)
    rhs = Operand(like=lambda op: op.lhs.type)
    result = Result(like=lambda op: mask_like(op.lhs.type))
    fastmath = fast_math_flags()


class IntegerBinaryOp(ElementwiseOp):
    syntax = "$lhs , $rhs attrs : type(result)"
    lhs = Operand(kinds.INTEGERS)
    rhs = Operand(like=lambda op: op.lhs.type)
    result = Result(like=lambda op: op.lhs.type)


class _WrappingOp(IntegerBinaryOp):
    syntax = "$lhs , $rhs {overflow $overflow_flags} attrs : type(result)"
    overflow_flags = ArithFlags("overflow", "overflowFlags")


class _TruncatingOp(IntegerBinaryOp):
    syntax = "$lhs , $rhs {exact $is_exact} attrs : type(result)"
    is_exact = Flag("isExact")


class FloatBinaryOp(ElementwiseOp):
    syntax = "$lhs , $rhs {fastmath $fastmath} attrs : type(result)"
    lhs = Operand(kinds.FLOATS)
    rhs = Operand(like=lambda op: op.lhs.type)
    result = Result(like=lambda op: op.lhs.type)
    fastmath = fast_math_flags()


class FloatUnaryOp(ElementwiseOp):
    syntax = "$operand {fastmath $fastmath} attrs : type(result)"
    operand = Operand(kinds.FLOATS)
    result = Result(like=lambda op: op.operand.type)
    fastmath = fast_math_flags()


class CastOp(ElementwiseOp):
    syntax = "$input attrs : type(input) to type(result)"
    input = Operand(kinds.NUMBERS)
    result = Result(kinds.NUMBERS)


class _IntegerCastOp(CastOp):
    input = Operand(kinds.INTEGERS)
    result = Result(kinds.INTEGERS)


class _IntegerToFloatOp(CastOp):
    input = Operand(kinds.INTEGERS)
    result = Result(kinds.FLOATS)


class _FloatToIntegerOp(CastOp):
    input = Operand(kinds.FLOATS)
    result = Result(kinds.INTEGERS)


class _FloatCastOp(CastOp):
    syntax = "$input {fastmath $fastmath} attrs : type(input) to type(result)"
    input = Operand(kinds.FLOATS)
    result = Result(kinds.FLOATS)
    fastmath = fast_math_flags()


class AddIOp(_WrappingOp):
    """The sum, which wraps."""

    name = "arith.addi"


class SubIOp(_WrappingOp):
    """The difference, which wraps."""

    name = "arith.subi"


class MulIOp(_WrappingOp):
    """The product, which wraps."""

    name = "arith.muli"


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


class OrIOp(IntegerBinaryOp):
    """Bitwise or."""

    name = "arith.ori"


class XOrIOp(IntegerBinaryOp):
    """Bitwise exclusive or."""

    name = "arith.xori"


class MinSIOp(IntegerBinaryOp):
    """The signed minimum."""

    name = "arith.minsi"


class MinUIOp(IntegerBinaryOp):
    """The unsigned minimum."""

    name = "arith.minui"


class MaxSIOp(IntegerBinaryOp):
    """The signed maximum."""

    name = "arith.maxsi"


class MaxUIOp(IntegerBinaryOp):
    """The unsigned maximum."""

    name = "arith.maxui"


class AddFOp(FloatBinaryOp):
    """The sum."""

    name = "arith.addf"


class SubFOp(FloatBinaryOp):
    """The difference."""

    name = "arith.subf"


class MulFOp(FloatBinaryOp):
    """The product."""

    name = "arith.mulf"


class DivFOp(FloatBinaryOp):
    """The quotient."""

    name = "arith.divf"


class RemFOp(FloatBinaryOp):
    """The remainder, with the sign of the dividend."""

    name = "arith.remf"


class MinimumFOp(FloatBinaryOp):
    """The minimum; NaN if either is."""

    name = "arith.minimumf"


class MaximumFOp(FloatBinaryOp):
    """The maximum; NaN if either is."""

    name = "arith.maximumf"


class MinNumFOp(FloatBinaryOp):
    """The minimum; the other operand if one is NaN."""

    name = "arith.minnumf"


class MaxNumFOp(FloatBinaryOp):
    """The maximum; the other operand if one is NaN."""

    name = "arith.maxnumf"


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
