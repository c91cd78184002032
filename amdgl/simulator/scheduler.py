"""Runs the programs of a launch, on one thread or on several.

An *attempt* runs them all under one plan. The first plan is the cheapest; an attempt that finds it too weak
is dropped, and the next starts from the caller's arrays again. Errors are reported only from one thread, so
they do not depend on timing.
"""

import os
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from amdgl.diagnostics import AmdglError, HazardError
from amdgl.simulator import engine
from amdgl.simulator.checks.clocks import Search
from amdgl.simulator.checks.global_races import GlobalHistory, NeedsAtomicStores, NeedsFinerShadow, Shadow
from amdgl.simulator.checks.progress import deadlock
from amdgl.simulator.clusters import new_cluster
from amdgl.simulator.counts import Counts, tally
from amdgl.simulator.instructions.messages import Port, Sent
from amdgl.simulator.memory.device import PADDING
from amdgl.simulator.native.heap import Arena, Heap, new, new_array
from amdgl.simulator.native.records import U32, array_of
from amdgl.simulator.state import Cluster, Dispatch, Region
from amdgl.simulator.timing import time_launch
from amdgl.simulator.trace import Recording, WaveTrace
from amdgl.simulator.turns import NeedsOneThread

if TYPE_CHECKING:
    from amdgl.simulator.launch import Launch

MAX_WAITING_PROGRAMS = 1024
ROUNDS_FOR_LATE_STORES = 64
INSTRUCTIONS_A_SLICE = 20_000
"""Between looks at Ctrl-C, at progress and at whether more threads would pay."""
_SECONDS_BETWEEN_REPORTS = 0.05
_SMALL_REGION_BYTES = 4096
_NOWHERE = (1 << 63) - 1


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class _Plan:
    workers: int
    shadows: dict[int, tuple[int, bool]] = field(default_factory=dict)
    """By a region's address, if not the least: the bytes a cell, and whether loads have slots."""
    with_atomic_stores: set[int] = field(default_factory=set)
    """The addresses of the regions whose plain stores have turned out to be atomic."""


def _first_plan(launch: "Launch", workers: int) -> _Plan:
    """For a small array, the finest shadow costs less than another attempt."""
    small = [span for span in launch.memory.spans if span.stop - span.start <= _SMALL_REGION_BYTES]
    return _Plan(max(workers, 1), {span.address: (1, True) for span in small})


def run_launch(launch: "Launch") -> Counts:
    options = launch.options
    speaks = options.records or any(message.kind == "print" for message in launch.metadata.messages)
    plan, listener = (
        _first_plan(launch, 1 if speaks else min(options.workers, launch.programs)),
        _Listener(launch),
    )
    while True:
        with ExitStack() as cleanup:
            attempt = _Attempt(launch, plan, listener, cleanup)
            try:
                return attempt.run()
            except NeedsFinerShadow as need:
                cell, has_shared = plan.shadows.get(need.region, (4, False))
                plan.shadows[need.region] = min(cell, need.alignment), has_shared or need.needs_shared
            except NeedsAtomicStores as found:
                plan.with_atomic_stores.add(found.region)
            except (AmdglError, NeedsOneThread) as error:
                is_wanted = "global-race" not in options.ignore or not isinstance(error, HazardError)
                if plan.workers == 1 or (not attempt.dispatch.is_parallel and is_wanted):
                    attempt.tell_remaining_lines()
                    raise
                plan = _first_plan(launch, 1)
            for span, region in zip(launch.memory.spans, attempt.regions):
                if region.is_written:
                    launch.memory.load(span)


class _Listener:
    """Tells the caller of lines and of progress, each only once however many attempts there are."""

    def __init__(self, launch: "Launch") -> None:
        self.launch = launch
        self.lines_told = self.programs_told = 0

    def tell_lines(self, lines: list[str]) -> None:
        for line in lines[self.lines_told :]:
            self.lines_told += 1
            if self.launch.options.output:
                self.launch.options.output(line)

    def tell_progress(self, finished: int) -> None:
        while self.launch.options.progress and self.programs_told < finished:
            self.programs_told += 1
            self.launch.options.progress(self.programs_told, self.launch.programs)


