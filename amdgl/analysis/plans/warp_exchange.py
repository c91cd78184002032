"""How warps hand partial results to each other through LDS, in a reduction or a scan.

Each partial result has one slot, so a round needs one barrier, between its writes and its reads. Slots are
numbered so that a thread moves several at once, and the lanes of a wave touch consecutive ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from amdgl.analysis.plans.lds_access import WIDEST_ACCESS_BITS
from amdgl.dialects.types import byte_width
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import Bases, Span, log2, union

_ROW_OF_BANKS_BYTES = 128
_VECTOR_BITS = 2
"""Four 32-bit values make the widest LDS access."""


@dataclass(frozen=True)
class WarpExchange:
    slots: int
    held: Bases
    """The register bases that still tell a thread's partial results apart, within a round."""
    rounds: Bases
    """The other such bases. Each round uses the same slots again."""
    register_slots: Bases
    """The slot of each of `held`."""
    thread_slots: Bases
    """The slots that lanes, then warps write."""
    peer_slots: Bases
    """The steps to the slots of the other warps along the axis."""
    repeated_warps: int


def plan_exchange(
    layout: DistributedLayout, combined: Bases, peers: Bases, rounds: Bases = ()
) -> WarpExchange:
    """`combined` are the steps along the axis that a wave has dealt with, `peers` those between warps."""
    ignored = combined + rounds
    span = Span(ignored)
    held = span.extend(layout.register)
    lanes, peers, warps = span.extend(layout.lane), span.extend(peers), span.extend(layout.warp)
    order = held[:_VECTOR_BITS] + lanes + peers + held[_VECTOR_BITS:] + warps
    numbering = Span(ignored + order)

    def slots(bases: Bases) -> Bases:
        return tuple(numbering.preimage(basis) >> len(ignored) for basis in bases)

    threads = slots(layout.lane + layout.warp)
    return WarpExchange(1 << len(order), held, rounds, slots(held), threads, slots(peers), layout.repeats[1])


def plan_exchange_in_rounds(
    layout: DistributedLayout, combined: Bases, peers: Bases, element_bytes: int
) -> WarpExchange:
    """Saves LDS: a round moves one widest access a thread, but no less than one row of banks in all."""
    whole = plan_exchange(layout, combined, peers)
    spare = min(
        len(whole.held) - log2(WIDEST_ACCESS_BITS // 8 // element_bytes),
        log2(whole.slots * element_bytes) - log2(_ROW_OF_BANKS_BYTES),
    )
    # Where a layout swizzles, one thread's register is another's neighbouring one; those stay together.
    swizzled = union(whole.thread_slots)
    separable = [basis for basis, slot in zip(whole.held, whole.register_slots) if not slot & swizzled]
    return plan_exchange(layout, combined, peers, tuple(separable[-spare:])) if spare > 0 else whole


def slot_bytes(values: Sequence[SSAValue]) -> list[int]:
    """What an element of each tensor takes in LDS."""
    return [byte_width(value.type) for value in values]
