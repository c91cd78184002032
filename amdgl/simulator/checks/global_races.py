"""Races in global memory, between waves and between programs.

An array's *shadow* has three slots for each cell: the last ordinary store, and two of the loads and atomics
since, which do not conflict among themselves. A third such access displaces one, so a race can be missed,
but none is made up. A slot holds the number of an `Access`.

Most arrays are only read or only written, in whole dwords. So a shadow starts with cells of four bytes and
only the slot for stores. An access that needs more raises `NeedsFinerShadow`, and the launch starts again.

Unordered stores of the same value are *twins*. The slot keeps the first, with a flag that excuses loads,
since they may be ordered after one of the others.

On some chips an atomic store is a plain one. If a plain store races with an atomic there, the launch starts
again, and all stores to that array count as atomic.
"""

from __future__ import annotations

from typing import Annotated

from amdgl.diagnostics import HazardError
from amdgl.simulator.checks.clocks import (
    Program,
    Release,
    current_program,
    has_released,
    release_fence,
    union,
)
from amdgl.simulator.checks.reports import COPY_NOUNS, Race, add_byte, name_bytes, new_race
from amdgl.simulator.memory.rows import LOAD, STORE, UPDATE, Rows
from amdgl.simulator.native.control import atomically
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import List, new, new_array, new_list
from amdgl.simulator.native.records import U8, U32, Array, Record
from amdgl.simulator.state import QUEUES, Queue, Region, Wave
from amdgl.simulator.turns import NeedsOneThread, acquire

ORDINARY, COPY, ATOMIC = range(3)
"""How an access is made. A load or store that bypasses the caches is a relaxed atomic.

Atomics of any scope execute beyond a compute unit's cache, so scopes show in their fences alone.
"""

_BLOCK_BITS, _NUMBER_BITS = 13, 30
_NUMBER = (1 << _NUMBER_BITS) - 1
_TWIN_IN_PROGRAM, _TWIN_ELSEWHERE = 1 << 30, 1 << 31
_STRIPE_BITS, _STRIPES, _LOCK_WORDS = 16, 16, 8
_VECTOR_WIDTHS = (16, 4, 1)
"""Of cells that move at once. The first that divides a row is used."""
_VERBS = {LOAD: "reads", STORE: "writes", UPDATE: "atomically updates"}
_NOUNS = {LOAD: "load", STORE: "store", UPDATE: "atomic"}


class Access(Record):
    program: Program
    time: U32
    pc: U32
    agent: U32
    kind: U8
    manner: U8


class GlobalHistory(Record):
    blocks_used: int
    locks: Annotated[Array[int], _STRIPES * _LOCK_WORDS]
    blocks: Annotated[Array[Array[Access]], 1 << _NUMBER_BITS - _BLOCK_BITS]

    def access(self, slot: int) -> Access:
        return self.blocks[(slot & _NUMBER) >> _BLOCK_BITS][slot & (1 << _BLOCK_BITS) - 1]


class Shadow(Record):
    cell_bits: int
    stores: Array[U32]
    shared: Array[U32]
    """Two slots a cell, if the array needs them."""
    releases: Array[Release | None]
    """For each dword, what atomics have left there."""


class NeedsFinerShadow(Exception):
    def __init__(self, region: Region, alignment: int, needs_shared: bool) -> None:
        self.region, self.alignment, self.needs_shared = region.start, alignment, bool(needs_shared)


class NeedsAtomicStores(Exception):
    def __init__(self, region: Region) -> None:
        self.region = region.start


class GlobalRace(Record):
    region: Region
    later: Access
    earlier: Access
    bytes: List
    within_program: Race | None
    first_byte: int


