"""What RDNA 4 and gfx1250 share: a counter for each kind of access, and the expert scheduling mode."""

from amdgl.machine import kinds
from amdgl.machine.kinds import VALU, VMEM, Kind
from amdgl.machine.rules.common import OBSERVABLE, RESULT_FROM_MEMORY, WRITE_WITHOUT_RESULT, acquire_rule
from amdgl.machine.rules.counters import Awaited, Counter, Queue
from amdgl.machine.rules.rule import MEMORY_MODEL, WAIT_COUNT_PASS, Conflict, Rule
from amdgl.machine.usage import read, touched, vectors, written

_TARGETS = ("gfx1250", "rdna4")


def counter(name: str, limit: int = 63) -> Counter:
    return Counter(name, limit, f"s_wait_{name} {{:#x}}")


def _alu_counter(name: str, limit: int) -> Counter:
    return Counter(name, limit, f"s_wait_alu depctr_{name}({{}})", is_short=True)


WRITE_BACK = Kind("global_wb")
INVALIDATION = Kind("global_inv")
ASYNC_ARRIVAL = Kind("ds_atomic_async")

LOADS = Queue(counter("loadcnt"), (RESULT_FROM_MEMORY - kinds.FLAT) | INVALIDATION)
ALL_LOADS = Queue(LOADS.counter, RESULT_FROM_MEMORY | INVALIDATION, is_ordered=False)
STORES = Queue(counter("storecnt"), WRITE_WITHOUT_RESULT | WRITE_BACK, is_ordered=False)
LDS = Queue(counter("dscnt"), kinds.DS - ASYNC_ARRIVAL)
SCALAR_LOADS = Queue(counter("kmcnt", 31), kinds.SMEM | Kind("s_barrier_join"), is_ordered=False)
ASYNC_LOADS = Queue(counter("asynccnt"), (kinds.COPY_TO_LDS - kinds.TDM) | ASYNC_ARRIVAL)

# In the expert scheduling mode, the hardware does not order ALU and memory instructions by their VGPRs.
VM_VSRC = _alu_counter("vm_vsrc", 7)
_SETS_SCHEDULING = Kind("s_setreg").spelled("SCHED_MODE")
_STARTS_EXPERT_MODE = _SETS_SCHEDULING.where(kinds.immediate)
_ENDS_EXPERT_MODE = _SETS_SCHEDULING - _STARTS_EXPERT_MODE
_ALU = Queue(
    _alu_counter("va_vdst", 15), VALU, drained_by=_ENDS_EXPERT_MODE, counts_twice=Kind("v_wmma_scale")
)
_BUFFER = Kind("t?buffer_")
_MEMORY_UNITS = [
    Queue(VM_VSRC, unit, drained_by=_ENDS_EXPERT_MODE) for unit in (kinds.DS, _BUFFER, VMEM - _BUFFER)
]

RULES = (
    Rule(
        "expert-mode-wait",
        _TARGETS,
        WAIT_COUNT_PASS,
        "in the expert scheduling mode, a register is used before an earlier instruction is done with it",
        Awaited(
            VALU,
            [_ALU],
            Conflict(VMEM | kinds.DS, vectors(written), touched),
            since=_STARTS_EXPERT_MODE,
        ),
        Awaited(
            VMEM | kinds.DS,
            [*_MEMORY_UNITS, LOADS, STORES, LDS, ASYNC_LOADS],
            Conflict(kinds.ANY, vectors(read), written),
            since=_STARTS_EXPERT_MODE,
        ),
    ),
    Rule(
        "write-back-wait",
        _TARGETS,
        MEMORY_MODEL,
        "a release does not wait for its cache write-back",
        Awaited(WRITE_BACK, [STORES], Conflict(OBSERVABLE | kinds.CALL), at_once=True),
    ),
    acquire_rule(_TARGETS, loads=ALL_LOADS, stores=STORES, scope=" scope:", invalidation=INVALIDATION),
)
