"""The wait states after an MFMA. Most follow from its passes, and from the unit that runs it."""

import re
from collections.abc import Iterator

from amdgl.machine import kinds
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import Kind
from amdgl.machine.program import Instruction
from amdgl.machine.rules.rule import HAZARD_RECOGNIZER, Conflict, Distance, Rule, Scan, Violation
from amdgl.machine.rules.spacing import Spacing
from amdgl.machine.usage import Use, accumulator, factors, read, touched, vectors, written

MFMA = Kind("v_mfma|v_smfmac")
_F64 = Kind("v_mfma_f64")
_SMALL_F64, _LARGE_F64 = Kind("v_mfma_f64_4x4"), Kind("v_mfma_f64_16x16")
_F32 = Kind(r"v_mfma_f32_\w+[_\d]f32")
_XDL = MFMA - _F64 - _F32
"""Those with narrower inputs, which have a unit of their own."""

_OTHER_VALU = kinds.VALU - MFMA
_MEMORY = kinds.VMEM | kinds.DS

_PASSES = (
    # The first pattern that matches gives the passes, on the chip where they are most.
    (re.compile(r"_f64_16x16|32x32x[124]_?(?:\db_)?[fbi]"), 16),
    (re.compile(r"32x32x64_f8f6f4(?!.*cbsz:[234] blgp:[234])"), 16),
    (re.compile(r"32x32|16x16x[14]_?(?:\db_)?[fbi]|_f8f6f4(?!.*cbsz:[234] blgp:[234])"), 8),
    (re.compile(r"16x16|_f64_"), 4),
    (re.compile(r""), 2),
)


def cdna3_passes(mfma: Instruction) -> int:
    return next(passes for pattern, passes in _PASSES if pattern.search(mfma.text))


def cdna2_passes(mfma: Instruction) -> int:
    """They follow from the tile alone."""
    return 16 if "_32x32" in mfma.mnemonic else 8 if "_16x16" in mfma.mnemonic else 2


def _is_chained(first: Use, later: Use) -> bool:
    """Whether the later one accumulates on just the first's result, which is then forwarded."""
    return accumulator(later) == first.written


def _is_not_chained(first: Use, later: Use) -> bool:
    return not _is_chained(first, later)


def _rule(chip: str, *scans: Scan) -> Rule:
    fault = "an instruction touches the registers of an MFMA that is still running"
    return Rule("mfma-spacing", (chip,), f"{HAZARD_RECOGNIZER}, 222040", fault, *scans)


def _f64_spacings(overlapping: Kind, result: int, on_accumulator: int) -> Iterator[Spacing]:
    """The two numbers follow the large one. `overlapping` are the MFMAs whose accumulator has to wait."""

    def after(first: Kind, valu_read: int, memory_read: int, write: int, overlap: int) -> Spacing:
        return Spacing(
            first,
            Conflict(_OTHER_VALU, written, read, valu_read),
            Conflict(_MEMORY, written, read, memory_read),
            Conflict(_OTHER_VALU | _MEMORY, written, written, write),
            Conflict(MFMA, written, factors, valu_read),
            Conflict(overlapping, written, accumulator, overlap, _is_not_chained),
            Conflict(Kind("v_fmac?_f64"), distance=2),
        )

    yield Spacing(_SMALL_F64, Conflict(_SMALL_F64, written, accumulator, 4, _is_chained))
    yield after(_SMALL_F64, valu_read=6, memory_read=9, write=6, overlap=4)
    yield after(_LARGE_F64, valu_read=result, memory_read=18, write=11, overlap=on_accumulator)


def cdna2_result_rule(chip: str) -> Rule:
    """One unit runs all but the f64 MFMAs."""

    def after(states: int) -> Distance:
        return lambda mfma: cdna2_passes(mfma) + states

    return _rule(
        chip,
        Spacing(
            MFMA - _F64,
            Conflict(_OTHER_VALU | _MEMORY, written, touched, after(3)),
            Conflict(_OTHER_VALU | _MEMORY, accumulator, written, after(-1)),
            Conflict(MFMA, written, factors, after(3)),
            Conflict(MFMA - _F64, written, accumulator, after(0), _is_not_chained),
            Conflict(_F64, written, accumulator, after(1), _is_not_chained),
        ),
        *_f64_spacings(_F64, result=11, on_accumulator=9),
    )


def scan_f64_before_memory(flow: Flow) -> Iterator[Violation]:
    """An f64 MFMA between a vector instruction and a memory one hides that the second reads the first."""
    for index in flow.find(_F64):
        before, after = index - 1, index + 1
        if before < 0 or after == len(flow.instructions):
            continue
        is_between = flow.instructions[before] in kinds.VALU and flow.instructions[after] in _MEMORY
        if is_between and vectors(written)(flow.use(before)) & flow.use(after).read:
            yield Violation(after, before, ("s_nop 0",))


def result_rule(chip: str, extra: int, f64_result: int, f64_accumulator: int) -> Rule:
    """`extra` is added to the wait after an XDL instruction. The last two follow the large f64 MFMA."""

    def xdl(states: int) -> Distance:
        return lambda mfma: cdna3_passes(mfma) + states + (extra if cdna3_passes(mfma) > 2 else 0)

    def f32(states: int) -> Distance:
        return lambda mfma: cdna3_passes(mfma) + states

    return _rule(
        chip,
        Spacing(
            _XDL,
            Conflict(_OTHER_VALU | _MEMORY, written, touched, xdl(3)),
            Conflict(_OTHER_VALU | _MEMORY, accumulator, written, lambda mfma: cdna3_passes(mfma) - 1),
            Conflict(MFMA, written, factors, xdl(3)),
            Conflict(MFMA, written, accumulator, xdl(1), _is_not_chained),
        ),
        Spacing(
            _F32,
            Conflict(_OTHER_VALU | _MEMORY, written, touched, f32(2)),
            Conflict(MFMA, written, factors, f32(2)),
            Conflict(MFMA - _XDL, written, accumulator, f32(0), _is_not_chained),
        ),
        Spacing(Kind("v_mfma_.32_4x4"), Conflict(MFMA, written, accumulator, 2, _is_chained)),
        *_f64_spacings(MFMA - _XDL, f64_result, f64_accumulator),
    )


def _variant(mfma: Instruction) -> tuple[object, ...]:
    """Each pair of formats of a mixed instruction counts as an instruction of its own."""
    if mfma.mnemonic.endswith("f8f6f4"):
        return mfma.mnemonic, mfma.modifiers.get("cbsz"), mfma.modifiers.get("blgp")
    return (mfma.mnemonic,)


def _is_chained_to_another(first: Use, later: Use) -> bool:
    return _is_chained(first, later) and _variant(first.instruction) != _variant(later.instruction)


def mixed_rule(targets: tuple[str, ...], passes: Distance) -> Rule:
    """An accumulator is forwarded only to another MFMA of the same variant."""
    conflict = Conflict(MFMA, written, accumulator, lambda mfma: passes(mfma) + 2, _is_chained_to_another)
    spacing = Spacing(MFMA, conflict)

    def scan(flow: Flow) -> Iterator[Violation]:
        if len({_variant(flow.instructions[index]) for index in flow.find(MFMA)}) > 1:
            yield from spacing(flow)

    fault = "an MFMA reads the accumulator of a different MFMA that is still running"
    return Rule("mixed-mfma-spacing", targets, "llvm-project 218363", fault, scan)
