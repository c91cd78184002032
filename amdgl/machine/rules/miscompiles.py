"""The traces that LLVM's wrong translations leave. The code is legal, so most are only suspects."""

import re
from collections.abc import Iterator

from amdgl.machine import kinds
from amdgl.machine.flow import Counts, Flow
from amdgl.machine.kinds import Kind
from amdgl.machine.operands import Constant
from amdgl.machine.program import Instruction
from amdgl.machine.rules.rule import Forbidden, Rule, Violation
from amdgl.machine.usage import numbers, source, use_of, vectors, written

_BARRIERS = ("s_barrier_", "s_wakeup_barrier")
_SELECT = Kind("s_cselect")
_KEEPS_SCC = Kind("s_(?:mov|mul_|load|wait|nop|delay|clause|set_vgpr|branch)")
_MAY_SET_SCC = Kind("s_") - _KEEPS_SCC - _SELECT
_PEEPHOLE_WINDOW = 8
"""LLVM looks five instructions back from a branch, and may add a few afterwards."""

# A 16-bit instruction does not see the excess bits, and a signed conversion is meant to have them.
_WIDE_SDWA = Kind(r"v_\w+_sdwa") - Kind(r"\w+(?:16|cvt_f32_i32)_sdwa")

_INTEGER_SUBTRACTION_WITH_DPP = Kind(r"v_subb?rev_\w*u(?:16|32)\w*_dpp")
DPP_WITH_SCALAR = Kind(
    r"v_\w+_e64_dpp", lambda dpp: len((use := use_of(dpp)).sources) > 1 and not vectors(source(1))(use)
)

_DOT_WITH_NEGATIVE_ADDEND = Kind("v_dot2_f32_").spelled(r"neg_lo:\[\d,\d,1\] neg_hi:\[\d,\d,1\]")

_NARROWS_EXEC = Kind("v_cmpx|s_and_saveexec") | Kind("s_(?:mov|and)").spelled(r"^\w+ exec")
_RESTORES_EXEC = Kind("s_or_b").spelled(r"^\w+ exec")
_DEEPEST_BRANCH = 8


def _widens(instruction: Instruction) -> bool:
    use = use_of(instruction)
    return len(numbers(vectors(written)(use))) > 1 and len(numbers(source(0)(use))) == 1


def _adding_zero(type: str) -> Forbidden:
    return Forbidden(Kind(f"v_fma_mix(?:lo|hi)_{type}", lambda fma: fma.operands[3:] == (Constant(0),)))


def _scan_hoisted(flow: Flow) -> Iterator[Violation]:
    """Find a change of bank that affects the one instruction between it and a barrier.

    The code does not tell whether the change was meant for that instruction or for one after the barrier.
    """
    for change in flow.find(Kind("s_set_vgpr_msb")):
        indices = range(change + 1, min(change + 6, len(flow.instructions)))
        following = [index for index in indices if flow.instructions[index].mnemonic != "s_delay_alu"]
        if len(following) > 1 and flow.instructions[following[1]].mnemonic.startswith(_BARRIERS):
            between = following[0]
            if flow.use(between) != use_of(flow.instructions[between], flow.banks[change]):
                yield Violation(between, change)


def _scan_selects_at_branches(flow: Flow) -> Iterator[Violation]:
    """Find a scalar select beside a branch on VCC, where no `s_and` with EXEC has set both conditions."""
    for branch in flow.find(Kind("s_cbranch_vcc")):
        before = flow.instructions[max(branch - _PEEPHOLE_WINDOW, 0) : branch]
        if any(re.match(r"s_(?:and|or)\w+ vcc.*exec", instruction.text) for instruction in before):
            continue
        if any(each in _SELECT for each in before) or flow.first(branch, _SELECT, _MAY_SET_SCC):
            yield Violation(branch)


