"""An mbarrier is 8 bytes of LDS like any others: the pending count in bits 28:0, the phase in 31:29 and the
count to reload in 47:32. They become one when something arrives on them, and stop being one when they are
overwritten.
"""

from __future__ import annotations

from amdgl.simulator import trace
from amdgl.simulator.checks import taint
from amdgl.simulator.checks.clocks import Clock, copy_clock, join, known_in_lds, new_clocks
from amdgl.simulator.memory.local import MASK32, access_lds
from amdgl.simulator.memory.rows import LOAD, Rows, gather, overlaps
from amdgl.simulator.native.control import stack
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import new
from amdgl.simulator.native.records import Record
from amdgl.simulator.state import MOST_LANES, Wave, Workgroup

PENDING_BITS = 29


class Phase(Record):
    """What the arrivals had released when a phase ended."""

    clock: Clock
    previous: Phase | None


class Mbarrier(Record):
    address_in_lds: int
    is_live: bool
    arrived: Clock
    completed: int
    first_round: int
    """In a trace, the number of phase 0. It grows when the mbarrier is made anew."""
    last_phase: Phase | None
    next: Mbarrier | None


@native
def _is_known(wave: Wave, clock: Clock) -> bool:
    for agent in range(wave.dispatch.agents):
        if clock.times[agent] > wave.clock.times[agent] and clock.times[agent] > known_in_lds(wave, agent):
            return False
    return True


@native
def poll(wave: Wave, rows: Rows) -> None:
    """Let a load acquire the mbarriers that it reads.

    It sees only the parity of the phase. Unless the wave knows better, an earlier phase of the same parity
    could have given the same answer, so it learns only what that phase releases.
    """
    wave.last_polled = rows.starts[0] + 1 if rows.count else 0
    mbarrier = wave.group.mbarriers
    while mbarrier:
        if mbarrier.is_live and overlaps(rows, mbarrier.address_in_lds, 8):
            trace.note(
                wave, trace.AWAIT, mbarrier.as_integer(), mbarrier.first_round + mbarrier.completed - 1
            )
            phase = mbarrier.last_phase
            while phase and phase.previous and not _is_known(wave, phase.previous.clock):
                phase = phase.previous.previous
            if phase:
                join(wave.cluster, wave.clock, phase.clock)
        mbarrier = mbarrier.next


@native
def _release_to(wave: Wave, address: int) -> Mbarrier:
    """Release the current operation and those before it."""
    cluster, group = wave.cluster, wave.group
    mbarrier = group.mbarriers
    while mbarrier and mbarrier.address_in_lds != address:
        mbarrier = mbarrier.next
    if not mbarrier:
        mbarrier = new(cluster.program_arena, Mbarrier)
        mbarrier.address_in_lds, mbarrier.arrived = address, new_clocks(cluster, cluster.program_arena, 1)
        mbarrier.next, group.mbarriers = group.mbarriers, mbarrier
    if not mbarrier.is_live:
        mbarrier.first_round += mbarrier.completed + 1
        mbarrier.is_live, mbarrier.completed, mbarrier.last_phase = True, 0, None
        copy_clock(cluster, mbarrier.arrived, wave.clock)
    join(cluster, mbarrier.arrived, wave.clock)
    mbarrier.arrived.times[wave.first_agent + wave.queue] = wave.time
    return mbarrier


@native
def arrive(wave: Wave, rows: Rows) -> None:
    """Each row arrives in turn, as often as its data says. The data gets the old states."""
    cluster, counts = wave.cluster, stack("i64", MOST_LANES)
    for row in range(rows.count):
        if rows.starts[row] % 8:
            raise wave.error(f"arrives on LDS byte {rows.starts[row]}, which is not 8-byte aligned")
        counts[row] = (wave.request(0).data + rows.places[row]).view("u32")[0]
    taint.check_data(wave, rows, 4, "an mbarrier")
    access_lds(wave, rows, LOAD, gather.routine())
    taint.check_data(wave, rows, 8, "an mbarrier")
    mbarrier: Mbarrier | None = None
    for row in range(rows.count):
        if not mbarrier or mbarrier.address_in_lds != rows.starts[row]:
            mbarrier = _release_to(wave, rows.starts[row])
        trace.note(wave, trace.SIGNAL, mbarrier.as_integer(), mbarrier.first_round + mbarrier.completed)
        cell = (wave.group.lds.contents[0] + rows.starts[row]).view("i64")
        state = cell[0]
        low = state - counts[row] & MASK32
        if low >> PENDING_BITS - 1 & 1:  # The borrow has stepped the phase down.
            low = low >> PENDING_BITS << PENDING_BITS | state >> 32 & 0xFFFF
            phase = new(cluster.program_arena, Phase)
            phase.clock, phase.previous = new_clocks(cluster, cluster.program_arena, 1), mbarrier.last_phase
            copy_clock(cluster, phase.clock, mbarrier.arrived)
            mbarrier.last_phase, mbarrier.completed = phase, mbarrier.completed + 1
        cell[0] = state & ~MASK32 | low
        for run in range(wave.runs):
            (wave.request(run).data + rows.places[row]).view("i64")[0] = state


def describe_mbarrier(group: Workgroup, address: int) -> str:
    state = (group.lds.contents[0] + address).view("u64")[0]
    missing, count = (state & (1 << PENDING_BITS) - 1) + 1, (state >> 32 & 0xFFFF) + 1
    mbarrier = group.mbarriers
    while mbarrier and mbarrier.address_in_lds != address:
        mbarrier = mbarrier.next
    completed = mbarrier.completed if mbarrier and mbarrier.is_live else 0
    return f"the mbarrier at LDS byte {address}, whose phase {completed} lacks {missing} of {count} arrivals"
