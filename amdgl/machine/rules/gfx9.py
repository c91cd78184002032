"""gfx90a, gfx942 and gfx950. Many results are not interlocked, and all memory accesses share one counter."""

from collections.abc import Iterator

from amdgl.machine import kinds
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import VALU, Kind
from amdgl.machine.operands import Call
from amdgl.machine.program import Instruction
from amdgl.machine.rules import mfma
from amdgl.machine.rules.common import OBSERVABLE, counter_rules
from amdgl.machine.rules.counters import Awaited, Counter, Queue
from amdgl.machine.rules.mfma import MFMA
from amdgl.machine.rules.rule import HAZARD_RECOGNIZER, MEMORY_MODEL, Conflict, Forbidden, Rule, Violation
from amdgl.machine.rules.spacing import Spacing
from amdgl.machine.usage import EXEC, M0, SCALARS, VCC, Use, only, read, source, touched, vectors, written

_GFX9 = ("gfx9",)
_CDNA2 = ("gfx90a",)
_FROM_CDNA3 = ("gfx942", "gfx950")
"""These issue vector instructions more tightly, so more results need a distance."""

_VMCNT = Counter("vmcnt", 63, "s_waitcnt vmcnt({})")
_LGKMCNT = Counter("lgkmcnt", 15, "s_waitcnt lgkmcnt({})")
_MEMORY = Queue(_VMCNT, kinds.VMEM - kinds.FLAT)
_ALL_MEMORY = Queue(_VMCNT, kinds.VMEM, is_ordered=False)

_DPP = Kind(r"v_\w+_dpp") | VALU.spelled(" row_mask:")
_LANE_READ = Kind("v_read(?:first)?lane")
_LANE_SELECT = Kind("v_(?:read|write)lane")
_LANE_SWAP = Kind("v_permlane")
_DOT = Kind("v_dot")
_READS_M0 = kinds.COPY_TO_LDS | Kind(r"s_sendmsg|s_movrel|ds_\w+_addtid")
_SET_REGISTER = Kind("s_setreg")

_WIDE_STORE = Kind(r"\w+_(?:store_dwordx[34]|store_format_xyz|atomic_cmpswap_x2)") - Kind("s_")
_WITH_SCALAR_OFFSET = Kind("t?buffer_").spelled(r"\], (?:s\d+|m0)\b")
_ACQUIRING = kinds.ATOMIC | kinds.LOAD.spelled(" sc1| glc(?! slc)")


def _writes_part(instruction: Instruction) -> bool:
    """Whether it selects some bytes of its result. The bits of `op_sel` after the sources' do."""
    selection = instruction.modifiers.get("op_sel")
    of_result = selection[len(instruction.operands) - 1 :] if isinstance(selection, tuple) else ()
    is_to_fp4 = "_fp4_" in instruction.mnemonic
    return any(of_result) or is_to_fp4 or instruction.modifiers.get("dst_sel", "DWORD") != "DWORD"


def _store_data(use: Use) -> int:
    if "buffer_" in use.instruction.mnemonic:
        return use.written or source(0)(use)
    return source(1)(use)


def _is_another_operation(first: Use, later: Use) -> bool:
    return first.instruction.opcode != later.instruction.opcode


def _is_same_hardware_register(first: Use, later: Use) -> bool:
    operands = first.instruction.operands + later.instruction.operands
    return len({operand.arguments[0] for operand in operands if isinstance(operand, Call)}) == 1


_WRITES_MEMORY = kinds.STORE | kinds.ATOMIC | kinds.COPY_TO_LDS
_CLAUSE_LENGTH = 5
"""LLVM looks no further back."""


def _scan_clauses(flow: Flow) -> Iterator[Violation]:
    """After a page fault, a whole run of adjacent memory instructions is issued again."""
    if "xnack-" in flow.program.features:
        return
    for kind in (kinds.VMEM, kinds.SMEM):
        run: list[int] = []
        for index in flow.find(kind):
            run = run[-_CLAUSE_LENGTH:] if run and run[-1] == index - 1 else []
            if loads := [member for member in run if flow.use(member).written]:
                uses = [flow.use(member) for member in (*run, index)]
                overwrites = any(one.written & other.read for one in uses for other in uses)
                if overwrites or flow.instructions[index] in _WRITES_MEMORY:
                    yield Violation(index, loads[-1], ("s_nop 0",))
                    run = []
            run.append(index)


_SCRATCH_REACH = 4096
_WIDEST_SPILL = 128


def _has_wrapped_offset(access: Instruction) -> bool:
    offset = access.modifiers.get("offset")
    return isinstance(offset, int) and offset < _WIDEST_SPILL - _SCRATCH_REACH


def _scan_shift_amounts(flow: Flow) -> Iterator[Violation]:
    for index in flow.find(Kind("v_lsh[lr]rev_b64|v_ashrrev_i64")):
        if flow.is_last_vgpr(source(0)(flow.use(index)), granule=8):
            yield Violation(index)


def _lane_rule(targets: tuple[str, ...], *further: Conflict) -> Rule:
    return Rule(
        "lane-spacing",
        targets,
        HAZARD_RECOGNIZER,
        "an instruction that crosses lanes depends on what a vector instruction has only just written",
        Spacing(
            VALU,
            Conflict(_DPP | _LANE_SWAP, vectors(written), read, 2),
            Conflict(_LANE_SELECT, only(SCALARS, written), source(1), 4),
            Conflict(_DPP, only(EXEC, written), distance=5),
            *further,
        ),
    )


