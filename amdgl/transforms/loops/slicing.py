"""Cuts a loop's tensors into parts, at their source where it can: a read of LDS becomes several."""

from dataclasses import dataclass, field

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from amdgl.analysis.dot_loop import cuts_between_registers, part_type
from amdgl.analysis.lds.scratch import scratch_size
from amdgl.analysis.plans.lds_access import WIDEST_ACCESS_BITS
from amdgl.dialects import amdg, arith, tt, ttg
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.queries import bit_width, constant_of, layout_of, shared_layout_of
from amdgl.dialects.types import MemDescType, is_tensor, shape_of
from amdgl.layouts.algebra import Shape
from amdgl.transforms.editing import defining_op, place_after, place_before, retype

_CUT_LIKE_THEIR_RESULT = ElementwiseOp | ttg.ConvertLayoutOp | tt.TransOp | tt.BroadcastOp


@dataclass
class Slicer:
    rewriter: PatternRewriter
    block: Block
    """Only the ops of this block are cut."""
    _parts: dict[tuple[SSAValue, Shape, Shape], SSAValue] = field(default_factory=dict)

    def part(self, value: SSAValue, counts: Shape, index: Shape) -> SSAValue:
        """With `counts` parts along each dimension, that at `index`."""
        if not is_tensor(value.type) or max(counts) == 1:
            return value
        if (value, counts, index) not in self._parts:
            op = self._maker(value, counts, index)
            self._parts[value, counts, index] = place_after(self.rewriter, value, op)
        return self._parts[value, counts, index]

    def _maker(self, value: SSAValue, counts: Shape, index: Shape) -> Operation:
        op, type = defining_op(value), part_type(value.type, counts)
        offsets = tuple(at * size for at, size in zip(index, shape_of(type)))
        if (number := constant_of(value)) is not None:
            return arith.ConstantOp(number, type)
        if op.parent is self.block and len(op.results) == 1 and not scratch_size(op):
            if isinstance(op, ttg.LocalLoadOp) and (window := _window(op.src, type)):
                view = place_before(self.rewriter, op, ttg.MemDescSubsliceOp(op.src, offsets, window))
                return ttg.LocalLoadOp(view, type, op.token)
            if isinstance(op, tt.BroadcastOp):
                counts = tuple(map(min, counts, shape_of(op.src.type)))
                index = tuple(at % count for at, count in zip(index, counts))
            if isinstance(op, tt.TransOp):
                counts, index = (tuple(each[dim] for dim in op.order) for each in (counts, index))
            if isinstance(op, _CUT_LIKE_THEIR_RESULT) and all(
                not is_tensor(each.type) or cuts_between_registers(each.type, counts) for each in op.operands
            ):
                twin = op.clone({each: self.part(each, counts, index) for each in op.operands})
                retype(twin.results[0], type)
                return twin
        return amdg.ExtractSliceOp(value, offsets, type)


def _window(buffer: SSAValue, part: TensorType) -> MemDescType | None:
    """None if the part cannot be read alone, or would not fill the widest read."""
    whole, shape = buffer.type, shape_of(part)
    assert isinstance(whole, MemDescType)
    if layout_of(part).num_registers * bit_width(part) < WIDEST_ACCESS_BITS:
        return None
    if not all(shared_layout_of(whole).can_cut(dim, size) for dim, size in enumerate(shape)):
        return None
    return MemDescType(shape, whole.element_type, whole.encoding, whole.mutable, whole.alloc_shape)
