"""Happens-before.

Each queue of each wave is an *agent* whose operations complete in order, so one time for each agent says all
that a wave knows to be complete in its program: its clock. A wait advances the wave's own entries; barriers
and mbarriers pass clocks on.

Between programs, knowledge travels as in C++: a release fence records the wave's clock, a later atomic leaves
that record at its address, an atomic that reads the address observes it, and an acquire fence makes it known.
Records form a graph, which is searched only when two programs meet at a byte.
"""

from __future__ import annotations

from typing import Annotated

from amdgl.simulator.native.control import copy_bytes
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import Arena, allocate, new
from amdgl.simulator.native.records import U32, Array, Record, size_of
from amdgl.simulator.native.values import maximum
from amdgl.simulator.state import Cluster, Queue, Wave


class Clock(Record):
    acquired: Release | None
    observed: Release | None
    """What an acquire fence would make known. It is enough for an access that bypasses the caches."""
    times: Annotated[Array[U32], 0]


class Program(Record):
    ids: Annotated[Array[int], 3]
    known: Clock
    """All its releases that the current search has reached."""
    search: int


class Release(Record):
    """A clock of a program, or else only the union of two others."""

    program: Program | None
    clock: Clock
    left: Release | None
    right: Release | None
    is_published: bool
    search: int
    next: Release | None


class Search(Record):
    """A walk of the graph, which goes on where it stopped for as long as questions have the same root."""

    number: int
    root: Release | None
    unvisited: Release | None


def _clock_bytes(cluster: Cluster) -> int:
    return size_of(Clock) + 4 * cluster.dispatch.agents


def new_clocks(cluster: Cluster, arena: Arena, count: int) -> Clock:
    return Clock(allocate(arena, count * _clock_bytes(cluster)).address)


def clock_at(cluster: Cluster, first: Clock, index: int) -> Clock:
    return Clock((first.view("u8") + index * _clock_bytes(cluster)).address)


def copy_clock(cluster: Cluster, target: Clock, source: Clock) -> None:
    copy_bytes(target, source, _clock_bytes(cluster))


@native
def reset_clock(cluster: Cluster, clock: Clock) -> None:
    """The traces that earlier programs left in LDS count as complete."""
    clock.acquired = clock.observed = None
    start = cluster.start_time
    for agent in range(0, cluster.dispatch.agents, 8):
        clock.times.store(agent, start, 8)


@native
def union(cluster: Cluster, first: Release | None, second: Release | None) -> Release | None:
    if not first or (second and (first is second or first is second.left or first is second.right)):
        return second
    if not second or second is first.left or second is first.right:
        return first
    both = new(cluster.arena, Release)
    both.left, both.right = first, second
    return both


@native
def join(cluster: Cluster, clock: Clock, other: Clock) -> None:
    for agent in range(0, cluster.dispatch.agents, 8):
        clock.times.store(agent, maximum(clock.times.load(agent, 8), other.times.load(agent, 8)))
    if other.observed:
        clock.acquired = union(cluster, clock.acquired, other.acquired)
        clock.observed = union(cluster, clock.observed, other.observed)


@native
def known_in_lds(wave: Wave, agent: int) -> int:
    """Up to what time an agent's operations are complete when the current one touches LDS."""
    own = agent - wave.first_agent
    # LDS serves a wave in order, and a trip to global memory overtakes nothing.
    if wave.queue <= Queue.MEMORY and own in (Queue.LDS, wave.queue):
        return wave.time
    return wave.clock.times[agent]


@native
def current_program(cluster: Cluster) -> Program:
    if not cluster.program:
        cluster.program = new(cluster.arena, Program)
        copy_bytes(cluster.program.ids, cluster.ids, 24)
    return cluster.program


@native
def release_fence(wave: Wave) -> None:
    cluster = wave.cluster
    if not wave.dispatch.history:
        return
    if not wave.release or wave.release.is_published:
        wave.release = new(cluster.arena, Release)
        wave.release.program, wave.release.clock = (
            current_program(cluster),
            new_clocks(cluster, cluster.arena, 1),
        )
    copy_clock(cluster, wave.release.clock, wave.clock)
    wave.release.left = wave.clock.acquired


@native
def acquire_fence(wave: Wave) -> None:
    wave.clock.acquired = wave.clock.observed


@native
def _discover(search: Search, release: Release | None) -> None:
    if release and release.search != search.number:
        release.search, release.next, search.unvisited = search.number, search.unvisited, release


@native
def has_released(cluster: Cluster, root: Release, program: Program, agent: int, time: int) -> bool:
    """Whether an operation is covered by a release that `root` leads to."""
    search = cluster.dispatch.search
    if search.root is not root:
        search.number, search.root, search.unvisited = search.number + 1, root, None
        _discover(search, root)
    while program.search != search.number or program.known.times[agent] < time:
        release = search.unvisited
        if not release:
            return False
        search.unvisited = release.next
        _discover(search, release.left)
        _discover(search, release.right)
        owner = release.program
        if owner:
            if not owner.known:
                owner.known = new_clocks(cluster, cluster.arena, 1)
            is_new, owner.search = owner.search != search.number, search.number
            for each in range(cluster.dispatch.agents):
                owner.known.times[each] = max(
                    release.clock.times[each], 0 if is_new else owner.known.times[each]
                )
    return True
