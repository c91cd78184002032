"""A spill that lies across the largest offset that a gfx9 scratch instruction can hold."""

import re
from collections.abc import Iterator

from amdgl.codegen.errata.flow import Flow
from amdgl.codegen.job import Patch

_REACH = 4096
_WIDEST_SPILL = 128
_ENTRY = re.compile(r"^define .*\{\n(?:\S+:.*\n)?", re.MULTILINE)
_FILLER = f"""\
  %frame.filler = alloca [{_REACH} x i8], align 4, addrspace(5)
  store volatile i32 0, ptr addrspace(5) %frame.filler
"""


def scan_wrapped_offsets(flow: Flow) -> Iterator[Patch]:
    for index in flow.find("scratch_"):
        offset = flow.instructions[index].modifiers.get("offset")
        if isinstance(offset, int) and offset < _WIDEST_SPILL - _REACH:
            yield Patch(index)


def fill_frames(llvm_ir: str) -> str:
    """Put every spill out of an offset's reach, so that LLVM holds its address in a register."""
    return _ENTRY.sub(rf"\g<0>{_FILLER}", llvm_ir)
