"""Guards: changes to the source of another run of LLVM, for faults that no patch can mend."""

import re
from collections.abc import Callable
from dataclasses import replace

from amdgl.codegen.errata.hiding import Selector, at_entry, hide_operands
from amdgl.codegen.job import Source
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import Kind

Guard = Callable[[Source, Flow], Source]
"""Makes the source of another run, from that of the last one and its code."""

_BARRIER_CALL = re.compile(r"^.*call void @llvm\.amdgcn\.s\.(?:cluster\.|wakeup\.)?barrier.*", re.MULTILINE)
_DPP_MOVE = re.compile(r"^  %([\w.]+) = (.*call i32 @llvm\.amdgcn\.update\.dpp.*)", re.MULTILINE)
_FENCE = "  call void @llvm.amdgcn.sched.barrier(i32 0)\n"
_SMALLEST_BUDGET = 64
"""Every wave may have this many registers."""
_READ_SPARE = """\
  %spare = call i32 asm sideeffect "", "={{v{}}}"()
  %spare.lane = call i32 @llvm.amdgcn.readfirstlane(i32 %spare)
  call void asm sideeffect "", "s"(i32 %spare.lane)
"""
_FILLER = """\
  %frame.filler = alloca [4096 x i8], align 4, addrspace(5)
  store volatile i32 0, ptr addrspace(5) %frame.filler
"""


def with_option(option: str) -> Guard:
    """Triton's code generator can only turn options on. It passes over `name=false`."""
    return lambda source, _: replace(source, options=(*source.options, option))


def hiding(selector: Selector) -> Guard:
    return lambda source, _: replace(source, llvm_ir=hide_operands(source.llvm_ir, [selector]))


def isolate_barriers(source: Source, _: Flow) -> Source:
    """Pin an instruction without VGPRs directly before each barrier."""
    isolated = rf"{_FENCE}  call void @llvm.amdgcn.s.nop(i16 0)\n\g<0>\n{_FENCE}"
    return replace(source, llvm_ir=_BARRIER_CALL.sub(isolated, source.llvm_ir))


def isolate_dpp(source: Source, _: Flow) -> Source:
    """Pass what DPP moves through an empty `asm`, so that the move is not folded into its user."""
    isolated = r'  %moved.\1 = \2\n  %\1 = call i32 asm "", "=v,0"(i32 %moved.\1)'
    return replace(source, llvm_ir=_DPP_MOVE.sub(isolated, source.llvm_ir))


def spare_last_register(source: Source, flow: Flow) -> Source:
    """Use one register more where that is surely allowed, and else fewer."""
    count = flow.vgprs_used
    if count < _SMALLEST_BUDGET:
        return replace(source, llvm_ir=at_entry(source.llvm_ir, _READ_SPARE.format(count)))
    # LLVM doubles the limit where accumulators share the register file. No such target has dual issue.
    limit = count - 2 if flow.find(Kind("v_dual_")) else count // 2 - 1
    limited = re.sub(r"(?m)^attributes #\d+ = \{", rf'\g<0> "amdgpu-num-vgpr"="{limit}"', source.llvm_ir)
    return replace(source, llvm_ir=limited)


def fill_frames(source: Source, _: Flow) -> Source:
    """Put every spill out of an offset's reach, so that LLVM holds its address in a register."""
    return replace(source, llvm_ir=at_entry(source.llvm_ir, _FILLER))
