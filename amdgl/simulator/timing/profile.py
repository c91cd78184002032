"""Sums up a replay by loop and by source line."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from operator import attrgetter

import numpy as np

from amdgl.diagnostics import Location
from amdgl.simulator.code import Code
from amdgl.simulator.timing.advice import advise
from amdgl.simulator.timing.compute_unit import MATRIX_BUSY, ComputeUnit, Wave
from amdgl.simulator.timing.costs import VECTOR_PORT, Operation
from amdgl.simulator.timing.loops import Trip
from amdgl.simulator.timing.results import Line, Loop, Span

FULL = 0.85
"""A unit that is busier than this is the bound."""
_MOVE = re.compile(r"v_(mov|pk_mov|swap|perm|pack|alignbit|readlane|writelane)_")

Trips = dict[Wave, list[Trip]]


@cache
def _class_of(name: str, kind: str) -> str:
    if name.startswith("scratch_"):
        return "spill"
    return "move" if _MOVE.match(name) else kind


def class_of(operation: Operation) -> str:
    return _class_of(operation.name, operation.kind)


class Profiler:
    def __init__(self, code: Code, unit: ComputeUnit) -> None:
        self.code, self.unit = code, unit
        self.line_of = cache(code.source_line)
        self.first_workgroup = [wave for wave in unit.waves if wave.workgroup == 0]
        self.cycles = max(map(_weighted_cycles, unit.waves))

    def lines(self) -> list[Line]:
        waves = self.first_workgroup
        return self._lines({wave: wave.replay.weights / len(waves) for wave in waves})

    def loops(self) -> list[Loop]:
        by_header: dict[int, Trips] = defaultdict(lambda: defaultdict(list))
        for wave in self.unit.waves:
            for trip in wave.replay.trips:
                by_header[trip.header][wave].append(trip)
        loops = [self._loop(header, trips) for header, trips in by_header.items()]
        return sorted(loops, key=lambda loop: -loop.cycles * loop.trips)

    def _loop(self, header: int, trips: Trips) -> Loop:
        """Each wave's instructions are weighted so that they sum up to one trip."""
        weights = {wave: _trip_weights(wave, trips[wave]) for wave in trips if wave.workgroup == 0}
        leader = next(iter(weights))
        shown, demands = trips[leader][len(trips[leader]) // 2], self._demands(weights)
        if any(shown.start <= position < shown.end for position in leader.replay.awaits):
            # Waves that meet keep one pace, though some may run a fixed distance ahead.
            twins = (wave for wave in trips if wave.replay is leader.replay)
            cycles = _throughput(leader, trips[leader], twins)
        else:
            cycles = _throughput(leader, trips[leader], trips) * len(weights)
        cycles = max(cycles, *demands.values())
        shares = {unit: demand / cycles for unit, demand in demands.items()}
        lines = self._lines({wave: each / len(weights) for wave, each in weights.items()})
        return Loop(
            location=self.line_of(leader.replay.pcs[shown.end - 1]),
            trips=leader.replay.trip_counts[header],
            cycles=cycles,
            matrix_cycles=demands["matrix unit"],
            shares=shares,
            bound=_bound(shares, lines),
            lines=lines,
            advice=list(advise(lines, shares)),
            timeline=self.timeline(leader.issued[shown.start], leader.issued[shown.end]),
        )

    def _demands(self, weights: dict[Wave, np.ndarray]) -> dict[str, float]:
        """The cycles of each unit that a workgroup's trip takes, had the waves been spread evenly."""
        matrix = vector = banks = cache_cycles = 0.0
        for wave, each in weights.items():
            for position, weight in _nonzero(each):
                operation = wave.replay.operations[position]
                matrix += weight * operation.matrix * (operation.kind == "matrix")
                vector += weight * operation.issue * (operation.port == VECTOR_PORT)
                if operation.kind in ("lds", "vmem", "tdm") and position in wave.replay.traffic:
                    banks += weight * wave.replay.traffic[position].bank_cycles
                    cache_cycles += weight * wave.replay.traffic[position].cache_cycles
        simds = len(self.unit.simds)
        return {
            "matrix unit": round(matrix / simds, 3),
            "vector unit": vector / simds,
            "LDS": banks / self.unit.timing.lds_ports,
            "L1 cache": cache_cycles,
        }

    def _lines(self, weights: dict[Wave, np.ndarray]) -> list[Line]:
        classes: dict[Location, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        stalls: dict[Location, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        issuing: dict[Location, float] = defaultdict(float)
        conflicts: dict[Location, float] = defaultdict(float)
        for wave, each in weights.items():
            replay = wave.replay
            operations = dict(zip(replay.pcs, replay.operations))
            for pc, weight in _nonzero(np.bincount(replay.pcs, each)):
                classes[self.line_of(pc)][class_of(operations[pc])] += weight
                issuing[self.line_of(pc)] += weight * operations[pc].hold
            for position, cause, start, end in wave.stalls:
                if weight := each[position]:
                    stalls[self.line_of(replay.pcs[position])][cause] += float(weight) * (end - start)
            for position, traffic in replay.traffic.items():
                if traffic.conflict_cycles:
                    lost = float(each[position]) * traffic.conflict_cycles
                    conflicts[self.line_of(replay.pcs[position])] += lost
        return [
            Line(line, _most_first(classes[line]), issuing[line], _most_first(stalls[line]), conflicts[line])
            for line in sorted(classes, key=lambda line: (line.file, line.line))
        ]

    def timeline(self, start: int, end: int) -> list[Span]:
        """Neighbours of one activity and line become one."""
        spans = sorted(span for wave in self.unit.waves for span in self._spans(wave, start, end))
        runs = (
            list(run) for _, run in groupby(spans, attrgetter("wave", "activity", "is_stall", "location"))
        )
        return [run[0]._replace(start=run[0].start - start, end=run[-1].end - start) for run in runs]

    def _spans(self, wave: Wave, start: int, end: int) -> Iterator[Span]:
        """Clipped to the window. A matrix instruction's wait for its unit counts as a part of it."""
        pcs, operations = wave.replay.pcs, wave.replay.operations
        for position in range(bisect_left(wave.issued, start), bisect_left(wave.issued, end)):
            operation, first = operations[position], wave.issued[position]
            if operation.hold:
                last, line = min(first + operation.hold, end), self.line_of(pcs[position])
                yield Span(wave.age, first, last, class_of(operation), False, line)
        for position, cause, first, last in wave.stalls:
            if first < end and last > start:
                is_stall = cause != MATRIX_BUSY or operations[position].kind != "matrix"
                activity, line = cause if is_stall else "matrix", self.line_of(pcs[position])
                yield Span(wave.age, max(first, start), min(last, end), activity, is_stall, line)


def _durations(wave: Wave) -> np.ndarray:
    """From the issue of each instruction to that of the next."""
    return np.diff(wave.issued, append=wave.end)


def _weighted_cycles(wave: Wave) -> float:
    return wave.issued[0] + float(_durations(wave) @ wave.replay.weights)


def _trip_weights(wave: Wave, trips: list[Trip]) -> np.ndarray:
    """A shortened loop inside a trip keeps its weight. What makes the trip itself stand for others goes."""
    weights = np.zeros(len(wave.issued))
    for _, start, end in trips:
        inside = wave.replay.weights[start:end]
        weights[start:end] = inside / inside.min() / len(trips)
    return weights


def _throughput(leader: Wave, trips: list[Trip], waves: Iterable[Wave]) -> float:
    """The time for each trip that the waves make between them, while the oldest of them makes its own.

    The younger ones lag behind and end alone, which they would not in a grid that keeps the unit filled.
    """
    in_loop = list({pc for _, start, end in trips for pc in leader.replay.pcs[start:end]})
    times = np.array([(leader.issued[start], leader.issued[end]) for _, start, end in trips])

    def progress(wave: Wave) -> int:
        issued = np.array(wave.issued)[np.isin(wave.replay.pcs, in_loop)]
        return int(np.diff(np.searchsorted(issued, times)).sum())

    own = float(_durations(leader) @ _trip_weights(leader, trips))
    return own * progress(leader) / sum(map(progress, waves))


def _bound(shares: dict[str, float], lines: list[Line]) -> str:
    # Where matrix instructions keep the vector unit too, that is always the busier.
    busiest = "matrix unit" if shares["matrix unit"] >= FULL else max(shares, key=shares.__getitem__)
    if shares[busiest] >= FULL:
        return busiest
    lost: dict[str, float] = defaultdict(float)
    for line in lines:
        matrix_part = line.instructions.get("matrix", 0) / sum(line.instructions.values())
        lost["instruction issue"] += line.issue_cycles * (1 - matrix_part)
        for cause, cycles in line.stalls.items():
            lost[cause] += cycles * (cause != MATRIX_BUSY)
    return max(lost, key=lost.__getitem__)


def _nonzero(weights: np.ndarray) -> Iterable[tuple[int, float]]:
    positions = np.flatnonzero(weights)
    return zip(positions.tolist(), weights[positions].tolist())


def _most_first(figures: dict[str, float]) -> dict[str, float]:
    return dict(sorted(figures.items(), key=lambda item: -item[1]))
