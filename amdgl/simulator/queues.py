"""Operations in flight.

Every operation takes effect when it is issued. What makes it asynchronous is bookkeeping: until a wait
retires it, its registers are busy and the wave's clock does not cover it, so whoever touches what it
touches is reported.
"""

from amdgl.simulator.checks.registers import free_registers, occupy_registers
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import extend
from amdgl.simulator.state import OPERATION_WORDS, Queue, Wave

_LAST_TIME = (1 << 32) - 1


@native
def issue(wave: Wave, queue: int, loads_registers: bool) -> None:
    """Start an operation of the current instruction."""
    cluster = wave.cluster
    if cluster.time == _LAST_TIME:
        raise wave.error("issues more memory instructions than the simulator can count")
    extend(cluster.operations, OPERATION_WORDS)
    time = cluster.time + 1
    cluster.time = wave.time = time
    wave.queue = queue
    operation = cluster.operation(time)
    operation.issued, operation.retired, operation.step = wave.now(), 0, None
    operation.agent = wave.first_agent + queue
    if loads_registers and wave.dispatch.checks_races:
        operation.step = wave.step
        occupy_registers(wave)
    pending = wave.queues[queue]
    if pending.count:
        cluster.operation(pending.youngest).next = time
    else:
        pending.oldest = time
    pending.youngest = time
    pending.count += 1
    if pending.count > wave.dispatch.queue_depths[queue]:
        retire(wave, queue, wave.dispatch.queue_depths[queue])


@native
def retire(wave: Wave, queue: int, allowed: int) -> None:
    """Retire all but the youngest `allowed` operations of a queue."""
    pending = wave.queues[queue]
    if allowed and queue == Queue.SCALAR:
        return
    while pending.count > max(allowed, 0):
        time = pending.oldest
        operation = wave.cluster.operation(time)
        operation.retired = wave.now()
        if operation.step:
            free_registers(wave, operation.step, time)
        wave.clock.times[operation.agent] = max(time, wave.clock.times[operation.agent])
        pending.oldest = operation.next
        pending.count -= 1


@native
def wait(wave: Wave, queue: int, allowed: int) -> None:
    wave.queues[queue].last_wait = wave.now()
    retire(wave, queue, allowed)
