"""Global memory and scratch, and what all address spaces have in common.

A space turns the addresses of some lanes into a `Place`, which is where bounds are checked. An instruction
then moves rows of bytes, one for each lane, to or from its places.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from amdgl.diagnostics import HazardError
from amdgl.simulator.families import Queue
from amdgl.simulator.footprints import Footprint, Storage, Trail, steps
from amdgl.simulator.formats import MASK64, Array, any_set
from amdgl.simulator.races import READ, WRITE, Access, race_report
from amdgl.simulator.wave import EVERY_LANE, Operation, Wave
from amdgl.simulator.worlds import MAIN_FILL, OTHER_WORLDS, Data, Origin, byte_range, combine, other_fills

SHARED_APERTURE, PRIVATE_APERTURE = 1 << 60, 1 << 61
"""Where LDS and scratch lie among flat addresses."""


class Space(Protocol):
    def load(self, operation: Operation, footprint: Footprint) -> Data: ...

    def store(self, operation: Operation, footprint: Footprint, data: Data) -> None: ...

    def begin_update(self, operation: Operation, footprint: Footprint) -> Data:
        """Load for an atomic."""

    def end_update(self, operation: Operation, footprint: Footprint, data: Data) -> None: ...


@dataclass(slots=True)
class Place:
    space: Space
    part: Any
    """Selects from the instruction's rows of bytes."""
    footprint: Footprint
    """Where the selected rows lie in the space."""


def subset(lanes: Any, flags: Array) -> Array:
    """Those of some lanes whose flag is set."""
    return flags.nonzero()[0] if lanes is EVERY_LANE else lanes[flags]


def gather(operation: Operation, places: list[Place], size: int) -> Data:
    """Load a row for each lane. Bytes with no place are zero."""
    if len(places) == 1 and places[0].part is EVERY_LANE:
        return places[0].space.load(operation, places[0].footprint)
    if not places:
        return Data(np.zeros((operation.wave.size, size), np.uint8))
    parts = [place.space.load(operation, place.footprint) for place in places]
    return combine(partial(_assemble, (operation.wave.size, size), places), parts)


def _assemble(shape: tuple[int, int], places: list[Place], *values: Array) -> Array:
    rows = np.zeros(shape, np.uint8)
    for place, value in zip(places, values):
        rows[place.part] = value
    return rows


def rows_for(place: Place, data: Data) -> Data:
    return data if place.part is EVERY_LANE else data.map(lambda rows: rows[place.part])


def scatter(operation: Operation, places: list[Place], data: Data) -> None:
    for place in places:
        place.space.store(operation, place.footprint, rows_for(place, data))


class DoubtfulBytes(Storage):
    """Storage that remembers which bytes are in doubt, and what they hold in the other worlds."""

    CERTAIN, UNWRITTEN = 0, -1

    def __init__(self, size: int, starts_in_doubt: bool) -> None:
        self.hold(np.full(size, MAIN_FILL, np.uint8))
        self._first_mark = self.UNWRITTEN if starts_in_doubt else self.CERTAIN
        self._marks: Array | None = None
        self._overwritten: list[Footprint] = []
        """Certain bytes that `_marks` does not show yet."""
        self.marked_blocks = (1 << size) - 1 if starts_in_doubt else 0
        """All other blocks are certain."""
        self.origins: list[Origin] = []
        self.variants: Array | None = None

    @property
    def marks(self) -> Array:
        """For each byte. A positive mark counts into `origins`."""
        if self._marks is None:
            self._marks = np.full(len(self.contents), self._first_mark, np.int32)
        while self._overwritten:
            self._marks[self._overwritten.pop().index] = self.CERTAIN
        return self._marks

    def _variants(self) -> Array:
        if self.variants is None:
            self.variants = other_fills(len(self.contents)).copy()
        return self.variants

    def get(self, operation: Operation, footprint: Footprint) -> Data:
        value = self.read(footprint)
        if not self.marked_blocks & footprint.blocks:
            return Data(value)
        index = footprint.index
        if not np.count_nonzero(marks := self.marks.take(index)):
            return Data(value)
        newest = marks.max()
        origin = self.origins[newest - 1] if newest > 0 else Origin(operation, index[marks == self.UNWRITTEN])
        return Data(value, list(np.where(marks, self._variants().take(index, axis=1), value)), origin)

    def put(self, footprint: Footprint, data: Data) -> None:
        self.write(footprint, data.value)
        if data.origin:
            variants = np.reshape(data.variants, (OTHER_WORLDS, *footprint.index.shape))
            self.origins.append(data.origin)
            self._variants()[:, footprint.index] = variants
            self.marks[footprint.index] = (variants != data.value).any(axis=0) * len(self.origins)
            self.marked_blocks |= footprint.blocks
        elif marked := self.marked_blocks & footprint.blocks:
            if footprint.fills_blocks:
                self._overwritten.append(footprint)
                self.marked_blocks ^= marked
            else:
                self.marks[footprint.index] = self.CERTAIN


