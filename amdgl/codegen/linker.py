"""Links one object into a shared object, with lld or without.

The built-in linker lays the file out as lld does, so that a loader sees the same bytes from either.
"""

import struct
import subprocess
from dataclasses import replace
from itertools import groupby

from amdgl.codegen.client import summarize
from amdgl.diagnostics import CompileError
from amdgl.machine import elf as elf_format
from amdgl.machine.elf import ALLOC, EXECUTE, NOBITS, WRITE, Elf, Section, Symbol, align

PAGE = 0x1000
_GNU_HASH = 0x6FFFFFF6
_PT_LOAD, _PT_DYNAMIC, _PT_NOTE, _PT_PHDR, _PT_STACK, _PT_RELRO = 1, 2, 4, 6, 0x6474E551, 0x6474E552
_READ, _READ_EXECUTE, _READ_WRITE = 4, 5, 6
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_GNU_HASH = 4, 5, 6, 10, 11, 0x6FFFFEF5
_DYNAMIC_TABLE = struct.Struct("<14Q")
_INTERNAL, _HIDDEN = 1, 2

_RELOCATIONS = {
    # type: (relative to its own address, bits shifted out, bytes)
    3: (False, 0, 8),  # R_AMDGPU_ABS64
    4: (True, 0, 4),  # R_AMDGPU_REL32
    5: (True, 0, 8),  # R_AMDGPU_REL64
    6: (False, 0, 4),  # R_AMDGPU_ABS32
    10: (True, 0, 4),  # R_AMDGPU_REL32_LO
    11: (True, 32, 4),  # R_AMDGPU_REL32_HI
}


class Linker:
    """Starts lld at once: it takes longer to load than to link, and can do that while LLVM runs."""

    def __init__(self, lld: str | None) -> None:
        self.lld = lld
        self.process = None
        if lld:
            command = [lld, "-shared", "--no-undefined", "--threads=1", "/dev/stdin", "-o", "-"]
            pipe = subprocess.PIPE
            try:
                self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
            except OSError as error:
                raise self._failure(str(error)) from None

    def link(self, elf: Elf) -> bytes:
        for symbol in elf.symbols:
            if symbol.section == elf_format.UNDEFINED:
                raise CompileError(
                    f"the kernel uses '{symbol.name.decode(errors='replace')}', which nothing defines"
                )
        if not self.process:
            return link_builtin(elf)
        image, messages = self.process.communicate(elf_format.write_elf(elf))
        if self.process.returncode or not image.startswith(b"\x7fELF"):
            raise self._failure(summarize(messages) or "it wrote no code object")
        return image

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def _failure(self, cause: str) -> CompileError:
        return CompileError(
            f"the linker {self.lld} failed: {cause}; set AMDGL_LLD to another ld.lld, or 'builtin'"
        )


def link_builtin(elf: Elf) -> bytes:
    _gather_constants(elf)
    exported = [
        symbol
        for symbol in elf.symbols
        if not symbol.is_local and symbol.visibility not in (_INTERNAL, _HIDDEN)
    ]
    strings, names = elf_format.string_table(symbol.name for symbol in exported)
    gnu_hash = Section(b".gnu.hash", _GNU_HASH, ALLOC, _sort_and_gnu_hash(exported), 8)
    sysv_hash = Section(b".hash", elf_format.HASH, ALLOC, _sysv_hash(exported), 4, 4)
    dynstr = Section(b".dynstr", elf_format.STRTAB, ALLOC, strings)
    dynsym = Section(
        b".dynsym", elf_format.DYNSYM, ALLOC, bytearray(elf_format.SYMBOL.size * (len(exported) + 1)), 8
    )
    dynsym.entry_size, dynsym.link, dynsym.info = elf_format.SYMBOL.size, dynstr, 1
    gnu_hash.link = sysv_hash.link = dynsym
    dynamic = Section(
        b".dynamic", elf_format.DYNAMIC, ALLOC | WRITE, bytearray(_DYNAMIC_TABLE.size), 8, 16, dynstr
    )
    padding = Section(b".relro_padding", NOBITS, ALLOC | WRITE)

    inputs = [section for section in elf.sections if section.name != b".note.GNU-stack"]
    loaded = [
        dynsym,
        gnu_hash,
        sysv_hash,
        dynstr,
        *(section for section in inputs if section.flags & ALLOC),
        dynamic,
        padding,
    ]
    loaded.sort(
        key=lambda section: (_segment_of(section), section.type != elf_format.NOTE, section.type == NOBITS)
    )
    segments = _place(loaded, dynamic, padding)
    sections = loaded + [section for section in inputs if not section.flags & ALLOC]

    dynsym.data = elf_format.symbol_table(exported, sections, names)
    tags = {
        _DT_SYMTAB: dynsym.address,
        _DT_SYMENT: elf_format.SYMBOL.size,
        _DT_STRTAB: dynstr.address,
        _DT_STRSZ: len(dynstr.data),
        _DT_GNU_HASH: gnu_hash.address,
        _DT_HASH: sysv_hash.address,
    }
    _DYNAMIC_TABLE.pack_into(dynamic.data, 0, *(word for entry in tags.items() for word in entry), 0, 0)
    for section in inputs:
        _relocate(section)
    symbols = [symbol for symbol in elf.symbols if symbol.type != elf_format.SECTION_SYMBOL]
    symbols.append(Symbol(b"_DYNAMIC", 0, _HIDDEN, dynamic, 0, 0))
    return elf_format.write_elf(
        Elf(elf.identification, elf.flags, sections, symbols), elf_format.SHARED_OBJECT, segments
    )


