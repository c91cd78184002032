"""One plan for each async copy between global memory and LDS: is it legal, how wide, how many instructions.

The wait counter, the lowering, the pipeliner and the report all read this plan, so a wait counts exactly
what is emitted. `plan_transfer` needs only layouts and axis facts, and so can judge a copy that does not
exist yet; `plan_copy` gathers those from an op.

A lane moves a *vector* at a time. Its elements are neighbours in global memory and in LDS, and share one
mask value. Where loads cannot scatter, a wave's vectors must also fill one unbroken run of LDS.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod
from typing import Literal, NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.axis.info import AxisInfo
from amdgl.analysis.axis.transfer import offset_pointers
from amdgl.analysis.global_memory.effects import accesses_of
from amdgl.analysis.plans.vector_width import EXPLANATIONS
from amdgl.diagnostics import counted
from amdgl.dialects import amdg, ttg
from amdgl.dialects.effects import effects_on, is_memdesc
from amdgl.dialects.queries import is_zero, layout_of, shared_layout_of, target_of
from amdgl.layouts import DistributedLayout, SharedLayout
from amdgl.layouts.algebra import Bases, Span, identity, intersection, log2, lowest_bit, stride, union
from amdgl.targets import Target

AsyncCopy: TypeAlias = ttg.AsyncCopyGlobalToLocalOp | amdg.BufferLoadToLocalOp | amdg.AsyncCopyLocalToGlobalOp
Kind = Literal["load", "buffer load", "store"]
Limit = Literal[
    "instruction", "element", "layout", "order", "contiguity", "alignment", "mask", "swizzle", "padding",
    "wave run", "wave padding", "cluster", "target",
]  # fmt: skip

DWORD = 4
"""A wave's run starts at a multiple of this many bytes."""

_EXPLANATIONS = EXPLANATIONS | {
    "instruction": ("no copy instruction of {target} moves more than {bits} bits a lane", ""),
    "element": ("one element is wider than that", "copy the data as 32-bit elements"),
    "order": (
        "LDS runs along dimension {dimension}, and the addresses along another",
        "give the shared layout the order of the tensor in global memory",
    ),
    "swizzle": (
        "the shared layout keeps only {elements} together",
        "raise the shared layout's vec, or its bases' run along dimension {dimension}",
    ),
    "padding": ("the shared layout pads after every {elements}", "lengthen the padding interval"),
    "wave run": (
        "on {target} a wave writes one unbroken run of LDS, {widths} bits a lane, which these layouts break",
        "give each thread one such vector along dimension {dimension}, and order the lanes as LDS is",
    ),
    "wave padding": (
        "on {target} a wave writes one unbroken, dword-aligned run of LDS, and the padding breaks it",
        "pad by whole dwords, at a multiple of the vector times the wave size",
    ),
    "cluster": (
        "a workgroup can copy only to and from its own LDS",
        "give the pointers and the buffer the same CGA layout",
    ),
    "target": ("{target} has no async {kind}s", "use an ordinary {kind}"),
}


@dataclass(frozen=True)
class Transfer:
    """All that a plan depends on."""

    target: Target
    layout: DistributedLayout
    """Of the pointers or offsets, the mask and `other`."""
    shared: SharedLayout
    addresses: AxisInfo
    """Of the pointers; for a buffer load, of the base plus the offsets. Its `step` is the element's bytes."""
    mask_constancy: tuple[int, ...] | None = None
    """None without a mask, or with one that is all true."""
    kind: Kind = "load"
    fills_nonzero: bool = False
    """Whether masked elements get an `other` that may not be zero."""
    promised_run: int = 1
    """The op's `contiguity`: a promise that so many registers are contiguous and aligned."""


class WaveRun(NamedTuple):
    """How a wave fills a run of LDS when each lane must write the vector at its own number."""

    lanes: int
    """How many lanes write; a tile may have fewer vectors than a wave has lanes."""
    starts: DistributedLayout
    """The element with which each register's run starts, the same for all lanes."""
    is_shuffled: bool
    """Whether some lane writes a vector whose address another lane holds."""
    register_sources: Bases
    """With the next, a linear map to that other lane."""
    thread_sources: Bases


