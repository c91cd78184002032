"""Reads the text that LLVM's assembly printer writes: one label, directive or instruction a line."""

import operator
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from amdgl.diagnostics import Location, SimulationError
from amdgl.machine.operands import NAME, Symbol, parse_operand, string_bytes, unquote
from amdgl.machine.program import Argument, DataSection, Instruction, KernelInfo, Program

ENTRY_SEQUENCE = {
    (0xB9800641, 0x00000001): "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1",
    (0xBEC00180,): "s_mov_b64 s[64:65], 0",
    (0x7E000000,): "v_nop",
    (0xEE174040, 0x00040000, 0x00000000): "global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE",
}
"""The encodings of the entry sequence, which the code generator can only emit as data."""

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|;.*|\s*/\*.*?\*/")
_LOC = re.compile(r"\s*\.loc\s+(\d+) (\d+)(?: (\d+))?")
_CALL_SITE = re.compile(r"@\[ ((?:(?!@\[).)*?):(\d+)(?::(\d+))?(?: \])+\s*$")
_DATA_BYTES = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}
_LOADED_SECTIONS = (".rodata", ".data", ".bss")
_METADATA_FIELD = re.compile(r"( *(?:- )?)\.(\w+): *(.*)")
_METADATA_LIST_ITEM = re.compile(r" {6}- (\d+)")
_KERNEL_INDENT = 4
_MAX_DATA_BYTES = 1 << 28

