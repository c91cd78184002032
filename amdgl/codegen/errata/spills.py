"""A spill that lies across the largest offset that a gfx9 scratch instruction can hold."""

from collections.abc import Iterator
from dataclasses import replace

from amdgl.codegen.errata.flow import Flow
from amdgl.codegen.errata.hiding import at_entry
from amdgl.codegen.job import Patch, Source

_REACH = 4096
_WIDEST_SPILL = 128
_FILLER = f"""\
  %frame.filler = alloca [{_REACH} x i8], align 4, addrspace(5)
  store volatile i32 0, ptr addrspace(5) %frame.filler
"""


def scan_wrapped_offsets(flow: Flow) -> Iterator[Patch]:
    for index in flow.find("scratch_"):
        offset = flow.instructions[index].modifiers.get("offset")
        if isinstance(offset, int) and offset < _WIDEST_SPILL - _REACH:
            yield Patch(index)


def fill_frames(source: Source, _: Flow) -> Source:
    """Put every spill out of an offset's reach, so that LLVM holds its address in a register."""
    return replace(source, llvm_ir=at_entry(source.llvm_ir, _FILLER))