class Scratch(DoubtfulBytes):
    """The private memory of a wave's lanes. It is all one block."""

    def __init__(self, lane_bytes: int, lanes: int) -> None:
        super().__init__(lane_bytes * lanes, starts_in_doubt=False)
        self.lane_bytes = lane_bytes

    def place(self, wave: Wave, addresses: Array, lanes: Any, size: int) -> Place:
        outside = (addresses < 0) | (addresses + size > self.lane_bytes)
        if any_set(outside):
            raise wave.hazard(
                "out-of-bounds",
                f"touches {size} bytes of scratch at {addresses[outside][0]}; a lane has {self.lane_bytes}",
            )
        return Place(self, lanes, Footprint(addresses + steps(wave.size)[lanes] * self.lane_bytes, size, 1))

    def store(self, operation: Operation, footprint: Footprint, data: Data) -> None:
        self.put(footprint, data)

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


def _out_of_bounds(
    wave: Wave, region: Region | None, base: int, offsets: Footprint, writes: bool
) -> HazardError:
    verb = "writes" if writes else "reads"
    if region is None:
        address = base + int(offsets.starts.min()) & MASK64
        return wave.hazard("out-of-bounds", f"{verb} the address {address:#x}, which is near no array")
    touched = offsets.index + (base - region.address)
    outside = byte_range(touched[(touched < 0) | (touched >= region.size)])
    return wave.hazard("out-of-bounds", f"{verb} {outside} of {region.name}, which has {region.size} bytes")


