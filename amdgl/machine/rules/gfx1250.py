"""gfx1250. Each kind of access has a counter, and the ALU runs on beside a WMMA or a transcendental."""

import re
from collections.abc import Iterator

from amdgl.machine import kinds
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import MATRIX, TDM, TRANSCENDENTAL, VALU, VMEM, Kind
from amdgl.machine.operands import Constant
from amdgl.machine.program import Instruction
from amdgl.machine.reader import ENTRY_SEQUENCE
from amdgl.machine.rules.common import OBSERVABLE, RESULT_FROM_MEMORY, WRITE_WITHOUT_RESULT, counter_rules
from amdgl.machine.rules.counters import Awaited, Queue
from amdgl.machine.rules.rule import (
    HAZARD_RECOGNIZER,
    MEMORY_MODEL,
    WAIT_COUNT_PASS,
    Conflict,
    Forbidden,
    Guarded,
    Rule,
    Violation,
)
from amdgl.machine.rules.spacing import Spacing, slots
from amdgl.machine.rules.split_counters import (
    ALL_LOADS,
    ASYNC_ARRIVAL,
    ASYNC_LOADS,
    INVALIDATION,
    LDS,
    LOADS,
    SCALAR_LOADS,
    STORES,
    VM_VSRC,
    WRITE_BACK,
    counter,
)
from amdgl.machine.usage import SCALARS, Use, factors, read, source, touched, use_of, vectors, written

_GFX1250 = ("gfx1250",)

_ASYNC_STORES = Queue(ASYNC_LOADS.counter, kinds.COPY_FROM_LDS - TDM)
_TENSORS = Queue(counter("tensorcnt"), TDM)
_TDM_LIMIT = 10
"""The most TDM operations that may be in flight when another is issued."""

# Until its address is translated, an access may be replayed, and reads its registers again.
_XCNT = counter("xcnt")
_TRANSLATED = RESULT_FROM_MEMORY | WRITE_WITHOUT_RESULT
_ENDS_REPLAY = (
    kinds.BRANCH | kinds.CALL | kinds.JUMP | Kind("s_(?:[gs]etreg|set_vgpr_msb|sendmsg|barrier_|trap)")
)
_VECTOR_TRANSLATIONS = Queue(
    _XCNT, _TRANSLATED | Kind("global_prefetch"), drained_by=_ENDS_REPLAY | kinds.SMEM
)
_SCALAR_TRANSLATIONS = Queue(_XCNT, kinds.SMEM, is_ordered=False, drained_by=_ENDS_REPLAY | VMEM)

_XDL = MATRIX - Kind(r"\w+_16x16x4_f32")
_WMMA_SLOTS = (
    # The first pattern that matches gives the slots before a vector instruction. Another WMMA needs one more.
    (re.compile(r"swmmac\w+_iu[48]"), 4),
    (re.compile(r"swmmac"), 2),
    (re.compile(r"_iu[48]"), 8),
    (re.compile(r"_16x16x64_[fb][pf]8|a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4"), 1),
    (re.compile(r""), 4),
)


def _wmma_slots(wmma: Instruction) -> int:
    return next(count for pattern, count in _WMMA_SLOTS if pattern.search(wmma.text))


def _a_and_b(use: Use) -> int:
    return source(0)(use) | source(1)(use)


def _overwrites_an_input(flow: Flow, origin: int, index: int) -> bool:
    """LLVM lets a load do so at once, and from there takes the reader and all before it for translated."""
    if flow.instructions[index] not in RESULT_FROM_MEMORY:
        return False
    readers = (each for each in range(origin, index) if flow.instructions[each] in VMEM)
    return any(flow.use(reader).read & flow.use(index).written for reader in readers)


_ENTRY_WINDOW = 8
_SET_REPLAY_MODE, *_FIRST_ACCESS = ENTRY_SEQUENCE.values()


