"""Global memory and scratch, and what all address spaces have in common.

A space turns the addresses of some lanes into a `Place`, which is where bounds are checked. An instruction
then moves rows of bytes, one for each lane, to or from its places.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np

from amdgl.simulator.families import Queue
from amdgl.simulator.formats import MASK64, Array
from amdgl.simulator.races import Access, race_report
from amdgl.simulator.wave import EVERY_LANE, Operation, Wave
from amdgl.simulator.worlds import MAIN_FILL, OTHER_WORLDS, Data, Origin, byte_range, combine, other_fills

SHARED_APERTURE, PRIVATE_APERTURE = 1 << 60, 1 << 61
"""Where LDS and scratch lie among flat addresses."""


class Space(Protocol):
    def load(self, operation: Operation, index: Array) -> Data: ...

    def store(self, operation: Operation, index: Array, data: Data) -> None: ...

    def begin_update(self, operation: Operation, index: Array) -> Data:
        """Load for an atomic."""

    def end_update(self, operation: Operation, index: Array, data: Data) -> None: ...


@dataclass(slots=True)
class Place:
    space: Space
    part: Any
    """Selects from the instruction's rows of bytes."""
    offsets: Array
    """Where each selected byte lies in the space."""


@cache
def _steps(size: int) -> Array:
    return np.arange(size)


def byte_index(starts: Array, size: int) -> Array:
    return starts[:, None] + _steps(size)


def subset(lanes: Any, flags: Array) -> Array:
    """Those of some lanes whose flag is set."""
    return flags.nonzero()[0] if lanes is EVERY_LANE else lanes[flags]


def gather(operation: Operation, places: list[Place], size: int) -> Data:
    """Load a row for each lane. Bytes with no place are zero."""
    parts = [place.space.load(operation, place.offsets) for place in places]
    if len(places) == 1 and places[0].part is EVERY_LANE:
        return parts[0]

    def assemble(*values: Array) -> Array:
        rows = np.zeros((operation.wave.size, size), np.uint8)
        for place, value in zip(places, values):
            rows[place.part] = value
        return rows

    return combine(assemble, parts)


def rows_for(place: Place, data: Data) -> Data:
    return data if place.part is EVERY_LANE else data.map(lambda rows: rows[place.part])


def scatter(operation: Operation, places: list[Place], data: Data) -> None:
    for place in places:
        place.space.store(operation, place.offsets, rows_for(place, data))


class DoubtfulBytes:
    """Storage that remembers which bytes are in doubt, and what they hold in the other worlds."""

    CERTAIN, UNWRITTEN = 0, -1

    def __init__(self, size: int, starts_in_doubt: bool) -> None:
        self.contents = np.full(size, MAIN_FILL, np.uint8)
        self.marks = np.full(size, self.UNWRITTEN if starts_in_doubt else self.CERTAIN, np.int32)
        """A positive mark counts into `origins`."""
        self.origins: list[Origin] = []
        self.variants: Array | None = None

    def _variants(self) -> Array:
        if self.variants is None:
            self.variants = other_fills(len(self.contents)).copy()
        return self.variants

    def get(self, operation: Operation, index: Array) -> Data:
        value, marks = self.contents.take(index), self.marks.take(index)
        if not np.count_nonzero(marks):
            return Data(value)
        newest = marks.max()
        origin = self.origins[newest - 1] if newest > 0 else Origin(operation, index[marks == self.UNWRITTEN])
        return Data(value, list(np.where(marks, self._variants().take(index, axis=1), value)), origin)

    def put(self, index: Array, data: Data) -> None:
        self.contents[index] = data.value
        if data.origin is None:
            self.marks[index] = self.CERTAIN
            return
        variants = np.reshape(data.variants, (OTHER_WORLDS, *index.shape))
        self.origins.append(data.origin)
        self._variants()[:, index] = variants
        self.marks[index] = (variants != data.value).any(axis=0) * len(self.origins)


class Scratch(DoubtfulBytes):
    """The private memory of a wave's lanes."""

    def __init__(self, lane_bytes: int, lanes: int) -> None:
        super().__init__(lane_bytes * lanes, starts_in_doubt=False)
        self.lane_bytes = lane_bytes

    def place(self, wave: Wave, addresses: Array, lanes: Any, size: int) -> Place:
        outside = (addresses < 0) | (addresses + size > self.lane_bytes)
        if outside.any():
            raise wave.hazard(
                "out-of-bounds",
                f"touches {size} bytes of scratch at {addresses[outside][0]}; a lane has {self.lane_bytes}",
            )
        return Place(self, lanes, byte_index(addresses + _steps(wave.size)[lanes] * self.lane_bytes, size))

    def store(self, operation: Operation, index: Array, data: Data) -> None:
        self.put(index, data)

    load = begin_update = DoubtfulBytes.get
    end_update = store


@dataclass(frozen=True)
class Region:
    name: str
    address: int
    size: int
    offset: int
    """Where it starts in `GlobalMemory.contents`."""
    is_writable: bool
    is_argument: bool


