"""Writes modules, ops and regions in Triton 3.9's spelling. Reading and printing that changes nothing."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import count

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue

from amdgl.dialects import arith, scf, tt
from amdgl.dialects.attributes import to_python
from amdgl.dialects.fields import SEGMENTS
from amdgl.dialects.op import Op
from amdgl.dialects.syntax import special
from amdgl.dialects.syntax.attribute_printer import AttributePrinter, quote
from amdgl.dialects.syntax.formats import join_words, pieces_of

_GENERATED_NAME = re.compile(r"arg[0-9]+")


def print_module(module: Operation, locations: bool = True, generic: bool = False) -> str:
    """The text of a module, with the aliases that it uses."""
    printer = Printer(locations=locations, generic=generic)
    body = printer.operation(module)
    before, after = printer.alias_definitions()
    return "\n".join([*before, body, *after]) + "\n"


def print_op(op: Operation) -> str:
    """One op, for a message or a debugger: no aliases and no locations."""
    return Printer(use_aliases=False).operation(op)


def _constant_name(op: arith.ConstantOp) -> str:
    if not isinstance(op.properties["value"], IntegerAttr):
        return "cst"
    return str(op.value).lower() if isinstance(op.value, bool) else f"c{op.value}_{op.result.type}"


class Printer(AttributePrinter):
    def __init__(self, use_aliases: bool = True, locations: bool = False, generic: bool = False) -> None:
        super().__init__(use_aliases)
        self.locations = locations
        self.generic = generic
        self.indent = ""
        self._names: dict[SSAValue, str] = {}
        self._block_names: dict[Block, str] = {}
        self._taken: set[str] = set()
        self._numbers, self._argument_numbers, self._suffixes = count(), count(), count()

    @contextmanager
    def function_scope(self) -> Iterator[None]:
        """Each function numbers its values afresh."""
        outer, self._taken = self._taken, set(self._taken)
        self._numbers, self._argument_numbers, self._suffixes = count(), count(), count()
        yield
        self._taken = outer

    def adopt_names(self, names: Mapping[SSAValue, str]) -> None:
        """Go on from another printer, which has named these values."""
        self._names.update((value, f"%{name}") for value, name in names.items())
        self._taken.update(names.values())

    def _fresh_name(self, hint: str | None) -> str:
        name = hint or str(next(self._numbers))
        while name in self._taken:
            name = f"{hint}_{next(self._suffixes)}" if hint else str(next(self._numbers))
        self._taken.add(name)
        return f"%{name}"

    def value(self, value: SSAValue) -> str:
        if value not in self._names:
            self._name(value)
        return self._names[value]

    def _name(self, value: SSAValue) -> None:
        hint = None if _GENERATED_NAME.fullmatch(value.name_hint or "") else value.name_hint
        if not isinstance(value, OpResult):
            number = next(self._argument_numbers)
            self._names[value] = self._fresh_name(hint or f"arg{number}")
        elif len(results := value.op.results) == 1:
            is_constant = type(value.op) is arith.ConstantOp
            self._names[value] = self._fresh_name(hint or (_constant_name(value.op) if is_constant else None))  # type: ignore[arg-type]
        elif len({each.name_hint for each in results if each.name_hint}) == len(results):
            self._names.update((each, self._fresh_name(each.name_hint)) for each in results)
        else:
            name = self._fresh_name(hint)
            self._names.update((each, f"{name}#{each.index}") for each in results)

    def values(self, values: Iterable[SSAValue]) -> str:
        return ", ".join(map(self.value, values))

    def _located(self, text: str, located: Operation | BlockArgument) -> str:
        return f"{text} loc({self.attribute(located.location)})" if self.locations else text

    def argument(self, value: BlockArgument, type_text: str = "") -> str:
        return self._located(f"{self.value(value)}: {type_text or self.attribute(value.type)}", value)

    def block_name(self, block: Block) -> str:
        return self._block_names.get(block, "^outside")

    def other_attributes(self, op: Operation, mentioned: Sequence[str]) -> str:
        """The op's attributes, and those of its properties that its syntax does not mention."""
        properties = {
            key: value for key, value in op.properties.items() if key not in mentioned and key != SEGMENTS
        }
        return self.dictionary(properties | op.attributes) if properties or op.attributes else ""

    def region(self, region: Region, declares_arguments: bool = False, implies_yield: bool = False) -> str:
        """`declares_arguments` prints the entry block's; `implies_yield` leaves out a yield of nothing."""
        self._block_names.update((block, f"^bb{index}") for index, block in enumerate(region.blocks))
        outer, lines = self.indent, ["{"]
        self.indent += "  "
        for index, block in enumerate(region.blocks):
            if index or (declares_arguments and block.args):
                arguments = f"({', '.join(map(self.argument, block.args))})" if block.args else ""
                lines.append(f"{outer}{self.block_name(block)}{arguments}:")
            for op in block.ops:
                if not (implies_yield and type(op) is scf.YieldOp and not op.operands and not op.attributes):
                    lines.append(self.indent + self.operation(op))
        self.indent = outer
        return "\n".join([*lines, outer + "}"])

    def operation(self, op: Operation) -> str:
        results = self.values(op.results)
        if "#" in results:
            results = f"{results.partition('#')[0]}:{len(op.results)}"
        text = self.after_results(op)
        return self._located(f"{results} = {text}" if results else text, op)

    def after_results(self, op: Operation) -> str:
        if not self.generic and type(op) in special.PRINTERS:
            return special.PRINTERS[type(op)](self, op)
        if not self.generic and isinstance(op, Op) and op.syntax:
            pieces = pieces_of(type(op), op.syntax)
            return op.name + join_words(word for piece in pieces for word in piece.spell(self, op))
        return self._generic(op)

    def _generic(self, op: Operation) -> str:
        attributes = dict(op.attributes)
        # xDSL keeps an unregistered op's name in an attribute.
        name = to_python(attributes.pop("op_name__", None)) or op.name
        parts = [f"{quote(name)}({self.values(op.operands)})"]
        if op.successors:
            parts[0] += f"[{', '.join(map(self.block_name, op.successors))}]"
        if op.properties:
            parts.append(f"<{self.dictionary(op.properties)}>")
        if op.regions:
            with self.function_scope() if type(op) is tt.FuncOp else nullcontext():
                regions = [self.region(region, declares_arguments=True) for region in op.regions]
            parts.append(f"({', '.join(regions)})")
        parts += [self.dictionary(attributes), ":", self.signature(op.operand_types, op.result_types)]
        return " ".join(filter(None, parts))
