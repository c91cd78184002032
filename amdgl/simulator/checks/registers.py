"""Registers whose loads are in flight."""

from amdgl.diagnostics import HazardError
from amdgl.simulator.checks.reports import why_pending
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.values import trailing_zeros
from amdgl.simulator.state import FIRST_VECTOR, QUEUES, Queue, Step, Use, Wave, pc_of


def lowest_register(use: Use, bits: int) -> int:
    return 64 * use.word + trailing_zeros(bits)  # type: ignore[arg-type, return-value]


@native
def occupy_registers(wave: Wave) -> None:
    for index in range(wave.step.use_count):
        use = wave.step.uses[index]
        wave.busy[use.word] |= use.writes
        bits = use.writes
        while bits:
            wave.loads[lowest_register(use, bits)] = wave.time
            bits &= bits - 1


@native
def free_registers(wave: Wave, step: Step, time: int) -> None:
    """Except those that a younger load will write too."""
    for index in range(step.use_count):
        use = step.uses[index]
        bits = use.writes
        while bits:
            if wave.loads[lowest_register(use, bits)] == time:
                wave.busy[use.word] &= ~(bits & -bits)
            bits &= bits - 1


@native
def _writes(step: Step, register: int) -> bool:
    bits = 0
    for index in range(step.use_count):
        if step.uses[index].word == register // 64:
            bits = step.uses[index].writes
    return bits >> register % 64 & 1 != 0


@native
def _stores_idle_half(wave: Wave, register: int, queue: int) -> bool:
    """Whether the instruction stores one half of a register, and only the other half is being loaded."""
    half, time = wave.step.half, wave.queues[queue].oldest
    if half >> 1 != register or _writes(wave.step, register):
        return False
    for _ in range(wave.queues[queue].count):
        load = wave.cluster.operation(time)
        if load.step and load.step.half != half ^ 1 and _writes(load.step, register):
            return False
        time = load.next
    return True


@native
def check_registers(wave: Wave) -> None:
    """Only a younger load of the same ordered queue may name a register whose load is in flight."""
    for index in range(wave.step.use_count):
        use = wave.step.uses[index]
        bits = (use.reads | use.writes) & wave.busy[use.word]
        while bits:
            register, is_read = lowest_register(use, bits), use.reads & bits & -bits != 0
            queue = wave.cluster.operation(wave.loads[register]).agent % QUEUES
            is_in_order = not is_read and queue == wave.step.load_queue and queue != Queue.SCALAR
            if not is_in_order and not _stores_idle_half(wave, register, queue):
                raise _report(wave, register, is_read)
            bits &= bits - 1


def _report(wave: Wave, register: int, is_read: bool) -> HazardError:
    code, load = wave.dispatch.code, wave.cluster.operation(wave.loads[register])
    name = f"s{register}" if register < FIRST_VECTOR else f"v{register - FIRST_VECTOR}"
    return wave.hazard(
        "race",
        f"{'reads' if is_read else 'writes'} {name} while the load of {code.line(pc_of(load.issued))} "
        f"into it is in flight; {why_pending(code, load.issued, wave.queues[load.agent % QUEUES].last_wait)}",
    )