def _scan_entry(flow: Flow) -> Iterator[Violation]:
    for name in flow.program.kernels:
        start = flow.program.labels[name]
        opening = flow.instructions[start : start + _ENTRY_WINDOW]
        vector = [each.mnemonic for each in opening if not each.mnemonic.startswith("s_")]
        if sorted(vector[:2]) == ["global_prefetch_b8", "v_nop"]:
            continue
        if opening[0].text == _SET_REPLAY_MODE:
            yield Violation(start, missing=tuple(_FIRST_ACCESS), after=start)
        else:
            yield Violation(start, missing=(_SET_REPLAY_MODE, *_FIRST_ACCESS))


def _scan_dual_sources(flow: Flow) -> Iterator[Violation]:
    for index in flow.find(Kind(r"v_dual_\w+_f64")):
        if partner := flow.instructions[index].pair:
            sources = use_of(partner, flow.banks[index]).sources
            if any(flow.is_last_vgpr(registers, granule=16) for registers in sources):
                yield Violation(index)


def _scan_dual_results(flow: Flow) -> Iterator[Violation]:
    """The halves take turns if the first is f64, or if they have one VGPR as the same source."""
    for index in flow.find(Kind("v_dual_", lambda dual: dual.pair)):
        first, _, second = flow.instructions[index].text.partition(" :: ")
        x, y = (use_of(Instruction(half), flow.banks[index]) for half in (first, second))
        are_moves = x.instruction.opcode == y.instruction.opcode == "v_mov_b32"
        share_a_source = not are_moves and any(a & b & ~SCALARS for a, b in zip(x.sources, y.sources))
        if x.written & y.read and ("_f64" in first or share_a_source):
            yield Violation(index)


def _reads_empty_half(instruction: Instruction) -> bool:
    """An inline float constant has its value in the upper half, so both lanes must select that half."""
    low = instruction.modifiers.get("op_sel", (0, 0, 0))
    high = instruction.modifiers.get("op_sel_hi", (1, 1, 1))
    return (
        isinstance(low, tuple)
        and isinstance(high, tuple)
        and any(
            isinstance(operand, Constant) and isinstance(operand.value, float) and not all(halves)
            for operand, *halves in zip(instruction.operands[1:], low, high)
        )
    )


_SETS_BANKS = Kind("s_set_vgpr_msb")
_AWAITS_SOURCES = VM_VSRC.waits(0)

