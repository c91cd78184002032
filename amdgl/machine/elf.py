"""Reads and writes the 64-bit little-endian ELF files of AMDGPU code.

In an `Elf`, sections, symbols and relocations refer to each other directly. Indices and string tables exist
only in the file, so sections can be added and removed freely.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")

PROGBITS, SYMTAB, STRTAB, RELA, HASH, DYNAMIC, NOTE, NOBITS = range(1, 9)
DYNSYM = 11
WRITE, ALLOC, EXECUTE, INFO_LINK = 1, 2, 4, 0x40
FUNCTION_SYMBOL, SECTION_SYMBOL = 2, 3
UNDEFINED, ABSOLUTE = 0, 0xFFF1
RELOCATABLE, SHARED_OBJECT = 1, 3
FLAGS_OFFSET = 48
"""Of the header's flags, whose first byte is the chip's number."""
_AMDGPU = 224
_MOST_SECTION_BYTES = 1 << 28


@dataclass(eq=False)
class Section:
    name: bytes
    type: int
    flags: int = 0
    data: bytearray = field(default_factory=bytearray)
    alignment: int = 1
    entry_size: int = 0
    link: "Section | None" = None
    info: int = 0
    address: int = 0
    offset: int = 0
    """The place in the file. The writer chooses one where this is 0."""
    relocations: "list[Relocation]" = field(default_factory=list)


@dataclass(eq=False)
class Symbol:
    name: bytes
    info: int
    visibility: int
    section: Section | int
    """The section, or `UNDEFINED` or `ABSOLUTE`."""
    value: int
    """The offset in the section."""
    size: int

    @property
    def type(self) -> int:
        return self.info & 0xF

    @property
    def is_local(self) -> bool:
        return self.info >> 4 == 0

    @property
    def address(self) -> int:
        return self.value + (self.section.address if isinstance(self.section, Section) else 0)


@dataclass(eq=False)
class Relocation:
    offset: int
    type: int
    symbol: Symbol
    addend: int


@dataclass
class Elf:
    identification: bytes
    flags: int
    sections: list[Section]
    symbols: list[Symbol]

    def section(self, name: bytes) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def remove(self, section: Section) -> None:
        self.sections.remove(section)
        self.symbols = [symbol for symbol in self.symbols if symbol.section is not section]

    def functions(self) -> list[Symbol]:
        found = [symbol for symbol in self.symbols if symbol.type == FUNCTION_SYMBOL and symbol.section]
        return sorted(found, key=lambda symbol: symbol.value)


def align(value: int, alignment: int) -> int:
    return value + -value % max(alignment, 1)


def read_elf(image: bytes) -> Elf:
    """Read a relocatable object."""
    identification, _, _, _, _, _, table, flags, _, _, _, _, count, names_index = HEADER.unpack_from(image)
    headers = list(SECTION.iter_unpack(image[table : table + count * SECTION.size]))

    sections: dict[int, Section] = {}
    tables = []
    for index, (name, kind, bits, _, offset, size, link, info, alignment, entry_size) in enumerate(headers):
        data = bytearray(size if kind == NOBITS else image[offset : offset + size])
        if kind in (PROGBITS, NOTE, NOBITS):
            sections[index] = Section(
                _string(image, headers[names_index], name), kind, bits, data, alignment, entry_size
            )
        elif kind in (SYMTAB, RELA):
            tables.append((kind, link, info, data))

    symbols: list[Symbol] = []
    for kind, link, target, data in sorted(tables):
        if kind == SYMTAB:
            for name, info, visibility, index, value, size in SYMBOL.iter_unpack(data):
                symbols.append(
                    Symbol(
                        _string(image, headers[link], name),
                        info,
                        visibility,
                        sections.get(index, index),
                        value,
                        size,
                    )
                )
        else:
            sections[target].relocations = [
                Relocation(offset, relocation_type, symbols[symbol], addend)
                for offset, relocation_type, symbol, addend in RELOCATION.iter_unpack(data)
            ]
    return Elf(identification, flags, list(sections.values()), symbols[1:])


def read_linked(image: bytes) -> tuple[list[Section], dict[bytes, int]]:
    """Read a shared object's sections, and the addresses of the symbols that it exports."""
    _, kind, machine, _, _, _, table, _, _, _, _, _, count, names_index = HEADER.unpack_from(image)
    if (kind, machine) != (SHARED_OBJECT, _AMDGPU):
        raise ValueError(f"it has the type {kind} and is for machine {machine}")
    headers = list(SECTION.iter_unpack(image[table : table + count * SECTION.size]))
    sections, symbols = [], {}
    for name, kind, flags, address, offset, size, link, *_ in headers:
        if size > _MOST_SECTION_BYTES:
            raise ValueError(f"a section has {size} bytes")
        data = bytearray(size if kind == NOBITS else image[offset : offset + size])
        title = _string(image, headers[names_index], name)
        sections.append(Section(title, kind, flags, data, address=address, offset=offset))
        if kind == DYNSYM:
            symbols = {_string(image, headers[link], each[0]): each[4] for each in SYMBOL.iter_unpack(data)}
    return sections, symbols


