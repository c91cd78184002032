"""The small language of an op's `syntax`, which drives both parsing and printing.

| piece | stands for |
| --- | --- |
| `$field` | the field's operands, property or successor |
| `type(field)` | the field's types; `short(field)` prints them without `!tt.ptr` or the like |
| `signature` | `(operand types) -> result types` |
| `attrs` | the attributes, and the properties that the syntax does not mention |
| `cache` | Triton 3.8's cache hints, which are read but never printed |
| `{...}` | a group that is there if its first field is; `{a | b}` are groups in any order |
| `_[` | a bracket that is printed after a blank |
| anything else | itself |
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from string import digits
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import Attribute

from amdgl.dialects import fields, kinds, properties
from amdgl.dialects.attributes import CACHE_MODIFIERS, EVICTION_POLICIES, CachePolicy, CachePolicyAttr
from amdgl.dialects.op import Op
from amdgl.dialects.syntax.scanner import BLANK

if TYPE_CHECKING:
    from amdgl.dialects.syntax.parser import Parser
    from amdgl.dialects.syntax.printer import Printer

_IMPLIED_TYPES = {kinds.POINTER: "tt.ptr", kinds.MEMDESC: "ttg.memdesc", kinds.DESCRIPTOR: "tt.tensordesc"}
# A value that is followed by `=` belongs to the next op.
_OPERAND_AHEAD = r"%[\w$.#-]++(?!(?::\d+)?(?:\s*,\s*%[\w$.-]+(?::\d+)?)*\s*=)"
_AT_OPERAND = re.compile(_OPERAND_AHEAD)


@dataclass(slots=True)
class Draft:
    """An op as far as it has been read."""

    given: dict[str, Any] = field(default_factory=dict)
    """By field name, as `Op.fill` takes them."""
    attributes: dict[str, Attribute] = field(default_factory=dict)


class Piece:
    ahead = ""
    """A pattern for the text that the piece starts with."""

    def parse(self, parser: "Parser", draft: Draft) -> None:
        raise NotImplementedError

    def spell(self, printer: "Printer", op: Op) -> Iterator[str]:
        return iter(())

    def is_present(self, op: Op) -> bool:
        return False


class _Literal(Piece):
    def __init__(self, text: str) -> None:
        self.spelling, self.text = text, text.removeprefix("_")
        self.ahead = re.escape(self.text) + (r"\b" if text[-1].isalnum() else "") + BLANK

    def parse(self, parser: "Parser", draft: Draft) -> None:
        parser.expect(self.text)

    def spell(self, printer: "Printer", op: Op) -> Iterator[str]:
        yield self.spelling


class _Operands(Piece):
    ahead = _OPERAND_AHEAD

    def __init__(self, operands: fields.OperandField) -> None:
        self.field = operands

    def parse(self, parser: "Parser", draft: Draft) -> None:
        if not self.field.is_variadic:
            draft.given[self.field.name] = (parser.operand(),)
        elif _AT_OPERAND.match(parser.text, parser.position):
            draft.given[self.field.name] = parser.separated(parser.operand)

    def spell(self, printer: "Printer", op: Op) -> Iterator[str]:
        yield printer.values(self.field.values(op))

    def is_present(self, op: Op) -> bool:
        return bool(self.field.values(op))


class _Types(Piece):
    def __init__(self, typed: fields.TypedField, is_short: bool) -> None:
        self.field = typed
        self.implied = _IMPLIED_TYPES.get(typed.kind, "")
        self.is_short = is_short
        self.is_result = isinstance(typed, fields.ResultField)

    def parse(self, parser: "Parser", draft: Draft) -> None:
        if self.is_result:
            is_list = self.field.is_variadic
            draft.given[self.field.name] = (
                parser.separated(parser.type) if is_list else parser.type(self.implied)
            )
            return
        for index, value in enumerate(draft.given.get(self.field.name, ())):
            if index:
                parser.expect(",")
            start = parser.position
            parser.check_type(value, parser.type(self.implied), start)

    def spell(self, printer: "Printer", op: Op) -> Iterator[str]:
        text = printer.listed(value.type for value in self.field.values(op))
        yield text.removeprefix(f"!{self.implied}") if self.is_short else text

    def is_present(self, op: Op) -> bool:
        return bool(self.field.values(op))


class _Signature(Piece):
    def __init__(self, cls: type[Op]) -> None:
        self.cls = cls

    def parse(self, parser: "Parser", draft: Draft) -> None:
        operands = [value for each in self.cls.operand_fields for value in draft.given.get(each.name, ())]
        types, results = parser.checked_signature(operands), self.cls.result_fields
        if len(results) == 1 and (results[0].is_variadic or (results[0].is_optional and not types)):
            draft.given[results[0].name] = types
        elif len(results) == len(types):
            draft.given.update((each.name, of) for each, of in zip(results, types))
        else:
            raise parser.error(f"{self.cls.name} has {len(results)} results, not {len(types)}")

    def spell(self, printer: "Printer", op: Op) -> Iterator[str]:
        yield printer.signature(op.operand_types, op.result_types)


class _Successor(Piece):
    def __init__(self, name: str) -> None:
        self.name = name

    def parse(self, parser: "Parser", draft: Draft) -> None:
        draft.given[self.name] = parser.successor()

    def spell(self, printer: "Printer", op: Op) -> Iterator[str]:
        yield printer.block_name(getattr(op, self.name))


class _Property(Piece):
    def __init__(self, stored: properties.Property) -> None:
        self.field = stored

    def parse(self, parser: "Parser", draft: Draft) -> None:
        match self.field:
            case properties.Choice(cases=cases):
                value: object = parser.keyword(cases)
            case properties.Integer(type=of):
                value = parser.sized_integer(of)
            case properties.Integers(type=of):
                value = () if parser.at("]") else tuple(parser.separated(lambda: parser.sized_integer(of)))
            case properties.Flag():
                value = True
            case properties.ArithFlags():
                value = parser.angled_text()[1:-1].replace(" ", "")
            case properties.Choices(bits=bits) if not any(map(parser.at, digits)):
                value = parser.separated(lambda: parser.keyword(["none", "all", *bits]), "|")
            case _:
                start = parser.position
                value = parser.property(self.field, parser.attribute(), start)
        draft.given[self.field.name] = value

    def spell(self, printer: "Printer", op: Op) -> Iterator[str]:
        value = getattr(op, self.field.name)
        match self.field:
            case properties.Choice() | properties.Integer():
                yield str(value)
            case properties.Integers():
                yield ", ".join(map(str, value))
            case properties.ArithFlags():
                yield f"<{value}>"
            case properties.Choices(bits=bits):
                words = [word for word in bits if word in value]
                yield "all" if len(words) == len(bits) else "|".join(words) or "none"
            case properties.Flag():
                pass
            case _:
                yield printer.attribute(self.field.stored(op))

    def is_present(self, op: Op) -> bool:
        return self.field.key in op.properties


class _Attributes(Piece):
    def __init__(self, mentioned: Sequence[str]) -> None:
        self.mentioned = mentioned

    def parse(self, parser: "Parser", draft: Draft) -> None:
        if parser.at("{"):
            draft.attributes = parser.dictionary()

    def spell(self, printer: "Printer", op: Op) -> Iterator[str]:
        yield printer.other_attributes(op, self.mentioned)


class _OlderCacheHints(Piece):
    def parse(self, parser: "Parser", draft: Draft) -> None:
        while parser.at("cache") or parser.at("evictionPolicy"):
            key = parser.keyword(("cacheModifier", "evictionPolicy", "cachePolicy"))
            parser.expect("=")
            start, policy = parser.position, draft.given.get("cache_policy") or CachePolicyAttr(CachePolicy())
            if key == "cacheModifier":
                policy = CachePolicyAttr(policy.data._replace(modifier=parser.keyword(CACHE_MODIFIERS)))
            elif key == "evictionPolicy":
                policy = CachePolicyAttr(policy.data._replace(eviction=parser.keyword(EVICTION_POLICIES)))
            else:
                policy = parser.attribute()
            draft.given["cache_policy"] = parser.property(properties.CacheHints(), policy, start)


class _Groups(Piece):
    def __init__(self, groups: list[list[Piece]]) -> None:
        self.groups = [(re.compile(_ahead(group)), group) for group in groups]

    def parse(self, parser: "Parser", draft: Draft) -> None:
        for _ in self.groups:
            group = next(
                (group for ahead, group in self.groups if ahead.match(parser.text, parser.position)), ()
            )
            for piece in group:
                piece.parse(parser, draft)

    def spell(self, printer: "Printer", op: Op) -> Iterator[str]:
        for _, group in self.groups:
            if any(piece.is_present(op) for piece in group):
                for piece in group:
                    yield from piece.spell(printer, op)


def _ahead(group: list[Piece]) -> str:
    """A pattern for a group's leading literals, and for the operand after them if there is one."""
    count = next(index for index, piece in enumerate(group) if not isinstance(piece, _Literal))
    return "".join(piece.ahead for piece in group[: count + 1])


