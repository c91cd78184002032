"""Puts instructions into the blocks of one function, each pure expression once.

An instruction's text names its operands, so it is its own value number. A number is known only
inside the scope that made it, and scopes nest as blocks dominate, so a reused value is always defined.
Blocks take arguments, as in MLIR; `finish` turns them into phis.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from operator import attrgetter

from llvmlite import ir

from amdgl.analysis.flow import reachable
from amdgl.lowering.builder.values import (
    I8,
    I32,
    VOID,
    Instruction,
    Value,
    bits_of,
    float_bits,
    float_from_bits,
    float_literal,
    vector_type,
)


@dataclass(eq=False)
class Label:
    """A block that can be jumped to, with its arguments and the values that each predecessor passes."""

    block: ir.Block
    arguments: list[Instruction]
    edges: list[tuple[ir.Block, Sequence[Value]]] = field(default_factory=list)
    vectors: dict[int, Instruction] = field(default_factory=dict)
    """The runs of arguments that travel as one vector, by where they start."""

    def connect(self, phi: Instruction, values: Sequence[Value]) -> None:
        """Make it the phi of these values, one for each edge."""
        incoming = (
            f"[{value.reference}, {block.get_reference()}]" for value, (block, _) in zip(values, self.edges)
        )
        phi.text, phi.operands = f"phi {phi.type} {', '.join(incoming)}", values


class Emitter:
    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.block = function.append_basic_block("entry")
        self.debug_location = ""
        """The `!dbg` suffix of new instructions."""
        self._numbered: dict[str, Instruction] = {}
        self._constants: dict[tuple[str, str], Value] = {}
        self._integer = cache(self._make_integer)
        self.labels: list[Label] = []
        self._names = count()

    def emit(
        self,
        type: ir.Type,
        text: str,
        *operands: Value,
        pure: bool = False,
        metadata: Mapping[str, ir.Value] | None = None,
    ) -> Instruction:
        """Any instruction, by its text. A pure one is shared with its equals, and dropped if unused."""
        if pure and text in self._numbered:
            return self._numbered[text]
        instruction = Instruction(type, f"%v{next(self._names)}", text, operands, pure)
        instruction.debug_location = self.debug_location
        if metadata:
            instruction.metadata = metadata
        self.block.instructions.append(instruction)
        if pure:
            self._numbered[text] = instruction
        return instruction

    def is_first_mention(self, key: str) -> bool:
        """False if this has been asked at a place that dominates the present one."""
        mark = Instruction(VOID, "", key, (), pure=True)
        return self._numbered.setdefault(key, mark) is mark

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget afterwards what is emitted inside: it does not dominate what follows."""
        known = len(self._numbered)
        yield
        while len(self._numbered) > known:
            self._numbered.popitem()

    def literal(self, type: ir.Type, text: str) -> Value:
        key = (str(type), text)
        if key not in self._constants:
            self._constants[key] = Value(type, text)
        return self._constants[key]

    def poison(self, type: ir.Type) -> Value:
        return self.literal(type, "poison")

    def const(self, type: ir.Type, number: int | float) -> Value:
        """An integer (wrapped), a float (rounded), a null pointer, or a vector of them."""
        if isinstance(type, ir.IntType):
            return self._integer(type.width, int(number) & (1 << type.width) - 1)
        if isinstance(type, ir.VectorType):
            return self.vector([self.const(type.element, number)] * type.count)
        if isinstance(type, ir.PointerType):
            return self.literal(type, f"inttoptr (i64 {number} to {type})" if number else "null")
        return self.const_from_bits(type, float_bits(type, number))

    def _make_integer(self, width: int, bits: int) -> Value:
        number = bits if width == 1 else bits - (bits >> width - 1 << width)
        value = self.literal(ir.IntType(width), str(bool(bits)).lower() if width == 1 else str(number))
        value.constant, value.possible_bits = number, bits
        return value

    def const_from_bits(self, type: ir.Type, bits: int) -> Value:
        if isinstance(type, ir.IntType):
            return self.const(type, bits)
        value = self.literal(type, float_literal(type, bits))
        value.constant = float_from_bits(type, bits)
        value.may_signal = math.isnan(value.constant)
        return value

    def vector(self, elements: Sequence[Value]) -> Value:
        """The scalars as one vector; a single one stays a scalar."""
        if len(elements) == 1:
            return elements[0]
        type = vector_type(elements[0].type, len(elements))
        places = [element.element_of for element in elements if element.element_of]
        sources = list(dict.fromkeys(source for source, _ in places))
        if all(element.is_constant for element in elements):
            vector = self.literal(type, f"<{', '.join(element.typed for element in elements)}>")
        elif len(places) == len(elements) and len(sources) <= 2 and sources[0].type == sources[-1].type:
            first, last = sources[0], sources[-1]
            picks = [index if source is first else index + first.type.count for source, index in places]
            if picks == list(range(first.type.count)):
                return first
            mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
            vector = self.emit(
                type, f"shufflevector {first.typed}, {last.typed}, {mask}", *sources, pure=True
            )
        else:
            vector = self.poison(type)
            for index, element in enumerate(elements):
                text = f"insertelement {vector.typed}, {element.typed}, i32 {index}"
                vector = self.emit(type, text, vector, element, pure=True)
        vector.elements = list(elements)
        vector.may_signal = any(element.may_signal for element in elements)
        return vector

    def elements(self, vector: Value) -> list[Value]:
        """The inverse of `vector`."""
        if not isinstance(vector.type, ir.VectorType):
            return [vector]
        return [self.extract(vector, index) for index in range(vector.type.count)]

    def extract(self, aggregate: Value, index: int) -> Value:
        """An element of a vector, or a field of a struct."""
        if aggregate.elements:
            return aggregate.elements[index]
        if not isinstance(aggregate.type, ir.VectorType):
            text = f"extractvalue {aggregate.typed}, {index}"
            return self.emit(aggregate.type.elements[index], text, aggregate, pure=True)
        text = f"extractelement {aggregate.typed}, i32 {index}"
        element = self.emit(aggregate.type.element, text, aggregate, pure=True)
        element.element_of, element.may_signal = (aggregate, index), aggregate.may_signal
        return element

    def pick(self, vector: Value, index: Value) -> Value:
        """An element of a vector, by a place that is known only at run time."""
        text = f"extractelement {vector.typed}, {index.typed}"
        return self.emit(vector.type.element, text, vector, index, pure=True)

    def return_(self, values: Sequence[Value] = ()) -> None:
        """Return the values as the fields of the function's struct, if it has one."""
        type = self.function.ftype.return_type
        if type == VOID:
            self.emit(VOID, "ret void")
            return
        whole = self.poison(type)
        for index, part in enumerate(values):
            whole = self.emit(type, f"insertvalue {whole.typed}, {part.typed}, {index}", whole, part)
        self.emit(VOID, f"ret {whole.typed}", whole)

    def label(self, name: str, types: Sequence[ir.Type] = ()) -> Label:
        label = Label(ir.Block(self.function, name), [self._undefined(type) for type in types])
        self.labels.append(label)
        return label

    def enter(self, label: Label) -> list[Value]:
        """Go on in the label's block, and give its arguments. The caller opens a `scope` if need be."""
        self.function.blocks.append(label.block)
        self.block = label.block
        self._group_arguments(label, widest=16)  # now, so that their users know which share a word
        return list(label.arguments)

    def _edge(self, label: Label, values: Sequence[Value]) -> str:
        label.edges.append((self.block, values))
        return f"label {label.block.get_reference()}"

    def jump(
        self, label: Label, values: Sequence[Value] = (), metadata: Mapping[str, ir.Value] | None = None
    ) -> None:
        self.emit(VOID, f"br {self._edge(label, values)}", metadata=metadata)

    def branch(
        self,
        condition: Value,
        taken: Label,
        otherwise: Label,
        taken_values: Sequence[Value] = (),
        otherwise_values: Sequence[Value] = (),
        metadata: Mapping[str, ir.Value] | None = None,
    ) -> None:
        targets = f"{self._edge(taken, taken_values)}, {self._edge(otherwise, otherwise_values)}"
        self.emit(VOID, f"br {condition.typed}, {targets}", condition, metadata=metadata)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """What is emitted inside runs only in the lanes where `condition` holds."""
        if condition.constant:
            yield
            return
        then, after = self.label("then"), self.label("after")
        self.branch(condition, then, after)
        self.enter(then)
        with self.scope():
            yield
            self.jump(after)
        self.enter(after)

    def guarded(
        self, condition: Value, compute: Callable[[], Sequence[Value]], otherwise: Sequence[Value]
    ) -> list[Value]:
        """Like `when`, with results: those of `compute` where `condition` holds, else `otherwise`."""
        if condition.constant is not None:
            return list(compute() if condition.constant else otherwise)
        then, after = self.label("then"), self.label("after", [value.type for value in otherwise])
        self.branch(condition, then, after, otherwise_values=otherwise)
        self.enter(then)
        with self.scope():
            self.jump(after, compute())
        return self.enter(after)

    def repeat_while(self, again: Callable[[], Value]) -> None:
        """Run what `again` emits until the condition that it returns is false."""
        body, after = self.label("repeat"), self.label("after")
        self.jump(body)
        self.enter(body)
        self.branch(again(), body, after)
        self.enter(after)

    def finish(self, keep_unused: bool = False) -> None:
        self.debug_location = ""
        for label in self.labels:
            self._place_phis(label)
        if not keep_unused:
            self._drop_unused()

    def _group_arguments(self, label: Label, widest: int) -> None:
        """Arguments of up to `widest` bits that arrive as a whole vector on some edge become the elements of
        one, or LLVM would repack each time."""
        start = 0
        while start < len(label.arguments):
            length = max((_whole_vector_at(values, start) for _, values in label.edges), default=1)
            run = label.arguments[start : start + length]
            if length > 1 and bits_of(run[0].type) <= widest and not any(each.element_of for each in run):
                self.group(label, start, length)
            start += length

    def group(self, label: Label, start: int, length: int) -> None:
        """Make a run of the label's arguments the elements of one vector."""
        run = label.arguments[start : start + length]
        vector = label.vectors[start] = self._undefined(vector_type(run[0].type, length))
        for index, argument in enumerate(run):
            argument.text, argument.operands = f"extractelement {vector.typed}, i32 {index}", (vector,)
            argument.element_of = (vector, index)

    def _undefined(self, type: ir.Type) -> Instruction:
        """A pure instruction that gets its text in `finish`."""
        return Instruction(type, f"%v{next(self._names)}", "", (), pure=True)

    def _place_phis(self, label: Label) -> None:
        self._group_arguments(label, widest=64)
        phis, unpacking = [], []
        start = 0
        while start < len(label.arguments):
            phi, length = label.arguments[start], 1
            if vector := label.vectors.get(start):
                phi, length = vector, vector.type.count
                if _travels_in_words(vector, label.edges[-1][1][start : start + length]):
                    phi = self._undefined(vector_type(I32, bits_of(vector.type) // 32))
                    vector.text, vector.operands = f"bitcast {phi.typed} to {vector.type}", (phi,)
                    unpacking.append(vector)
                unpacking += label.arguments[start : start + length]
            runs = ((block, values[start : start + length]) for block, values in label.edges)
            label.connect(phi, [self._pack_in(block, run, phi.type) for block, run in runs])
            phis.append(phi)
            start += length
        label.block.instructions[:0] = phis + unpacking

    def _pack_in(self, block: ir.Block, elements: Sequence[Value], type: ir.Type) -> Value:
        self.block, self._numbered = block, {}
        terminator = block.instructions.pop()
        packed = self.vector(elements)
        if packed.type != type:
            packed = self._reinterpret(packed, type)
        block.instructions.append(terminator)
        return packed

    def _reinterpret(self, value: Value, type: ir.Type) -> Value:
        value = value.bitcast_of or value
        if value.type == type:
            return value
        result = self.emit(type, f"bitcast {value.typed} to {type}", value, pure=True)
        result.bitcast_of = value
        return result

    def _drop_unused(self) -> None:
        blocks = self.function.blocks
        effects: list[Value] = [each for block in blocks for each in block.instructions if not each.pure]
        used = reachable(effects, attrgetter("operands"))
        for block in blocks:
            block.instructions = [each for each in block.instructions if each in used]


def _whole_vector_at(values: Sequence[Value], start: int) -> int:
    """The length of the vector, or of the word of one, whose elements stand in order from `start`; or 1."""
    if (place := values[start].element_of) is None:
        return 1
    vector, first = place
    for length in (vector.type.count, max(32 // bits_of(vector.type.element), 1)):
        run = [value.element_of for value in values[start : start + length]]
        if first % length == 0 and run == [(vector, first + index) for index in range(length)]:
            return length
    return 1


def _travels_in_words(vector: Value, latest: Sequence[Value]) -> bool:
    """LLVM gives each byte of a phi its own register. That suits only bytes that the latest edge, which in
    a loop is the one that goes back, has computed one by one."""
    is_computed = any(each.operands and not each.element_of for each in latest)
    return vector.type.element == I8 and vector.type.count % 4 == 0 and not is_computed