def _scalar_result_rule(targets: tuple[str, ...], *further: Conflict) -> Rule:
    return Rule(
        "scalar-result-spacing",
        targets,
        HAZARD_RECOGNIZER,
        "a scalar register is read before a vector instruction has written it",
        Spacing(
            VALU,
            Conflict(kinds.VMEM, only(SCALARS, written), read, 5),
            Conflict(Kind("v_div_fmas"), only(VCC, written), distance=4),
            *further,
        ),
    )


def _store_data_rule(targets: tuple[str, ...], states: int) -> Rule:
    """A store with a scalar offset needs one wait state fewer."""
    return Rule(
        "store-data-spacing",
        targets,
        f"{HAZARD_RECOGNIZER}, 197267",
        "the data of a wide store is overwritten before it is read",
        Spacing(
            _WIDE_STORE,
            Conflict(VALU, _store_data, written, lambda store: states - (store in _WITH_SCALAR_OFFSET)),
        ),
    )


RULES = (
    *counter_rules(
        _GFX9,
        loads=_MEMORY,
        lds=Queue(_LGKMCNT, kinds.DS),
        scalars=Queue(_LGKMCNT, kinds.SMEM, is_ordered=False),
        copies=[_MEMORY],
        loads_write_in_order=True,
    ),
    Rule(
        "write-back-wait",
        _GFX9,
        f"{MEMORY_MODEL}, 178316",
        "a release does not wait for its cache write-back",
        Awaited(Kind("buffer_wbl2"), [_ALL_MEMORY], Conflict(OBSERVABLE | kinds.CALL), at_once=True),
    ),
    Rule(
        "acquire-wait",
        _GFX9,
        MEMORY_MODEL,
        "an acquire invalidates the cache before its atomic access is complete",
        Awaited(_ACQUIRING, [_ALL_MEMORY], Conflict(Kind("buffer_(?:wb)?inv"))),
    ),
    mfma.cdna2_result_rule("gfx90a"),
    mfma.result_rule("gfx942", extra=0, f64_result=11, f64_accumulator=9),
    mfma.result_rule("gfx950", extra=1, f64_result=19, f64_accumulator=17),
    mfma.mixed_rule(_CDNA2, mfma.cdna2_passes),
    mfma.mixed_rule(_FROM_CDNA3, mfma.cdna3_passes),
    Rule(
        "f64-mfma-between",
        _CDNA2,
        HAZARD_RECOGNIZER,
        "a memory instruction reads a fresh result, and the f64 MFMA between them keeps it from waiting",
        mfma.scan_f64_before_memory,
    ),
    Rule(
        "mfma-operand-spacing",
        _GFX9,
        HAZARD_RECOGNIZER,
        "an MFMA reads a register that a vector instruction has only just written",
        Spacing(
            VALU - MFMA - _DOT,
            Conflict(MFMA, vectors(written), read, 2),
            Conflict(MFMA, only(EXEC, written), distance=4),
        ),
    ),
    Rule(
        "dot-spacing",
        _GFX9,
        HAZARD_RECOGNIZER,
        "an instruction touches the result of a dot product that is still running",
        Spacing(
            _DOT,
            Conflict((VALU - MFMA) | kinds.VMEM | kinds.DS, written, touched, 3, _is_another_operation),
            Conflict(_DOT, written, lambda use: source(0)(use) | source(1)(use), 3),
        ),
    ),
    Rule(
        "transcendental-spacing",
        _FROM_CDNA3,
        HAZARD_RECOGNIZER,
        "the next vector instruction reads the result of a transcendental",
        Spacing(kinds.TRANSCENDENTAL, Conflict(VALU - kinds.TRANSCENDENTAL, written, read, 1)),
    ),
    Rule(
        "partial-write-spacing",
        _FROM_CDNA3,
        HAZARD_RECOGNIZER,
        "the next vector instruction touches a register of which only some bytes were written",
        Spacing(VALU.where(_writes_part), Conflict(VALU, vectors(written), touched, 1)),
    ),
    _lane_rule(_CDNA2),
    _lane_rule(
        _FROM_CDNA3,
        Conflict(_LANE_READ, vectors(written), read, 1),
        Conflict(_LANE_READ | _LANE_SELECT | _LANE_SWAP, only(EXEC, written), distance=4),
    ),
    _scalar_result_rule(_CDNA2),
    _scalar_result_rule(_FROM_CDNA3, Conflict(VALU, only(SCALARS, written), read, 2)),
    Rule(
        "state-spacing",
        _GFX9,
        HAZARD_RECOGNIZER,
        "M0 or a hardware register is used before a scalar instruction has written it",
        Spacing(Kind("s_"), Conflict(_READS_M0, only(M0, written), distance=1)),
        Spacing(_SET_REGISTER, Conflict(Kind("s_[gs]etreg"), distance=2, when=_is_same_hardware_register)),
    ),
    _store_data_rule(_CDNA2, states=1),
    _store_data_rule(_FROM_CDNA3, states=2),
    Rule(
        "replay-clause",
        _GFX9,
        HAZARD_RECOGNIZER,
        "adjacent memory instructions cannot be replayed, since one stores, or overwrites an input",
        _scan_clauses,
    ),
    Rule(
        "spill-offset",
        (*_FROM_CDNA3, "rdna3"),
        "seen in the output of LLVM 22.1",
        "the end of a spill that starts just below 4 KiB gets an offset that has wrapped round",
        Forbidden(Kind("scratch_", _has_wrapped_offset)),
    ),
    Rule(
        "shift-last-register",
        _GFX9,
        "llvm-project 183839",
        "a 64-bit shift misreads an amount in the wave's last register",
        _scan_shift_amounts,
    ),
)
