"""The traces that LLVM's wrong translations leave. The code is legal, so most are only suspects."""

import re
from collections.abc import Iterator

from amdgl.machine.flow import Flow
from amdgl.machine.kinds import Kind
from amdgl.machine.operands import Constant
from amdgl.machine.rules.rule import Forbidden, Rule, Violation
from amdgl.machine.usage import use_of

_BARRIERS = ("s_barrier_", "s_wakeup_barrier")
_SELECT = Kind("s_cselect")
_KEEPS_SCC = Kind("s_(?:mov|mul_|load|wait|nop|delay|clause|set_vgpr|branch)")
_MAY_SET_SCC = Kind("s_") - _KEEPS_SCC - _SELECT
_PEEPHOLE_WINDOW = 8
"""LLVM looks five instructions back from a branch, and may add a few afterwards."""

# A 16-bit instruction does not see the excess bits, and a signed conversion is meant to have them.
_WIDE_SDWA = Kind(r"v_\w+_sdwa") - Kind(r"\w+(?:16|cvt_f32_i32)_sdwa")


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


RULES = (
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
