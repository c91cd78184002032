"""Whether two LDS accesses can touch the same byte, and whether they can do so from different waves."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from amdgl.analysis.lds.aliasing import View, position_of
from amdgl.analysis.lds.effects import Access
from amdgl.analysis.lds.past import PastAccess
from amdgl.analysis.lds.scratch import offsets_of, scratch_size
from amdgl.dialects import amdg
from amdgl.dialects.effects import AccessKind
from amdgl.dialects.queries import num_warps_of
from amdgl.layouts import DistributedLayout, SharedLayout
from amdgl.layouts.algebra import Bases, Span

Range = tuple[int, int, View | None]
"""The first byte, the one after the last, and the view that they are of."""

_ANYWHERE = (0, 1 << 32)


class Conflict(IntEnum):
    NONE = 0
    WITHIN_WAVE = 1
    ACROSS_WAVES = 2


def _ranges(access: Access) -> list[Range]:
    """The bytes that the access may touch."""
    if access.is_scratch:
        return [(offset, offset + scratch_size(access.op), None) for offset in offsets_of(access.op)]
    ranges: list[Range] = []
    for view in access.views:
        if view.allocation is None:
            ranges.append((*_ANYWHERE, view))
        else:
            ranges += [(at + view.extent[0], at + view.extent[1], view) for at in offsets_of(view.allocation)]
    return ranges


class Share(NamedTuple):
    """Wave `w` touches the positions `origin ^ apply(by_wave, w) ^ x`, for each `x` that `within` spans."""

    origin: int
    within: Bases
    by_wave: Bases


@lru_cache(maxsize=1024)
def _share(shared: SharedLayout, origin: int, layout: DistributedLayout) -> Share:
    def positions(bases: Bases) -> Bases:
        return tuple(position_of(shared, shared.place(basis)) for basis in bases)

    return Share(origin, positions(layout.register + layout.lane + layout.block), positions(layout.warp))


@lru_cache(maxsize=1024)
def meet_only_within_waves(first: Share, second: Share) -> bool:
    """The pairs of waves that touch the same position solve a linear system. Are they all (w, w)?"""
    span = Span(first.by_wave + second.by_wave + first.within + second.within)
    if first.origin ^ second.origin not in span:
        return True
    bits = len(first.by_wave)
    solutions = [span.preimage(first.origin ^ second.origin), *span.kernel]
    return bits == len(second.by_wave) and not any((each ^ each >> bits) % (1 << bits) for each in solutions)


def _stay_within_waves(earlier: Access, first: View | None, later: Access, second: View | None) -> bool:
    if num_warps_of(later.op) == 1:
        return True
    if not (first and second and first.allocation and second.allocation and earlier.layout and later.layout):
        return False
    # Tiles of different allocations line up too, if their addresses do.
    shift = offsets_of(first.allocation)[0] - offsets_of(second.allocation)[0]
    is_partitioned = first.layout.partition or second.layout.partition
    if is_partitioned and first.allocation is not second.allocation:
        return False
    return first.lines_up_with(second, shift) and meet_only_within_waves(
        _share(first.layout, first.origin, earlier.layout), _share(second.layout, second.origin, later.layout)
    )


@dataclass(eq=False)
class Footprint:
    """Stands for the accesses that touch the same bytes in the same way, of whatever buffer."""

    start: int
    end: int
    overlapping: set["Footprint"] = field(default_factory=set)


class Conflicts:
    """Compares accesses once LDS is allocated."""

    def __init__(self, accesses: Sequence[Access]) -> None:
        self._ranges = {access: _ranges(access) for access in accesses}
        self.footprints: dict[Access, Footprint] = {}
        distinct: dict[Hashable, Footprint] = {}
        for access, ranges in self._ranges.items():
            places = [(start, end, view and replace(view, allocation=None)) for start, end, view in ranges]
            starts, ends, _ = zip(*ranges or [(0, 0, None)])
            key = (access.op.name, access.kind, access.layout, *places)
            self.footprints[access] = distinct.setdefault(key, Footprint(min(starts), max(ends)))
        by_start = sorted(distinct.values(), key=lambda footprint: footprint.start)
        for index, first in enumerate(by_start):
            for second in by_start[index : bisect_left(by_start, first.end, key=lambda each: each.start)]:
                first.overlapping.add(second)
                second.overlapping.add(first)

    def among(
        self, earlier: Mapping[Footprint, Iterable[PastAccess]], later: Access
    ) -> Iterator[tuple[PastAccess, Conflict]]:
        """The earlier accesses that conflict with a later one."""
        if isinstance(later.op, amdg.ClusterBarrierArriveOp):
            # One wave arrives for its workgroup, so it must know of the copies that the others have awaited.
            copies = (past for group in earlier.values() for past in group if past.access.queue)
            yield from ((past, Conflict.ACROSS_WAVES) for past in copies)
        for footprint in earlier.keys() & self.footprints[later].overlapping:
            for past in earlier[footprint]:
                if conflict := self._between(past, later):
                    yield past, conflict

    def _overlaps(self, earlier: PastAccess, later: Access) -> Iterator[tuple[View | None, View | None]]:
        for start, end, first in self._ranges[earlier.access]:
            for other_start, other_end, second in self._ranges[later]:
                if end <= other_start or other_end <= start:
                    continue
                in_other_stage = bool(earlier.stage.distance_to(later))
                if not (first and second and first.is_apart_in_tiles(second, in_other_stage)):
                    yield first, second

    def _between(self, earlier: PastAccess, later: Access) -> Conflict:
        if earlier.access.kind is later.kind and later.kind is not AccessKind.WRITE:
            return Conflict.NONE
        found = Conflict.NONE
        for first, second in self._overlaps(earlier, later):
            if not _stay_within_waves(earlier.access, first, later, second):
                return Conflict.ACROSS_WAVES
            found = Conflict.WITHIN_WAVE
        return found