def _gather_constants(elf: Elf) -> None:
    """Append sections such as `.rodata.cst16` to `.rodata`, which holds the kernel descriptors."""
    whole = elf.section(b".rodata")
    if not whole:
        return
    for part in [section for section in elf.sections if section.name.startswith(b".rodata.")]:
        start = align(len(whole.data), part.alignment)
        whole.data += bytes(start - len(whole.data)) + part.data
        whole.alignment = max(whole.alignment, part.alignment)
        whole.relocations += [replace(each, offset=each.offset + start) for each in part.relocations]
        for symbol in elf.symbols:
            if symbol.section is part:
                symbol.section, symbol.value = whole, symbol.value + start
        elf.remove(part)


def _segment_of(section: Section) -> tuple[int, bool]:
    """The permissions, and whether the section stays writable once it is loaded."""
    if section.flags & WRITE:
        return _READ_WRITE, not section.name.startswith((b".data.rel.ro", b".dynamic", b".relro_padding"))
    return _READ_EXECUTE if section.flags & EXECUTE else _READ, False


def _place(loaded: list[Section], dynamic: Section, padding: Section) -> list[tuple[int, ...]]:
    """Give each section its address and file offset, and return the program headers."""

    def segment(kind: int, permissions: int, members: list[Section], alignment: int) -> tuple[int, ...]:
        first, last = members[0], members[-1]
        stored = [member.offset + len(member.data) for member in members if member.type != NOBITS]
        sizes = (
            max(stored, default=first.offset) - first.offset,
            last.address + len(last.data) - first.address,
        )
        return kind, permissions, first.offset, first.address, first.address, *sizes, alignment

    groups = [(permissions, list(members)) for (permissions, _), members in groupby(loaded, _segment_of)]
    notes = [section for section in loaded if section.type == elf_format.NOTE]
    table_size = elf_format.SEGMENT.size * (len(groups) + len(notes) + 4)
    address = offset = elf_format.HEADER.size + table_size
    for number, (_, members) in enumerate(groups):
        if number:
            address = align(address, PAGE) + address % PAGE
            address = align(address, members[0].alignment)
            offset += (address - offset) % PAGE
        for section in members:
            section.address = align(address, section.alignment)
            section.offset = offset + section.address - address
            if section is padding:
                padding.data = bytearray(-address % PAGE)
            address = section.address + len(section.data)
            if section.type != NOBITS:
                offset = section.offset + len(section.data)

    groups[0][1].insert(0, Section(b"", elf_format.PROGBITS))  # the first segment also holds the headers
    read_only_after_load = next(members for _, members in groups if dynamic in members)
    return [
        (_PT_PHDR, _READ, *[elf_format.HEADER.size] * 3, table_size, table_size, 8),
        *(segment(_PT_LOAD, permissions, members, PAGE) for permissions, members in groups),
        segment(_PT_DYNAMIC, _READ_WRITE, [dynamic], 8),
        segment(_PT_RELRO, _READ, read_only_after_load, 1),
        (_PT_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 0),
        *(segment(_PT_NOTE, _READ, [note], 4) for note in notes),
    ]


def _relocate(section: Section) -> None:
    for relocation in section.relocations:
        relative, shift, size = _RELOCATIONS.get(relocation.type, (False, 0, 0))
        if not size or (section.flags & ALLOC and not relative):
            raise CompileError(
                f"the built-in linker lacks relocation type {relocation.type}; install lld 16 or later"
            )
        value = relocation.symbol.address + relocation.addend
        if relative:
            value -= section.address + relocation.offset
        section.data[relocation.offset : relocation.offset + size] = ((value >> shift) % 256**size).to_bytes(
            size, "little"
        )
    section.relocations = []


def _words(*words: int) -> bytearray:
    return bytearray(struct.pack(f"<{len(words)}I", *words))


def _sysv_hash(symbols: list[Symbol]) -> bytearray:
    count = len(symbols) + 1
    buckets, chains = [0] * count, [0] * count
    for number, symbol in enumerate(symbols, 1):
        code = 0
        for byte in symbol.name:
            code = (code << 4) + byte
            code = (code ^ (code >> 24 & 0xF0)) & 0x0FFFFFFF
        chains[number], buckets[code % count] = buckets[code % count], number
    return _words(count, count, *buckets, *chains)


def _gnu_code(symbol: Symbol) -> int:
    code = 5381
    for byte in symbol.name:
        code = (code * 33 + byte) & 0xFFFFFFFF
    return code


def _sort_and_gnu_hash(symbols: list[Symbol]) -> bytearray:
    """The table lists each bucket's symbols as one run, so it dictates their order."""
    bucket_count, bloom_shift = max(len(symbols) // 4, 1), 26
    symbols.sort(key=lambda symbol: _gnu_code(symbol) % bucket_count)
    codes = [_gnu_code(symbol) for symbol in symbols]
    bloom = [0] * (1 << (len(symbols) * 12 // 64).bit_length())
    buckets, chains = [0] * bucket_count, []
    for number, code in enumerate(codes, 1):
        bloom[code // 64 % len(bloom)] |= 1 << code % 64 | 1 << (code >> bloom_shift) % 64
        bucket = code % bucket_count
        buckets[bucket] = buckets[bucket] or number
        ends_bucket = number == len(codes) or codes[number] % bucket_count != bucket
        chains.append(code & ~1 | ends_bucket)
    header = _words(bucket_count, 1, len(bloom), bloom_shift)
    return header + struct.pack(f"<{len(bloom)}Q", *bloom) + _words(*buckets, *chains)