@native
def _new_access(wave: Wave, history: GlobalHistory, kind: int, manner: int) -> int:
    cluster = wave.cluster
    if not cluster.next_access % (1 << _BLOCK_BITS):
        block = atomically("add", history.field("blocks_used"), 1) + 1
        if block >> _NUMBER_BITS - _BLOCK_BITS:
            raise wave.error("makes more global accesses than the race check can hold; ignore 'global-race'")
        history.blocks[block] = new_array(cluster.arena, Access, 1 << _BLOCK_BITS)
        cluster.next_access = block << _BLOCK_BITS
    access = history.access(cluster.next_access)
    access.program, access.time, access.pc = current_program(cluster), wave.time, wave.current
    needs_wait = manner == COPY or (
        manner == ORDINARY and wave.queue == Queue.STORE and wave.dispatch.spans_caches
    )
    access.agent = wave.first_agent + (wave.queue if needs_wait else int(Queue.ORDINARY))
    access.kind, access.manner = kind, manner
    if not needs_wait:
        wave.clock.times[access.agent] = wave.time
    if kind == STORE and manner == ORDINARY:
        wave.has_stores_in_flight = True
    cluster.next_access += 1
    return cluster.next_access - 1


@native
def _may_be_stale(wave: Wave, earlier: Access, later: Access) -> bool:
    """Whether a load may find in its cache what another wave's store has replaced."""
    is_cached = later.kind == LOAD and later.manner == ORDINARY
    return is_cached and earlier.agent % QUEUES == Queue.STORE and earlier.time > wave.invalidated


@native
def _is_ordered(wave: Wave, earlier: Access, later: Access) -> bool:
    if earlier.program is later.program:
        is_same_queue = earlier.agent == wave.first_agent + wave.queue
        if earlier is later or (is_same_queue and wave.queue in (Queue.MEMORY, Queue.TENSOR)):
            return True
        if earlier.agent == wave.first_agent + Queue.STORE:
            return True
        if earlier.time <= wave.clock.times[earlier.agent] and not _may_be_stale(wave, earlier, later):
            return True
    root = wave.clock.observed if later.manner == ATOMIC else wave.clock.acquired
    return root is not None and has_released(wave.cluster, root, earlier.program, earlier.agent, earlier.time)


def _conflict(earlier: Access, later: Access) -> bool:
    either_writes = (earlier.kind != LOAD) | (later.kind != LOAD)
    return either_writes & ((earlier.manner != ATOMIC) | (later.manner != ATOMIC))


@native
def _may_be_atomic(store: Access, other: Access) -> bool:
    """Within a program, a store that meets an update is far more likely to lack its barrier."""
    is_plain_store = store.kind == STORE and store.manner == ORDINARY
    return (
        is_plain_store
        and other.manner == ATOMIC
        and (other.kind == LOAD or other.program is not store.program)
    )


@native
def _is_unchanged(wave: Wave, region: Region, byte: int, place: int) -> bool:
    for offset in range(1 << region.shadow.cell_bits):
        if region.contents[byte + offset] != wave.cluster.previous[place + offset]:
            return False
    return True


@native
def _meet_store(wave: Wave, history: GlobalHistory, slot: int, later: Access, is_unchanged: bool) -> int:
    """Give the flags of the twins that `later` is among, or -1 if it races with the store in the slot."""
    earlier = history.access(slot)
    twins = slot & ~_NUMBER if is_unchanged else 0
    if _is_ordered(wave, earlier, later):
        return twins
    is_own = earlier.program is later.program
    if is_unchanged:
        return twins | (_TWIN_IN_PROGRAM if is_own else _TWIN_ELSEWHERE)
    if later.kind != STORE and is_own and slot & _TWIN_IN_PROGRAM:
        return 0
    if later.kind != STORE and slot & _TWIN_ELSEWHERE:
        if wave.dispatch.is_parallel:
            raise NeedsOneThread()
        return 0
    return -1


@native
def _visit(
    wave: Wave, history: GlobalHistory, shadow: Shadow, cell: int, number: int, is_unchanged: bool
) -> int:
    """Record an access in a cell, or give the number of one that it races with."""
    later, twins = history.access(number), 0
    if shadow.stores[cell]:
        twins = _meet_store(wave, history, shadow.stores[cell], later, is_unchanged)
        if twins < 0:
            return shadow.stores[cell] & _NUMBER
    if twins:
        shadow.stores[cell] |= twins
        return 0
    for slot in range(2 * cell, 2 * cell + 2 * bool(shadow.shared)):
        if not shadow.shared[slot]:
            continue
        earlier = history.access(shadow.shared[slot])
        if not _is_ordered(wave, earlier, later):
            if _conflict(earlier, later):
                return shadow.shared[slot]
        elif later.kind != LOAD or earlier.kind == LOAD:
            shadow.shared[slot] = 0
    if later.kind == STORE and later.manner != ATOMIC:
        shadow.stores[cell] = number
    else:
        _share(history, shadow.shared + 2 * cell, number)
    return 0