def _scan_masked_matrices(flow: Flow) -> Iterator[Violation]:
    """Find a matrix instruction after EXEC was narrowed more often than it was restored."""
    found: dict[int, int] = {}
    seen: dict[int, int] = {}
    for origin in flow.find(_NARROWS_EXEC) if flow.find(kinds.MATRIX) else ():

        def step(index: int, counts: Counts, origin: int = origin) -> Counts | None:
            instruction, depth = flow.instructions[index], -counts[0]
            if seen.get(index, 0) >= depth:
                return None
            seen[index] = depth
            if instruction in kinds.MATRIX:
                found.setdefault(index, origin)
            depth += (instruction in _NARROWS_EXEC) - (instruction in _RESTORES_EXEC)
            return (-min(depth, _DEEPEST_BRANCH),)

        flow.walk(origin, (-1,), step)
    return (Violation(index, origin) for index, origin in found.items())


RULES = (
    Rule(
        "dpp-subtraction",
        None,
        "llvm-project 216835",
        "a reversed integer subtraction moves the lanes of its second source, not of its first",
        Forbidden(_INTEGER_SUBTRACTION_WITH_DPP),
    ),
    Rule(
        "dpp-shift",
        ("gfx9",),
        "llvm-project 216835",
        "a shift moves the lanes of its second source, not of its first",
        Forbidden(Kind(r"v_(?:lsh[lr]|ashr)rev_\w+_dpp")),
    ),
    Rule(
        "dpp-widening",
        ("gfx1250", "rdna3", "rdna4"),
        "seen in the output of LLVM 22.1 and 24",
        "an instruction that makes 64 bits from 32 gets DPP, for which it has no encoding",
        Forbidden(Kind(r"v_\w+_dpp", _widens)),
    ),
    Rule(
        "dpp-commuted",
        ("gfx1250", "rdna3", "rdna4"),
        "llvm-project 201494, 218393",
        "the sources of a DPP instruction are swapped to fold a constant, so that the wrong one moves",
        Forbidden(DPP_WITH_SCALAR),
        only_suspects=True,
    ),
    Rule(
        "negated-addend",
        None,
        "llvm-project 179224",
        "the negation of a dot product's addend also takes its absolute value",
        Forbidden(_DOT_WITH_NEGATIVE_ADDEND),
        only_suspects=True,
    ),
    Rule(
        "masked-matrix",
        ("gfx950", "rdna3"),
        "llvm-project 178314",
        "a matrix instruction, which needs all lanes, is sunk into a branch that only some take",
        _scan_masked_matrices,
        only_suspects=True,
    ),
    Rule(
        "shift-pack",
        None,
        "llvm-project 118304",
        "the half of the register that v_ashr_pk leaves as it was is taken for zero",
        Forbidden(Kind("v_ashr_pk_")),
    ),
    Rule(
        "vgpr-msb-hoisted",
        ("gfx1250",),
        "llvm-project 176206",
        "an s_set_vgpr_msb that is hoisted over a barrier lands one instruction too early",
        _scan_hoisted,
        only_suspects=True,
    ),
    Rule(
        "bf16-negative-zero",
        ("gfx1250",),
        "seen in the output of LLVM 22.1",
        "a bf16 product becomes an FMA that adds +0, which loses the sign of -0",
        _adding_zero("bf16"),
        only_suspects=True,
    ),
    Rule(
        "f16-negative-zero",
        None,
        "seen in the output of LLVM 22.1",
        "an f32 product that is narrowed to f16 becomes an FMA that adds +0, which loses the sign of -0",
        _adding_zero("f16"),
        only_suspects=True,
    ),
    Rule(
        "sdwa-sign",
        ("gfx9",),
        "llvm-project 198491",
        "a 16-bit arithmetic shift is folded into an operand that extends the sign to 32 bits",
        Forbidden(_WIDE_SDWA.spelled(r"sext\(.*_sel:BYTE_1")),
        only_suspects=True,
    ),
    Rule(
        "stale-scc",
        None,
        "llvm-project 215829",
        "the instruction that sets SCC for a select is deleted, if a branch has the same condition",
        _scan_selects_at_branches,
        only_suspects=True,
    ),
)
