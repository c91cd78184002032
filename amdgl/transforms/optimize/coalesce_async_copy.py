"""Gives direct-to-LDS loads a layout in which each wave writes one unbroken run.

A new layout is only taken if the transfer plan accepts it, so the pass never makes a copy illegal.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.layout.inference import blocked_encoding
from amdgl.analysis.transfer_plan import Transfer, TransferPlan, describe_copy, plan_transfer
from amdgl.dialects import ttg
from amdgl.dialects.types import tensor_encoding
from amdgl.layouts import DistributedLayout, distributed_layout
from amdgl.layouts.algebra import log2
from amdgl.layouts.encodings import BlockedEncoding, DistributedEncoding
from amdgl.transforms.base import Pass, rewrite
from amdgl.transforms.editing import relayout


def coalesce(transfer: Transfer, encoding: DistributedEncoding) -> tuple[DistributedEncoding, TransferPlan]:
    """The encoding that the pass gives to a copy's pointers, and its plan then, legal or not."""
    plan = plan_transfer(transfer)
    spans_vectors = isinstance(encoding, BlockedEncoding) and max(encoding.size_per_thread) > plan.elements
    if transfer.target.async_loads_scatter or (plan.is_legal and not spans_vectors):
        return encoding, plan
    element_bits = transfer.addresses.step * 8
    for bits in transfer.target.async_load_bits:
        elements = bits // element_bits
        if not 1 <= elements <= plan.allowed:
            continue
        for candidate in _candidates(transfer, encoding, elements):
            layout = distributed_layout(candidate, transfer.layout.shape)
            coalesced = plan_transfer(replace(transfer, layout=layout, promised_run=elements))
            if coalesced.is_legal:
                return candidate, coalesced
    return encoding, plan


def _candidates(
    transfer: Transfer, encoding: DistributedEncoding, elements: int
) -> Iterator[DistributedEncoding]:
    layout, shared = transfer.layout, transfer.shared
    lanes, warps = len(layout.lane), len(layout.warp)
    in_memory_order = None
    if shared.view_shape == shared.shape and all(basis.bit_count() == 1 for basis in shared.offset):
        bases = shared.offset + (0,) * (lanes + warps)
        vector, rest = bases[: log2(elements)], bases[log2(elements) :]
        registers = vector + rest[lanes + warps :] + shared.partition
        in_memory_order = DistributedLayout(
            layout.shape, registers, rest[:lanes], rest[lanes : lanes + warps]
        )
    if in_memory_order and shared.padding:
        yield in_memory_order.to_encoding()
    blocked = blocked_encoding(layout.shape, 1 << lanes, 1 << warps, shared.order, elements)
    if isinstance(encoding, BlockedEncoding):
        yield replace(blocked, order=encoding.order)
    yield blocked
    if in_memory_order:
        yield in_memory_order.to_encoding()


@dataclass
class ConvertToCoalescedLayout(RewritePattern):
    axis: AxisAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ttg.AsyncCopyGlobalToLocalOp, rewriter: PatternRewriter, /) -> None:
        encoding = tensor_encoding(op.src.type)
        coalesced, plan = coalesce(describe_copy(op, self.axis), encoding)
        if coalesced == encoding:
            return
        relayout(rewriter, op, coalesced)
        op.contiguity = plan.elements


@dataclass(frozen=True)
class CoalesceAsyncCopy(Pass):
    """Converts the pointers, mask and `other` of a direct-to-LDS load to a layout that the load can write.

    Each thread gets one vector of a width that the target has, and the lanes follow the order of LDS.
    Targets whose loads can scatter need none of this.
    """

    name = "tritonamdgpu-coalesce-async-copy"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, ConvertToCoalescedLayout(AxisAnalysis(module)), repeat=False)
