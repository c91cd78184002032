"""Conversions between element types, and the type in which an operation on several operands is computed."""

from collections.abc import Callable
from functools import reduce

from xdsl.ir import Operation

from amdgl.diagnostics import CompileError
from amdgl.dialects import arith, tt
from amdgl.gluon.builder import require
from amdgl.gluon.language import _types as types
from amdgl.gluon.language._tensor import (
    TensorLike,
    aligned,
    constant,
    converted,
    holds,
    is_number,
    literal_type,
    method,
    result_of,
    tensor,
    to_tensor,
)
from amdgl.gluon.language._types import FP8_TYPES, bfloat16, float16, float32, float64, int64


@method
def cast(
    input: TensorLike, dtype: types.dtype, fp_downcast_rounding: str | None = None, bitcast: bool = False
) -> tensor:
    """Convert each element, or with `bitcast` read its bits anew. Floats narrow by "rtne" or "rtz"."""
    if not isinstance(dtype, types.dtype):
        raise CompileError(f"cannot cast to {dtype!r}; give a dtype, such as gl.float32")
    value = to_tensor(input)
    old, new = value.dtype, dtype.scalar
    if old == new:
        return value
    if old.is_ptr() or new.is_ptr():
        return _cast_pointer(value, new)
    if bitcast:
        same_width = old.primitive_bitwidth == new.primitive_bitwidth
        require(same_width, f"cannot bitcast {old} to {new}, which has another width")
        return _retyped(tt.BitcastOp, value, new)
    narrows = old.is_floating() and new.is_floating() and new.primitive_bitwidth < old.primitive_bitwidth
    require(fp_downcast_rounding in (None, "rtne", "rtz"), "fp_downcast_rounding must be 'rtne' or 'rtz'")
    require(
        narrows or not fp_downcast_rounding, "fp_downcast_rounding is only for a cast to a narrower float"
    )
    if narrows and (new in FP8_TYPES or fp_downcast_rounding == "rtz"):
        return _retyped(tt.FpToFpOp, value, new, rounding=fp_downcast_rounding or "rtne")
    if narrows:
        return _retyped(arith.TruncFOp, value, new)
    if old.is_floating() and new.is_floating() and new.primitive_bitwidth > old.primitive_bitwidth:
        return _retyped(tt.FpToFpOp if old in FP8_TYPES else arith.ExtFOp, value, new)
    if new in FP8_TYPES or (old.is_floating() and old.primitive_bitwidth < 32):
        return cast(cast(value, float32), new)
    return _cast_integer(value, new)


tensor.to = cast  # type: ignore[attr-defined]


def _retyped(
    kind: Callable[..., Operation], value: tensor, element: types.dtype, **properties: object
) -> tensor:
    return converted(kind, value, value.type.with_element_ty(element), **properties)


def _cast_pointer(value: tensor, new: types.dtype) -> tensor:
    if value.dtype.is_ptr() and new.is_ptr():
        return _retyped(tt.BitcastOp, value, new)
    require(value.dtype.is_int() or new.is_int(), "a pointer converts only to and from integers")
    if new.is_ptr():
        return _retyped(tt.IntToPtrOp, cast(value, int64), new)
    return cast(_retyped(tt.PtrToIntOp, value, int64), new)


def _cast_integer(value: tensor, new: types.dtype) -> tensor:
    """A cast from an integer, to one, or both."""
    old = value.dtype
    if new.is_bool():
        kind, predicate = (arith.CmpIOp, "ne") if old.is_int() else (arith.CmpFOp, "une")
        test = kind(predicate, value.handle, constant(0, value.type).handle)
        return result_of(test, value.type.with_element_ty(new))
    if old.is_floating():
        return _retyped(arith.FPToSIOp if new.is_int_signed() else arith.FPToUIOp, value, new)
    if new.is_floating():
        return _retyped(arith.SIToFPOp if old.is_int_signed() else arith.UIToFPOp, value, new)
    if new.int_bitwidth == old.int_bitwidth:
        return tensor(value.handle, value.type.with_element_ty(new))
    widening = arith.ExtSIOp if old.is_int_signed() else arith.ExtUIOp
    return _retyped(widening if new.int_bitwidth > old.int_bitwidth else arith.TruncIOp, value, new)


def as_type(value: TensorLike, element: types.dtype) -> tensor:
    """Like `cast`, but a number is rounded only once, and does not pass through float32."""
    if is_number(value) and (element.is_floating() or isinstance(value, int)):
        return constant(value, element)
    return cast(value, element)


def common_type(first: types.dtype, second: types.dtype, divides: bool = False) -> types.dtype:
    """C's rules for integers. Floats win over integers, and are divided in 32 bits or more."""
    pair = (first, second)
    if first.is_ptr() or second.is_ptr():
        raise CompileError(
            f"cannot compute with {first} and {second}; a pointer takes only + and - an integer"
        )
    floats = [each for each in pair if each.is_floating()]
    if not floats:
        if divides and first.is_int_signed() != second.is_int_signed():
            raise CompileError(f"cannot divide {first} and {second}, as only one is signed; cast the other")
        return max(pair, key=lambda each: (each.int_bitwidth, each.is_int_unsigned()))
    if float64 in floats:
        return float64
    if divides or float32 in floats:
        return float32
    if first == second:
        return first
    if float16 in floats:
        return float16
    if bfloat16 in floats:
        return float32
    require(len(floats) == 2, f"cannot compute with {first} and {second}; cast one of them")
    return float16


def promoted(*operands: TensorLike, divides: bool = False) -> list[tensor]:
    """The operands in one type, shape and layout.

    A literal takes the tensors' type, unless it is of a higher kind: a float beside integers, or an integer
    beside bools.
    """
    strong = [to_tensor(each).dtype for each in operands if not is_number(each)]
    kind = max((each.kind().value for each in strong), default=-1)
    weak = [literal_type(each) for each in operands if is_number(each)]
    deciding = strong + [each for each in weak if each.kind().value > kind]
    element = reduce(lambda first, second: common_type(first, second, divides), deciding, deciding[0])
    for each in operands:
        if is_number(each) and element.is_int() and not holds(element, each):
            raise CompileError(f"{each} is out of the range of {element}; cast one of the operands")
    return aligned(*(as_type(each, element) for each in operands))
