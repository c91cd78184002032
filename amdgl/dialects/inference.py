"""Result types that follow from operand types. For operands that make no sense, the answer is None."""

from typing import Any

from xdsl.ir import Attribute

from amdgl.dialects.types import element_type, encoding_of, shape_of, tensor_type
from amdgl.layouts.encodings import SliceEncoding


def expanded(source: Attribute, axis: int) -> Any:
    shape, encoding = shape_of(source), encoding_of(source)
    is_slice = isinstance(encoding, SliceEncoding) and encoding.dim == axis
    if not 0 <= axis <= len(shape) or not (encoding is None or is_slice):
        return None
    return tensor_type((*shape[:axis], 1, *shape[axis:]), element_type(source), encoding and encoding.parent)


def reduced(source: Attribute, axis: int) -> Any:
    shape, encoding = shape_of(source), encoding_of(source)
    if not 0 <= axis < len(shape):
        return None
    if len(shape) == 1:
        return element_type(source)
    sliced = encoding and SliceEncoding(axis, encoding)
    return tensor_type(shape[:axis] + shape[axis + 1 :], element_type(source), sliced)
