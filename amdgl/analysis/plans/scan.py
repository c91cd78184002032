"""The stages of a scan, from the lowest bit of the axis to the highest.

A stage scans along some consecutive bits of the axis, and hands the totals to the next. Each of those bits
is one bit of the register, lane or warp number. At the first warp bit, one exchange through LDS gives every
thread the totals of all warps, so from there on warp bits count as register bits.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from amdgl.analysis.plans.warp_exchange import WarpExchange, plan_exchange, slot_bytes
from amdgl.dialects import tt
from amdgl.dialects.queries import error, layout_of
from amdgl.dialects.traits import Scratch, attach
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import Bases, dim_mask, set_bits, union


@dataclass(frozen=True)
class RegisterStage:
    steps: Bases
    """Flat indices of the steps along the axis."""


@dataclass(frozen=True)
class LaneStage:
    mask: int
    """Consecutive bits of the lane number."""


@dataclass(frozen=True)
class WarpStage:
    exchange: WarpExchange
    steps: Bases
    warp_bits: tuple[int, ...]
    """The bit of the warp number that takes each of `steps`."""
    scanned_lanes: int
    """The lane bits of earlier stages. Only the last of such lanes has the total."""


Stage: TypeAlias = RegisterStage | LaneStage | WarpStage


def plan_scan(op: tt.ScanOp) -> tuple[Stage, ...]:
    layout = layout_of(op.srcs[0].type)
    if union(layout.block) & dim_mask(layout.shape, op.axis):
        raise error(op, "the axis of a scan is split between CTAs; give each CTA the whole axis")
    steps = _steps(layout, op.axis)
    if sorted(basis for basis in layout.register + layout.thread if basis & union(steps)) != list(steps):
        raise error(
            op, "a scan cannot run along an axis that its layout swizzles; convert to a blocked layout"
        )
    return _stages(layout, op.axis)


def _steps(layout: DistributedLayout, axis: int) -> Bases:
    return set_bits(dim_mask(layout.shape, axis))


@lru_cache(maxsize=256)
def _stages(layout: DistributedLayout, axis: int) -> tuple[Stage, ...]:
    steps = _steps(layout, axis)
    between_warps = tuple(step for step in steps if step in layout.warp)
    stages: list[Stage] = []
    for position, step in enumerate(steps):
        if between_warps and step == between_warps[0]:
            exchange = plan_exchange(layout, steps[:position], between_warps)
            warp_bits = tuple(1 << layout.warp.index(each) for each in between_warps)
            scanned = union(stage.mask for stage in stages if isinstance(stage, LaneStage))
            stages.append(WarpStage(exchange, between_warps, warp_bits, scanned))
        last = stages[-1] if stages else None
        if step in layout.lane:
            bit = 1 << layout.lane.index(step)
            if isinstance(last, LaneStage) and bit == 1 << last.mask.bit_length():
                stages[-1] = LaneStage(last.mask | bit)
            else:
                stages.append(LaneStage(bit))
        elif isinstance(last, RegisterStage):
            stages[-1] = RegisterStage((*last.steps, step))
        else:
            stages.append(RegisterStage((step,)))
    return tuple(stages)


def _scratch(op: tt.ScanOp) -> int:
    slots = sum(stage.exchange.slots for stage in plan_scan(op) if isinstance(stage, WarpStage))
    return slots * sum(slot_bytes(op.srcs))


attach(Scratch(_scratch, has_barrier=lambda op: True), tt.ScanOp)
