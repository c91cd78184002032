"""Barriers count signals, and hand the clocks of those who signalled to those who wait."""

from __future__ import annotations

from amdgl.simulator import trace
from amdgl.simulator.checks.clocks import Clock, clock_at, join, new_clocks, reset_clock
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import new
from amdgl.simulator.native.records import Record
from amdgl.simulator.state import Cluster, Wave

WORKGROUP_BARRIER, CLUSTER_BARRIER = -1, -3
NAMED_BARRIERS = 16
_KEPT_ROUNDS = 4


class Barrier(Record):
    members: int
    signals: int
    rounds: int
    clocks: Clock
    """A ring: those of the latest rounds, and that of the round in progress."""

    def clock(self, cluster: Cluster, round_: int) -> Clock:
        return clock_at(cluster, self.clocks, round_ % _KEPT_ROUNDS)


def slot_of(number: int) -> int:
    return number - CLUSTER_BARRIER


@native
def new_barrier(cluster: Cluster) -> Barrier:
    barrier = new(cluster.arena, Barrier)
    barrier.clocks = new_clocks(cluster, cluster.arena, _KEPT_ROUNDS)
    return barrier


@native
def reset_barrier(cluster: Cluster, barrier: Barrier, members: int) -> None:
    barrier.members, barrier.signals, barrier.rounds = members, 0, 0
    reset_clock(cluster, barrier.clock(cluster, 0))


@native
def find_barrier(wave: Wave, number: int) -> Barrier:
    if number < CLUSTER_BARRIER or number > NAMED_BARRIERS or not wave.group.barriers[slot_of(number)]:
        raise wave.error(f"uses barrier {number}, which the kernel does not allocate")
    return wave.group.barriers[slot_of(number)]  # type: ignore[return-value]


@native
def _release(wave: Wave, barrier: Barrier) -> None:
    cluster = wave.cluster
    join(cluster, barrier.clock(cluster, barrier.rounds), wave.clock)
    if barrier.signals and barrier.signals >= barrier.members:
        barrier.rounds += 1
        barrier.signals = 0
        reset_clock(cluster, barrier.clock(cluster, barrier.rounds))


@native
def signal(wave: Wave, barrier: Barrier) -> None:
    wave.last_signal = wave.now()
    trace.note(wave, trace.SIGNAL, barrier.as_integer(), barrier.rounds)
    barrier.signals += 1
    _release(wave, barrier)


@native
def leave(wave: Wave, barrier: Barrier) -> None:
    barrier.members -= 1
    _release(wave, barrier)


@native
def wait_at(wave: Wave, number: int, signals: bool) -> None:
    """Block the wave until the first round that it has not yet waited for is over."""
    if number == 0 or (number == CLUSTER_BARRIER and wave.dispatch.num_ctas == 1):
        return
    barrier = find_barrier(wave, number)
    if signals:
        signal(wave, barrier)
    wave.awaited, wave.awaited_round = barrier, wave.barrier_waits[slot_of(number)]
    trace.note(wave, trace.AWAIT, barrier.as_integer(), wave.awaited_round)
    wave.barrier_waits[slot_of(number)] += 1
    wave.gives_way = True


@native
def join_barrier(wave: Wave, number: int) -> None:
    wave.joined_barrier = number
    if number:
        rounds = find_barrier(wave, number).rounds
        wave.barrier_waits[slot_of(number)] = rounds


@native
def leave_joined_barrier(wave: Wave) -> bool:
    """Return whether that leaves it empty."""
    barrier = find_barrier(wave, wave.joined_barrier)
    wave.joined_barrier = 0
    leave(wave, barrier)
    return barrier.members == 0


@native
def resume(wave: Wave) -> bool:
    """Take the wave past its barrier if that is open. Return whether it can run."""
    barrier = wave.awaited
    if barrier:
        if barrier.rounds <= wave.awaited_round:
            return False
        kept = max(wave.awaited_round, barrier.rounds - _KEPT_ROUNDS + 1)
        join(wave.cluster, wave.clock, barrier.clock(wave.cluster, kept))
        wave.awaited = None
    return not wave.has_ended