class _Attempt:
    def __init__(self, launch: "Launch", plan: _Plan, listener: _Listener, cleanup: ExitStack) -> None:
        self.launch, self.plan, self.listener, self.cleanup = launch, plan, listener, cleanup
        self.clusters: list[Cluster] = []
        self.port = Port(launch.metadata.messages)
        self.traces: list[WaveTrace] = []
        self.longest: Recording | None = None
        arena = self._new_arena()
        dispatch = self.dispatch = new(arena, Dispatch)
        launch.describe(dispatch)
        dispatch.search, dispatch.workers = new(arena, Search), plan.workers
        dispatch.positions = new_array(arena, int, plan.workers)
        if plan.workers > 1 or "global-race" not in launch.options.ignore:
            dispatch.history = new(arena, GlobalHistory)
        dispatch.region_count = len(launch.memory.spans)
        dispatch.regions = new_array(arena, Region, dispatch.region_count)
        self.regions = [dispatch.regions[index] for index in range(dispatch.region_count)]
        for span, region in zip(launch.memory.spans, self.regions):
            region.name, region.start, region.size = span.name, span.address, span.stop - span.start
            region.contents = array_of(span.contents)
            region.is_writable, region.is_argument = span.is_writable, span.is_argument
            region.has_atomic_stores = span.address in plan.with_atomic_stores
            region.shadow = self._new_shadow(arena, region)

    def _new_arena(self) -> Arena:
        return self.cleanup.enter_context(Heap())

    def _new_shadow(self, arena: Arena, region: Region) -> Shadow:
        """Pages that are never touched take no memory."""
        shadow, (cell, has_shared) = new(arena, Shadow), self.plan.shadows.get(region.start, (4, False))
        shadow.cell_bits, cells = cell.bit_length() - 1, (region.size + PADDING) // cell
        if self.dispatch.history and region.is_writable:
            shadow.stores = new_array(arena, U32, cells)
            if has_shared:
                shadow.shared = new_array(arena, U32, 2 * cells)
        return shadow

    def _new_cluster(self, worker: int = 0) -> Cluster:
        self.clusters.append(new_cluster(self.dispatch, self._new_arena(), self._new_arena(), worker))
        return self.clusters[-1]

    def run(self) -> Counts:
        self._run_alone()
        for region in self.regions:  # Two threads may each have missed the other's flag.
            if (
                self.dispatch.is_parallel
                and region.is_read
                and region.is_written
                and not region.shadow.shared
            ):
                raise NeedsFinerShadow(region, 4, True)
        for span, region in zip(self.launch.memory.spans, self.regions):
            if region.is_written:
                span.copy_back()
        self.tell_remaining_lines()
        counts = tally(self.launch.code, self.clusters, self.port, self.traces)
        if not self.launch.options.timing:
            return counts
        return replace(counts, profile=time_launch(self.launch, self.clusters, self.longest))

    def _keep(self, recording: Recording) -> None:
        if self.launch.options.trace:
            self.traces += recording.traces()
        if not self.longest or recording.executed > self.longest.executed:
            self.longest = recording

    def _serving(self, action: Callable[[], int | None]) -> int | None:
        """Call the engine again and again, until it needs nothing more of Python."""
        while True:
            try:
                return action()
            except engine.Undecoded as request:
                self.launch.code.decode(request.pc, request.mode)
            except Sent as message:
                self.port.listen(message.wave)
                self.listener.tell_lines(self.port.lines)

    def tell_remaining_lines(self) -> None:
        self.port.flush()
        self.listener.tell_lines(self.port.lines)

    def _run_slice(self, cluster: Cluster, stops_after_program: bool = False) -> int | None:
        try:
            return self._serving(
                lambda: engine.run_programs(cluster, INSTRUCTIONS_A_SLICE, stops_after_program)
            )
        except HazardError as report:
            if report.kind == "uninitialized" and not self.dispatch.is_parallel:
                self._look_for_late_store(cluster)
            raise

    def _look_for_late_store(self, cluster: Cluster) -> None:
        """Bytes may be unwritten only because their writer has not had its turn. Then the fault is a race."""
        cluster.turns[cluster.turn].has_ended = True  # type: ignore[union-attr]
        try:
            with suppress(NeedsFinerShadow, NeedsAtomicStores):
                for _ in range(ROUNDS_FOR_LATE_STORES):
                    self._serving(lambda: engine.run_round(cluster))
        except AmdglError as error:
            if isinstance(error, HazardError) and error.kind == "race":
                raise error from None

    def _tell_progress(self) -> None:
        if self.launch.options.progress:
            self.listener.tell_progress(sum(cluster.finished for cluster in self.clusters))

    def _run_alone(self) -> None:
        """A program that waits for another steps aside, and goes on when global memory has changed."""
        dispatch, cluster = self.dispatch, self._new_cluster()
        waiting: dict[Cluster, int] = {}
        spare: list[Cluster] = []
        version = 0
        while True:
            changes = cluster.changes
            outcome = self._run_slice(cluster, bool(waiting) or dispatch.keeps_trace)
            version += cluster.changes - changes
            self._tell_progress()
            if dispatch.keeps_trace and not cluster.live_waves and outcome != engine.IDLE:
                self._keep(Recording(cluster))
            if outcome == engine.WAITING:
                waiting[cluster] = version
            elif self.plan.workers > 1 and len(self.clusters) == 1 and self._has_work_to_share(cluster):
                self._run_together(cluster)
                return
            elif cluster.live_waves:
                continue
            else:
                spare.append(cluster)

            if woken := next((each for each, seen in waiting.items() if seen != version), None):
                del waiting[cluster := woken]
            elif dispatch.next_position < dispatch.programs and len(waiting) < MAX_WAITING_PROGRAMS:
                cluster = spare.pop() if spare else self._new_cluster()
            elif waiting:
                raise deadlock(next(iter(waiting)))
            else:
                return

    def _has_work_to_share(self, cluster: Cluster) -> bool:
        left = self.dispatch.programs - self.dispatch.next_position
        return left * cluster.executed >= INSTRUCTIONS_A_SLICE * max(cluster.finished, 1)

    def _run_together(self, first: Cluster) -> None:
        """This thread only watches, so that it is free for Ctrl-C."""
        dispatch = self.dispatch
        dispatch.is_parallel = True
        clusters = [first, *map(self._new_cluster, range(1, self.plan.workers))]
        with ThreadPoolExecutor(len(clusters), "amdgl-simulator") as pool:
            try:
                pending = {pool.submit(self._work, cluster) for cluster in clusters}
                while pending:
                    done, pending = wait(pending, _SECONDS_BETWEEN_REPORTS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    self._tell_progress()
            finally:
                dispatch.is_stopped = 1

    def _work(self, cluster: Cluster) -> None:
        while not self.dispatch.is_stopped and (cluster.live_waves or not cluster.has_idled):
            outcome = self._run_slice(cluster)
            if outcome == engine.WAITING:
                raise NeedsOneThread
            if outcome == engine.IDLE:
                break
        self.dispatch.positions[cluster.worker] = _NOWHERE
