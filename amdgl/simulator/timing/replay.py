"""Turns a wave's trace into what the model replays: long loops cut short, and addresses made into cycles."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from amdgl.simulator.code import Code
from amdgl.simulator.timing.costs import Operation, describe
from amdgl.simulator.timing.loops import WARM_UP_TRIPS, Trip, failed_polls, find_runs, surplus_trips
from amdgl.simulator.trace import Access, Round, WaveTrace

_WIDEST_ALIGNMENT = 16


class Traffic(NamedTuple):
    """What one execution of a memory instruction moves."""

    bank_cycles: int
    conflict_cycles: int
    """Those of `bank_cycles` that a better layout would save."""
    bus_cycles: int
    cache_cycles: int
    cache_bytes: int
    is_scratch: bool


@dataclass
class Replay:
    """All fields go by position among the instructions that are kept."""

    pcs: list[int]
    operations: list[Operation]
    traffic: dict[int, Traffic]
    signals: dict[int, Round]
    awaits: dict[int, Round]
    weights: np.ndarray
    """How many executed instructions each stands for."""
    trips: list[Trip]
    """Those that are kept, less the first few of a run, in which queues are still filling."""
    trip_counts: dict[int, int]
    """By header, all that were executed."""


class Replays:
    def __init__(self, code: Code) -> None:
        self.code, self.timing = code, code.target.timing
        self.operation = cache(lambda pc: describe(code, pc))
        self._passes = cache(lambda *form: int(code.family.lds_passes(code.target, *form)[1].max()) + 1)

    def of(self, trace: WaveTrace) -> Replay:
        names = {pc: self.operation(pc).name for pc in set(trace.pcs)}
        calls = {pc for pc, name in names.items() if name.startswith(("s_swap_pc", "s_call"))}
        returns = {pc for pc, name in names.items() if name.startswith("s_set_pc")}
        weights = np.ones(len(trace.pcs))
        for start, end in failed_polls(trace):
            weights[start:end] = 0
        # A loop that only polls has lost its way back with the failed polls.
        runs = [run for run in find_runs(trace.pcs, calls, returns) if weights[run[0].end - 1]]
        steady: list[Trip] = []
        counts: dict[int, int] = {}
        for run in runs:
            steady += _shorten(run, weights)
            counts[run[0].header] = counts.get(run[0].header, 0) + len(run) + 1

        kept = np.flatnonzero(weights).tolist()
        place = np.concatenate([[0], np.cumsum(weights > 0)]).tolist()
        pcs = [trace.pcs[position] for position in kept]
        operations = list(map(self.operation, pcs))
        traffic = {
            index: self._traffic(
                operation, trace.accesses.get(position, []), trace.conflicts.get(position, 0)
            )
            for index, (position, operation) in enumerate(zip(kept, operations))
            if operation.queue is not None
        }
        signals, awaits = (
            {place[position]: round_ for position, round_ in rounds.items() if weights[position]}
            for rounds in (trace.signals, trace.awaits)
        )
        trips = [Trip(header, place[start], place[end]) for header, start, end in steady]
        trips = [trip for trip in trips if trip.start < trip.end]
        return Replay(pcs, operations, traffic, signals, awaits, weights[kept], trips, counts)

    def _traffic(self, operation: Operation, accesses: list[Access], conflicts: int) -> Traffic:
        target, timing = self.code.target, self.timing
        banks = lds_bytes = cache_cycles = cache_bytes = 0
        for access in accesses:
            size = access.size * len(access.addresses)
            if access.space != "lds":
                cache_cycles += self._cache_cycles(access)
                cache_bytes += size
            elif operation.kind != "lds":
                banks += -(-size // (target.lds_banks * target.lds_bank_bytes))
            else:
                passes = self._passes(access.size, not access.writes)
                banks, lds_bytes = banks + passes, lds_bytes + size
                if access.size > 8 and (access.addresses % _WIDEST_ALIGNMENT).any():
                    conflicts = max(conflicts, len(access.addresses) - passes)  # One lane a cycle.
        if operation.kind == "lds" and not accesses:  # A move between lanes.
            banks, lds_bytes = self._passes(4, False), 4 * target.wave_size
        if operation.kind in ("vmem", "tdm"):
            cache_cycles = max(cache_cycles, timing.narrow_access_cycles)
        is_scratch = any(access.space == "scratch" for access in accesses)
        bus_cycles = -(-lds_bytes // timing.lds_bus_bytes)
        return Traffic(banks + conflicts, conflicts, bus_cycles, cache_cycles, cache_bytes, is_scratch)

    def _cache_cycles(self, access: Access) -> int:
        timing = self.timing
        if access.space == "scratch":  # The lanes' dwords lie side by side.
            lines = access.size * len(access.addresses) // timing.line_bytes
        else:
            lines = len(set((access.addresses // timing.line_bytes).tolist()))
        least = timing.wide_access_cycles if access.size > 4 else timing.narrow_access_cycles
        return max(least, lines * timing.line_cycles)


def _shorten(run: list[Trip], weights: np.ndarray) -> list[Trip]:
    """Give the weight of a run's surplus to the steady trips before it, and return the steady trips."""
    surplus = surplus_trips(run)
    if not surplus:
        return run[min(WARM_UP_TRIPS, len(run) // 2) :]
    steady = run[WARM_UP_TRIPS : run.index(surplus[0])]
    kept, dropped = weights[steady[0].start : steady[-1].end], weights[surplus[0].start : surplus[-1].end]
    kept *= 1 + dropped.sum() / max(kept.sum(), 1)
    dropped[:] = 0
    return steady
