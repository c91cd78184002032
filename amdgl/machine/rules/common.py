"""The rules that every family has, over counters of its own."""

from collections.abc import Sequence

from amdgl.machine import kinds
from amdgl.machine.kinds import Kind
from amdgl.machine.rules.copies import TouchedInFlight
from amdgl.machine.rules.counters import Awaited, Queue
from amdgl.machine.rules.lds import InFlightAtBarrier, ReadWithoutCopyWait
from amdgl.machine.rules.rule import MEMORY_MODEL, WAIT_COUNT_PASS, Conflict, Rule
from amdgl.machine.usage import read, written

OBSERVABLE = kinds.VMEM | kinds.TDM | kinds.DS | kinds.BARRIER | Kind("s_barrier_wait") | kinds.JUMP
"""What may let another wave go on, or may depend on what another wave has written."""

RESULT_FROM_MEMORY = kinds.LOAD | kinds.RETURNING_ATOMIC
WRITE_WITHOUT_RESULT = kinds.STORE | (kinds.ATOMIC - kinds.RETURNING_ATOMIC)


def _result(first: Kind, queues: Sequence[Queue], may_overwrite: Kind = kinds.NOTHING) -> Awaited:
    return Awaited(
        first,
        queues,
        Conflict(kinds.ANY, written, read),
        Conflict(kinds.ANY - may_overwrite, written, written),
    )


def acquire_rule(
    targets: tuple[str, ...], *, loads: Queue, stores: Queue, scope: str, invalidation: Kind
) -> Rule:
    """`scope` marks a load that may be atomic. An atomic before such a load may be a relaxed one."""
    scoped = RESULT_FROM_MEMORY.spelled(scope)
    return Rule(
        "acquire-wait",
        targets,
        MEMORY_MODEL,
        "an acquire invalidates the cache before its atomic access is complete",
        Awaited(scoped, [loads], Conflict(invalidation)),
        Awaited(
            kinds.ATOMIC - kinds.RETURNING_ATOMIC,
            [stores],
            Conflict(invalidation),
            ended_by=lambda flow, _, index: flow.instructions[index] in scoped,
        ),
    )


def counter_rules(
    targets: tuple[str, ...],
    *,
    loads: Queue,
    lds: Queue,
    scalars: Queue,
    copies: Sequence[Queue],
    loads_write_in_order: bool,
) -> list[Rule]:
    """A flat access may go to LDS or to memory, so it counts on both counters and keeps order on neither."""
    flat_result = RESULT_FROM_MEMORY.where(kinds.FLAT.__contains__)
    load_result = RESULT_FROM_MEMORY - kinds.FLAT
    return [
        Rule(
            "load-wait",
            targets,
            WAIT_COUNT_PASS,
            "a register is used while a load from memory is still to write it",
            _result(load_result, [loads], load_result if loads_write_in_order else kinds.NOTHING),
            _result(flat_result, [Queue(loads.counter, kinds.FLAT, is_ordered=False)]),
        ),
        Rule(
            "lds-wait",
            targets,
            WAIT_COUNT_PASS,
            "a register is used while an LDS instruction is still to write it",
            _result(kinds.DS_WITH_RESULT, [lds], may_overwrite=kinds.DS_WITH_RESULT),
            _result(flat_result, [Queue(lds.counter, kinds.FLAT, is_ordered=False)]),
        ),
        Rule(
            "scalar-wait",
            targets,
            WAIT_COUNT_PASS,
            "a register is used while a scalar load, which returns in any order, is still to write it",
            _result(kinds.SMEM, [scalars]),
        ),
        Rule(
            "lds-at-barrier",
            targets,
            MEMORY_MODEL,
            "an LDS access is in flight at a barrier, after which another wave may touch the same bytes",
            InFlightAtBarrier(lds),
        ),
        Rule(
            "copy-wait",
            targets,
            WAIT_COUNT_PASS,
            "LDS is read, but no wait before the read, or in its loop, completes a copy into it",
            ReadWithoutCopyWait(copies),
        ),
        Rule(
            "copy-count",
            targets,
            WAIT_COUNT_PASS,
            "bytes of LDS are used while a copy of them is in flight",
            TouchedInFlight(copies),
        ),
    ]
