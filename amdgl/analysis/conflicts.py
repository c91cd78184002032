"""Whether two LDS accesses can touch the same byte, and whether they can do so from different waves."""

from collections.abc import Iterator
from enum import IntEnum

from xdsl.ir import Operation

from amdgl.analysis.aliasing import View
from amdgl.analysis.lds_effects import Access, Kind, wave_of_each_offset
from amdgl.analysis.pending import Where
from amdgl.analysis.scratch import scratch_size
from amdgl.dialects.queries import attribute_of, error, num_warps_of

Range = tuple[int, int]
"""The first byte, and the one after the last."""

_ANYWHERE = (0, 1 << 32)


class Conflict(IntEnum):
    NONE = 0
    WITHIN_WAVE = 1
    ACROSS_WAVES = 2


def offsets_of(buffer: Operation) -> tuple[int, ...]:
    """The address of each partition of an allocation, or of an op's scratch."""
    if "allocation.offset" not in buffer.attributes:
        raise error(buffer, f"'{buffer.name}' has no LDS yet; run allocate-shared-memory first")
    offsets = attribute_of(buffer, "allocation.offset")
    return (offsets,) if isinstance(offsets, int) else tuple(offsets)


def _ranges(access: Access, view: View | None) -> list[Range]:
    if view is None:
        return [(offset, offset + scratch_size(access.op)) for offset in offsets_of(access.op)]
    if view.allocation is None:
        return [_ANYWHERE]
    return [(offset + view.extent[0], offset + view.extent[1]) for offset in offsets_of(view.allocation)]


def _wave_map(access: Access, view: View | None) -> object | None:
    """Equal for two accesses only if each byte that both touch belongs to the same wave in both."""
    if view is None or view.allocation is None or access.layout is None or not view.on_grid:
        return None
    waves = wave_of_each_offset(view.layout, access.layout)
    phase = (offsets_of(view.allocation)[0] + view.start) % view.stride
    return None if waves is None else (waves, phase, view.element_bytes, view.layout.padding)


class Conflicts:
    """Compares accesses once LDS is allocated."""

    def __init__(self) -> None:
        self._ranges: dict[Access, list[tuple[int, int, View | None]]] = {}

    def _placed(self, access: Access) -> list[tuple[int, int, View | None]]:
        if access not in self._ranges:
            views = (None,) if access.is_scratch else access.views
            self._ranges[access] = [(*span, view) for view in views for span in _ranges(access, view)]
        return self._ranges[access]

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
            waves = _wave_map(later, second)
            if (waves is None or waves != _wave_map(earlier.access, first)) and num_warps_of(later.op) > 1:
                return Conflict.ACROSS_WAVES
            found = Conflict.WITHIN_WAVE
        return found
