"""What each instruction of a kernel asks of a compute unit, whatever addresses it is given."""

import re
from dataclasses import dataclass

from amdgl.simulator.code import Code
from amdgl.simulator.families import canonical_name
from amdgl.simulator.forms import Site
from amdgl.simulator.instructions import find_row
from amdgl.simulator.instructions.control import wait_counts
from amdgl.simulator.state import Queue, Step
from amdgl.targets.timing import Cost

VECTOR_PORT, SCALAR_PORT, MEMORY_PORT, NO_PORT = range(4)
"""A SIMD issues to each port from one wave at a time."""

_PORTS = {
    **dict.fromkeys(("valu", "matrix"), VECTOR_PORT),
    **dict.fromkeys(("salu", "smem", "branch"), SCALAR_PORT),
    **dict.fromkeys(("lds", "vmem", "tdm"), MEMORY_PORT),
}
_QUEUES = (
    (r"\w+_store_async_from", Queue.ASYNC_STORE),
    (r"\w+_load_async_to|ds_atomic_async", Queue.ASYNC_LOAD),
    (r"tensor_", Queue.TENSOR),
    (r"ds_(?!nop)", Queue.LDS),
    (r"s_(buffer_)?load", Queue.SCALAR),
    (r"(global|flat|scratch|buffer|cluster)_(?!prefetch)", Queue.MEMORY),
)


@dataclass(slots=True)
class Operation:
    name: str
    kind: str
    """The class that `Counts` has it under."""
    port: int
    issue: int
    hold: int
    """How long the wave issues nothing else."""
    matrix: int
    latency: int
    reads: int
    writes: int
    """Like `reads`, a bit for each register."""
    queue: Queue | None
    waits: tuple[tuple[Queue, int], ...]
    """Each queue that it waits for, with the operations that may stay in flight."""
    priority: int | None


def describe(code: Code, pc: int) -> Operation:
    """For an instruction that a wave has executed."""
    site, instruction, timing = Site(code, pc, 0), code.instructions[pc], code.target.timing
    name = canonical_name(code.family, instruction.opcode)
    row = find_row(name)
    assert row
    kind = row.counted_as
    matching = (cost for cost in timing.costs if re.match(cost.pattern, instruction.text))
    cost = next(matching, Cost("", timing.issue_cycles))
    port = NO_PORT if name == "s_setprio" else _PORTS.get(kind, NO_PORT)
    hold = timing.issue_cycles if port == VECTOR_PORT else cost.issue
    if name == "s_nop":
        hold *= 1 + site.immediate(0)
    counts = wait_counts(site) if kind == "wait" else {}
    waits = [(queue, count) for name, count in counts.items() for queue in code.family.counters.get(name, ())]
    return Operation(
        name,
        kind,
        port,
        cost.issue,
        hold,
        cost.matrix,
        cost.latency,
        *_registers(Step(int(code.steps[pc]))),
        _queue_of(code, name),
        tuple(waits),
        site.immediate(0) if name == "s_setprio" else None,
    )


def _queue_of(code: Code, name: str) -> Queue | None:
    queue = next((queue for pattern, queue in _QUEUES if re.match(pattern, name)), None)
    return code.family.store_queue if queue == Queue.MEMORY and "_store_" in name else queue


def _registers(step: Step) -> tuple[int, int]:
    reads = writes = 0
    for index in range(step.use_count):
        use = step.uses[index]
        reads |= use.reads % (1 << 64) << 64 * use.word
        writes |= use.writes % (1 << 64) << 64 * use.word
    return reads, writes
