"""How warps hand partial results to each other through LDS, in a reduction or a scan.

Each partial result has one slot, so one barrier between the writes and the reads is enough. Slots are
numbered so that a thread moves several at once, and the lanes of a wave touch consecutive ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from amdgl.dialects.queries import bit_width, element_type
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import Bases, Span

_VECTOR_BITS = 2
"""Four 32-bit values make the widest LDS access."""


@dataclass(frozen=True)
class WarpExchange:
    slots: int
    held: Bases
    """The register bases that still tell a thread's partial results apart."""
    register_slots: Bases
    """The slot of each of `held`."""
    thread_slots: Bases
    """The slots that lanes, then warps write."""
    peer_slots: Bases
    """The steps to the slots of the other warps along the axis."""
    repeated_warps: int


def plan_exchange(layout: DistributedLayout, combined: Bases, peers: Bases) -> WarpExchange:
    """`combined` are the steps along the axis that a wave has dealt with, `peers` those between warps."""
    span = Span(combined)
    held = span.extend(layout.register)
    lanes, peers, warps = span.extend(layout.lane), span.extend(peers), span.extend(layout.warp)
    order = held[:_VECTOR_BITS] + lanes + peers + held[_VECTOR_BITS:] + warps
    numbering = Span(combined + order)

    def slots(bases: Bases) -> Bases:
        return tuple(numbering.preimage(basis) >> len(combined) for basis in bases)

    threads = layout.lane + layout.warp
    return WarpExchange(1 << len(order), held, slots(held), slots(threads), slots(peers), layout.repeats[1])


def slot_bytes(values: Sequence[SSAValue]) -> list[int]:
    """What an element of each tensor takes in LDS."""
    return [max(bit_width(element_type(value.type)) // 8, 1) for value in values]
