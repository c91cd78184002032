"""Workgroups, the clusters that they form, and their barriers."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from amdgl.diagnostics import AmdglError, HazardError
from amdgl.simulator.lds import Lds
from amdgl.simulator.memory import Scratch
from amdgl.simulator.wave import NULL, TTMP, Clock, Operation, RegisterFile, Wave, join

if TYPE_CHECKING:
    from amdgl.simulator.launch import Launch

WORKGROUP_BARRIER, CLUSTER_BARRIER = -1, -3
NAMED_BARRIERS = 16
ROUNDS_BETWEEN_SNAPSHOTS = 16
ROUNDS_FOR_LATE_STORES = 64


class Barrier:
    """Counts signals, and hands the clocks of those who signalled to those who wait."""

    def __init__(self, members: int) -> None:
        self.members, self.signals = members, 0
        self.gathered: dict[Workgroup, Clock] = {}
        self.rounds: list[dict[Workgroup, Clock]] = []

    def signal(self, wave: Wave) -> None:
        wave.last_signal = wave.now()
        self.signals += 1
        self._release(wave)

    def leave(self, wave: Wave) -> None:
        self.members -= 1
        self._release(wave)

    def _release(self, wave: Wave) -> None:
        self.gathered[wave.group] = join(self.gathered.get(wave.group, wave.clock), wave.clock)
        if self.signals and self.signals >= self.members:
            self.rounds.append(self.gathered)
            self.gathered, self.signals = {}, 0

    def wait(self, wave: Wave) -> None:
        """Block the wave until the first round that it has not yet waited for is over."""
        seen = wave.barrier_waits.get(self, 0)
        wave.awaited, wave.barrier_waits[self] = (self, seen), seen + 1


def _resume(wave: Wave) -> bool:
    """Take the wave past its barrier if that is open. Return whether it can run."""
    if wave.awaited:
        barrier, seen = wave.awaited
        if len(barrier.rounds) <= seen:
            return False
        wave.clock, wave.awaited = join(wave.clock, barrier.rounds[seen].get(wave.group, wave.clock)), None
    return not wave.has_ended


def _look_for_late_store(waves: list[Wave]) -> None:
    """Bytes may be unwritten only because their writer has not had its turn. Then the fault is a race."""
    try:
        for _ in range(ROUNDS_FOR_LATE_STORES):
            for wave in filter(_resume, waves):
                wave.run()
    except AmdglError as error:
        if isinstance(error, HazardError) and error.kind == "race":
            raise error from None


class Workgroup:
    def __init__(self, cluster: Cluster, rank: int) -> None:
        self.cluster, self.rank, self.launch = cluster, rank, cluster.launch
        launch = self.launch
        self.start_time = next(launch.times)
        self.lds = Lds(launch.lds_bytes, launch.checks)
        self.copies: dict[int, Operation] = {}
        self.barriers = {WORKGROUP_BARRIER: Barrier(launch.num_warps), CLUSTER_BARRIER: cluster.barrier}
        self.waves = [self._start_wave(number) for number in range(launch.num_warps)]

    def __str__(self) -> str:
        rank = f", workgroup {self.rank}" if self.launch.num_ctas > 1 else ""
        return f"program {self.cluster.ids}{rank}"

    def _start_wave(self, number: int) -> Wave:
        launch, code = self.launch, self.launch.code
        size, spare = code.target.wave_size, launch.spare_registers
        registers = spare.pop() if spare else RegisterFile(size, code.vector_registers)
        wave = Wave(self, number, registers, Scratch(code.scratch_bytes, size))
        wave.dwords[0] = np.arange(number * wave.size, (number + 1) * wave.size)
        scalars = list(launch.user_scalars)
        id_x, id_y, id_z = self.cluster.ids
        if code.family.has_ids_in_trap_registers:
            last = launch.num_ctas - 1
            in_cluster = self.rank | last << 12 | last << 24
            wave.scalars[TTMP + 6 : TTMP + 10] = in_cluster, id_y | id_z << 16, number << 25 | 1 << 30, id_x
        else:
            info = number << 6 | launch.num_warps | (number == 0) << 31
            system = {"id_x": id_x, "id_y": id_y, "id_z": id_z, "info": info}
            scalars += [
                value for name, value in system.items() if code.setting(f"system_sgpr_workgroup_{name}")
            ]
        wave.scalars[: len(scalars)] = scalars
        wave.scalars[NULL] = 0
        return wave

    def barrier(self, wave: Wave, number: int) -> Barrier:
        if number not in self.barriers:
            if not 1 <= number <= min(NAMED_BARRIERS, wave.code.named_barriers):
                raise wave.error(f"uses barrier {number}, which the kernel does not allocate")
            self.barriers[number] = Barrier(0)
        return self.barriers[number]

    def end_wave(self, wave: Wave) -> None:
        """A wave's operations finish when it ends, and barriers no longer count it."""
        event = wave.now()
        for pending in filter(None, wave.queues):
            wave.retire(pending[0].queue, 0, event)
        wave.has_ended = True
        self.barriers[WORKGROUP_BARRIER].leave(wave)
        if all(other.has_ended for other in self.waves):
            self.cluster.barrier.leave(wave)
            self.lds.finish()