@dataclass(frozen=True)
class TransferPlan:
    """For a copy that is not legal, the figures describe it as if the obstacle were not there."""

    transfer: Transfer
    is_legal: bool
    elements: int
    """The length of a vector."""
    bits: int
    """What one instruction moves a lane. A store of 16 bits takes two instructions of 8."""
    limit: Limit
    """What makes the copy illegal, or else what keeps it from being wider."""
    allowed: int
    """The elements that `limit` allows, which the target's widths may have rounded down."""
    run: int
    """How many of `registers` at a time are contiguous in global memory, whatever their mask."""

    @property
    def dimension(self) -> int:
        """The dimension that vectors run along."""
        return self.transfer.shared.order[0]

    @cached_property
    def registers(self) -> tuple[int, ...]:
        """A thread's registers, in an order in which each `elements` of them are a vector."""
        layout = self.transfer.layout
        return layout.registers_holding(layout.with_run_first(self.dimension).register) or ()

    @property
    def instructions(self) -> int:
        """How many copy instructions are emitted."""
        return self.transfer.layout.num_registers * self.transfer.addresses.step * 8 // self.bits

    @property
    def may_be_skipped(self) -> bool:
        """Whether the instructions stand behind a branch, which a wave with no live lane takes."""
        transfer = self.transfer
        _, repeated_warps, repeated_blocks = transfer.layout.repeats
        is_masked = transfer.mask_constancy is not None
        if transfer.kind == "store":
            return is_masked or bool(repeated_warps or repeated_blocks)
        if transfer.kind == "buffer load":
            # Out-of-range offsets mask it for free, but they write zeros.
            return transfer.fills_nonzero or bool(repeated_warps)
        return not transfer.target.async_loads_scatter and (is_masked or bool(repeated_warps))

    @property
    def counted(self) -> int:
        """How many instructions every wave is sure to issue: what a wait may count."""
        return 0 if self.may_be_skipped else self.instructions

    @property
    def reason(self) -> str:
        limit = self._explain(_EXPLANATIONS[self.limit][0])
        widths = self.transfer.target.async_load_bits
        if self.transfer.kind != "store" and widths and self.bits not in widths:
            return self._explain("{target} copies {widths} bits a lane, and ") + limit
        return limit

    @property
    def cure(self) -> str:
        """What would lift the limit; empty if nothing would."""
        return self._explain(_EXPLANATIONS[self.limit][1])

    def _explain(self, template: str) -> str:
        target = self.transfer.target
        return template.format(
            target=target.name,
            kind=self.transfer.kind,
            widths=" or ".join(map(str, reversed(target.async_load_bits))),
            bits=self.bits,
            elements=counted(self.allowed, "element"),
            bytes=counted(self.allowed * self.transfer.addresses.step, "byte"),
            dimension=self.dimension,
        )

    @cached_property
    def wave_run(self) -> WaveRun:
        """Only for a legal load on a target whose loads cannot scatter."""
        layout, shared = self.transfer.layout, self.transfer.shared
        lanes = Span(shared.offsets(layout.lane))
        run_bits = ((1 << lanes.dimension) - 1) * self.elements

        def lane_at(offset: int) -> int:
            return lanes.preimage(offset & run_bits)

        def lane_of(element: int) -> int:
            return lane_at(shared.place(element).offset)

        starts = layout.mapped(layout.shape, lambda element: element ^ layout.index(lane=lane_of(element)))
        own = tuple(lane_at(self.elements << bit) for bit in range(len(layout.lane)))
        registers = tuple(map(lane_of, layout.register))
        waves = tuple(map(lane_of, layout.warp + layout.block))
        is_shuffled = own[: lanes.dimension] != identity(lanes.dimension) or any(registers + waves)
        return WaveRun(1 << lanes.dimension, starts, is_shuffled, registers, own + waves)


