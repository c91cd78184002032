"""Finds the trips of loops in a wave's trace, and the stretches that the model may leave out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amdgl.simulator.trace import WaveTrace

KEPT_TRIPS = 12
"""Of a longer loop, only so many trips are replayed."""
WARM_UP_TRIPS = 2
_LAST_TRIPS = 2


class Trip(NamedTuple):
    """From one visit of a loop's header to the next, so the pass that leaves the loop is none."""

    header: int
    start: int
    end: int
    """Like `start`, a position in the trace."""


def find_runs(pcs: Sequence[int], calls: set[int], returns: set[int]) -> list[list[Trip]]:
    """The trips of each entry into a loop, given the pcs that call functions and return from them.

    The path from the kernel's entry is kept free of cycles, so a block that is found on it again is a
    header, wherever the compiler has laid out the loop's blocks.
    """
    trace = np.array(pcs)
    jumps = np.flatnonzero(trace[1:] != trace[:-1] + 1)
    leaders = np.flatnonzero(np.isin(trace, trace[jumps + 1]))
    path: dict[int, int] = {}
    callers: list[dict[int, int]] = []
    runs: list[list[Trip]] = []
    ending_at: dict[int, list[Trip]] = {}
    for position in leaders.tolist():
        header = pcs[position]
        if pcs[position - 1] in calls:  # A second call of a function is no loop.
            callers.append(path)
            path = {}
        elif pcs[position - 1] in returns and callers:
            path = callers.pop()
        if header in path:
            while next(reversed(path)) != header:
                path.popitem()
            run = ending_at.pop(path[header], [])
            if not run:
                runs.append(run)
            run.append(Trip(header, path[header], position))
            ending_at[position] = run
        path[header] = position
    return runs


def surplus_trips(run: list[Trip]) -> list[Trip]:
    """The middle of a long run, for which the trips before it stand."""
    return run[KEPT_TRIPS - _LAST_TRIPS : -_LAST_TRIPS] if len(run) > KEPT_TRIPS else []


def failed_polls(trace: WaveTrace) -> list[tuple[int, int]]:
    """The stretches in which the wave only spun on an mbarrier. Their length is the simulator's doing."""
    polls = [position for position in trace.awaits if position in trace.accesses]
    if not polls:
        return []
    following = dict(zip(trace.accesses, list(trace.accesses)[1:]))
    stretches = []
    for poll in polls:
        repeat = following.get(poll)
        is_repeated = repeat in trace.awaits and trace.pcs[repeat] == trace.pcs[poll]
        if repeat and is_repeated and trace.awaits[repeat][0] == trace.awaits[poll][0]:
            stretches.append((poll, repeat))
    return stretches
