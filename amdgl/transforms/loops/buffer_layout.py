"""Chooses how a load reaches LDS, and the layout that it has there.

An async copy keeps the order of global memory, so only a swizzle or padding can spare its readers bank
conflicts. A layout is taken only if the transfer plan accepts the copy, as it is after coalescing.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.layout.descriptor_padding import cga_layout_of
from amdgl.analysis.layout.inference import blocked_encoding
from amdgl.analysis.lds.bank_conflicts import Use, choose_shared_layout, conflict_cycles, plan_uses
from amdgl.analysis.plans.lds_access import WIDEST_ACCESS_BITS, LdsAccess
from amdgl.analysis.transfer_plan import Transfer, TransferPlan
from amdgl.dialects import tt
from amdgl.dialects.queries import layout_of, num_warps_of, target_of
from amdgl.dialects.types import MemDescType, bit_width, encoding_of
from amdgl.layouts import DistributedLayout, distributed_layout, shared_layout, shared_linear_encoding
from amdgl.layouts.algebra import Shape, identity, log2
from amdgl.layouts.encodings import (
    DistributedEncoding,
    PaddedSharedEncoding,
    SharedEncoding,
    SwizzledSharedEncoding,
)
from amdgl.transforms.optimize.coalesce_async_copy import coalesce

_PADDING_BYTES = (4, 8, 16, 32, 64)


class Buffering(NamedTuple):
    buffer: MemDescType
    copy_encoding: DistributedEncoding | None = None
    """Of the pointers of an async copy. None for TDM, and for a load through registers."""
    copy_elements: int = 1


def choose_buffering(
    load: tt.LoadOp, readers: tuple[DistributedLayout, ...], axis: AxisAnalysis, use_async_copy: bool
) -> Buffering | None:
    """None if LDS is of no use: nothing wants another layout, or that crosses workgroups."""
    type, target = load.result.type, target_of(load)
    layout = layout_of(type)
    if not readers or any(reader.block != layout.block for reader in readers):
        return None
    reads = tuple(Use(reader, is_load=True) for reader in readers)
    if use_async_copy:
        addresses = axis[load.ptr]
        order = _memory_order(layout, addresses.contiguity)
        dense = SwizzledSharedEncoding(1, 1, 1, order, cga_layout_of(type))
        constancy = None if load.mask is None else axis[load.mask].constancy
        encoding = encoding_of(type)
        if layout.repeats[0] and not layout.block:  # Spread the tile over all lanes, if it is large enough.
            run = layout.contiguity(order[0])
            encoding = blocked_encoding(layout.shape, target.wave_size, num_warps_of(load), order, run)
        pointers, shared = distributed_layout(encoding, layout.shape), shared_layout(dense, layout.shape)
        transfer = Transfer(target, pointers, shared, addresses, constancy)
        if found := _best_copy(transfer, encoding, dense, reads):
            return Buffering(MemDescType(layout.shape, type.element_type, found[0]), *found[1:])
    shared = choose_shared_layout([Use(layout, is_load=False), *reads], bit_width(type), target)
    return Buffering(MemDescType(layout.shape, type.element_type, shared_linear_encoding(shared)))


def _memory_order(layout: DistributedLayout, contiguity: Shape) -> Shape:
    """The most contiguous dimension first, then as the lanes go. Registers say nothing about memory."""
    by_lanes = replace(layout, register=()).order
    return tuple(sorted(by_lanes, key=lambda dim: (layout.shape[dim] == 1, -contiguity[dim])))


@lru_cache(maxsize=256)
def _best_copy(
    transfer: Transfer, encoding: DistributedEncoding, dense: SwizzledSharedEncoding, reads: tuple[Use, ...]
) -> tuple[SharedEncoding, DistributedEncoding, int] | None:
    """The layout that is cheapest to read among those that keep the copy as wide as a dense one does."""
    target, shape, bits = transfer.target, transfer.layout.shape, transfer.addresses.step * 8
    _, plain = coalesce(transfer, encoding)
    if not plain.is_legal or not (target.async_loads_scatter or plain.wave_run.lanes == target.wave_size):
        return None

    def cost(candidate: SharedEncoding) -> tuple[int, int]:
        accesses = plan_uses(reads, shared_layout(candidate, shape), bits, target)
        instructions = sum(each.aligned_instruction_count for each in accesses)
        return instructions, sum(conflict_cycles(each, target) for each in accesses)

    swizzles = _swizzles(plain, dense, plan_uses(reads, transfer.shared, bits, target))
    paddings = _paddings(plain, dense)
    # Of equals the first wins. A swizzle takes no more LDS, but costs a lane shuffle if loads cannot scatter.
    candidates: list[SharedEncoding] = [dense]
    candidates += [*swizzles, *paddings] if target.async_loads_scatter else [*paddings, *swizzles]
    for candidate in sorted(candidates, key=cost):
        pointers, plan = coalesce(replace(transfer, shared=shared_layout(candidate, shape)), encoding)
        if plan.is_legal and plan.instructions <= plain.instructions:
            return candidate, pointers, plan.elements
    return None


def _bank_row(plan: TransferPlan) -> int:
    """How many elements fill all banks once."""
    target = plan.transfer.target
    return target.lds_banks * target.lds_bank_bytes // plan.transfer.addresses.step


def _paddings(plan: TransferPlan, dense: SwizzledSharedEncoding) -> Iterator[PaddedSharedEncoding]:
    """The least padding first. Where a wave's run holds several rows, they need not be neighbours."""
    target, shape, size = plan.transfer.target, plan.transfer.layout.shape, plan.transfer.addresses.step
    if target.async_loads_scatter:
        interval = max(shape[plan.dimension], _bank_row(plan))
    elif plan.bits == WIDEST_ACCESS_BITS:
        interval = plan.elements * target.wave_size
    else:
        return  # Padding after runs as short as these would waste much.
    for amount in (each // size for each in _PADDING_BYTES if each * 8 >= plan.bits):
        padded = PaddedSharedEncoding.identity((interval,), (amount,), dense.order, shape, dense.cga_layout)
        columns = tuple(point for point in padded.offset if point[plan.dimension])
        rows, in_run = padded.offset[len(columns) :], log2(interval) - len(columns)
        yield padded
        if in_run <= 0 or target.async_loads_scatter:
            continue
        for first in range(1, len(rows) - in_run + 1):
            after = first + in_run
            yield replace(padded, offset=columns + rows[first:after] + rows[:first] + rows[after:])


def _swizzles(
    plan: TransferPlan, dense: SwizzledSharedEncoding, reads: list[LdsAccess]
) -> Iterator[SwizzledSharedEncoding]:
    """Those that keep together what a lane moves, or what neighbouring lanes read; fewest phases first."""
    row = plan.transfer.layout.shape[plan.dimension]
    of_lane = of_lanes = max(plan.elements, *(read.width_bits // read.element_bits for read in reads))
    for position in reads[0].starts.lane:
        if position > of_lanes:
            break
        of_lanes += position * (position == of_lanes)
    for run in dict.fromkeys((of_lanes, of_lane)):
        for phases in identity(log2(max(row // run, 1)) + 1)[1:]:
            for per_phase in identity(log2(max(_bank_row(plan) // row, 1)) + 1):
                yield replace(dense, vec=run, per_phase=per_phase, max_phase=phases)
