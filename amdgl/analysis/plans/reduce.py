"""The order in which a reduction combines: registers, then lanes, then warps through LDS.

The moves between registers, lanes and warps that change nothing but the coordinate along the axis form a
linear space. Combining once along each vector of a basis of it meets every element exactly once, whatever the
layout repeats or swizzles. The combiner must be associative and commutative.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from amdgl.analysis.plans.warp_exchange import WarpExchange, plan_exchange_in_rounds, slot_bytes
from amdgl.dialects import tt
from amdgl.dialects.queries import error, layout_of
from amdgl.dialects.traits import Scratch, attach
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import Span, apply, dim_mask, log2


class LaneStep(NamedTuple):
    mask: int
    """The partner is lane `lane ^ mask`."""
    twist: int
    """How the partner's registers differ, as a flat index. Only a swizzled layout has one."""


@dataclass(frozen=True)
class ReducePlan:
    lane_steps: tuple[LaneStep, ...]
    repeated_lanes: int
    """The lane bits that hold the same elements from the start."""
    idle_lanes: int
    """The lane bits that hold the same partial results after `lane_steps`."""
    exchange: WarpExchange | None


def plan_reduce(op: tt.ReduceOp) -> ReducePlan:
    plan = _plan(layout_of(op.srcs[0].type), op.axis, max(slot_bytes(op.srcs)))
    if plan is None:
        raise error(op, "the axis of a reduction is split between CTAs; give each CTA the whole axis")
    return plan


@lru_cache(maxsize=256)
def _plan(layout: DistributedLayout, axis: int, element_bytes: int) -> ReducePlan | None:
    kept = ~dim_mask(layout.shape, axis)
    bases = layout.register + layout.lane + layout.warp
    covered = Span()
    within_wave, between_warps, lane_steps = [], [], []
    for move in Span(basis & kept for basis in bases).kernel:
        step, threads = apply(bases, move), move >> len(layout.register)
        if not covered.add(step):
            continue
        if threads >> len(layout.lane):
            between_warps.append(step)
            continue
        within_wave.append(step)
        if threads:
            lane_steps.append(LaneStep(threads, apply(layout.lane, threads) & kept))
    if covered.dimension < log2(layout.shape[axis]):
        return None
    exchange = plan_exchange_in_rounds(layout, tuple(within_wave), tuple(between_warps), element_bytes)
    return ReducePlan(
        tuple(lane_steps),
        repeated_lanes=sum(1 << bit for bit, basis in enumerate(layout.lane) if not basis),
        idle_lanes=sum(1 << bit for bit, basis in enumerate(layout.lane) if not basis & kept),
        exchange=exchange if between_warps else None,
    )


def _scratch(op: tt.ReduceOp) -> int:
    exchange = plan_reduce(op).exchange
    return exchange.slots * sum(slot_bytes(op.srcs)) if exchange else 0


attach(Scratch(_scratch, has_barrier=lambda op: True), tt.ReduceOp)
