"""What each wave executed, and where its memory instructions went.

Host code appends to one list of integers. An instruction is the wave's index and the pc. An access is its
negated kind, the bytes a row and the number of rows, and then each row's lane and address.
"""

from collections.abc import Iterator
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


class Access(NamedTuple):
    """A copy makes two: one in LDS and one in global memory."""

    space: Space
    writes: bool
    size: int
    """The bytes at each address."""
    lanes: np.ndarray
    """The lane of each address. A TDM copy has no lanes, and numbers its pieces."""
    addresses: np.ndarray


class WaveTrace(NamedTuple):
    program: tuple[int, int, int]
    workgroup: int
    wave: int
    instructions: list[Instruction]
    """In the order of execution."""
    accesses: dict[int, list[Access]]
    """By position in `instructions`."""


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


def take_traces(cluster: Cluster) -> Iterator[WaveTrace]:
    """Of the program that has just finished."""
    dispatch, instructions = cluster.dispatch, cluster.dispatch.code.instructions
    words = cluster.trace.items.numpy(cluster.trace.count).copy()
    cluster.trace.count = 0
    traces = [
        WaveTrace(cluster.program_ids(), *divmod(index, dispatch.num_warps), [], {})
        for index in range(dispatch.waves)
    ]
    position, numbers, trace = 0, words.tolist(), traces[0]
    while position < len(numbers):
        if numbers[position] >= 0:
            trace = traces[numbers[position]]
            trace.instructions.append(instructions[numbers[position + 1]])
            position += 2
            continue
        kind, size, count = numbers[position : position + 3]
        space, writes = divmod(~kind, 2)
        rows = words[position + 3 : position + 3 + 2 * count]
        access = Access(SPACES[space], bool(writes), size, rows[::2], rows[1::2])
        trace.accesses.setdefault(len(trace.instructions) - 1, []).append(access)
        position += 3 + 2 * count
    return iter(traces)
