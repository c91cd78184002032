"""The bytes that an access touches, and when bytes were last touched.

A NumPy call costs as much as ten lines of Python, so work by the byte is put off until it is needed. Each
space is cut into *blocks*, and a set of blocks is the bits of an int. Accesses with no block in common have
no byte in common, which settles nearly every question. Blocks never decide that there is a hazard.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from amdgl.simulator.formats import Array

_BYTE = np.dtype(np.uint8)
_LONGEST_LOG = 1024


@cache
def steps(count: int) -> Array:
    return np.arange(count)


@dataclass(eq=False)
class Footprint:
    """Rows of `size` consecutive bytes."""

    starts: Array
    size: int
    blocks: int
    fills_blocks: bool = False
    """Whether it is known to have every byte of its blocks."""

    @cached_property
    def index(self) -> Array:
        """The position of each byte."""
        return self.starts[:, None] + steps(self.size)


class _Rows(dict[int, Array]):
    """For each size, a view whose nth item is the row that starts at byte n."""

    def __init__(self, contents: Array) -> None:
        self.contents = contents

    def __missing__(self, size: int) -> Array:
        count = max(len(self.contents) - size + 1, 0)
        view = self[size] = np.ndarray(count, f"V{size}", self.contents.data, strides=(1,))
        return view


class Storage:
    """Bytes that move a row at a time."""

    def hold(self, contents: Array) -> None:
        self.contents, self._rows = contents, _Rows(contents)

    def read(self, footprint: Footprint) -> Array:
        starts, size = footprint.starts, footprint.size
        return self._rows[size][starts].view(_BYTE).reshape(-1, size)

    def write(self, footprint: Footprint, values: Array) -> None:
        rows = self._rows[footprint.size]
        rows[footprint.starts] = values.view(rows.dtype)[:, 0]


class Trail:
    """When each byte of a space was last touched by some kind of access."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.latest = 0
        self._log: dict[Footprint, int] = {}
        """The last time of each recent footprint, oldest first."""
        self._applied = 0
        """`_times` is right up to this time."""
        self._forgotten = self._forgotten_blocks = 0
        """The last time that has left the log, and the blocks of all that has."""
        self._asked, self._answer = -1, 0
        """The last question to `blocks_after`, if any, and its answer, kept up to date."""

    def note(self, footprint: Footprint, time: int) -> None:
        if len(self._log) == _LONGEST_LOG:
            self.times()
            self._forgotten, self._forgotten_blocks = self.latest, self.blocks_after(0)
            self._log.clear()
        self._log.pop(footprint, None)
        self._log[footprint] = self.latest = time
        if self._asked >= 0:
            self._answer |= footprint.blocks
        if self._applied == time:  # One operation can have several footprints.
            self._applied -= 1

    def _entries_after(self, time: int) -> list[tuple[Footprint, int]]:
        entries = []
        for entry in reversed(self._log.items()):
            if entry[1] <= time:
                break
            entries.append(entry)
        return entries[::-1]

    def blocks_after(self, time: int) -> int:
        """At least the blocks that have been touched after a time."""
        if time != self._asked:
            self._asked, self._answer = time, self._forgotten_blocks if time < self._forgotten else 0
            for footprint, _ in self._entries_after(time):
                self._answer |= footprint.blocks
        return self._answer

    @cached_property
    def _times(self) -> Array:
        return np.zeros(self.size, np.int32)

    def times(self) -> Array:
        """For each byte."""
        if self._applied < self.latest:
            for footprint, time in self._entries_after(self._applied):
                self._times[footprint.index] = time
            self._applied = self.latest
        return self._times
