"""Replays the waves of the workgroups that share a compute unit, in the order of time.

A wave that cannot issue learns the earliest time at which it might, and tries again then. Among waves that
are ready at once, the one with the highest priority goes first, and then the oldest.
"""

from collections import Counter
from dataclasses import dataclass, field
from heapq import heappop, heappush

from amdgl.simulator.code import Code
from amdgl.simulator.state import Queue
from amdgl.simulator.timing.costs import MEMORY_PORT, NO_PORT, Operation
from amdgl.simulator.timing.memories import Lds, VectorMemory
from amdgl.simulator.timing.replay import Replay
from amdgl.simulator.trace import Round

MATRIX_BUSY, BARRIER, DEPENDENCY = "matrix unit busy", "barrier", "dependency"
LDS_WAIT, MEMORY_WAIT = "LDS wait", "memory wait"
LDS_FULL, MEMORY_FULL = "LDS queue full", "memory queue full"
_PORT_BUSY = ("vector unit busy", "scalar unit busy", "memory port busy")


@dataclass
class Simd:
    pair: int
    ports_free: list[int] = field(default_factory=lambda: [0] * (NO_PORT + 1))
    matrix_free: int = 0


@dataclass
class Meeting:
    """One round of a barrier, or one phase of an mbarrier."""

    missing: int
    end: int = 0
    waiting: list["Wave"] = field(default_factory=list)


@dataclass(eq=False)
class Wave:
    replay: Replay
    age: int
    """Its place among the waves of the compute unit, oldest first."""
    workgroup: int
    simd: Simd
    meetings: dict[Round, Meeting]
    priority: int = 0
    ready: int = 0
    issued: list[int] = field(default_factory=list)
    """When each instruction so far was issued."""
    stalls: list[tuple[int, str, int, int]] = field(default_factory=list)
    """The position that was held up, the cause, the start and the end."""
    completions: dict[Queue, list[int]] = field(default_factory=lambda: {queue: [0] for queue in Queue})
    results: list[tuple[int, int]] = field(default_factory=list)
    """When each set of registers that is still being computed can be read."""
    awaited: Meeting | None = None

    @property
    def end(self) -> int:
        return max(self.ready, *(times[-1] for times in self.completions.values()))

    def stall(self, position: int, cause: str, until: int) -> None:
        self.stalls.append((position, cause, self.ready, until))
        self.ready = until


class ComputeUnit:
    def __init__(self, code: Code, replays: list[Replay], workgroups: int) -> None:
        """Each of the workgroups does what `replays` say."""
        self.timing, self.queue_depths = code.target.timing, code.family.queue_depths
        self.simds = [Simd(index // 2) for index in range(code.target.simds_per_cu)]
        self.lds, self.memory = Lds(self.timing, len(self.simds) // 2), VectorMemory(self.timing)
        signals = Counter(round_ for replay in replays for round_ in replay.signals.values())
        self.waves: list[Wave] = []
        for workgroup in range(workgroups):
            meetings = {round_: Meeting(count) for round_, count in signals.items()}
            for age, replay in enumerate(replays, len(self.waves)):
                self.waves.append(Wave(replay, age, workgroup, self.simds[age % len(self.simds)], meetings))
        self._turns = [(0, 0, wave.age) for wave in self.waves]

    def run(self) -> None:
        while self._turns:
            wave = self.waves[heappop(self._turns)[2]]
            position = len(wave.issued)
            if wave.awaited and not self._leave(wave, wave.awaited):
                continue
            operation = wave.replay.operations[position]
            time, cause = self._earliest_issue(wave, operation)
            if time > wave.ready:
                wave.stall(position, cause, time)
            elif not self._issue(wave, operation, position):
                continue
            self._line_up(wave)

    def _line_up(self, wave: Wave) -> None:
        heappush(self._turns, (wave.ready, -wave.priority, wave.age))

    def _leave(self, wave: Wave, meeting: Meeting) -> bool:
        """Take the wave past the meeting, if that is over. If not, whoever ends it lines the wave up."""
        if meeting.missing:
            meeting.waiting.append(wave)
            return False
        wave.awaited = None
        if meeting.end <= wave.ready:
            return True
        wave.stall(len(wave.issued) - 1, BARRIER, meeting.end)
        self._line_up(wave)
        return False

    def _earliest_issue(self, wave: Wave, operation: Operation) -> tuple[int, str]:
        """The first obstacle, if there is one: when it ends, and what it is."""
        now, simd = wave.ready, wave.simd
        for queue, allowed in operation.waits:
            times = wave.completions[queue]
            if allowed < len(times) and times[-1 - allowed] > now:
                return times[-1 - allowed], LDS_WAIT if queue == Queue.LDS else MEMORY_WAIT
        for time, registers in wave.results:
            if time > now and registers & operation.reads:
                return time, DEPENDENCY
        if operation.matrix and simd.matrix_free > now:
            return simd.matrix_free, MATRIX_BUSY
        if operation.port == MEMORY_PORT and operation.queue is not None:
            is_lds, times = operation.kind == "lds", wave.completions[operation.queue]
            room = self.lds.has_room_at(simd.pair) if is_lds else self.memory.has_room_at()
            if len(times) > (depth := self.queue_depths[operation.queue]):  # The counter has its limit too.
                room = max(room, times[-depth])
            if room > now:
                return room, LDS_FULL if is_lds else MEMORY_FULL
        if operation.port != NO_PORT and simd.ports_free[operation.port] > now:
            return simd.ports_free[operation.port], _PORT_BUSY[operation.port]
        return now, ""

    def _issue(self, wave: Wave, operation: Operation, position: int) -> bool:
        """Return whether the wave has more to do."""
        now, simd, replay = wave.ready, wave.simd, wave.replay
        wave.issued.append(now)
        wave.ready = now + operation.hold
        simd.ports_free[operation.port] = now + operation.issue
        if operation.matrix:
            simd.matrix_free = now + operation.matrix
        if operation.latency:
            wave.results = [result for result in wave.results if result[0] > now]
            wave.results.append((now + operation.latency, operation.writes))
        if operation.priority is not None:
            wave.priority = operation.priority
        complete = now if operation.queue is None else self._access(wave, operation.queue, position)
        if position in replay.signals:
            self._signal(wave.meetings[replay.signals[position]], complete)
        if position in replay.awaits:
            wave.awaited = wave.meetings.get(replay.awaits[position])
        if position + 1 == len(replay.pcs):
            return False
        if operation.kind == "branch" and replay.pcs[position + 1] != replay.pcs[position] + 1:
            wave.ready = now + self.timing.taken_branch
        return True

    def _access(self, wave: Wave, queue: Queue, position: int) -> int:
        """Return when it is complete, which is no sooner than those before it in its queue."""
        now, pair, traffic = wave.issued[-1], wave.simd.pair, wave.replay.traffic[position]
        if queue == Queue.SCALAR:
            complete = now + self.timing.scalar_load_latency
        elif wave.replay.operations[position].kind == "lds":
            complete = self.lds.serve(now, pair, traffic)
        else:
            complete = self.memory.serve(now, traffic)
            if traffic.bank_cycles:  # A copy's turn at the banks comes later, but costs the others as much.
                self.lds.use_banks(now, pair, traffic.bank_cycles)
        times = wave.completions[queue]
        times.append(max(complete, times[-1]))
        return times[-1]

    def _signal(self, meeting: Meeting, time: int) -> None:
        meeting.missing -= 1
        meeting.end = max(meeting.end, time + self.timing.barrier_latency)
        if not meeting.missing:
            for wave in meeting.waiting:
                self._line_up(wave)
