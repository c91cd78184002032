"""Faults of `s_set_vgpr_msb`, which selects the bank of 256 VGPRs that each operand field addresses."""

import re
from collections.abc import Iterator

from amdgl.codegen.errata.flow import Flow, register_set, writes_mode
from amdgl.codegen.job import Patch
from amdgl.codegen.patches import S_NOP

_BARRIERS = ("s_barrier_", "s_wakeup_barrier")
_BARRIER_CALL = re.compile(r"^.*call void @llvm\.amdgcn\.s\.(?:cluster\.|wakeup\.)?barrier.*", re.MULTILINE)
_FENCE = "  call void @llvm.amdgcn.sched.barrier(i32 0)\n"


def scan_hoisted(flow: Flow) -> Iterator[Patch]:
    """Find a change of bank that affects the one instruction between it and a barrier.

    The code does not tell whether the change was meant for that instruction or for one after the barrier.
    """
    for change in flow.find("s_set_vgpr_msb"):
        indices = range(change + 1, min(change + 6, len(flow.instructions)))
        following = [index for index in indices if flow.instructions[index].mnemonic != "s_delay_alu"]
        if len(following) < 2 or not flow.instructions[following[1]].mnemonic.startswith(_BARRIERS):
            continue
        between = following[0]
        changed = flow.high_bits[change] ^ flow.high_bits[between]
        if flow.instructions[between].mnemonic.startswith("v_"):
            affected = any(
                registers and changed >> 2 * field & 3 for field, registers in flow.operand_sets(between)
            )
        else:
            affected = any(map(register_set, flow.instructions[between].operands))
        if affected:
            yield Patch(between)


def isolate_barriers(llvm_ir: str) -> str:
    """Pin an instruction without VGPRs directly before each barrier."""
    return _BARRIER_CALL.sub(rf"{_FENCE}  call void @llvm.amdgcn.s.nop(i16 0)\n\g<0>\n{_FENCE}", llvm_ir)


def scan_after_mode_write(flow: Flow) -> Iterator[Patch]:
    for index in flow.find("s_set_vgpr_msb"):
        if index and writes_mode(flow.instructions[index - 1]):
            yield Patch(index, before=(S_NOP,))
