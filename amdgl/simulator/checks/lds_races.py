"""Races in LDS, byte by byte.

For every byte, each agent leaves the time of its last access of each kind. Two accesses race when one
changes the byte and the later one's clock does not cover the earlier. The order in which the waves happen
to run plays no part.

Unordered stores of the same value are *twins*, and form one *generation* of the byte. They race neither with
each other nor with a read that is ordered after any of them.
"""

from __future__ import annotations

from typing import Annotated

from amdgl.diagnostics import HazardError
from amdgl.simulator.checks.clocks import known_in_lds
from amdgl.simulator.checks.reports import Race, add_byte, name_bytes, new_race
from amdgl.simulator.memory.rows import LOAD, ROW_SIZES, STORE, UPDATE, Rows, gather, scatter
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import new, new_array
from amdgl.simulator.native.records import U32, Array, Record
from amdgl.simulator.native.values import narrowed
from amdgl.simulator.state import Cluster, Queue, Wave, Workgroup

_VERBS = {LOAD: "reads", STORE: "writes", UPDATE: "atomically updates"}
_NOUNS = {LOAD: "LDS load", STORE: "LDS store", UPDATE: "LDS atomic"}
_BLOCK_BITS = 9


class Trail(Record):
    """When one agent last made one kind of access."""

    agent: int
    next: Trail | None
    latest: int
    blocks: Array[U32]
    """No earlier than the time of any byte of each block. This settles most questions."""
    times: Array[U32]


class Suspect(Record):
    """A race between an atomic and a load. It stands unless its 8-byte cell is an mbarrier."""

    cell: int
    race: Race
    access: int
    next: Suspect | None


class LdsHistory(Record):
    trails: Annotated[Array[Trail | None], 3]
    """A list for each kind of access."""
    generations: Array[U32]
    """The time of the first store of each byte's value."""
    suspects: Suspect | None


@native
def new_history(cluster: Cluster) -> LdsHistory:
    history = new(cluster.arena, LdsHistory)
    history.generations = new_array(cluster.arena, U32, cluster.dispatch.lds_bytes)
    return history


@native
def _stamp(times: Array[U32], rows: Rows, time: int) -> None:
    starts = rows.starts
    for size in ROW_SIZES:
        if rows.size == size:
            for row in range(rows.count):
                times.store(starts[row], time, size)


@native
def _record(wave: Wave, access: int, rows: Rows) -> None:
    history, arena, agent = wave.group.history, wave.cluster.arena, wave.first_agent + wave.queue
    trail = history.trails[access]
    while trail and trail.agent != agent:
        trail = trail.next
    if not trail:
        trail = new(arena, Trail)
        trail.agent, trail.next, history.trails[access] = agent, history.trails[access], trail
        trail.times = new_array(arena, U32, wave.dispatch.lds_bytes)
        trail.blocks = new_array(arena, U32, (wave.dispatch.lds_bytes >> _BLOCK_BITS) + 1)
    time, blocks = wave.time, trail.blocks
    trail.latest = time
    for block in range(rows.lowest >> _BLOCK_BITS, (rows.end - 1 >> _BLOCK_BITS) + 1):
        blocks[block] = time
    _stamp(trail.times, rows, time)


@native
def _is_unordered(wave: Wave, trail: Trail, rows: Rows) -> bool:
    """Whether the trail has an access to one of the bytes that the current operation may overtake."""
    known, latest = known_in_lds(wave, trail.agent), 0
    if trail.latest <= known:
        return False
    for block in range(rows.lowest >> _BLOCK_BITS, (rows.end - 1 >> _BLOCK_BITS) + 1):
        latest = max(latest, trail.blocks[block])
    if latest <= known:
        return False
    times, starts = trail.times, rows.starts
    for size in ROW_SIZES:
        if rows.size == size:
            for row in range(rows.count):
                if (times.load(starts[row], size) > narrowed(known, "u32")).reduce("or"):
                    return True
    return False


@native
def _has_twin(wave: Wave, byte: int, is_ordered: bool) -> bool:
    """Whether a store of the byte's generation is, or is not, ordered before the current operation."""
    history = wave.group.history
    trail = history.trails[STORE]
    while trail:
        time = trail.times[byte]
        if time >= history.generations[byte] and (time <= known_in_lds(wave, trail.agent)) == is_ordered:
            return True
        trail = trail.next
    return False


