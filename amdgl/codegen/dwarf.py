"""Keeps DWARF 4 debug information true when instructions are inserted.

An address is a relocation, which the caller moves. This module moves what is stored as a distance from an
address: the lengths of scopes and frames, range lists and the line table's steps.
"""

import struct
from collections.abc import Callable

from amdgl.machine.elf import Elf, Section

Mover = Callable[[int], int]

_LOW_PC, _HIGH_PC = 0x11, 0x12
_FORM_BYTES = {
    0x01: 8,
    0x05: 2,
    0x06: 4,
    0x07: 8,
    0x0B: 1,
    0x0C: 1,
    0x0E: 4,
    0x10: 4,
    0x13: 4,
    0x17: 4,
    0x19: 0,
}
_STRING_FORM, _EXPRESSION_FORM = 0x08, 0x18
_UNIT_HEADER_BYTES = 11
_EXTENDED, _ADVANCE_PC, _CONST_ADD_PC, _SET_ADDRESS = 0, 2, 8, 2


def move_debug_info(elf: Elf, moved: Mover, last_change: int) -> None:
    """`moved` maps old code offsets to new ones, and shifts all after `last_change` by the same amount."""
    info, abbreviations = elf.section(b".debug_info"), elf.section(b".debug_abbrev")
    if info and abbreviations:
        _move_scopes(info, _read_abbreviations(abbreviations.data), moved)
    if ranges := elf.section(b".debug_ranges"):
        # The unit starts at offset 0 of the code, and entries that are relocations hold 0.
        offsets = [moved(offset) for (offset,) in struct.iter_unpack("<Q", ranges.data)]
        struct.pack_into(f"<{len(offsets)}Q", ranges.data, 0, *offsets)
    if lines := elf.section(b".debug_line"):
        _move_lines(lines, moved, last_change)
    if frames := elf.section(b".debug_frame"):
        for relocation in frames.relocations:
            if relocation.symbol.section is not frames:
                _move_length(frames.data, relocation.offset + 8, "<Q", relocation.addend, moved)


def _move_length(data: bytearray, position: int, form: str, start: int, moved: Mover) -> None:
    (length,) = struct.unpack_from(form, data, position)
    struct.pack_into(form, data, position, moved(start + length) - moved(start))


def _read_number(data: bytearray, position: int) -> tuple[int, int]:
    """An unsigned LEB128 number, and the position after it."""
    value = shift = 0
    while data[position] & 0x80:
        value |= (data[position] & 0x7F) << shift
        position, shift = position + 1, shift + 7
    return value | data[position] << shift, position + 1


def _number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)


def _read_abbreviations(data: bytearray) -> dict[int, list[tuple[int, int]]]:
    """The attributes and forms of each kind of entry. Entry 0 ends a list of children."""
    table: dict[int, list[tuple[int, int]]] = {0: []}
    code, position = _read_number(data, 0)
    while code:
        position = _read_number(data, position)[1] + 1  # past the tag and the has-children flag
        table[code] = []
        while data[position]:
            attribute, position = _read_number(data, position)
            form, position = _read_number(data, position)
            table[code].append((attribute, form))
        code, position = _read_number(data, position + 2)
    return table


def _move_scopes(info: Section, abbreviations: dict[int, list[tuple[int, int]]], moved: Mover) -> None:
    data = info.data
    addresses = {relocation.offset: relocation.addend for relocation in info.relocations}
    position = unit_end = start = 0
    while position < len(data):
        if position == unit_end:
            unit_end += 4 + struct.unpack_from("<I", data, position)[0]
            position += _UNIT_HEADER_BYTES
        code, position = _read_number(data, position)
        for attribute, form in abbreviations[code]:
            if attribute == _LOW_PC:
                start = addresses.get(position, 0)
            elif attribute == _HIGH_PC:
                _move_length(data, position, "<I", start, moved)
            if form in _FORM_BYTES:
                position += _FORM_BYTES[form]
            elif form == _STRING_FORM:
                position = data.index(0, position) + 1
            else:
                value, position = _read_number(data, position)
                position += value if form == _EXPRESSION_FORM else 0


def _move_lines(lines: Section, moved: Mover, last_change: int) -> None:
    """Put an extra step before each step of the line program that crosses inserted code."""
    data = lines.data
    length, _, header_length, step, _, _, _, line_range, first_special = struct.unpack_from(
        "<IHIBBBbBB", data
    )
    operand_counts = data[15 : 15 + first_special]
    addresses = {relocation.offset: relocation for relocation in lines.relocations}
    position, address = 10 + header_length, 0
    insertions = []
    while position < length + 4 and address <= last_change:
        start, opcode, advance = position, data[position], 0
        position += 1
        if opcode >= first_special or opcode == _CONST_ADD_PC:
            advance = ((255 if opcode == _CONST_ADD_PC else opcode) - first_special) // line_range
        elif opcode == _ADVANCE_PC:
            advance, position = _read_number(data, position)
        elif opcode == _EXTENDED:
            size, position = _read_number(data, position)
            if data[position] == _SET_ADDRESS:
                address = addresses[position + 1].addend
            position += size
        else:
            for _ in range(operand_counts[opcode]):
                position = _read_number(data, position)[1]
        if extra := moved(address + advance * step) - moved(address) - advance * step:
            insertions.append((start, bytes([_ADVANCE_PC]) + _number(extra // step)))
        address += advance * step

    for start, inserted in reversed(insertions):
        data[start:start] = inserted
        length += len(inserted)
        for relocation in lines.relocations:
            relocation.offset += len(inserted) if relocation.offset > start else 0
    struct.pack_into("<I", data, 0, length)