@native
def _share(history: GlobalHistory, slots: Array[U32], number: int) -> None:
    """A program displaces its own access first, since threads rely on seeing that of another."""
    takes_first = not slots[0] or (
        slots[1] and history.access(slots[0]).program is history.access(number).program
    )
    slots[0 if takes_first else 1] = number


@native
def _note_race(
    wave: Wave, region: Region, race: GlobalRace | None, later: Access, earlier: Access, byte: int
) -> GlobalRace:
    """Start a report, or add a cell to it."""
    if not race:
        race = new(wave.cluster.program_arena, GlobalRace)
        race.region, race.later, race.earlier, race.first_byte = region, later, earlier, byte
        race.bytes = new_list(wave.cluster.program_arena)
        if earlier.program is later.program:
            race.within_program = new_race(wave, earlier.agent, earlier.time)
    if race.earlier is earlier:
        for offset in range(1 << region.shadow.cell_bits):
            add_byte(race.bytes, byte + offset)
    return race


@native
def _visit_cells(wave: Wave, history: GlobalHistory, region: Region, rows: Rows, number: int) -> None:
    """A cell that holds what the one before it held gets what that one got."""
    shadow, later = region.shadow, history.access(number)
    stores, pairs, bits = shadow.stores, shadow.shared.view("i64"), shadow.cell_bits
    race: GlobalRace | None = None
    last_store, last_pair, last_cell = -1, 0, 0
    for row in range(rows.count):
        start = rows.starts[row]
        for cell in range(start >> bits, start + rows.size >> bits):
            store, pair = stores[cell], pairs[cell] if pairs else 0
            if store == last_store and pair == last_pair:
                stores[cell] = stores[last_cell]
                if pairs:
                    pairs[cell] = pairs[last_cell]
                continue
            may_be_twin = (
                later.kind == STORE
                and store
                and (store > _NUMBER or not _is_ordered(wave, history.access(store), later))
            )
            place = rows.places[row] + (cell << bits) - start
            is_unchanged = may_be_twin and _is_unchanged(wave, region, cell << bits, place)
            rival = _visit(wave, history, shadow, cell, number, is_unchanged)
            if rival:
                race = _note_race(wave, region, race, later, history.access(rival), cell << bits)
            last_store, last_pair, last_cell = -1 if rival or may_be_twin else store, pair, cell
    if not race:
        return
    if wave.dispatch.has_plain_atomic_stores and (
        _may_be_atomic(later, race.earlier) or _may_be_atomic(race.earlier, later)
    ):
        raise NeedsAtomicStores(region)
    # LLVM starts a loop of compare-and-swaps with an ordinary load, whose value is only a guess.
    if not (wave.dispatch.has_swap and later.kind == LOAD and race.earlier.kind == UPDATE):
        raise _report(wave, race)
    if wave.dispatch.is_parallel:
        raise NeedsOneThread()
    if not wave.held_race:
        wave.held_race = race


@native
def report_held_race(wave: Wave) -> None:
    if wave.held_race:
        raise _report(wave, wave.held_race)


@native
def needs_shadow(region: Region, rows: Rows, kind: int, manner: int) -> bool:
    """Whether the access has to be recorded. A load of an array that nothing writes has not."""
    shadow = region.shadow
    if not region.is_writable:
        return False
    if kind != STORE and not region.is_read:
        region.is_read = True
    alignment = rows.size
    is_shared = (region.is_read and region.is_written) or (kind != LOAD and manner == ATOMIC)
    if kind == LOAD and not is_shared and not shadow.shared:
        return False
    for row in range(rows.count):
        alignment |= rows.starts[row]
    if alignment & (1 << shadow.cell_bits) - 1 or (is_shared and not shadow.shared):
        raise NeedsFinerShadow(region, alignment & -alignment, is_shared)
    return True


