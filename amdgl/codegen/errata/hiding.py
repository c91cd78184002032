"""Keeps a faulty fold from matching, by hiding one operand in the optimized IR.

A zero that comes out of an empty `asm` is added to the operand. LLVM then knows neither its range nor what
made it, however it would have found out. The zero is scalar, so a uniform value stays uniform.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise

_VALUE = r"splat \([^)]*\)|<[^>]*>|[^\s,)]+"
_OPERATION = re.compile(
    r"\n  (?P<name>%\S+) = (?:(?:tail )?call [^@\n]*@llvm\.)?"
    r"(?P<opcode>[us](?:div|rem|min|max)|add|sub|and|x?or|shl|[al]shr|[sz]ext|trunc|[if]cmp|fsub|maxnum)"
    r"(?:\.\w+\(|(?P<flags>(?: [a-z]+)*?) )(?P<type><\d+ x \w+>|i\d+|half|bfloat|float|double) "
    rf"(?P<left>{_VALUE})(?:, (?:(?P=type) )?(?P<right>{_VALUE}))?"
)
"""A pattern that starts with a literal is sought many times faster than one that starts with `^`."""
_BEFORE_DEFINITION = re.compile(r"\n(?=define )")
_ENTRY = re.compile(r"^define .*\{\n(?:\S+:.*\n)?", re.MULTILINE)
_ZERO = 'call i32 asm "", "=s,0"(i32 0) nounwind willreturn memory(none)'
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


@dataclass(frozen=True)
class Operand:
    text: str
    type: str
    line_start: int
    start: int
    """The last two are positions in the function's text."""

    @property
    def is_constant(self) -> bool:
        return self.text[0] != "%"

    @property
    def element_bits(self) -> int:
        element = self.type.strip("<>").split()[-1]
        return _FLOAT_BITS.get(element) or int(element[1:])


@dataclass(frozen=True)
class Operation:
    """A cast, a comparison a binary operation, a minimum or a maximum."""

    name: str
    opcode: str
    last_flag: str
    """The predicate of a comparison."""
    operands: tuple[Operand, ...]


class Function:
    def __init__(self, text: str) -> None:
        self.text = text
        self._by_opcode: dict[str, list[re.Match[str]]] = defaultdict(list)
        for match in _OPERATION.finditer(text):
            self._by_opcode[match["opcode"]].append(match)

    def find(self, *opcodes: str) -> list[Operation]:
        """The operations with those opcodes, in the order of the text."""
        matches = [match for opcode in opcodes for match in self._by_opcode.get(opcode, ())]
        return [_operation(match) for match in sorted(matches, key=re.Match.start)]

    @cached_property
    def _uses(self) -> dict[str, list[tuple[Operation, Operand]]]:
        uses = defaultdict(list)
        for operation in self.find(*self._by_opcode):
            for operand in operation.operands:
                uses[operand.text].append((operation, operand))
        return uses

    def uses(self, name: str) -> list[tuple[Operation, Operand]]:
        return self._uses.get(name, [])


def _operation(match: re.Match[str]) -> Operation:
    sides = [side for side in ("left", "right") if match[side]]
    operands = [Operand(match[side], match["type"], match.start() + 1, match.start(side)) for side in sides]
    return Operation(
        match["name"], match["opcode"], (match["flags"] or "").rpartition(" ")[2], tuple(operands)
    )


Selector = Callable[[Function], Iterable[Operand]]


def functions_of(llvm_ir: str) -> list[str]:
    """The module's text, cut before each definition."""
    starts = [0, *(each.end() for each in _BEFORE_DEFINITION.finditer(llvm_ir)), len(llvm_ir)]
    return [llvm_ir[start:end] for start, end in pairwise(starts)]


def at_entry(llvm_ir: str, instructions: str) -> str:
    """Put instructions at the start of each function."""
    return _ENTRY.sub(lambda header: header[0] + instructions, llvm_ir)


def hide_operands(llvm_ir: str, selectors: Sequence[Selector]) -> str:
    return "".join(_hide_in(Function(text), selectors) for text in functions_of(llvm_ir))


def _hide_in(function: Function, selectors: Sequence[Selector]) -> str:
    operands = {operand for select in selectors for operand in select(function)}
    if not operands:
        return function.text
    edits = []
    names = (f"%hidden.{number}" for number in count(function.text.count("  %hidden.")))
    zero = next(names)
    for operand in sorted(operands, key=lambda operand: operand.start):
        lines, name = _disguise(operand, zero, names)
        edits.append((operand.line_start, operand.line_start, lines))
        edits.append((operand.start, operand.start + len(operand.text), name))
    pieces, position = [], 0
    for start, end, text in sorted(edits):
        pieces += [function.text[position:start], text]
        position = end
    return at_entry("".join(pieces) + function.text[position:], f"  {zero} = {_ZERO}\n")


def _disguise(operand: Operand, zero: str, names: Iterator[str]) -> tuple[str, str]:
    """Instructions that copy the operand, and the copy's name."""
    lines = []

    def emit(text: str) -> str:
        name = next(names)
        lines.append(f"  {name} = {text}\n")
        return name

    bits = operand.element_bits
    integer = f"i{bits}"
    cast = "trunc" if bits < 32 else "sext" if bits > 32 else "bitcast"
    zero = emit(f"{cast} i32 {zero} to {integer}")
    if lanes := re.match(r"<\d+ x ", operand.type):
        element, integer = integer, f"{lanes[0]}{integer}>"
        first = emit(f"insertelement {integer} poison, {element} {zero}, i32 0")
        zero = emit(f"shufflevector {integer} {first}, {integer} poison, {lanes[0]}i32> zeroinitializer")
    value = emit(f"bitcast {operand.type} {operand.text} to {integer}")
    value = emit(f"add {integer} {value}, {zero}")
    value = emit(f"bitcast {integer} {value} to {operand.type}")
    return "".join(lines), value