@native
def _races_at(wave: Wave, access: int, rival: int, trail: Trail, byte: int, place: int) -> bool:
    time, generation = trail.times[byte], wave.group.history.generations[byte]
    if time <= known_in_lds(wave, trail.agent):
        return False
    if access != STORE:
        return rival != STORE or not _has_twin(wave, byte, True)
    if rival == STORE:
        return time < generation or wave.group.lds.contents[0][byte] != wave.cluster.previous[place]
    return rival == UPDATE or time < generation or not _has_twin(wave, byte, False)


@native
def _find_race(wave: Wave, access: int, rival: int, trail: Trail, rows: Rows) -> Race | None:
    """With the operation that last touched the lowest of the racing bytes."""
    lowest = rows.end
    for row in range(rows.count):
        for offset in range(rows.size):
            if _races_at(wave, access, rival, trail, rows.starts[row] + offset, rows.places[row] + offset):
                lowest = min(lowest, rows.starts[row] + offset)
    if lowest == rows.end:
        return None
    race = new_race(wave, trail.agent, trail.times[lowest])
    for row in range(rows.count):
        for offset in range(rows.size):
            byte, place = rows.starts[row] + offset, rows.places[row] + offset
            if trail.times[byte] == trail.times[lowest] and _races_at(
                wave, access, rival, trail, byte, place
            ):
                add_byte(race.bytes, byte)
    return race


@native
def _suspect(wave: Wave, access: int, trail: Trail, rows: Rows) -> None:
    history, known = wave.group.history, known_in_lds(wave, trail.agent)
    for row in range(rows.count):
        for byte in range(rows.starts[row], rows.starts[row] + rows.size):
            if trail.times[byte] <= known:
                continue
            suspect = history.suspects
            while suspect and suspect.cell != byte & ~7:
                suspect = suspect.next
            if not suspect:
                suspect = new(wave.cluster.program_arena, Suspect)
                suspect.race = _find_race(wave, access, LOAD + UPDATE - access, trail, rows)  # type: ignore[assignment]
                suspect.cell, suspect.access = byte & ~7, access
                suspect.next, history.suspects = history.suspects, suspect


@native
def check_access(wave: Wave, access: int, rows: Rows) -> None:
    """Check and record an access, before it takes effect."""
    history, contents, has_twins = wave.group.history, wave.group.lds.contents[0], False
    for rival in (STORE, LOAD, UPDATE):
        trail = history.trails[rival]
        while trail and (rival == STORE or rival != access):
            if not _is_unordered(wave, trail, rows):
                trail = trail.next
                continue
            if access == STORE and rival == STORE and not has_twins:
                # Of several lanes that store to one byte, only the one that wins counts.
                gather(contents, rows, wave.cluster.previous)
                scatter(contents, rows, wave.request(0).data)
                has_twins = True
            if access != STORE and rival != STORE:
                _suspect(wave, access, trail, rows)
            else:
                race = _find_race(wave, access, rival, trail, rows)
                if race:
                    raise _report(race, access, rival)
            trail = trail.next
    if has_twins:
        for row in range(rows.count):
            for byte in range(rows.starts[row], rows.starts[row] + rows.size):
                if not _has_twin(wave, byte, False):
                    history.generations[byte] = wave.time
    elif access == STORE:
        _stamp(history.generations, rows, wave.time)
    _record(wave, access, rows)


@native
def report_suspects(group: Workgroup) -> None:
    """Report the first of the races that were held back in case their bytes were an mbarrier."""
    suspect = group.history.suspects
    first: Suspect | None = None
    while suspect:
        mbarrier = group.mbarriers
        while mbarrier and mbarrier.address_in_lds != suspect.cell:
            mbarrier = mbarrier.next
        if not mbarrier:
            first = suspect
        suspect = suspect.next
    if first:
        raise _report(first.race, first.access, LOAD + UPDATE - first.access)


def _report(race: Race, access: int, rival: int) -> HazardError:
    verb = _VERBS[access]
    if race.queue != Queue.LDS:
        verb = "copies into" if access == STORE else "copies from"
    return race.report(f"{verb} LDS {name_bytes(race.bytes)}", _NOUNS[rival])