class GlobalMemory(Storage):
    """Regions lie far apart, so an address names its region even when it is out of bounds. Each is a block.

    Plain accesses are sequentially consistent. Only copies, which are in flight for long, are checked for
    races, and only against their own workgroup.
    """

    SPACING_BITS, FIRST_SLOT = 37, 0x300
    PADDING = 64
    _FILLER = np.full(2 * PADDING, MAIN_FILL, np.uint8)

    def __init__(self, has_narrow_atomics: bool = False) -> None:
        self.hold(np.zeros(0, np.uint8))
        self._word_granule = 4 if has_narrow_atomics else 1
        """LLVM does an atomic on 8 or 16 bits as a load and a swap of the word that holds them."""
        self.regions: dict[int, Region] = {}
        self.version = 0
        """Grows with every change."""
        self.bytes_read = self.bytes_written = 0
        self.copy_trails: dict[Access, Trail] = {}
        """When a copy last read or wrote each byte."""

    def add(self, name: str, contents: Array, is_writable: bool = False, is_argument: bool = False) -> Region:
        """Only before the launch runs."""
        slot = self.FIRST_SLOT + len(self.regions)
        # The region lies across a multiple of 4 GiB, where a lost carry between address halves shows.
        address = (2 * slot + 1 << self.SPACING_BITS - 1) - (len(contents) // 2 & -256)
        region = Region(name, address, len(contents), len(self.contents), is_writable, is_argument)
        padding = self._FILLER[: self.PADDING + -len(contents) % self.PADDING]
        self.regions[slot] = region
        self.hold(np.concatenate([self.contents, contents, padding]))
        return region

    def view(self, region: Region) -> Array:
        return self.contents[region.offset : region.offset + region.size]

    def place(
        self,
        wave: Wave,
        base: int,
        offsets: Array,
        lanes: Any,
        size: int,
        writes: bool,
        granule: int = 1,
        reach: int | None = None,
    ) -> Place:
        """For the addresses `base + offsets`, where the offsets may be known to lie in `0..reach`.

        A read may run on to a multiple of `granule` bytes.
        """
        if not len(offsets):
            return Place(self, lanes, Footprint(offsets, size, 0))
        region = self.regions.get(slot := base >> self.SPACING_BITS)
        if reach is None or region is None or not 0 <= base - region.address <= region.size - size - reach:
            low, high = base + offsets.item(offsets.argmin()), base + offsets.item(offsets.argmax())
            if high >> self.SPACING_BITS != (slot := low >> self.SPACING_BITS):
                starts, blocks = offsets.copy(), 0
                is_here = offsets < (slot + 1 << self.SPACING_BITS) - base
                for part in (is_here, ~is_here):
                    footprint = self.place(wave, base, offsets[part], lanes, size, writes, granule).footprint
                    starts[part], blocks = footprint.starts, blocks | footprint.blocks
                return Place(self, lanes, Footprint(starts, size, blocks))
            region = self.regions.get(slot)
            granule = max(granule, self._word_granule) if size == 4 else granule
            if (
                not region
                or low < region.address
                or high + size > region.address + region.size + -region.size % granule
            ):
                raise _out_of_bounds(wave, region, base, Footprint(offsets, size, 0), writes)
        if writes and not region.is_writable:
            raise wave.error(f"writes to {region.name}, which is read-only")
        if writes:
            self.bytes_written += len(offsets) * size
        elif region.is_argument:
            self.bytes_read += len(offsets) * size
        starts = offsets + (base - region.address + region.offset)
        return Place(self, lanes, Footprint(starts, size, 1 << slot - self.FIRST_SLOT))

    def load(self, operation: Operation, footprint: Footprint) -> Data:
        if WRITE in self.copy_trails and self._may_meet_copy(operation, footprint, WRITE):
            self._check(operation, READ, footprint.index, WRITE)
        return Data(self.read(footprint))

    def store(self, operation: Operation, footprint: Footprint, data: Data) -> None:
        values = data.certain(operation.wave, "a stored result")
        for rival in self.copy_trails:
            if self._may_meet_copy(operation, footprint, rival):
                self._check(operation, WRITE, footprint.index[self.read(footprint) != values], rival)
        self.write(footprint, values)
        self.version += 1

    def begin_update(self, operation: Operation, footprint: Footprint) -> Data:
        self.bytes_read += len(footprint.starts) * footprint.size
        return self.load(operation, footprint)

    def end_update(self, operation: Operation, footprint: Footprint, data: Data) -> None:
        if any_set(data.certain(operation.wave, "a stored result") != self.read(footprint)):
            self.store(operation, footprint, data)

    def note_copy(self, operation: Operation, access: Access, footprint: Footprint) -> None:
        """Remember that a copy uses these bytes until it retires."""
        if operation.wave.launch.checks:
            if access not in self.copy_trails:
                self.copy_trails[access] = Trail(len(self.contents))
            self.copy_trails[access].note(footprint, operation.time)
            operation.wave.group.copies[operation.time] = operation

    def _may_meet_copy(self, operation: Operation, footprint: Footprint, rival: Access) -> bool:
        """Whether a copy has touched one of these regions since the operation's workgroup started."""
        return bool(self.copy_trails[rival].blocks_after(operation.wave.group.start_time) & footprint.blocks)

    def _check(self, operation: Operation, access: Access, index: Array, rival: Access) -> None:
        wave, times = operation.wave, self.copy_trails[rival].times().take(index)
        for time in sorted(set(times[times > wave.group.start_time].tolist())):
            copy = wave.group.copies.get(time)
            if copy is None or time <= wave.clock[copy.agent]:
                continue
            if copy.agent == operation.agent and copy.queue in (Queue.MEMORY, Queue.TENSOR):
                continue
            offsets = index[times == time]
            region = [region for region in self.regions.values() if region.offset <= offsets.min()][-1]
            deed = f"{access.value[0]} {byte_range(offsets - region.offset)} of {region.name}"
            raise race_report(operation, deed, copy, rival)
