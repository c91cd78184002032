"""Faults of a wave's last VGPR, and of `s_set_vgpr_msb`, which selects each operand's bank of 256."""

import re
from collections.abc import Iterator
from dataclasses import replace

from amdgl.codegen.errata.flow import Flow, fields_of, register_set, writes_mode
from amdgl.codegen.errata.hiding import at_entry
from amdgl.codegen.job import Patch, Source
from amdgl.codegen.patches import S_NOP

_BARRIERS = ("s_barrier_", "s_wakeup_barrier")
_BARRIER_CALL = re.compile(r"^.*call void @llvm\.amdgcn\.s\.(?:cluster\.|wakeup\.)?barrier.*", re.MULTILINE)
_FENCE = "  call void @llvm.amdgcn.sched.barrier(i32 0)\n"
_SMALLEST_BUDGET = 64
"""Every wave may have this many registers."""
_READ_SPARE = """\
  %spare = call i32 asm sideeffect "", "={{v{}}}"()
  %spare.lane = call i32 @llvm.amdgcn.readfirstlane(i32 %spare)
  call void asm sideeffect "", "s"(i32 %spare.lane)
"""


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


def isolate_barriers(source: Source, _: Flow) -> Source:
    """Pin an instruction without VGPRs directly before each barrier."""
    isolated = rf"{_FENCE}  call void @llvm.amdgcn.s.nop(i16 0)\n\g<0>\n{_FENCE}"
    return replace(source, llvm_ir=_BARRIER_CALL.sub(isolated, source.llvm_ir))


def scan_after_mode_write(flow: Flow) -> Iterator[Patch]:
    for index in flow.find("s_set_vgpr_msb"):
        if index and writes_mode(flow.instructions[index - 1]):
            yield Patch(index, before=(S_NOP,))


def _reads_last(flow: Flow, registers: int, granule: int) -> bool:
    """Whether the highest of the registers ends a granule, and the code computes in none above it."""
    count = registers.bit_length()
    return count > 0 and count % granule == 0 and count == flow.vgprs_used


def scan_shift_amounts(flow: Flow) -> Iterator[Patch]:
    for index in flow.find("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64"):
        if _reads_last(flow, register_set(flow.instructions[index].operands[1]), granule=8):
            yield Patch(index)


def scan_dual_sources(flow: Flow) -> Iterator[Patch]:
    for index in flow.find("v_dual_"):
        first, high_bits = flow.instructions[index], flow.high_bits[index]
        if first.pair and first.mnemonic.endswith("_f64"):
            sources = fields_of(first.pair)[1:]
            sets = [register_set(operand, high_bits >> 2 * field & 3) for field, operand in sources]
            if any(_reads_last(flow, registers, granule=16) for registers in sets):
                yield Patch(index)


def spare_last_register(source: Source, flow: Flow) -> Source:
    """Use one register more where that is surely allowed, and else fewer."""
    count = flow.vgprs_used
    if count < _SMALLEST_BUDGET:
        return replace(source, llvm_ir=at_entry(source.llvm_ir, _READ_SPARE.format(count)))
    # LLVM doubles the limit where accumulators share the register file. No such target has dual issue.
    limit = count - 2 if flow.find("v_dual_") else count // 2 - 1
    limited = re.sub(r"(?m)^attributes #\d+ = \{", rf'\g<0> "amdgpu-num-vgpr"="{limit}"', source.llvm_ir)
    return replace(source, llvm_ir=limited)
