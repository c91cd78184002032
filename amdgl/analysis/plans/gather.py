"""Where a gather finds its elements: in the registers of its own wave, or in a copy of the source in LDS.

Either way an element's *position* is a linear function of the index, the register that holds the index, and
the thread.
"""

from dataclasses import dataclass
from functools import lru_cache

from amdgl.analysis.plans.warp_exchange import slot_bytes
from amdgl.dialects import tt
from amdgl.dialects.queries import error, layout_of
from amdgl.dialects.traits import Scratch, attach
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import Bases, Span, dim_mask, flat_index, set_bits, union

_MAX_SHUFFLES = 1024
"""Each result shuffles every register that it may need. Past this many in all, LDS is the lesser evil."""


@dataclass(frozen=True)
class Positions:
    """The bases of the three inputs of a position."""

    index: Bases
    register: Bases
    thread: Bases


@dataclass(frozen=True)
class ShuffleGather:
    """A position is a source register, and above it what to XOR into the lane's own number."""

    positions: Positions
    varying_registers: int
    """The bits of the source register that are known only at run time."""


@dataclass(frozen=True)
class LdsGather:
    """A position is a slot in the scratch."""

    positions: Positions
    slots: int
    source_register_slots: Bases
    source_thread_slots: Bases


def plan_gather(op: tt.GatherOp) -> ShuffleGather | LdsGather:
    plan = _plan(layout_of(op.src.type), layout_of(op.indices.type), op.axis)
    if plan is None:
        raise error(op, "a gather reads elements that another CTA holds; give each CTA the whole axis")
    return plan


@lru_cache(maxsize=256)
def _plan(
    source: DistributedLayout, indices: DistributedLayout, axis: int
) -> ShuffleGather | LdsGather | None:
    def column(index: int) -> int:
        """The source element at the start of the axis, for an element of the indices."""
        point = indices.coordinates(index)
        return flat_index(source.shape, (*point[:axis], 0, *point[axis + 1 :]))

    along_axis = set_bits(dim_mask(source.shape, axis))
    registers, threads = tuple(map(column, indices.register)), tuple(map(column, indices.thread))
    from_own = tuple(wanted ^ held for wanted, held in zip(threads, source.thread))

    if positions := _positions(Span(source.register + source.lane), along_axis, registers, from_own):
        varying = union(positions.index + positions.thread) % source.num_registers
        if indices.num_registers << varying.bit_count() <= _MAX_SHUFFLES:
            return ShuffleGather(positions, varying)

    local = source.lane + source.warp
    slots = Span(Span().extend(sorted(source.register + local)))
    if positions := _positions(slots, along_axis, registers, threads[: len(local)] + from_own[len(local) :]):
        register_slots, thread_slots = (
            tuple(map(slots.preimage, bases)) for bases in (source.register, local)
        )
        return LdsGather(positions, 1 << slots.dimension, register_slots, thread_slots)
    return None


def _positions(reachable: Span, *inputs: Bases) -> Positions | None:
    if all(basis in reachable for bases in inputs for basis in bases):
        return Positions(*(tuple(map(reachable.preimage, bases)) for bases in inputs))
    return None


def _scratch(op: tt.GatherOp) -> int:
    plan = plan_gather(op)
    return plan.slots * sum(slot_bytes([op.src])) if isinstance(plan, LdsGather) else 0


attach(Scratch(_scratch, has_barrier=lambda op: True), tt.GatherOp)
