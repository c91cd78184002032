"""Whether two LDS accesses can touch the same byte, and whether they can do so from different waves."""

from collections.abc import Iterator
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

from amdgl.analysis.lds.aliasing import View, position_of
from amdgl.analysis.lds.effects import Access, Kind
from amdgl.analysis.lds.pending import Where
from amdgl.analysis.lds.scratch import offsets_of, scratch_size
from amdgl.dialects.queries import num_warps_of
from amdgl.layouts import DistributedLayout, SharedLayout
from amdgl.layouts.algebra import Bases, Span

Range = tuple[int, int]
"""The first byte, and the one after the last."""

_ANYWHERE = (0, 1 << 32)


class Conflict(IntEnum):
    NONE = 0
    WITHIN_WAVE = 1
    ACROSS_WAVES = 2


def _ranges(access: Access) -> list[tuple[int, int, View | None]]:
    """The bytes that the access may touch, each range with the view that it is of."""
    if access.is_scratch:
        return [(offset, offset + scratch_size(access.op), None) for offset in offsets_of(access.op)]
    ranges: list[tuple[int, int, View | None]] = []
    for view in access.views:
        if view.allocation is None:
            ranges.append((*_ANYWHERE, view))
        else:
            ranges += [(at + view.extent[0], at + view.extent[1], view) for at in offsets_of(view.allocation)]
    return ranges


def bounds_of(access: Access) -> Range:
    ranges = _ranges(access)
    return min((start for start, _, _ in ranges), default=0), max((end for _, end, _ in ranges), default=0)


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
    if (is_partitioned and first.allocation is not second.allocation) or not first.lines_up_with(
        second, shift
    ):
        return False
    return meet_only_within_waves(
        _share(first.layout, first.origin, earlier.layout), _share(second.layout, second.origin, later.layout)
    )


class Conflicts:
    """Compares accesses once LDS is allocated."""

    def __init__(self) -> None:
        self._placed = cache(_ranges)

    def _overlaps(self, earlier: Where, later: Access) -> Iterator[tuple[View | None, View | None]]:
        for start, end, first in self._placed(earlier.access):
            for other_start, other_end, second in self._placed(later):
                if end <= other_start or other_end <= start:
                    continue
                in_other_stage = bool(earlier.stages_before(later))
                if not (first and second and first.is_apart_in_tiles(second, in_other_stage)):
                    yield first, second

    def between(self, earlier: Where, later: Access) -> Conflict:
        if earlier.access.kind is later.kind and later.kind is not Kind.WRITE:
            return Conflict.NONE
        found = Conflict.NONE
        for first, second in self._overlaps(earlier, later):
            if not _stay_within_waves(earlier.access, first, later, second):
                return Conflict.ACROSS_WAVES
            found = Conflict.WITHIN_WAVE
        return found
