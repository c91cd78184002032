"""Finds the trips of loops in a wave's trace, and the stretches that the model may leave out."""

from collections.abc import Sequence
from itertools import pairwise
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
    polls, stretches = set(trace.awaits), []
    # Until the first arrival, only the poll that follows shows that a load was one.
    for poll, earlier in pairwise(reversed(trace.accesses)):
        if poll in polls and trace.pcs[earlier] == trace.pcs[poll]:
            first, second = (trace.accesses[position][0].addresses[0] for position in (earlier, poll))
            if first == second:
                polls.add(earlier)
                stretches.append((earlier, poll))
    return stretches
