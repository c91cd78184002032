"""What RDNA 3 and 4 share. Their ALUs interlock all but a few dependences, and their caches write through."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from amdgl.machine import kinds
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import MATRIX, VALU, Kind
from amdgl.machine.rules.common import RESULT_FROM_MEMORY, WRITE_WITHOUT_RESULT
from amdgl.machine.rules.counters import Awaited, Queue
from amdgl.machine.rules.rule import (
    HAZARD_RECOGNIZER,
    MEMORY_MODEL,
    WAIT_COUNT_PASS,
    Conflict,
    Forbidden,
    Rule,
    Violation,
)
from amdgl.machine.rules.spacing import Clock, Spacing, slots
from amdgl.machine.usage import factors, other_half, touched, written

_RDNA = ("rdna3", "rdna4")

_LONGEST_CLAUSE = 32
_LOAD_OF_HALF = Kind(r"[a-z]+_load\w*_d16")
_DEALLOCATION = Kind("s_sendmsg").spelled("DEALLOC_VGPRS")
_WORKING_SLOTS = Clock((VALU - Kind("v_nop")).__contains__, lambda count: ("v_mov_b32_e32 v0, v0",) * count)
"""A `v_nop` is dropped before it issues."""


@dataclass(frozen=True)
class _InFlightAtAcquiringBarrier:
    """Only a barrier that orders global accesses is followed at once by an invalidation."""

    queues: Sequence[Queue]
    invalidation: Kind

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        others = (kinds.VMEM - self.invalidation) | kinds.DS | kinds.BARRIER | kinds.BRANCH
        ordering = [each for each in flow.find(kinds.BARRIER) if flow.first(each, self.invalidation, others)]
        accesses = (RESULT_FROM_MEMORY | WRITE_WITHOUT_RESULT) - Kind("scratch_")
        return Awaited(accesses, self.queues, Conflict(flow.kind_of(ordering)))(flow)


def _scan_deallocations(flow: Flow) -> Iterator[Violation]:
    for index in flow.find(_DEALLOCATION):
        if flow.instructions[index - 1].mnemonic != "s_nop":
            yield Violation(index, missing=("s_nop 0",))


def memory_rules(
    targets: tuple[str, ...], *, loads: Queue, stores: Queue, lds: Queue, invalidation: Kind
) -> list[Rule]:
    """The rules of both families that need counters, beside those of `counter_rules`."""
    return [
        Rule(
            "half-load-wait",
            targets,
            "llvm-project 157795, 165587",
            "a vector instruction touches one half of a register while a load is still to write the other",
            Awaited(_LOAD_OF_HALF, [loads, lds], Conflict(VALU, other_half, touched)),
        ),
        Rule(
            "release-wait",
            targets,
            MEMORY_MODEL,
            "a global access is in flight at a barrier that orders such accesses",
            _InFlightAtAcquiringBarrier([loads, stores], invalidation),
        ),
        Rule(
            "deallocation",
            targets,
            f"{WAIT_COUNT_PASS}, 178401",
            "a wave frees its registers and scratch with no nop before, or with a store to scratch in flight",
            _scan_deallocations,
            Awaited(Kind("scratch_store"), [stores], Conflict(_DEALLOCATION)),
        ),
    ]


RULES = (
    Rule(
        "wmma-spacing",
        _RDNA,
        HAZARD_RECOGNIZER,
        "a WMMA multiplies the result of the WMMA just before it",
        Spacing(MATRIX, Conflict(MATRIX, written, factors, 1), clock=slots(VALU)),
    ),
    Rule(
        "clause-length",
        _RDNA,
        "llvm-project AMDGPU.td, ROCm/rocMLIR 1271",
        "a clause of more than 32 instructions can hang the chip",
        Forbidden(Kind("s_clause", lambda clause: kinds.immediate(clause) % 64 >= _LONGEST_CLAUSE)),
    ),
    Rule(
        "lane-spacing",
        _RDNA,
        HAZARD_RECOGNIZER,
        "a v_permlane follows a v_cmpx, and may see the old EXEC",
        Spacing(Kind("v_cmpx"), Conflict(Kind("v_permlane"), distance=1), clock=_WORKING_SLOTS),
    ),
)
