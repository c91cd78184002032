"""RDNA 4. It has the counters of gfx1250, but awaits less around a cache operation."""

from amdgl.machine import kinds
from amdgl.machine.kinds import Kind
from amdgl.machine.rules.common import RESULT_FROM_MEMORY, WRITE_WITHOUT_RESULT, counter_rules
from amdgl.machine.rules.counters import Awaited
from amdgl.machine.rules.rdna import memory_rules
from amdgl.machine.rules.rule import MEMORY_MODEL, Conflict, Rule
from amdgl.machine.rules.scalar_writes import ExposedScalars
from amdgl.machine.rules.split_counters import ALL_LOADS, INVALIDATION, LDS, LOADS, SCALAR_LOADS, STORES
from amdgl.machine.usage import read, scalar_pairs

_RDNA4 = ("rdna4",)

_BEFORE_SYSTEM_STORE = Conflict(kinds.STORE.spelled("SCOPE_SYS"))

RULES = (
    *counter_rules(_RDNA4, loads=LOADS, lds=LDS, scalars=SCALAR_LOADS, copies=[], loads_write_in_order=False),
    *memory_rules(_RDNA4, loads=LOADS, stores=STORES, lds=LDS, invalidation=INVALIDATION),
    Rule(
        "system-store-wait",
        _RDNA4,
        f"{MEMORY_MODEL}, 82996, 220357",
        "a store of system scope can overtake earlier accesses",
        Awaited(RESULT_FROM_MEMORY, [ALL_LOADS], _BEFORE_SYSTEM_STORE),
        Awaited(WRITE_WITHOUT_RESULT, [STORES], _BEFORE_SYSTEM_STORE),
        Awaited(kinds.SMEM, [SCALAR_LOADS], _BEFORE_SYSTEM_STORE),
    ),
    Rule(
        "scalar-write-wait",
        _RDNA4,
        "llvm-project AMDGPUWaitSGPRHazards.cpp",
        "a scalar register that a vector instruction once read is written, and read again without a wait",
        ExposedScalars(
            scalar_pairs(read), "s_wait_alu", stays_exposed=True, drained_by=kinds.SMEM | Kind("t?buffer_")
        ),
    ),
)
