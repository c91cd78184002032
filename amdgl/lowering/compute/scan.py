"""Lowers `tt.scan`. The combiner must be associative; it always gets the earlier element first.

A stage scans its own part of the axis, asks the later stages for what comes before that part, and puts that
in front. A combiner need not have an identity, so a prefix carries a flag for whether it exists.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from amdgl.analysis.plans.scan import LaneStage, RegisterStage, Stage, WarpStage, plan_scan
from amdgl.dialects import tt
from amdgl.dialects.queries import layout_of
from amdgl.layouts.algebra import images, lowest_bit, set_bits, union
from amdgl.lowering.builder.values import I1, Value
from amdgl.lowering.compute import lanes
from amdgl.lowering.compute.combining import Combiner, Element
from amdgl.lowering.context import Context, lowers


class Prefix(NamedTuple):
    element: Element
    exists: Value


# By the flat index of the element in thread 0.
Elements: TypeAlias = dict[int, Element]
Prefixes: TypeAlias = dict[int, Prefix]


@lowers(tt.ScanOp)
def lower_scan(ctx: Context, op: tt.ScanOp) -> None:
    indices = layout_of(op.srcs[0].type).register_indices
    elements: Elements = dict(zip(indices, zip(*(ctx[source] for source in op.srcs))))
    prefixes = _Scan(ctx, op).prefixes(elements, plan_scan(op), inclusive=True)
    for result, values in zip(op.results, zip(*(prefixes[index].element for index in indices))):
        ctx[result] = values


class _Scan:
    def __init__(self, ctx: Context, op: tt.ScanOp) -> None:
        self.ctx = ctx
        self.build = ctx.build
        self.combine = Combiner(ctx, op)
        self.mirror = -1 if op.reverse else 0
        """XORed into a coordinate, it gives the place in the order of the scan."""
        self.always = ctx.build.const(I1, 1)
        identity = self.combine.identity()
        zeros = [ctx.build.const(type, 0) for type in self.combine.types]
        self.nothing = Prefix(identity or zeros, ctx.build.const(I1, identity is not None))

    def prefixes(self, elements: Elements, stages: Sequence[Stage], inclusive: bool) -> Prefixes:
        """For each element, the combination of all before it along `stages`, and itself if `inclusive`."""
        if not stages:
            return {
                index: Prefix(element, self.always) if inclusive else self.nothing
                for index, element in elements.items()
            }
        stage, *later = stages
        if isinstance(stage, RegisterStage):
            return self._in_registers(elements, stage, later, inclusive)
        if isinstance(stage, LaneStage):
            return self._across_lanes(elements, stage, later, inclusive)
        return self._across_warps(elements, stage, later, inclusive)

    def _join(self, earlier: Prefix, later: Prefix) -> Prefix:
        if earlier is self.nothing or later is self.nothing:
            return later if earlier is self.nothing else earlier
        both = self.combine.where(
            self.build.and_(earlier.exists, later.exists), earlier.element, later.element
        )
        element = self.combine.select(later.exists, both, earlier.element)
        return Prefix(element, self.build.or_(earlier.exists, later.exists))

    def _select(self, condition: Value, chosen: Prefix, otherwise: Prefix) -> Prefix:
        element = self.combine.select(condition, chosen.element, otherwise.element)
        return Prefix(element, self.build.select(condition, chosen.exists, otherwise.exists))

    def _in_registers(
        self, elements: Elements, stage: RegisterStage, later: Sequence[Stage], inclusive: bool
    ) -> Prefixes:
        mask = union(stage.steps)
        order = [offset ^ self.mirror & mask for offset in images(stage.steps)]
        runs = {
            start: list(accumulate((elements[start | offset] for offset in order), self.combine))
            for start in elements
            if not start & mask
        }
        before = self.prefixes({start: run[-1] for start, run in runs.items()}, later, inclusive=False)
        prefixes = {}
        for start, run in runs.items():
            local = [Prefix(element, self.always) for element in run]
            for offset, prefix in zip(order, local if inclusive else [self.nothing, *local]):
                prefixes[start | offset] = self._join(before[start], prefix)
        return prefixes

    def _across_lanes(
        self, elements: Elements, stage: LaneStage, later: Sequence[Stage], inclusive: bool
    ) -> Prefixes:
        scanned = {index: self._scan_lanes(element, stage.mask) for index, element in elements.items()}
        totals = scanned
        if later and not isinstance(later[0], WarpStage):
            from_last = lanes.Route(keep=~stage.mask, flip=stage.mask & ~self.mirror)
            totals = {index: self.combine.move(element, from_last) for index, element in scanned.items()}
        before = self.prefixes(totals, later, inclusive=False)
        prefixes = {}
        for index, element in scanned.items():
            local = Prefix(element, self.always)
            if not inclusive:
                route, receives = self._shift(stage.mask, lowest_bit(stage.mask))
                moved = Prefix(self.combine.move(element, route), self.always)
                local = self._select(receives, moved, self.nothing)
            prefixes[index] = self._join(before[index], local)
        return prefixes

    def _scan_lanes(self, element: Element, mask: int) -> Element:
        """Within a row, shifts by doubling distances; beyond, an upper half takes the lower's total."""
        for distance in set_bits(mask):
            if distance < lanes.ROW:
                route, receives = self._shift(mask % lanes.ROW, distance)
            else:
                route, receives = self._from_lower_half(mask % (2 * distance), distance)
            element = self.combine.where(receives, self.combine.move(element, route), element)
        return element

    def _shift(self, mask: int, distance: int) -> tuple[lanes.Route, Value]:
        receivers, receives = self._lanes_from(mask, distance)
        return lanes.Route(step=distance if self.mirror else -distance, receivers=receivers), receives

    def _from_lower_half(self, mask: int, half: int) -> tuple[lanes.Route, Value]:
        receivers, receives = self._lanes_from(half, half)
        last_of_lower_half = (mask ^ half ^ self.mirror) & mask
        return lanes.Route(keep=~mask, flip=last_of_lower_half, receivers=receivers), receives

    def _lanes_from(self, mask: int, first: int) -> tuple[int, Value]:
        """The lanes whose place in the bits of `mask` is at least `first`: as a bit set, and as a test."""
        every_lane = range(self.ctx.target.wave_size)
        members = sum(1 << lane for lane in every_lane if (lane ^ self.mirror) & mask >= first)
        place = self.build.xor(self.build.and_(self.ctx.lane, mask), self.mirror & mask)
        return members, self.build.icmp("uge", place, first)

    def _across_warps(
        self, elements: Elements, stage: WarpStage, later: Sequence[Stage], inclusive: bool
    ) -> Prefixes:
        exchange = stage.exchange
        _, is_last = self._lanes_from(stage.scanned_lanes, stage.scanned_lanes)
        reader = tuple(slot & ~union(exchange.peer_slots) for slot in exchange.thread_slots)
        own = (elements[index] for index in images(exchange.held))
        read = self.combine.exchange(exchange, own, is_last, exchange.peer_slots, reader)
        prefixes = self.prefixes(dict(zip(images(exchange.held + stage.steps), read)), later, inclusive)
        for step, bit in zip(stage.steps, stage.warp_bits):
            is_lower = self.ctx.is_first(warp_bits=bit)
            prefixes = {
                index: self._select(is_lower, prefix, prefixes[index | step])
                for index, prefix in prefixes.items()
                if not index & step
            }
        return prefixes
