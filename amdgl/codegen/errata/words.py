"""Faults that show in single instructions, or at a fixed place."""

import re
from collections.abc import Iterator

from amdgl.codegen.errata.flow import Flow
from amdgl.codegen.errata.hiding import functions_of
from amdgl.codegen.errata.spacing import V_NOP
from amdgl.codegen.job import Code, Patch
from amdgl.machine import Constant, Instruction

_SET_REPLAY_MODE = Code("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1", (0xB9800641, 1))
_FIRST_ACCESS = (
    Code("s_mov_b64 s[64:65], 0", (0xBEC00180,)),
    V_NOP,
    Code("global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE", (0xEE174040, 0x00040000, 0)),
)
_ENTRY_WINDOW = 8
_NARROWING = re.compile(r"(%\w+) = fptrunc (float|<\d+ x float>) (%\w+)(?= to (?:<\d+ x )?half)")
_SIGNED_SECOND_BYTE = re.compile(r"sext\(.*_sel:BYTE_1")
_KEEPS_SCC = ("s_mov", "s_mul_", "s_load", "s_wait", "s_nop", "s_delay", "s_clause", "s_set_vgpr", "s_branch")
_PEEPHOLE_WINDOW = 8
"""LLVM looks five instructions back from a branch, and may add a few afterwards."""
_MAKES_UNIFORM = re.compile(r"readlane|readfirstlane|ballot")


def scan_entry(flow: Flow) -> Iterator[Patch]:
    for name in flow.program.kernels:
        start = flow.program.labels[name]
        opening = flow.instructions[start : start + _ENTRY_WINDOW]
        vector = [
            instruction.mnemonic for instruction in opening if not instruction.mnemonic.startswith("s_")
        ]
        if sorted(vector[:2]) == ["global_prefetch_b8", "v_nop"]:
            continue
        if opening[0].text == _SET_REPLAY_MODE.text:
            yield Patch(start, after=_FIRST_ACCESS)
        else:
            yield Patch(start, before=(_SET_REPLAY_MODE, *_FIRST_ACCESS))


def scan_bf16_constants(flow: Flow) -> Iterator[Patch]:
    """An inline float constant has its value in the upper half, so both lanes must select that half."""
    for index in flow.find("v_pk_"):
        instruction = flow.instructions[index]
        if instruction.mnemonic.endswith("_bf16"):
            low, high = (
                instruction.modifiers.get("op_sel", (0, 0, 0)),
                instruction.modifiers.get("op_sel_hi", (1, 1, 1)),
            )
            assert isinstance(low, tuple) and isinstance(high, tuple)
            for operand, low_half, high_half in zip(instruction.operands[1:], low, high):
                if (
                    isinstance(operand, Constant)
                    and isinstance(operand.value, float)
                    and not (low_half and high_half)
                ):
                    yield Patch(index)


def _adding_zero(flow: Flow, type: str) -> Iterator[Patch]:
    for index in flow.find(f"v_fma_mixlo_{type}", f"v_fma_mixhi_{type}"):
        if flow.instructions[index].operands[3] == Constant(0):
            yield Patch(index)


def scan_bf16_products(flow: Flow) -> Iterator[Patch]:
    return _adding_zero(flow, "bf16")


def scan_f16_products(flow: Flow) -> Iterator[Patch]:
    return _adding_zero(flow, "f16")


def fence_narrowing(llvm_ir: str) -> str:
    """Keep each cast to f16 apart from the arithmetic before it. Neither kind of fence is an instruction.

    LLVM gives the arithmetic fence of a uniform value a scalar register, and then fails if the value is in a
    vector one. So such a value gets an empty `asm`, which is slower to compile.
    """
    if not _NARROWING.search(llvm_ir):
        return llvm_ir
    return "".join(map(_fence_function, functions_of(llvm_ir)))


def _fence_function(function: str) -> str:
    per_lane: set[str] = set()
    for name, definition in re.findall(r"(%\w+) = (.*)", function):
        is_derived = not per_lane.isdisjoint(re.findall(r"%\w+", definition))
        if "workitem.id" in definition or (is_derived and not _MAKES_UNIFORM.search(definition)):
            per_lane.add(name)

    def fenced(cast: re.Match[str]) -> str:
        name, type, source = cast.groups()
        fence = "@llvm.arithmetic.fence" if source in per_lane else 'asm "", "=v,0"'
        return f"{name}.fenced = call {type} {fence}({type} {source}) {name} = fptrunc {type} {name}.fenced"

    return _NARROWING.sub(fenced, function)


def scan_long_branches(flow: Flow) -> Iterator[Patch]:
    return map(Patch, flow.find("s_add_pc_i64"))


def scan_shift_packs(flow: Flow) -> Iterator[Patch]:
    return map(Patch, flow.find("v_ashr_pk_"))


def scan_sdwa_signs(flow: Flow) -> Iterator[Patch]:
    """A 16-bit instruction does not see the excess bits, and a signed conversion is meant to have them."""
    for index in flow.find("v_"):
        instruction = flow.instructions[index]
        is_wide = not instruction.opcode.endswith(("16", "cvt_f32_i32"))
        if (
            is_wide
            and instruction.mnemonic.endswith("_sdwa")
            and _SIGNED_SECOND_BYTE.search(instruction.text)
        ):
            yield Patch(index)


def scan_selects_at_branches(flow: Flow) -> Iterator[Patch]:
    """Find a scalar select beside a branch on VCC, where no `s_and` with EXEC has set both conditions."""

    def is_select(instruction: Instruction) -> bool:
        return instruction.mnemonic.startswith("s_cselect")

    def may_set_scc(instruction: Instruction) -> bool:
        name = instruction.mnemonic
        return name.startswith("s_") and not name.startswith(_KEEPS_SCC) and not is_select(instruction)

    for branch in flow.find("s_cbranch_vcc"):
        before = flow.instructions[max(branch - _PEEPHOLE_WINDOW, 0) : branch]
        if any(re.match(r"s_(?:and|or)\w+ vcc.*exec", instruction.text) for instruction in before):
            continue
        if any(map(is_select, before)) or flow.unguarded(branch, is_select, may_set_scc):
            yield Patch(branch)