class GlobalMemory:
    """Regions lie far apart, so an address names its region even when it is out of bounds.

    Plain accesses are sequentially consistent. Only copies, which are in flight for long, are checked for
    races, and only against their own workgroup.
    """

    SPACING_BITS, FIRST_SLOT = 37, 0x300
    PADDING = 64

    def __init__(self) -> None:
        self.regions: dict[int, Region] = {}
        self.contents = np.zeros(0, np.uint8)
        self.version = 0
        """Grows with every change."""
        self.bytes_read = self.bytes_written = 0
        self.copy_times: dict[Access, Array] = {}
        """When a copy last read or wrote each byte."""

    def add(self, name: str, contents: Array, is_writable: bool = False, is_argument: bool = False) -> Region:
        slot = self.FIRST_SLOT + len(self.regions)
        # The region lies across a multiple of 4 GiB, where a lost carry between address halves shows.
        address = (2 * slot + 1 << self.SPACING_BITS - 1) - (len(contents) // 2 & -256)
        region = Region(name, address, len(contents), len(self.contents), is_writable, is_argument)
        padding = np.full(self.PADDING + -len(contents) % self.PADDING, MAIN_FILL, np.uint8)
        self.regions[slot], self.contents = region, np.concatenate([self.contents, contents, padding])
        return region

    def view(self, region: Region) -> Array:
        return self.contents[region.offset : region.offset + region.size]

    def place(
        self, wave: Wave, addresses: Array, lanes: Any, size: int, writes: bool, granule: int = 1
    ) -> Place:
        """A read may run on to a multiple of `granule` bytes."""
        return Place(self, lanes, byte_index(self._offsets(wave, addresses, size, writes, granule), size))

    def _offsets(self, wave: Wave, addresses: Array, size: int, writes: bool, granule: int) -> Array:
        if not len(addresses):
            return addresses
        low, high = addresses.item(addresses.argmin()), addresses.item(addresses.argmax())
        if high >> self.SPACING_BITS != (slot := low >> self.SPACING_BITS):
            offsets, is_here = addresses.copy(), addresses >> self.SPACING_BITS == slot
            for part in (is_here, ~is_here):
                offsets[part] = self._offsets(wave, addresses[part], size, writes, granule)
            return offsets
        verb = "writes" if writes else "reads"
        if (region := self.regions.get(slot)) is None:
            raise wave.hazard(
                "out-of-bounds", f"{verb} the address {low & MASK64:#x}, which is near no array"
            )
        if low < region.address or high + size > region.address + region.size + -region.size % granule:
            touched = byte_index(addresses - region.address, size)
            outside = byte_range(touched[(touched < 0) | (touched >= region.size)])
            raise wave.hazard(
                "out-of-bounds", f"{verb} {outside} of {region.name}, which has {region.size} bytes"
            )
        if writes and not region.is_writable:
            raise wave.error(f"writes to {region.name}, which is read-only")
        if writes:
            self.bytes_written += len(addresses) * size
        elif region.is_argument:
            self.bytes_read += len(addresses) * size
        return addresses + (region.offset - region.address)

    def load(self, operation: Operation, index: Array) -> Data:
        self._check(operation, Access.READ, index, Access.WRITE)
        return Data(self.contents.take(index))

    def store(self, operation: Operation, index: Array, data: Data) -> None:
        values = data.certain(operation.wave, "a stored result")
        for rival in self.copy_times:
            if self._is_under_copy(operation, index, rival):
                self._check(operation, Access.WRITE, index[self.contents.take(index) != values], rival)
        self.contents[index] = values
        self.version += 1

    def begin_update(self, operation: Operation, index: Array) -> Data:
        self.bytes_read += index.size
        return self.load(operation, index)

    def end_update(self, operation: Operation, index: Array, data: Data) -> None:
        if (data.certain(operation.wave, "a stored result") != self.contents.take(index)).any():
            self.store(operation, index, data)

    def note_copy(self, operation: Operation, access: Access, index: Array) -> None:
        """Remember that a copy uses these bytes until it retires."""
        if operation.wave.launch.checks:
            if access not in self.copy_times:
                self.copy_times[access] = np.zeros(len(self.contents), np.int32)
            self.copy_times[access][index] = operation.time
            operation.wave.group.copies[operation.time] = operation

    def _is_under_copy(self, operation: Operation, index: Array, rival: Access) -> bool:
        """Whether a copy has touched some of these bytes since the operation's workgroup started."""
        if rival not in self.copy_times or not index.size:
            return False
        times = self.copy_times[rival].take(index)
        return times.item(times.argmax()) > operation.wave.group.start_time

    def _check(self, operation: Operation, access: Access, index: Array, rival: Access) -> None:
        if not self._is_under_copy(operation, index, rival):
            return
        wave, times = operation.wave, self.copy_times[rival].take(index)
        for time in np.unique(times).tolist():
            copy = wave.group.copies.get(time)
            if copy is None or time <= wave.clock[copy.agent]:
                continue
            if copy.agent == operation.agent and copy.queue in (Queue.MEMORY, Queue.TENSOR):
                continue
            offsets = index[times == time]
            region = [region for region in self.regions.values() if region.offset <= offsets.min()][-1]
            deed = f"{access.value[0]} {byte_range(offsets - region.offset)} of {region.name}"
            raise race_report(operation, deed, copy, rival)