def _string(image: bytes, table_header: tuple[int, ...], position: int) -> bytes:
    start = table_header[4] + position
    return image[start : image.index(0, start)]


def notes(sections: Iterable[Section]) -> Iterator[tuple[bytes, bytes]]:
    """The name and contents of each."""
    for data in (bytes(section.data) for section in sections if section.type == NOTE):
        position = 0
        while position < len(data):
            name_size, size, _ = struct.unpack_from("<3I", data, position)
            start = position + 12 + align(name_size, 4)
            yield data[position + 12 : start].rstrip(b"\0"), data[start : start + size]
            position = start + align(size, 4)


def string_table(names: Iterable[bytes]) -> tuple[bytearray, dict[bytes, int]]:
    """The table's bytes, and the position of each name."""
    table, positions = bytearray(1), {b"": 0}
    for name in names:
        if name not in positions:
            positions[name] = len(table)
            table += name + b"\0"
    return table, positions


def symbol_table(
    symbols: Sequence[Symbol], sections: Sequence[Section], names: dict[bytes, int]
) -> bytearray:
    table = bytearray(SYMBOL.size)
    for symbol in symbols:
        index = sections.index(symbol.section) + 1 if isinstance(symbol.section, Section) else symbol.section
        table += SYMBOL.pack(
            names[symbol.name], symbol.info, symbol.visibility, index, symbol.address, symbol.size
        )
    return table


def write_elf(elf: Elf, file_type: int = RELOCATABLE, segments: Sequence[tuple[int, ...]] = ()) -> bytes:
    symbols = sorted(elf.symbols, key=lambda symbol: not symbol.is_local)
    strings, symbol_names = string_table(symbol.name for symbol in symbols)
    table = symbol_table(symbols, elf.sections, symbol_names)
    string_section = Section(b".strtab", STRTAB, data=strings)
    first_global = 1 + sum(symbol.is_local for symbol in symbols)
    symbol_section = Section(b".symtab", SYMTAB, 0, table, 8, SYMBOL.size, string_section, first_global)
    sections = [*elf.sections, symbol_section, string_section]

    numbers = {symbol: number for number, symbol in enumerate(symbols, 1)}
    for index, section in enumerate(elf.sections, 1):
        if section.relocations:
            rows = [
                RELOCATION.pack(row.offset, row.type, numbers[row.symbol], row.addend)
                for row in section.relocations
            ]
            name, data = b".rela" + section.name, bytearray().join(rows)
            sections.append(Section(name, RELA, INFO_LINK, data, 8, RELOCATION.size, symbol_section, index))
    sections.append(Section(b".shstrtab", STRTAB))
    sections[-1].data, section_names = string_table(section.name for section in sections)

    image = bytearray(HEADER.size) + b"".join(SEGMENT.pack(*segment) for segment in segments)
    headers = bytearray(SECTION.size)
    for section in sections:
        offset = section.offset or align(len(image), section.alignment)
        if section.type != NOBITS:
            image += bytes(offset - len(image)) + section.data
        link = sections.index(section.link) + 1 if section.link else 0
        place = section.address, offset, len(section.data)
        headers += SECTION.pack(
            section_names[section.name],
            section.type,
            section.flags,
            *place,
            link,
            section.info,
            section.alignment,
            section.entry_size,
        )
    image += bytes(-len(image) % 8)
    offsets = HEADER.size if segments else 0, len(image)
    sizes = HEADER.size, SEGMENT.size if segments else 0, len(segments), SECTION.size, len(sections) + 1
    HEADER.pack_into(
        image, 0, elf.identification, file_type, _AMDGPU, 1, 0, *offsets, elf.flags, *sizes, len(sections)
    )
    return bytes(image + headers)
