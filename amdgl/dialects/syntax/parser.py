"""Reads modules, ops and regions.

xDSL's own parser takes several times as long as the rest of a compilation, and lacks what Triton's dumps
use: locations defined after their use, and types without their dialect's prefix.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, NoneType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import SameVariadicOperandSize
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

from amdgl.diagnostics import CompileError
from amdgl.dialects.attributes import (
    CACHE_MODIFIERS,
    EVICTION_POLICIES,
    CachePolicy,
    CachePolicyAttr,
    to_python,
)
from amdgl.dialects.op import MissingField, Op
from amdgl.dialects.properties import Property
from amdgl.dialects.registry import OPS
from amdgl.dialects.syntax import outdated, special
from amdgl.dialects.syntax.attribute_parser import AttributeParser
from amdgl.dialects.syntax.formats import Draft, pieces_of
from amdgl.dialects.syntax.location_parser import UNKNOWN
from amdgl.dialects.syntax.scanner import QUOTED, token
from amdgl.dialects.syntax.special import Argument
from amdgl.layouts.encodings import LayoutError

Made = TypeVar("Made", bound=Op)
_VALUE = token(r"%([\w$.-]+)(?:#([0-9]{1,9}))?")
_RESULT = token(r"%([\w$.-]+)(?:\s*:\s*([0-9]{1,9}))?")
_LABEL = token(r"\^([\w$.-]+)")
# Such as the `mlir_reproducer` that Triton appends when it crashes.
_FILE_METADATA = token(rf'\{{-#(?:{QUOTED}|[^"])*?#-\}}')
# xDSL strips a suffix such as `_0` from a copied name, and fails if that leaves nothing.
_HINT = re.compile(r"(?!(arg[0-9]+|(_[0-9]+)+)$)[A-Za-z_$.][A-Za-z0-9_$.-]*")
_UNTYPED = NoneType()


@dataclass(eq=False, repr=False)
class _Forward(SSAValue[Attribute]):
    """Stands for a value until its definition, which a later block may hold."""

    position: int

    @property
    def owner(self) -> Operation:
        raise AssertionError("a value that is not defined yet has no owner")


class Parser(AttributeParser):
    def __init__(self, text: str, filename: str, context: Context | None = None) -> None:
        super().__init__(text, filename, context)
        self.values: dict[str, tuple[SSAValue, ...]] = {}
        """In order of definition, so that leaving a region drops the last ones."""
        self._forward: dict[str, dict[int, _Forward]] = {}
        self._labels: dict[str, tuple[Block, int]] = {}

    def module(self) -> ModuleOp:
        ops = []
        try:
            while not self.at_end():
                if not (self.alias_definition() or self.match(_FILE_METADATA)):
                    ops.append(self._operation())
        except CompileError as fault:
            line = self.text.split("\n")[fault.location.line - 1] if fault.location else ""
            raise outdated.explained(fault, line) from None
        self.refuse_undefined_values()
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = self.location_at(0)
        return module

    # Values

    def operand(self) -> SSAValue:
        start = self.position
        name, number = self.require(_VALUE, "a value, such as %0").groups()
        index = int(number or 0)
        values = self.values.get(name)
        if values is None:
            return self._forward.setdefault(name, {}).setdefault(index, _Forward(_UNTYPED, start))
        if index >= len(values):
            raise self.error(f"%{name} has only {len(values)} results", start)
        return values[index]

    def check_type(self, value: SSAValue, stated: Attribute, position: int) -> None:
        if value.type is _UNTYPED:
            value._type = stated
        elif value.type is not stated and value.type != stated:
            raise self.error(f"the value has type {value.type}, but is used here as {stated}", position)

    def check_types(self, values: Sequence[SSAValue], stated: Sequence[Attribute], position: int) -> None:
        if len(values) != len(stated):
            raise self.error(f"there are {len(values)} values, but {len(stated)} types", position)
        for value, each in zip(values, stated):
            self.check_type(value, each, position)

    def checked_signature(self, operands: Sequence[SSAValue]) -> list[Attribute]:
        """Read `(operand types) -> result types`, and give the latter."""
        start = self.position
        inputs, outputs = self.signature()
        self.check_types(operands, inputs, start)
        return outputs

    def _define(self, name: str, values: tuple[SSAValue, ...], position: int) -> None:
        if name in self.values:
            raise self.error(f"%{name} is defined twice", position)
        self.values[name] = values
        if _HINT.fullmatch(name):
            for value in values:
                value._name = name
        for index, forward in self._forward.pop(name, {}).items():
            if index >= len(values):
                raise self.error(f"%{name} has only {len(values)} results", forward.position)
            if forward.type is not _UNTYPED:
                self.check_type(values[index], forward.type, forward.position)
            forward.replace_all_uses_with(values[index])

    def refuse_undefined_values(self) -> None:
        for name, uses in self._forward.items():
            raise self.error(f"%{name} is not defined here", next(iter(uses.values())).position)

    def argument_name(self) -> tuple[str, int]:
        start = self.position
        return self.require(_VALUE, "an argument, such as %x")[1], start

    def argument(self) -> Argument:
        name = self.argument_name()
        self.expect(":")
        return Argument(*name, self.type(), self.optional_location())

    # Regions

    def successor(self) -> Block:
        start = self.position
        return self._labels.setdefault(self.require(_LABEL, "a block, such as ^bb1")[1], (Block(), start))[0]

    def region(self, arguments: Sequence[Argument] | None = None, is_isolated: bool = False) -> Region:
        """Read `{...}`. `arguments` are those of the entry block, where the op's own syntax declares them."""
        outer = self.values, self._forward, self._labels
        if is_isolated:
            self.values, self._forward = {}, {}
        self._labels = {}
        visible = len(self.values)
        region = Region()
        self.expect("{")
        with self.nested():
            if arguments is not None or not (self.at("^") or self.at("}")):
                self._block_body(region, Block(), arguments or ())
            while self.at("^"):
                self._labeled_block(region)
        self.expect("}")
        for label, (block, position) in self._labels.items():
            if block.parent is None:
                raise self.error(f"the block ^{label} is not defined in this region", position)
        if is_isolated:
            self.refuse_undefined_values()
        while len(self.values) > visible:
            self.values.popitem()
        self.values, self._forward, self._labels = outer
        return region

    def _labeled_block(self, region: Region) -> None:
        start = self.position
        block = self.successor()
        if block.parent is not None:
            raise self.error("this block is defined twice", start)
        arguments = self.delimited("()", self.argument) if self.at("(") else []
        self.expect(":")
        self._block_body(region, block, arguments)

    def _block_body(self, region: Region, block: Block, arguments: Sequence[Argument]) -> None:
        region.add_block(block)
        for index, argument in enumerate(arguments):
            value = block.insert_arg(argument.type, index, argument.location)
            self._define(argument.name, (value,), argument.position)
        while not self.text.startswith(("}", "^"), self.position):
            block.add_op(self._operation())

    # Ops

    def _operation(self) -> Operation:
        start = self.position
        names = []
        if self.at("%"):
            names = self.separated(lambda: self.require(_RESULT, "a result, such as %0"))
            self.expect("=")
        name_start = self.position
        is_generic = self.at('"')
        name = self.name_or_string("an op")
        if name in ("module", "builtin.module"):
            op: Operation = special.parse_generic_module(self) if is_generic else special.parse_module(self)
        else:
            op = self._named_op(name, is_generic, name_start)
        if location := self.optional_location():
            op.location = location
        elif op.location == UNKNOWN:
            op.location = self.location_at(name_start)
        if names:
            self._name_results(op, names, start)
        return op

    def _named_op(self, name: str, is_generic: bool, position: int) -> Operation:
        newer = name if name in OPS else _newer_name(name)
        if newer in OPS:
            return self.op_after_name(OPS[newer], is_generic, position)
        if not (self.is_foreign(name) and self.context and (foreign := self.context.get_optional_op(name))):
            raise self.unknown("op", name, position)
        if issubclass(foreign, Op):
            return self.op_after_name(foreign, is_generic, position)
        from amdgl.dialects.syntax.foreign import parse_foreign_op

        return parse_foreign_op(self, foreign, is_generic)

    def op_after_name(self, cls: type[Made], is_generic: bool, position: int) -> Made:
        return self._generic(cls, position) if is_generic else self._finish(cls, self._custom(cls), position)

    def _name_results(self, op: Operation, names: list[re.Match[str]], start: int) -> None:
        results = tuple(op.results)
        counts = [int(name[2] or 1) for name in names]
        if sum(counts) != len(results) or 0 in counts:
            raise self.error(f"{op.name} has {len(results)} results here, but {sum(counts)} are named", start)
        for name, count in zip(names, counts):
            self._define(name[1], results[:count], name.start())
            results = results[count:]

    def _custom(self, cls: type[Op]) -> Draft:
        if cls in special.PARSERS:
            return special.PARSERS[cls](self)
        if cls.syntax is None:
            raise self.error(f'{cls.name} is written in generic form only: "{cls.name}"(...)')
        start = self.position
        try:
            return self._formatted(cls, cls.syntax)
        except CompileError as fault:
            if cls.older_syntax is None:
                raise
            self.position = start
            try:
                return self._formatted(cls, cls.older_syntax)
            except CompileError:
                raise fault from None

    def _formatted(self, cls: type[Op], syntax: str) -> Draft:
        draft = Draft()
        for piece in pieces_of(cls, syntax):
            piece.parse(self, draft)
        return draft

    def _generic(self, cls: type[Made], position: int) -> Made:
        operands = self.delimited("()", self.operand)
        successors = self.delimited("[]", self.successor) if self.at("[") else []
        attributes = {}
        if self.accept("<"):
            attributes = self.dictionary()
            self.expect(">")
        is_isolated = cls.has_trait(IsolatedFromAbove)
        regions = self.delimited("()", lambda: self.region(None, is_isolated)) if self.at("(") else []
        attributes |= self.dictionary()
        self.expect(":")
        types = self.checked_signature(operands)
        _upgrade_cache_hints(cls, attributes)
        try:
            return cls.assemble(operands, types, attributes, successors, regions)
        except VerifyException as fault:
            raise self.error(f"{cls.name}: {fault}", position) from None

    def property(self, field: Property, attribute: Attribute, position: int) -> Attribute | None:
        try:
            return field.checked(attribute)
        except VerifyException as fault:
            raise self.error(str(fault), position) from None

    def _finish(self, cls: type[Made], draft: Draft, position: int) -> Made:
        if draft.attributes:
            _upgrade_cache_hints(cls, draft.attributes)
            for field in cls.property_fields:
                if field.key in draft.attributes:
                    draft.given[field.name] = self.property(field, draft.attributes.pop(field.key), position)
        if SameVariadicOperandSize in map(type, cls.irdl_options):
            varying = [each for each in cls.operand_fields if each.is_variadic]
            if len({len(draft.given.get(each.name, ())) for each in varying}) > 1:
                names = " and ".join(each.name for each in varying)
                raise self.error(f"{cls.name} needs equally many {names}", position)
        op = cls.__new__(cls)
        try:
            op.fill(draft.given)
        except MissingField as missing:
            raise self.error(str(missing), position) from None
        except LayoutError as fault:
            raise self.error(f"{cls.name}: {fault.message}", position) from None
        op.attributes = draft.attributes
        return op


def _newer_name(name: str) -> str:
    return re.sub(r"^amdgpu\.", "amdg.", name).replace("packed_tranposed", "packed_transposed")


def _upgrade_cache_hints(cls: type[Op], attributes: dict[str, Attribute]) -> None:
    """Triton 3.8 keeps the hints as two numbers, counted from 1."""
    if "cache_policy" not in cls.fields:
        return
    policy = CachePolicy()
    for key, field, words in (
        ("cache", "modifier", CACHE_MODIFIERS),
        ("evict", "eviction", EVICTION_POLICIES),
    ):
        if (number := to_python(attributes.get(key))) in range(1, len(words) + 1):
            policy = policy._replace(**{field: words[int(number) - 1]})
            del attributes[key]
    if policy != CachePolicy():
        attributes["cachePolicy"] = CachePolicyAttr(policy)
