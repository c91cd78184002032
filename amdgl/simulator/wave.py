"""One wave: its registers, the operations that it has in flight, and the loop that runs it.

Every operation takes effect when it is issued. What makes it asynchronous is bookkeeping: until a wait
retires it, its registers are busy and the wave's clock does not cover it, so whoever touches what it
touches is reported.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from amdgl.diagnostics import HazardError, HazardKind, Location, SimulationError
from amdgl.simulator.families import Queue
from amdgl.simulator.formats import DTYPES, MASK32, Array

if TYPE_CHECKING:
    from amdgl.simulator.memory import Scratch
    from amdgl.simulator.workgroup import Barrier, Workgroup
    from amdgl.simulator.worlds import Doubt

# Registers share one numbering, so that a set of them is the bits of an int.
VCC, TTMP, NULL, M0, EXEC, SCC, FIRST_VECTOR = 106, 108, 124, 125, 126, 128, 129
UNSET_BYTE = 0xCD
_KINDS = tuple(DTYPES)
QUEUES = len(Queue)
EVERY_LANE = slice(None)
_LDS, _MEMORY, _SCALAR = Queue.LDS, Queue.MEMORY, Queue.SCALAR  # An enum is slow to give its members.
_BINARY_DIGITS = bytes.maketrans(b"\0\1", b"01")

Clock = list[int]
"""For each queue of each wave of a workgroup, the time of the last operation known to be complete."""

Run = Callable[["Wave"], Any]
"""Executes an instruction. A true result makes the wave give way to the others."""


class Mode(NamedTuple):
    """The state that changes what instructions mean. Each is decoded once for each mode that it meets."""

    bits: int
    """The MODE register."""
    register_offsets: tuple[int, ...] = (0, 0, 0, 0)
    """What is added to the vector register numbers of the three sources and of the result."""


@dataclass(slots=True)
class Step:
    """A decoded instruction."""

    run: Run
    reads: int
    writes: int
    touches: int
    load_queue: Queue | None
    """The queue that delivers `writes`, if the instruction is a load."""
    run_in_doubt: Callable[[Wave, Step], Any]
    """Replaces `run` when a register that it touches depends on LDS bytes that were never written."""


@dataclass(slots=True)
class Event:
    """A wave's execution of an instruction."""

    pc: int
    time: int


@dataclass(slots=True)
class Operation:
    """A memory instruction that a wave has issued."""

    wave: Wave
    pc: int
    time: int
    queue: Queue
    registers: int
    """Those that it will write, less any that a younger load will."""
    agent: int
    """The entry of a clock that covers this operation."""
    retired_by: Event | None = None

    @property
    def line(self) -> str:
        return self.wave.code.line(self.pc)

    def clock(self) -> Clock:
        """What is complete when this operation touches LDS."""
        clock = self.wave.clock.copy()
        if self.queue <= _MEMORY:
            # LDS serves a wave in order, and a trip to global memory overtakes nothing.
            clock[self.wave.first_agent + _LDS] = clock[self.agent] = self.time
        return clock


def registers_in(register_set: int) -> Iterator[int]:
    while register_set:
        lowest = register_set & -register_set
        yield lowest.bit_length() - 1
        register_set ^= lowest


def join(first: Clock, second: Clock) -> Clock:
    return [mine if mine > theirs else theirs for mine, theirs in zip(first, second)]


