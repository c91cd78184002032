"""Types and encodings that follow from those across an op. Operands that make no sense raise an error."""

from collections.abc import Sequence

from xdsl.ir import Attribute

from amdgl.dialects.types import element_type, encoding_of, shape_of, tensor_type
from amdgl.layouts import DistributedLayout, distributed_layout
from amdgl.layouts.algebra import Shape, flat_index, stride, union
from amdgl.layouts.encodings import BlockedEncoding, DistributedEncoding, SliceEncoding, require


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


def unsliced(encoding: DistributedEncoding, axis: int) -> DistributedEncoding | None:
    return encoding.parent if isinstance(encoding, SliceEncoding) and encoding.dim == axis else None


def transposed(encoding: DistributedEncoding, shape: Shape, order: Sequence[int]) -> DistributedEncoding:
    if not isinstance(encoding, BlockedEncoding):
        return distributed_layout(encoding, shape).trans(order).to_encoding()

    def permuted(sizes: Shape) -> Shape:
        return tuple(sizes[dim] for dim in order)

    return BlockedEncoding(
        permuted(encoding.size_per_thread),
        permuted(encoding.threads_per_warp),
        permuted(encoding.warps_per_cta),
        tuple(list(order).index(dim) for dim in encoding.order),
        tuple(map(permuted, encoding.cga_layout)),
    )


def reshaped(encoding: DistributedEncoding, shape: Shape, new_shape: Shape) -> DistributedEncoding:
    if shape == new_shape:
        return encoding
    return distributed_layout(encoding, shape).reshape(new_shape).to_encoding()


def joined(encoding: DistributedEncoding, shape: Shape) -> DistributedEncoding:
    return distributed_layout(encoding, shape).join().to_encoding()


def split(encoding: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
    layout = distributed_layout(encoding, shape)
    return layout.split().to_encoding() if _holds_pairs(layout, len(shape) - 1) else None


def _holds_pairs(layout: DistributedLayout, axis: int) -> bool:
    step = stride(layout.shape, axis)
    return step in layout.register and not union(layout.thread) & step


def _rescaled(layout: DistributedLayout, axis: int, times: int, parts: int) -> DistributedLayout:
    def scaled(point: Sequence[int]) -> Shape:
        return tuple(at * times // parts if dim == axis else at for dim, at in enumerate(point))

    shape = scaled(layout.shape)
    return layout.mapped(shape, lambda index: flat_index(shape, scaled(layout.coordinates(index))))


def with_pairs(encoding: DistributedEncoding, shape: Shape, axis: int) -> DistributedEncoding:
    """Each element becomes two neighbours along `axis`, in one thread."""
    spread = _rescaled(distributed_layout(encoding, shape), axis, 2, 1)
    register = (stride(spread.shape, axis), *spread.register)
    return DistributedLayout(spread.shape, register, spread.lane, spread.warp, spread.block).to_encoding()


def without_pairs(encoding: DistributedEncoding, shape: Shape, axis: int) -> DistributedEncoding | None:
    layout = distributed_layout(encoding, shape)
    return _rescaled(layout, axis, 1, 2).to_encoding() if _holds_pairs(layout, axis) else None
