"""What each wave executed, and where its memory instructions went.

Host code appends to one list of integers. An instruction is the wave's index and the pc. An access is its
negated kind, the bytes a row and the number of rows, and then each row's lane and address.
Any other note is its negated kind and two numbers.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from amdgl.machine import Instruction
from amdgl.simulator.memory.rows import Rows
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import extend
from amdgl.simulator.state import QUEUES, Cluster, Wave

Space = Literal["lds", "global", "scratch"]
SPACES: tuple[Space, ...] = ("lds", "global", "scratch")
LDS, GLOBAL, SCRATCH = range(3)
CONFLICT, SIGNAL, AWAIT = range(6, 9)
"""The kinds of notes. Those below are accesses: twice the space, plus one for a write."""

Round = tuple[int, int]
"""A number that stands for a barrier or an mbarrier, and the number of one of its rounds or phases."""


class Access(NamedTuple):
    """A copy makes two: one in LDS and one in global memory."""

    space: Space
    writes: bool
    size: int
    """The bytes at each address."""
    lanes: np.ndarray
    """The lane of each address. A TDM copy has no lanes, and numbers its pieces."""
    addresses: np.ndarray


@dataclass
class WaveTrace:
    program: tuple[int, int, int]
    workgroup: int
    wave: int
    code: list[Instruction] = field(repr=False)
    pcs: list[int] = field(default_factory=list)
    """Indices into `code`, in the order of execution. The fields below go by position in this list."""
    accesses: dict[int, list[Access]] = field(default_factory=dict)
    conflicts: dict[int, int] = field(default_factory=dict)
    """The LDS cycles lost to bank conflicts."""
    signals: dict[int, Round] = field(default_factory=dict)
    awaits: dict[int, Round] = field(default_factory=dict)
    """For a poll of an mbarrier, the latest phase that was over."""

    @property
    def instructions(self) -> list[Instruction]:
        return [self.code[pc] for pc in self.pcs]


@native
def note_instruction(wave: Wave) -> None:
    entry = extend(wave.cluster.trace, 2)
    entry[0], entry[1] = wave.first_agent // QUEUES, wave.current


@native
def note_access(wave: Wave, space: int, writes: bool, rows: Rows, base: int) -> None:
    entry = extend(wave.cluster.trace, 3 + 2 * rows.count)
    entry[0], entry[1], entry[2] = ~(2 * space + writes), rows.size, rows.count
    for row in range(rows.count):
        entry[3 + 2 * row], entry[4 + 2 * row] = rows.places[row] // rows.stride, base + rows.starts[row]


@native
def note(wave: Wave, kind: int, first: int, second: int) -> None:
    if wave.dispatch.keeps_trace:
        entry = extend(wave.cluster.trace, 3)
        entry[0], entry[1], entry[2] = ~kind, first, second


class Recording:
    """The notes of a program that has just finished, which the cluster then forgets."""

    def __init__(self, cluster: Cluster) -> None:
        dispatch = cluster.dispatch
        self.executed = cluster.executed - cluster.program_start
        self._program, self._code = cluster.program_ids(), dispatch.code.instructions
        self._waves = [divmod(index, dispatch.num_warps) for index in range(dispatch.waves)]
        self._words = cluster.trace.items.numpy(cluster.trace.count).copy()
        cluster.trace.count = 0

    def traces(self) -> list[WaveTrace]:
        traces = [WaveTrace(self._program, *wave, self._code) for wave in self._waves]
        words, numbers = self._words, self._words.data
        start, trace = 0, traces[0]
        while start < len(numbers):
            if numbers[start] >= 0:
                trace = traces[numbers[start]]
                trace.pcs.append(numbers[start + 1])
                start += 2
                continue
            kind, first, second = ~numbers[start], numbers[start + 1], numbers[start + 2]
            start, position = start + 3, len(trace.pcs) - 1
            if kind == CONFLICT:
                trace.conflicts[position] = trace.conflicts.get(position, 0) + first
            elif kind in (SIGNAL, AWAIT):
                (trace.signals if kind == SIGNAL else trace.awaits)[position] = first, second
            else:
                end = start + 2 * second
                lanes, addresses = words[start:end:2], words[start + 1 : end : 2]
                access = Access(SPACES[kind // 2], bool(kind % 2), first, lanes, addresses)
                trace.accesses.setdefault(position, []).append(access)
                start = end
        return traces