class Cluster:
    """One program of the grid: the workgroups that run together. Usually there is just one."""

    def __init__(self, launch: Launch, ids: tuple[int, int, int]) -> None:
        self.launch, self.ids = launch, ids
        self.barrier = Barrier(launch.num_ctas)
        self.groups = [Workgroup(self, rank) for rank in range(launch.num_ctas)]
        self.executed = 0

    def run(self, arrange: Callable[[list[Wave]], list[Wave]]) -> bool:
        """Let the waves take turns. Return False if they wait for another program to change global memory."""
        memory = self.launch.memory
        reads_by_snapshot: dict[int, int] = {}
        rounds = 0
        while waves := [wave for group in self.groups for wave in group.waves if not wave.has_ended]:
            before = self.executed
            try:
                for wave in arrange(waves):
                    if _resume(wave):
                        self.executed += wave.run()
            except HazardError as report:
                if report.kind == "uninitialized":
                    _look_for_late_store([other for other in waves if other is not wave])
                raise
            if self.executed == before:
                raise self.deadlock()
            if self.executed > self.launch.limit:
                raise waves[0].error(
                    f"is still running after {self.launch.limit} instructions of its program"
                )
            rounds += 1
            if rounds % ROUNDS_BETWEEN_SNAPSHOTS:
                continue
            snapshot = self._snapshot()  # If it comes again, the waves go round in circles.
            if reads_by_snapshot.get(snapshot) == memory.bytes_read:
                raise self.deadlock()
            for wave in waves:
                wave.last_polled = None
            if snapshot in reads_by_snapshot:
                return False
            reads_by_snapshot[snapshot] = memory.bytes_read
        for group in self.groups:
            self.launch.spare_registers += [wave.registers for wave in group.waves]
            vars(group).clear()  # Waves and groups refer to each other, which would keep their arrays alive.
        return True

    def _snapshot(self) -> int:
        state: list[object] = [self.launch.memory.version]
        for group in self.groups:
            state.append(zlib.crc32(group.lds.contents.data))
            for wave in group.waves:
                state += (
                    wave.pc,
                    *wave.scalars,
                    zlib.crc32(wave.bytes.data),
                    zlib.crc32(wave.scratch.contents.data),
                )
        return hash(tuple(state))

    def deadlock(self) -> HazardError:
        """Name a wave that spins, since those at a barrier only wait for it, and then the others."""
        waves = [wave for group in self.groups for wave in group.waves if not wave.has_ended]
        waves.sort(key=lambda wave: wave.awaited is not None)
        numbers_by_line: dict[str, list[str]] = {}
        for wave in waves[1:]:
            numbers_by_line.setdefault(wave.code.line(wave.current), []).append(str(wave.number))
        others = "".join(
            f"; wave {numbers[0]} waits at {line}"
            if len(numbers) == 1
            else f"; waves {', '.join(numbers)} wait at {line}"
            for line, numbers in numbers_by_line.items()
        )
        return waves[0].hazard("deadlock", _describe_wait(waves[0]) + others)


def _describe_wait(wave: Wave) -> str:
    if wave.awaited and len((barrier := wave.awaited[0]).rounds) <= wave.awaited[1]:
        return f"waits forever at a barrier that has {barrier.signals} of its {barrier.members} signals"
    if wave.code.target.has_mbarriers and wave.last_polled is not None and wave.last_polled.size:
        return f"waits forever for {wave.group.lds.describe_mbarrier(int(wave.last_polled[0]) & ~7)}"
    return "spins forever: nothing changes what it reads"
