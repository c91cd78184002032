"""Result types that follow from operand types. Operands that make no sense raise `CompileError`."""

from xdsl.ir import Attribute

from amdgl.dialects.types import element_type, encoding_of, shape_of, tensor_type
from amdgl.layouts.encodings import DistributedEncoding, SliceEncoding, require


def expanded(source: Attribute, axis: int) -> Attribute:
    shape, encoding = shape_of(source), encoding_of(source)
    is_slice = isinstance(encoding, SliceEncoding) and encoding.dim == axis
    require(0 <= axis <= len(shape), f"the axis is {axis}, but the rank is {len(shape)}")
    require(encoding is None or is_slice, f"the operand needs a #ttg.slice encoding with dim = {axis}")
    parent = encoding.parent if isinstance(encoding, SliceEncoding) else None
    return tensor_type((*shape[:axis], 1, *shape[axis:]), element_type(source), parent)


def reduced(source: Attribute, axis: int) -> Attribute:
    shape, encoding = shape_of(source), encoding_of(source)
    require(0 <= axis < len(shape), f"the axis is {axis}, but the rank is {len(shape)}")
    if len(shape) == 1:
        return element_type(source)
    sliced = SliceEncoding(axis, encoding) if isinstance(encoding, DistributedEncoding) else None
    return tensor_type(shape[:axis] + shape[axis + 1 :], element_type(source), sliced)