_EXPRESSION_TOKEN = re.compile(rf"{NAME}|\w+|<<|>>|\S")
_OPERATORS: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "+": (1, operator.add),
    "-": (1, operator.sub),
    "|": (2, operator.or_),
    "&": (2, operator.and_),
    "^": (2, operator.xor),
    "*": (3, operator.mul),
    "/": (3, operator.floordiv),
    "<<": (3, operator.lshift),
    ">>": (3, operator.rshift),
}
_FUNCTIONS: dict[str, Any] = {
    "max": lambda *values: max(values),
    "or": lambda *values: int(any(values)),
    "alignto": lambda value, step: -(-value // step) * step,
    "totalnumvgprs": lambda agprs, vgprs: -(-vgprs // 4) * 4 + agprs if agprs else vgprs,
}


def evaluate(text: str, value_of: Callable[[str], int]) -> int:
    """Compute an assembler expression. An unknown symbol or function raises `KeyError`."""
    tokens = ["", *reversed(_EXPRESSION_TOKEN.findall(text))]

    def expression(precedence: int = 0) -> int:
        value = term()
        while tokens[-1] in _OPERATORS and _OPERATORS[tokens[-1]][0] > precedence:
            level, apply = _OPERATORS[tokens.pop()]
            value = apply(value, expression(level))
        return value

    def arguments() -> list[int]:
        values = [expression()]
        while tokens.pop() == ",":
            values.append(expression())
        return values

    def term() -> int:
        token = tokens.pop()
        if token == "(":
            return arguments()[0]
        if token in ("-", "~"):
            return -term() if token == "-" else ~term()
        if token[0].isdigit():
            return int(token, 0)
        if tokens[-1] == "(":
            tokens.pop()
            return _FUNCTIONS[token](*arguments())
        return value_of(unquote(token))

    return expression()


def read_assembly(text: str) -> Program:
    reader = _Reader()
    for number, line in enumerate(text.split("\n"), 1):
        try:
            reader.read_line(number, line)
        except (ValueError, LookupError, TypeError, ArithmeticError) as error:
            raise SimulationError(f"line {number} is not AMDGPU assembly: {line.strip()[:80]!r}") from error
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self.program = Program()
        self.section = ".text"
        self.line = 0
        self.files: dict[str, str] = {}
        self.location: Location | None = None
        self.call_site: Location | None = None
        self.words: list[int] = []
        self.definitions: dict[str, str] = {}
        self.descriptors: dict[str, dict[str, str]] = {}
        self.descriptor: dict[str, str] = {}
        self.metadata: list[str] | None = None

    def read_line(self, number: int, line: str) -> None:
        if self.metadata is not None and ".end_amdgpu_metadata" not in line:
            self.metadata.append(line)
            return
        if match := _LOC.match(line):
            file, source_line, column = match.groups()
            self.location = (
                Location(self.files[file], int(source_line), int(column or 0)) if int(source_line) else None
            )
            outermost = _CALL_SITE.search(line) if "@[" in line else None
            self.call_site = (
                Location(outermost[1], int(outermost[2]), int(outermost[3] or 0)) if outermost else None
            )
            return
        if '"' in line or "/*" in line:
            line = _COMMENT.sub(r"\1", line).strip()
        else:
            line = line.partition(";")[0].strip()
        if not line:
            return
        self.line = number
        if line[-1] == ":":
            self.label(unquote(line[:-1]))
        elif line[0] == ".":
            self.directive(*line.split(None, 1))
        else:
            if self.words:
                self.name_words()
            self.program.instructions.append(Instruction(line, number, self.location, self.call_site))

    def label(self, name: str) -> None:
        if self.section.startswith(".text"):
            self.name_words()
            self.program.labels[name] = len(self.program.instructions)
        elif self.section.startswith(_LOADED_SECTIONS):
            self.program.data_symbols[name] = self.section, len(self.data().contents)

    def directive(self, name: str, rest: str = "") -> None:
        if name in (".text", ".data", ".bss"):
            self.section = name
        elif name == ".section":
            self.section = unquote(rest.split(",")[0])
        elif name == ".file":
            parts = [unquote(part) for part in re.findall(_STRING, rest)[:2]]
            self.files[rest.split()[0]] = posixpath.join(*parts).removeprefix("./")
        elif name == ".amdgcn_target":
            self.program.set_target(unquote(rest))
        elif name == ".set":
            symbol = re.match(NAME, rest)
            if symbol:
                self.definitions[unquote(symbol[0])] = rest[symbol.end() + 1 :]
        elif name == ".amdhsa_kernel":
            self.descriptor = self.descriptors[unquote(rest)] = {}
        elif name.startswith(".amdhsa_"):
            self.descriptor[name.removeprefix(".amdhsa_")] = rest
        elif name == ".amdgpu_metadata":
            self.metadata = []
        elif name == ".end_amdgpu_metadata":
            self.read_metadata(self.metadata or [])
            self.metadata = None
        elif name == ".comm":
            symbol_name, size, alignment = rest.rsplit(",", 2)
            contents = self.program.sections.setdefault(".bss", DataSection()).contents
            contents += _zeros(-len(contents) % int(alignment))
            self.program.data_symbols[unquote(symbol_name)] = ".bss", len(contents)
            contents += _zeros(int(size))
        elif self.section.startswith(_LOADED_SECTIONS):
            self.data_directive(name, rest)
        elif name == ".long" and self.section.startswith(".text"):
            self.words += [int(word, 0) & 0xFFFFFFFF for word in rest.split(",")]

    def data(self) -> DataSection:
        return self.program.sections.setdefault(self.section, DataSection())

    def data_directive(self, name: str, rest: str) -> None:
        data = self.data()
        if size := _DATA_BYTES.get(name):
            for item in rest.split(","):
                value = parse_operand(item.strip())
                if isinstance(value, Symbol):
                    data.pointers.append((len(data.contents), size, value))
                    data.contents += bytes(size)
                else:
                    data.contents += (evaluate(item, self.value_of) % 256**size).to_bytes(size, "little")
        elif name in (".ascii", ".asciz"):
            data.contents += string_bytes(rest) + (b"\0" if name == ".asciz" else b"")
        elif name in (".zero", ".space"):
            count, _, fill = rest.partition(",")
            data.contents += _zeros(int(count, 0)).replace(b"\0", bytes([int(fill or "0", 0) % 256]))
        elif name == ".p2align":
            data.contents += _zeros(-len(data.contents) % (1 << int(rest.partition(",")[0])))

    def name_words(self) -> None:
        """Turn the raw words read so far into instructions."""
        while self.words:
            unknown = (self.words[0],), f".long {self.words[0]:#x}"
            known = (item for item in ENTRY_SEQUENCE.items() if item[0] == tuple(self.words[: len(item[0])]))
            encoding, text = next(known, unknown)
            self.program.instructions.append(Instruction(text, self.line, self.location))
            del self.words[: len(encoding)]

    def read_metadata(self, lines: list[str]) -> None:
        """Read the YAML note, of which only the kernels and their arguments are lists of mappings."""
        kernels: list[tuple[dict[str, Any], list[dict[str, Any]]]] = []
        mapping: dict[str, Any] = {}
        key = ""
        for line in lines:
            if match := _METADATA_FIELD.fullmatch(line.rstrip()):
                indent, key, text = match.groups()
                if "-" in indent and len(indent) == _KERNEL_INDENT:
                    kernels.append(({}, []))
                elif "-" in indent:
                    kernels[-1][1].append({})
                mapping = kernels[-1][0] if len(indent) == _KERNEL_INDENT else kernels[-1][1][-1]
                if text:
                    mapping[key] = int(text) if text.isdigit() else _yaml_string(text)
            elif match := _METADATA_LIST_ITEM.fullmatch(line):
                mapping[key] = (*mapping.get(key, ()), int(match[1]))
        # The note lists the kernels in the order of their descriptors, whose names need no YAML decoding.
        for name, (fields, arguments) in zip(self.descriptors, kernels):
            layout = [
                Argument(_count(row["offset"]), _count(row["size"]), str(row["value_kind"]))
                for row in arguments
            ]
            self.program.kernels[name] = KernelInfo(name, arguments=layout, metadata=fields)

    def value_of(self, symbol: str) -> int:
        return evaluate(self.definitions[symbol], self.value_of)

    def finish(self) -> Program:
        self.name_words()
        for name, fields in self.descriptors.items():
            kernel = self.program.kernels.setdefault(name, KernelInfo(name))
            for key, text in fields.items():
                with suppress(LookupError, ValueError, TypeError, ArithmeticError, RecursionError):
                    kernel.descriptor[key] = int(text) if text.isdigit() else evaluate(text, self.value_of)
        return self.program


def _count(field: int | str) -> int:
    if not isinstance(field, int) or field > _MAX_DATA_BYTES:
        raise ValueError("not a number of bytes")
    return field


def _zeros(count: int) -> bytes:
    if count > _MAX_DATA_BYTES:
        raise ValueError("too much data")
    return bytes(count)


def _yaml_string(text: str) -> str:
    return text[1:-1].replace("''", "'") if text.startswith("'") else text.strip('"')