@native
def lock_rows(wave: Wave, history: GlobalHistory, rows: Rows, locks: bool) -> None:
    """Take or free the locks of some rows. All threads take theirs in the same order."""
    first, last = rows.lowest >> _STRIPE_BITS, rows.end - 1 >> _STRIPE_BITS
    for stripe in range(_STRIPES):
        if (stripe - first) % _STRIPES > last - first:
            continue
        if locks:
            acquire(wave.dispatch, history.locks + stripe * _LOCK_WORDS)
        else:
            atomically("xchg", history.locks + stripe * _LOCK_WORDS, 0)


@native
def is_first_store(region: Region, rows: Rows) -> bool:
    """Whether nothing has touched the rows."""
    stores, bits, seen = region.shadow.stores, region.shadow.cell_bits, False
    if region.shadow.shared:
        return False
    starts, cells = rows.starts, rows.size >> bits
    for width in _VECTOR_WIDTHS:
        if cells % width == 0:
            for first in range(0, cells, width):
                for row in range(rows.count):
                    seen |= bool(stores.load((starts[row] >> bits) + first, width).reduce("or"))
            return not seen
    return False


@native
def check_access(wave: Wave, region: Region, rows: Rows, kind: int, manner: int, is_first: bool) -> None:
    """Check and record an access that has taken effect. A store, unless first, has kept what it replaced."""
    history = wave.dispatch.history
    assert history
    number = _new_access(wave, history, kind, manner)
    if not is_first:
        _visit_cells(wave, history, region, rows, number)
        return
    stores, bits, starts = region.shadow.stores, region.shadow.cell_bits, rows.starts
    cells = rows.size >> bits
    for width in _VECTOR_WIDTHS:
        if cells % width == 0:
            for first in range(0, cells, width):
                for row in range(rows.count):
                    stores.store((starts[row] >> bits) + first, number, width)
            return


@native
def synchronize(wave: Wave, region: Region, rows: Rows, kind: int, has_changed: bool) -> None:
    """Pass releases to and from the addresses of an atomic."""
    cluster, shadow, held = wave.cluster, region.shadow, wave.held_race
    if kind != LOAD and wave.dispatch.writes_through and not wave.has_stores_in_flight:
        release_fence(wave)
    publishes = kind != LOAD and wave.release and (has_changed or not wave.dispatch.has_swap)
    if publishes and not shadow.releases:
        shadow.releases = new_array(cluster.arena, Release | None, region.size // 4 + 8)
    last: Release | None = None
    united = wave.release
    for row in range(rows.count):
        start = rows.starts[row]
        if held and kind == UPDATE and held.region is region and start >> 3 == held.first_byte >> 3:
            wave.held_race = None
        for word in range(start >> 2, start + rows.size + 3 >> 2 if shadow.releases else 0):
            found = shadow.releases[word]
            if found is not last:
                if kind != STORE:
                    wave.clock.observed = union(cluster, wave.clock.observed, found)
                if publishes:
                    united = union(cluster, found, wave.release)
                last = found
            if publishes:
                shadow.releases[word] = united
    if publishes:
        wave.release.is_published = True  # type: ignore[union-attr]


def _report(wave: Wave, race: GlobalRace) -> HazardError:
    later, earlier = race.later, race.earlier
    deed = f"{_VERBS[later.kind]} {name_bytes(race.bytes)} of {race.region.name}"
    noun = f"global {_NOUNS[earlier.kind]}"
    if race.within_program and earlier.time <= wave.clock.times[earlier.agent]:
        line = wave.dispatch.code.line(earlier.pc)
        story = f"through a cache that it has not invalidated since the {noun} of {line}"
        return wave.hazard("race", f"{deed} {story}", later.pc)
    if race.within_program:
        return race.within_program.report(deed, noun)
    missing = "its wait, a release and an acquire" if earlier.manner == COPY else "a release and an acquire"
    culprit = (
        f"the {COPY_NOUNS.get(Queue(earlier.agent % QUEUES), noun)} of {wave.dispatch.code.line(earlier.pc)}"
    )
    program = tuple(earlier.program.ids.numpy(3).tolist())
    story = (
        f"with nothing to order it against {culprit} in program {program}; {missing} must lie between them"
    )
    return wave.hazard("race", f"{deed} {story}", later.pc)
