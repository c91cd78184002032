"""Other packages' ops and attributes inside amdgl's text: amdgl's parser hands over to xDSL's for each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar, cast

from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region, TypeAttribute
from xdsl.parser import Parser as StockParser
from xdsl.utils.exceptions import ParseError, VerifyException

from amdgl.dialects.syntax.special import Argument

if TYPE_CHECKING:
    from amdgl.dialects.syntax.attribute_parser import AttributeParser
    from amdgl.dialects.syntax.parser import Parser

Parsed = TypeVar("Parsed")


class _ForeignParser(StockParser):
    """xDSL's parser. It hands back for aliases, locations, blocks and regions, which amdgl's tracks."""

    def __init__(self, ours: "Parser") -> None:
        super().__init__(ours.context or Context(), ours.text, ours.filename)
        self.ours = ours
        self.ssa_values = ours.values
        self._resume_from(ours.position)

    def _hand_back(self, read: Callable[[], Parsed]) -> Parsed:
        self.ours.position = self.pos
        parsed = read()
        self._resume_from(self.ours.position)
        return parsed

    def _at(self, text: str) -> bool:
        return self._current_token.text.startswith(text)

    def parse_optional_type(self) -> TypeAttribute | None:
        return self._hand_back(self.ours.type) if self._at("!") else super().parse_optional_type()

    def parse_optional_attribute(self) -> Attribute | None:
        return self._hand_back(self.ours.attribute) if self._at("#") else super().parse_optional_attribute()

    def parse_optional_location(self) -> LocationAttr | None:
        return self._hand_back(self.ours.optional_location)

    def parse_optional_successor(self) -> Block | None:
        return self._hand_back(self.ours.successor) if self._at("^") else None

    def parse_optional_region(self, arguments: Sequence[StockParser.Argument] | None = None) -> Region | None:
        declared = None
        if arguments is not None:
            declared = [Argument(each.name.text[1:], each.name.start, each.type) for each in arguments]
        return self._hand_back(lambda: self.ours.region(declared)) if self._at("{") else None


@contextmanager
def _handing_over(ours: "Parser") -> Iterator[_ForeignParser]:
    start = ours.position
    try:
        yield (theirs := _ForeignParser(ours))
    except ParseError as fault:
        raise ours.error(fault.msg, fault.span.start) from None
    except VerifyException as fault:
        raise ours.error(str(fault), start) from None
    for name in theirs.forward_ssa_references:
        raise ours.error(f"%{name} is not defined here", start)
    ours.position = theirs.pos


def parse_foreign_op(ours: "Parser", cls: type[Operation], is_generic: bool) -> Operation:
    """Read what follows the op's name."""
    with _handing_over(ours) as theirs:
        return theirs._parse_generic_operation(cls) if is_generic else cls.parse(theirs)


def parse_foreign_attribute(ours: "AttributeParser", name: str, is_type: bool) -> Attribute:
    """Read what follows the attribute's or type's name."""
    with _handing_over(cast("Parser", ours)) as theirs:
        read: Callable[..., Attribute] = theirs._parse_extended_type_or_attribute
        return read(name, is_type)
