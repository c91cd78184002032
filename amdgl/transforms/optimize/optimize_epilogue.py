"""Stores the result of a dot from the registers that hold it, without a trip through LDS."""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import layout_of, target_of
from amdgl.dialects.types import bit_width, encoding_of
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import log2, stride
from amdgl.layouts.encodings import MfmaEncoding, WmmaEncoding
from amdgl.targets import Target
from amdgl.transforms.base import PatternPass
from amdgl.transforms.editing import relayout


class StoreInAccumulatorLayout(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.StoreOp, rewriter: PatternRewriter, /) -> None:
        conversion = op.value.owner
        if not isinstance(conversion, ttg.ConvertLayoutOp):
            return
        encoding = encoding_of(conversion.src.type)
        if not isinstance(encoding, MfmaEncoding | WmmaEncoding):
            return
        held, coalesced = layout_of(conversion.src.type), layout_of(op.value.type)
        wider = _with_longer_runs(held, coalesced, target_of(op)) if bit_width(op.value.type) <= 16 else None
        if wider != coalesced:
            op.value = conversion.src
            relayout(rewriter, op, wider.to_encoding() if wider else encoding)
            rewriter.notify_op_modified(op)


def _with_longer_runs(
    held: DistributedLayout, coalesced: DistributedLayout, target: Target
) -> DistributedLayout | None:
    """Where two lanes trade words in one instruction, each can store twice as much at a time."""
    if not coalesced.register:
        return None
    along = coalesced.order[0]
    run = held.contiguity(along)
    neighbour, bits = run * stride(held.shape, along), log2(run)
    if not 1 < run < coalesced.contiguity(along) or neighbour not in held.lane or bits == len(held.register):
        return None
    lane_bit = held.lane.index(neighbour)
    if 1 << lane_bit not in target.permlane_swap_sizes:
        return None
    register, lane = list(held.register), list(held.lane)
    register[bits], lane[lane_bit] = neighbour, register[bits]
    return replace(held, register=tuple(register), lane=tuple(lane))


@dataclass(frozen=True)
class OptimizeEpilogue(PatternPass):
    """Makes a store of a converted accumulator take the accumulator's layout, with longer runs where lanes
    can swap words. The conversions that this puts on addresses and masks are left to
    `tritongpu-remove-layout-conversions`."""

    name = "tritonamdgpu-optimize-epilogue"

    def patterns(self, module: ModuleOp) -> list[RewritePattern]:
        return [StoreInAccumulatorLayout()]