RULES = (
    *counter_rules(
        _GFX1250,
        loads=LOADS,
        lds=LDS,
        scalars=SCALAR_LOADS,
        copies=[ASYNC_LOADS, _ASYNC_STORES, _TENSORS],
        loads_write_in_order=False,
    ),
    Rule(
        "replay-wait",
        _GFX1250,
        WAIT_COUNT_PASS,
        "a register is overwritten while a memory access that reads it may still be replayed",
        Awaited(
            _TRANSLATED,
            [_VECTOR_TRANSLATIONS, LOADS, STORES],
            Conflict(kinds.ANY - VMEM, read, written),
            ended_by=_overwrites_an_input,
        ),
    ),
    Rule(
        "scalar-replay-wait",
        _GFX1250,
        WAIT_COUNT_PASS,
        "a register is overwritten while a scalar load that reads it may still be replayed",
        Awaited(kinds.SMEM, [_SCALAR_TRANSLATIONS, SCALAR_LOADS], Conflict(kinds.ANY, read, written)),
    ),
    Rule(
        "cache-operation-waits",
        _GFX1250,
        f"{MEMORY_MODEL}, 175865",
        "a cache write-back overtakes stores, or code overtakes an invalidation",
        Awaited(WRITE_WITHOUT_RESULT, [STORES], Conflict(WRITE_BACK)),
        Awaited(RESULT_FROM_MEMORY, [ALL_LOADS], Conflict(WRITE_BACK)),
        Awaited(INVALIDATION.spelled("SCOPE_(?:DEV|SYS)"), [ALL_LOADS], Conflict(OBSERVABLE), at_once=True),
    ),
    Rule(
        "wmma-spacing",
        _GFX1250,
        f"{HAZARD_RECOGNIZER}, 149865, 183573, 186269",
        "a vector instruction touches the registers of a WMMA that is still running",
        Spacing(
            _XDL,
            Conflict(VALU - MATRIX, written, touched, _wmma_slots),
            Conflict(VALU - MATRIX, _a_and_b, written, _wmma_slots),
            Conflict(MATRIX, written, factors, lambda wmma: _wmma_slots(wmma) + 1),
            # LLVM 24 gives a slot to a TDM instruction, though not to any other copy.
            clock=slots(VALU | TDM),
        ),
    ),
    Rule(
        "transcendental-spacing",
        _GFX1250,
        HAZARD_RECOGNIZER,
        "a vector instruction touches the registers of a transcendental that is still running",
        Spacing(
            TRANSCENDENTAL - Kind(r"\w+_f64"),
            Conflict(VALU - TRANSCENDENTAL, vectors(written), read, 1),
            Conflict(VALU - TRANSCENDENTAL, vectors(read), written, 1),
            clock=slots(VALU),
        ),
    ),
    Rule(
        "tdm-in-flight",
        _GFX1250,
        "llvm-project 214885",
        "too many TDM operations can be in flight",
        Guarded(TDM, TDM, _TENSORS.counter.waits(_TDM_LIMIT), _TENSORS.counter.spelling.format(_TDM_LIMIT)),
    ),
    Rule(
        "async-arrival",
        _GFX1250,
        HAZARD_RECOGNIZER,
        "an async arrival at an mbarrier shares the pipeline with another memory instruction",
        Guarded(VMEM | kinds.DS, ASYNC_ARRIVAL, _AWAITS_SOURCES, VM_VSRC.spelling.format(0)),
        Guarded(ASYNC_ARRIVAL, VMEM | kinds.DS, _AWAITS_SOURCES, VM_VSRC.spelling.format(0)),
    ),
    Rule(
        "barrier-join",
        _GFX1250,
        "llvm-project GCNHazardRecognizer.h",
        "a named barrier is signalled before the wave has joined it",
        Awaited(
            Kind("s_barrier_join"), [SCALAR_LOADS], Conflict(Kind("s_barrier_(?:signal|wait)")), at_once=True
        ),
    ),
    Rule(
        "entry-sequence",
        _GFX1250,
        "llvm-project 208467, 210874",
        "a kernel must start with a v_nop and a prefetch, before any other memory access",
        _scan_entry,
    ),
    Rule(
        "vgpr-msb-after-mode",
        _GFX1250,
        "llvm-project 184904",
        "the hardware drops an s_set_vgpr_msb that follows a write to MODE",
        Spacing(kinds.MODE_WRITE, Conflict(_SETS_BANKS, distance=1)),
    ),
    Rule(
        "dual-last-register",
        _GFX1250,
        "llvm-project 224741",
        "the instruction that is paired with an f64 one misreads the wave's last register",
        _scan_dual_sources,
    ),
    Rule(
        "dual-overwrite",
        _GFX1250,
        "llvm-project 178772, 191264",
        "the first half of a dual instruction overwrites a source that the second reads a cycle later",
        _scan_dual_results,
    ),
    Rule(
        "long-branch",
        _GFX1250,
        "llvm-project 175644",
        "a branch over more than 128 KiB of code uses s_add_pc_i64, which is broken",
        Forbidden(Kind("s_add_pc_i64")),
    ),
    Rule(
        "bf16-inline-constant",
        _GFX1250,
        "llvm-project 209861",
        "a packed bf16 instruction reads the empty half of an inline constant",
        Forbidden(Kind(r"v_pk_\w+_bf16$", _reads_empty_half)),
    ),
)
