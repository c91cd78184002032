"""What a notebook shows for a layout, an encoding or a kernel."""

from amdgl.diagnostics import CompileError
from amdgl.dialects.attributes import EncodingAttr
from amdgl.layouts import DistributedLayout, SharedLayout, distributed_layout, encodings, shared_layout
from amdgl.layouts.algebra import Shape
from amdgl.report import page
from amdgl.report.build import explain
from amdgl.report.pictures import distributed_picture, html_text, shared_picture
from amdgl.report.resources import resources_of
from amdgl.runtime.kernel import Kernel

_BEYOND_ANY_TILE = 1 << 14


def view_of(value: Kernel | DistributedLayout | SharedLayout | encodings.Encoding | None) -> str:
    """None is the encoding of a Gluon layout that is left open."""
    if value is None:
        return "<p>The compiler chooses this layout.</p>"
    if isinstance(value, Kernel):
        return _kernel_view(value)
    if isinstance(value, DistributedLayout):
        return distributed_picture(value)
    if isinstance(value, SharedLayout):
        return shared_picture(value)
    shape = _sample_shape(value)
    layout = (
        shared_layout(value, shape)
        if isinstance(value, encodings.SharedEncoding)
        else distributed_layout(value, shape)
    )
    return f"<code>{html_text(EncodingAttr(value))}</code>{view_of(layout)}"


def _sample_shape(encoding: encodings.Encoding) -> Shape:
    """A shape that shows all of an encoding's pattern."""
    match encoding:
        case encodings.LinearEncoding(register, lane, warp, block, rank):
            return encodings.extent_of(register + lane + warp + block, rank)
        case encodings.PaddedSharedEncoding() | encodings.SharedLinearEncoding():
            return encodings.extent_of(encoding.offset + encoding.block, encoding.rank)
        case encodings.SwizzledSharedEncoding(vec, per_phase, max_phase, order):
            sizes = dict(zip(order, (vec * max(max_phase, 8), max(per_phase * max_phase, 8))))
            return tuple(sizes.get(dim, 1) << len(encoding.cga_layout) for dim in range(len(order)))
        case encodings.PartitionedSharedEncoding(partitions, groups, cut, piece):
            sides = enumerate(_sample_shape(piece))
            return tuple(side * partitions * groups if dim == cut else side for dim, side in sides)
    return (_BEYOND_ANY_TILE,) * encoding.rank  # The picture stops where the waves begin to repeat.


def _kernel_view(kernel: Kernel) -> str:
    """A kernel that was loaded from a file, or needs passes of its own, shows only what its code says."""
    try:
        return page.fragment(explain(kernel))
    except CompileError:
        metadata, (registers, occupancy) = kernel.metadata, resources_of(kernel)
        return page.styled(page.summary(metadata, registers, occupancy, None))
