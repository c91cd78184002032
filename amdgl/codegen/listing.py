"""Reads the listing that LLVM can put into an object file: each instruction's text beside its encoding.

The listing omits alignment padding and branch targets, and has zeros for unresolved fields. The code itself
supplies those.
"""

import re
import struct
from dataclasses import dataclass

from amdgl.diagnostics import CompileError
from amdgl.machine import Instruction, KernelInfo, Program
from amdgl.machine.elf import Elf

LISTING_FEATURE = "+dumpcode"
_LOW_HALF_OF_DISTANCE = ")&4294967295"
_REGISTER_NOTE = re.compile(r" /\*.*?\*/")


@dataclass
class Listing:
    program: Program
    spans: list[tuple[int, int]]
    """The offset and size of each instruction in the code."""
    branches: dict[int, int]
    """The offset of each branch's target, by the index of the branch."""
    long_branches: dict[int, tuple[int, int]]
    """By the index of the addition that holds a distance: that of the `s_getpc`, and the target's offset."""


def take_listing(elf: Elf) -> Listing:
    """Remove the listing from an object, and read it."""
    section, code = elf.section(b".AMDGPU.disasm"), elf.section(b".text")
    listing = Listing(Program(), [], {}, {})
    if not section or not code:
        if elf.functions():
            raise CompileError(
                "this llc writes no listing, which the errata scan needs; use another code generator"
            )
        return listing
    elf.remove(section)
    program = listing.program
    high_halves = memoryview(bytes(code.data)).cast("H")[1::2]
    offset = reader_of_pc = 0
    for line in section.data.decode(errors="replace").split("\n"):
        if not line.startswith("\t"):
            continue
        text, _, encoding = line.rpartition(" ; ")
        text = text.strip()
        opcode = int(encoding[:4], 16)
        while high_halves[offset // 4] != opcode:
            offset += 4
        if text.startswith(("s_branch", "s_cbranch")):
            target = offset + 4 + 4 * struct.unpack_from("<h", code.data, offset)[0]
            listing.branches[len(listing.spans)] = target
            text = f"{text.partition(' ')[0]} .L{target}"
        elif text.startswith("s_getpc"):
            reader_of_pc = len(listing.spans)
        elif text.endswith(_LOW_HALF_OF_DISTANCE):
            target = sum(listing.spans[reader_of_pc]) + struct.unpack_from("<i", code.data, offset + 4)[0]
            listing.long_branches[len(listing.spans)] = reader_of_pc, target
            text = f"{text.rpartition(' ')[0]} .L{target}"
        elif "/*" in text:
            text = _REGISTER_NOTE.sub("", text)
        size = (len(encoding) + 1) // 9 * 4
        program.instructions.append(Instruction(text))
        listing.spans.append((offset, size))
        offset += size

    indices = {start: index for index, (start, _) in enumerate(listing.spans)}
    targets = [*listing.branches.values(), *(target for _, target in listing.long_branches.values())]
    program.labels = {f".L{target}": indices.get(target, len(indices)) for target in targets}
    descriptors = {symbol.name for symbol in elf.symbols}
    for function in elf.functions():
        name = function.name.decode(errors="replace")
        program.labels[name] = indices.get(function.value, len(indices))
        if function.name + b".kd" in descriptors:
            program.kernels[name] = KernelInfo(name)
    return listing