@lru_cache(maxsize=4096)
def lane_flags(bits: int, lanes: int) -> Array:
    packed = np.frombuffer(bits.to_bytes(8, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little")[:lanes].astype(bool)


def lane_bits(flags: Array) -> int:
    return int(flags.tobytes().translate(_BINARY_DIGITS)[::-1], 2)


def cell(kind: str, element: int) -> int:
    """The key in `Wave.cells` of the `element`th value of a kind in the vector registers."""
    return element * len(_KINDS) + _KINDS.index(kind)


class _Cells(dict[int, Array]):
    """Views of one value in every lane. Making a view costs as much as arithmetic on it, so they are kept."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self.by_kind: dict[int, Array] = {}

    def __missing__(self, key: int) -> Array:
        element, kind = divmod(key, len(_KINDS))
        if kind not in self.by_kind:
            self.by_kind[kind] = self.rows.view(DTYPES[_KINDS[kind]]).T
        view = self[key] = self.by_kind[kind][element]
        return view


class _Spans(dict[tuple[int, int, str], Array]):
    """The same for the values of a kind between two bytes of every lane."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows

    def __missing__(self, key: tuple[int, int, str]) -> Array:
        start, stop, kind = key
        view = self[key] = self.rows[:, start:stop].view(DTYPES[kind])
        return view


class RegisterFile:
    """A wave's vector registers, and the views of them. A later wave takes them over."""

    def __init__(self, lanes: int, registers: int) -> None:
        self.bytes = np.empty((lanes, 4 * registers), np.uint8)
        self.dwords = self.bytes.view(np.uint32).T
        self.cells, self.spans = _Cells(self.bytes), _Spans(self.bytes)


class Wave:
    def __init__(self, group: Workgroup, number: int, registers: RegisterFile, scratch: Scratch) -> None:
        self.group, self.number, self.scratch = group, number, scratch
        self.launch, self.code = group.launch, group.launch.code
        self.size = self.code.target.wave_size
        self.scalars = [UNSET_BYTE * 0x01010101] * SCC + [0]
        self.registers, self.cells, self.spans = registers, registers.cells, registers.spans
        self.bytes = registers.bytes
        """The vector registers, a row for each lane."""
        self.dwords = registers.dwords
        """The same, a row for each register."""
        self.bytes.fill(UNSET_BYTE)
        self.pc = self.current = self.code.entry
        self.loop_trips = 0
        self.has_ended = False
        self.set_mode(self.code.initial_mode)
        self.set_exec((1 << self.size) - 1)

        self.queues: list[deque[Operation]] = [deque() for _ in range(QUEUES)]
        self.first_agent = number * QUEUES
        self.clock: Clock = [0] * (QUEUES * self.launch.num_warps)
        self.last_waits: dict[Queue, Event] = {}
        self.last_signal: Event | None = None
        self.busy = 0
        """The registers that a load in flight will write."""
        self.doubts: dict[int, Doubt] = {}
        self.doubtful = 0
        """The registers in `doubts`."""

        self.awaited: tuple[Barrier, int] | None = None
        self.barrier_waits: dict[Barrier, int] = {}
        self.joined_barrier = 0
        self.last_polled: Array | None = None
        """The LDS addresses of the latest load that could be a poll."""

    def run(self) -> int:
        """Run until the wave gives way. Return the number of instructions."""
        visits, executed = self.launch.visits, 0
        while True:
            self.current = pc = self.pc
            self.pc = pc + 1
            visits[pc] += 1
            executed += 1
            step = self.steps[pc] or self.code.decode(pc, self.mode)
            if self.busy and self.busy & step.touches:
                self.check_registers(step)
            if self.doubtful and self.doubtful & step.touches:
                if step.run_in_doubt(self, step):
                    return executed
            elif step.run(self):
                return executed

    # Registers

    def set_mode(self, mode: Mode) -> None:
        self.mode, self.steps = mode, self.code.steps_in(mode)

    def set_exec(self, bits: int) -> None:
        self.scalars[EXEC : EXEC + 2] = bits & MASK32, bits >> 32
        self.exec_changed()

    def exec_changed(self) -> None:
        everyone = (1 << self.size) - 1
        self.exec = (self.scalars[EXEC] | self.scalars[EXEC + 1] << 32) & everyone
        self.active = lane_flags(self.exec, self.size)
        self.where = None if self.exec == everyone else self.active
        """The active lanes as flags, or None when all are."""
        self.lanes: Any = EVERY_LANE if self.where is None else self.active.nonzero()[0]
        """The active lanes as an index."""

    def get(self, register: int) -> int | bytes:
        if register < FIRST_VECTOR:
            return self.scalars[register]
        return self.dwords[register - FIRST_VECTOR].tobytes()

    def set(self, register: int, contents: int | bytes) -> None:
        if isinstance(contents, bytes):
            self.dwords[register - FIRST_VECTOR] = np.frombuffer(contents, np.uint32)
            return
        self.scalars[register] = contents
        if register in (EXEC, EXEC + 1):
            self.exec_changed()

    # Operations in flight

    def now(self) -> Event:
        return Event(self.current, next(self.launch.times))

    def issue(self, queue: Queue, registers: int = 0, is_counted: bool = True) -> Operation:
        """Start an operation of the current instruction, which will write `registers`."""
        launch = self.launch
        operation = Operation(
            self, self.current, next(launch.times), queue, registers, self.first_agent + queue
        )
        if is_counted and launch.checks:
            pending = self.queues[queue]
            if self.busy & registers:
                for older in pending:
                    older.registers &= ~registers
            pending.append(operation)
            self.busy |= registers
            if len(pending) > (depth := self.code.family.queue_depths[queue]):
                self.retire(queue, depth, self.now())
        return operation

    def wait(self, queue: Queue, allowed: int) -> None:
        """Retire all but the youngest `allowed` operations of a queue."""
        self.last_waits[queue] = event = Event(self.current, next(self.launch.times))
        if len(self.queues[queue]) > allowed:
            self.retire(queue, allowed, event)

    def retire(self, queue: Queue, allowed: int, event: Event) -> None:
        pending = self.queues[queue]
        if len(pending) <= allowed or (allowed and queue == _SCALAR):
            return
        while len(pending) > allowed:
            operation = pending.popleft()
            operation.retired_by = event
            self.busy ^= operation.registers
        if operation.time > self.clock[operation.agent]:
            self.clock[operation.agent] = operation.time

    def check_registers(self, step: Step) -> None:
        """Only a younger load of the same ordered queue may name a register whose load is in flight."""
        for queue, pending in zip(Queue, self.queues):
            is_in_order = queue == step.load_queue and queue != Queue.SCALAR
            touched = step.reads if is_in_order else step.touches
            for operation in pending:
                if clash := operation.registers & touched:
                    register = next(registers_in(clash))
                    name = f"s{register}" if register < FIRST_VECTOR else f"v{register - FIRST_VECTOR}"
                    verb = "reads" if step.reads >> register & 1 else "writes"
                    raise self.hazard(
                        "race",
                        f"{verb} {name} while the load of {operation.line} into it is in flight; "
                        + self.why_pending(operation),
                    )

    def why_pending(self, operation: Operation) -> str:
        wait = self.last_waits.get(operation.queue)
        if wait and wait.time > operation.time:
            return f"the wait at {self.code.line(wait.pc)} leaves it pending"
        return "no wait has come after it"

    # Reports

    @property
    def location(self) -> Location:
        return self.code.location(self.current)

    def describe(self, deed: str) -> str:
        instruction = self.code.instructions[self.current]
        return f"wave {self.number} {deed}\n  in {self.group}, at `{instruction.text}`"

    def hazard(self, kind: HazardKind, deed: str) -> HazardError:
        """A report that goes on from "wave N"."""
        return HazardError(kind, self.describe(deed), self.location)

    def error(self, deed: str) -> SimulationError:
        return SimulationError(self.describe(deed), self.location)