def _piece(cls: type[Op], word: str, syntax: str) -> Piece:
    if word.startswith("$"):
        named = cls.fields[word[1:]]
        if isinstance(named, fields.OperandField):
            return _Operands(named)
        return _Property(named) if isinstance(named, properties.Property) else _Successor(named.name)
    if call := re.fullmatch(r"(type|short)\((\w+)\)", word):
        return _Types(cast(fields.TypedField, cls.fields[call[2]]), is_short=call[1] == "short")
    if word == "attrs":
        names = re.findall(r"\$(\w+)", syntax)
        return _Attributes([each.key for each in cls.property_fields if each.name in names])
    if word == "signature":
        return _Signature(cls)
    return _OlderCacheHints() if word == "cache" else _Literal(word)


@cache
def pieces_of(cls: type[Op], syntax: str) -> list[Piece]:
    pieces: list[Piece] = []
    for groups, word in re.findall(r"\{([^}]*)\}|(\S+)", syntax):
        alternatives = [[_piece(cls, each, syntax) for each in group.split()] for group in groups.split("|")]
        pieces.append(_piece(cls, word, syntax) if word else _Groups(alternatives))
    return pieces


def join_words(words: Iterator[str]) -> str:
    """Put blanks between an op's words, but not inside brackets, before a comma or before a subscript."""
    text = ""
    for word in filter(None, words):
        opens = word in ("(", "[") and not text.endswith((",", "="))
        are_flags = word[0] == "<" and text.endswith(("fastmath", "overflow"))
        is_tight = word in (",", ")", "]") or opens or are_flags or text.endswith(("(", "["))
        text += word if is_tight else f" {'[' if word == '_[' else word}"
    return text
