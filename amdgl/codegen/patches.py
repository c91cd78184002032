"""Applies one list of patches, sorted and with one patch an instruction, to each form of the same code."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from amdgl.codegen.dwarf import Mover, move_debug_info
from amdgl.codegen.job import Code, Patch
from amdgl.codegen.listing import Listing
from amdgl.diagnostics import CompileError
from amdgl.machine import Instruction, Program
from amdgl.machine.elf import ALLOC, SECTION_SYMBOL, Elf, Section
from amdgl.machine.program import Listed

S_NOP = Code("s_nop 0", (0xBF800000,))
_KERNEL_ALIGNMENT = 256
_CACHE_LINE = 128


def _mover(growth: Sequence[tuple[int, int]]) -> Mover:
    """Maps old positions to new ones, given sorted (position, amount) pairs that move all that lies after."""
    positions = [position for position, _ in growth]
    totals = [0, *accumulate(amount for _, amount in growth)]
    return lambda position: position + totals[bisect_left(positions, position)]


def _texts(patch: Patch, original: Instruction) -> list[str]:
    middle = patch.replacement.text if patch.replacement else original.text
    return [*(code.text for code in patch.before), middle, *(code.text for code in patch.after)]


def patch_assembly(text: str, program: Program, patches: Sequence[Patch]) -> str:
    lines = text.split("\n")
    for patch in patches:
        original = program.instructions[patch.index]
        new_lines = [f"\t{line}" for line in _texts(patch, original)]
        if not patch.replacement:
            new_lines[len(patch.before)] = lines[original.line - 1]
        lines[original.line - 1] = "\n".join(new_lines)
    return "\n".join(lines)


def patch_program(program: Program, patches: Sequence[Patch]) -> Program:
    instructions = list(program.instructions)
    for patch in reversed(patches):
        instructions[patch.index : patch.index + 1] = map(
            Instruction, _texts(patch, instructions[patch.index])
        )
    moved = _mover([(patch.index, len(patch.before) + len(patch.after)) for patch in patches])
    labels = {name: moved(index) for name, index in program.labels.items()}
    return Program(program.arch, instructions, labels, program.kernels)


def _encode(codes: Iterable[Code]) -> bytes:
    return b"".join(word.to_bytes(4, "little") for code in codes for word in code.words)


def patch_object(elf: Elf, listing: Listing, patches: Sequence[Patch]) -> Mover:
    """Insert code, and move what refers to code: branches, symbols, relocations and debug information."""
    code = elf.section(b".text")
    if not code or not patches:
        return _mover([])
    edits = []
    for patch in patches:
        start, size = listing.spans[patch.index]
        middle = _encode([patch.replacement]) if patch.replacement else code.data[start : start + size]
        edits.append((start, size, _encode(patch.before) + middle + _encode(patch.after)))
    for start in sorted(listing.spans[listing.program.labels[name]][0] for name in listing.program.kernels):
        shift = sum(len(new) - size for position, size, new in edits if position < start)
        if shift % _KERNEL_ALIGNMENT:
            padding = _encode([S_NOP] * (-shift % _KERNEL_ALIGNMENT // 4))
            edits.append((start - 1, 1, bytes(code.data[start - 1 : start]) + padding))
    edits.sort()
    # Instructions are prefetched by whole lines, so the padding after the code must still end with one.
    code.data += code.data[-4:] * (-sum(len(new) - size for _, size, new in edits) % _CACHE_LINE // 4)
    for start, size, new in reversed(edits):
        code.data[start : start + size] = new
    moved = _mover([(start, len(new) - size) for start, size, new in edits])

    lead_in = {patch.index: len(_encode(patch.before)) for patch in patches}

    def place(index: int) -> int:
        return moved(listing.spans[index][0]) + lead_in.get(index, 0)

    for index, (reader_of_pc, target) in listing.long_branches.items():
        struct.pack_into("<i", code.data, place(index) + 4, moved(target) - place(reader_of_pc) - 4)
    for index, target in listing.branches.items():
        distance = (moved(target) - place(index) - 4) // 4
        if not -0x8000 <= distance < 0x8000:
            raise CompileError(
                "the repairs of LLVM's faults put a label out of a branch's reach of 128 KiB; "
                "use smaller blocks or less unrolling, or the code generator 'triton'"
            )
        struct.pack_into("<h", code.data, place(index), distance)
    move_debug_info(elf, moved, edits[-1][0])
    _move_references(elf, code, moved)
    return moved


def patch_listing(listing: Listing, patches: Sequence[Patch], moved: Mover) -> Iterator[Listed]:
    """The instructions of the patched object."""
    by_index = {patch.index: patch for patch in patches}
    for index, (instruction, (start, size)) in enumerate(zip(listing.program.instructions, listing.spans)):
        patch, offset = by_index.get(index) or Patch(index), moved(start)
        original = Code(instruction.text, (0,) * (size // 4))
        for code in (*patch.before, patch.replacement or original, *patch.after):
            yield offset, code.text
            offset += 4 * len(code.words)


def _move_references(elf: Elf, code: Section, moved: Mover) -> None:
    starts = [function.value for function in elf.functions()]
    for section in elf.sections:
        for relocation in section.relocations:
            if section is code:
                relocation.offset = moved(relocation.offset)
            if relocation.symbol.section is code and relocation.symbol.type == SECTION_SYMBOL:
                place = relocation.addend
                if section.flags & ALLOC:  # a call: the addend is a function's start plus a bias
                    place = max(start for start in starts if start < relocation.addend)
                relocation.addend += moved(place) - place
    for function in elf.functions():
        function.value, function.size = (
            moved(function.value),
            moved(function.value + function.size) - moved(function.value),
        )