@lru_cache(maxsize=1024)
def plan_transfer(transfer: Transfer) -> TransferPlan:
    target, element_bits = transfer.target, transfer.addresses.step * 8
    is_store = transfer.kind == "store"
    widths = target.async_store_bits if is_store else target.async_load_bits
    limits = _limits(transfer)
    run = min(limits["layout"], limits["contiguity"], limits["alignment"])
    limits = {"instruction": max(max(widths, default=0) // element_bits, 1), **limits}
    limit = min(limits, key=limits.__getitem__)
    allowed = limits[limit]
    fitting = [bits for bits in widths if bits <= allowed * element_bits]
    if not is_store:
        fitting = [bits for bits in fitting if bits >= element_bits]
    if not fitting:
        limit = "target" if not widths else "element" if element_bits > widths[0] else limit
        return TransferPlan(transfer, False, allowed, allowed * element_bits, limit, allowed, run)

    def plan_at(bits: int) -> TransferPlan:
        elements = allowed if is_store else bits // element_bits
        return TransferPlan(transfer, True, elements, bits, limit, allowed, run)

    widest = plan_at(fitting[0])
    if not _stays_in_workgroup(transfer.layout, transfer.shared):
        return replace(widest, is_legal=False, limit="cluster")
    if is_store or target.async_loads_scatter:
        return widest
    # The lanes' spacing in LDS admits at most one width.
    for plan in map(plan_at, fitting):
        if _fills_run(transfer, plan.elements):
            if not _padding_spares_run(transfer, plan.elements):
                return replace(plan, is_legal=False, limit="wave padding")
            return plan if plan.bits == widest.bits else replace(plan, limit="wave run")
    return replace(widest, is_legal=False, limit="wave run")


def _limits(transfer: Transfer) -> dict[Limit, int]:
    """How long a vector each condition allows. Of equal limits, the first is the one to report."""
    layout, shared, addresses = transfer.layout, transfer.shared, transfer.addresses
    dimension = shared.order[0]
    promised = min(transfer.promised_run, layout.contiguity(dimension))
    contiguity = max(addresses.contiguity[dimension], promised)
    limits: dict[Limit, int] = {}
    if contiguity == 1 and max(addresses.contiguity) > 1:
        limits["order"] = 1
    limits["contiguity"] = contiguity
    limits["alignment"] = max(addresses.aligned_run(dimension), promised)
    if transfer.mask_constancy is not None:
        limits["mask"] = transfer.mask_constancy[dimension]
    limits["layout"] = layout.with_run_first(dimension).contiguity(dimension)
    limits["swizzle"] = shared_run(shared)
    if shared.padding and transfer.target.async_loads_scatter:
        limits["padding"] = min(interval for interval, _ in shared.padding)
    return limits


def shared_run(shared: SharedLayout) -> int:
    """The length of the aligned runs along the fastest dimension that lie in order in LDS, padding aside."""
    first = log2(stride(shared.view_shape, shared.order[0]))
    places = [shared.place(element) for element in identity(log2(prod(shared.view_shape)))]
    bits = 0
    while 1 << bits < shared.view_shape[shared.order[0]]:
        others = union(place.offset for index, place in enumerate(places) if index != first + bits)
        if places[first + bits] != (1 << bits, 0, 0) or (others | shared.origin_bits) >> bits & 1:
            break
        bits += 1
    return 1 << bits


def _stays_in_workgroup(layout: DistributedLayout, shared: SharedLayout) -> bool:
    if any(shared.place(element).block for element in layout.register + layout.lane + layout.warp):
        return False
    return all(
        shared.place(element).block == 1 << bit if owner else not element
        for bit, (element, owner) in enumerate(zip(layout.block, shared.block))
    )


def _fills_run(transfer: Transfer, elements: int) -> bool:
    """Whether the lanes' vectors lie side by side in LDS, in any order."""
    layout = transfer.layout
    if intersection(layout.lane, layout.register):
        return False
    places = [transfer.shared.place(element) for element in layout.lane]
    offsets = [place.offset for place in places]
    run_bits = ((1 << Span(offsets).dimension) - 1) * elements
    is_in_one_place = (
        not any(place.partition for place in places) and not transfer.shared.origin_bits & run_bits
    )
    return union(offsets) == run_bits and is_in_one_place


def _padding_spares_run(transfer: Transfer, elements: int) -> bool:
    run = elements << Span(transfer.layout.lane).dimension
    return all(
        interval >= run and amount * transfer.addresses.step % DWORD == 0
        for interval, amount in transfer.shared.padding
    )


class CopyOperands(NamedTuple):
    """The operands of the three copy ops, under common names."""

    kind: Kind
    buffer: SSAValue
    pointer: SSAValue
    """A tensor of pointers, or a buffer load's base."""
    offsets: SSAValue | None
    mask: SSAValue | None
    other: SSAValue | None


def operands_of(op: AsyncCopy) -> CopyOperands:
    ((buffer, _),), (access,) = effects_on(op, is_memdesc), accesses_of(op)
    kind: Kind = "store" if access.writes else "load" if access.offsets is None else "buffer load"
    return CopyOperands(kind, buffer, access.address, access.offsets, access.mask, getattr(op, "other", None))


def describe_copy(op: AsyncCopy, axis: AxisAnalysis, target: Target | None = None) -> Transfer:
    kind, buffer, pointer, offsets, mask, other = operands_of(op)
    layout = layout_of((pointer if offsets is None else offsets).type)
    addresses = (
        axis[pointer] if offsets is None else offset_pointers(axis[pointer], axis[offsets], layout.shape)
    )
    if mask is not None and axis[mask].constant:
        mask = None
    return Transfer(
        target or target_of(op),
        layout,
        shared_layout_of(buffer.type),
        addresses,
        None if mask is None else axis[mask].constancy,
        kind,
        fills_nonzero=mask is not None and other is not None and not is_zero(other),
        promised_run=max(lowest_bit(op.contiguity), 1),
    )


def plan_copy(op: AsyncCopy, axis: AxisAnalysis, target: Target | None = None) -> TransferPlan:
    return plan_transfer(describe_copy(op, axis, target))
