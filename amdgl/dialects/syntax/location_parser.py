"""Reads locations. Their aliases are mostly defined at the end of the file, so a use looks ahead for one."""

import re
from functools import cached_property
from typing import TypeVar

from xdsl.dialects import builtin
from xdsl.dialects.builtin import LocationAttr, StringAttr
from xdsl.ir import Attribute

from amdgl.dialects import limits
from amdgl.dialects.syntax.scanner import QUOTED, Scanner, token

Made = TypeVar("Made", bound=Attribute)
UNKNOWN = builtin.UnknownLoc()

_ALIAS = r"#([\w$.-]+)"
_ALIAS_USE = token(_ALIAS)
_DEFINITION = re.compile(rf"{_ALIAS}\s*=\s*(?=loc\s*\()")
_LINE_AND_COLUMN = token(r":\s*([0-9]{1,9})(?:\s*:\s*([0-9]{1,9}))?(?:\s+to\s+[0-9]*:[0-9]+)?")
_NAMED_ALIAS = re.compile(rf"loc\({QUOTED}\({_ALIAS}\)\)")
_NAME_OPENING = token(rf"{QUOTED}\s*\(")
# Nearly every location in a dump has one of these two forms, which are read in one step.
_ALIAS_LOCATION = token(rf"loc\({_ALIAS}\)")
_FILE_LOCATION = token(r'loc\("([^"\\\n]*)":([0-9]{1,9}):([0-9]{1,9})\)')


def _unverified(cls: type[Made], **parameters: object) -> Made:
    """Make an attribute that is right by construction. xDSL's checks would be a third of the parse time."""
    made = object.__new__(cls)
    made.__dict__.update(parameters)
    return made


def file_location(file: str, line: int, column: int) -> builtin.FileLineColLoc:
    return _unverified(
        builtin.FileLineColLoc,
        filename=_unverified(StringAttr, data=file),
        line=_unverified(builtin.IntAttr, data=line),
        column=_unverified(builtin.IntAttr, data=column),
    )


class LocationParser(Scanner):
    def __init__(self, text: str, filename: str) -> None:
        super().__init__(text, filename)
        self._read: dict[int, tuple[LocationAttr, int, int]] = {}
        """By where a definition starts: its location, where it ends, and how many aliases it expands to."""
        self._expansions = 0

    def location_at(self, position: int) -> builtin.FileLineColLoc:
        place = self.place(position)
        return file_location(place.file, place.line, place.column)

    def optional_location(self) -> LocationAttr | None:
        if alias := self.match(_ALIAS_LOCATION):
            return self._aliased(alias[1])
        if place := self.match(_FILE_LOCATION):
            return file_location(place[1], int(place[2]), int(place[3]))
        if not self.accept("loc"):
            return None
        self.expect("(")
        location = self._location()
        self.expect(")")
        return location

    def location_definition(self) -> LocationAttr:
        """Read what follows `#alias =`, unless a use has read it already."""
        start = self.position
        if start not in self._read:
            outer, self._expansions = self._expansions, 1
            with self.nested():
                location = self.optional_location()
            if location is None or self._expansions > limits.MAX_ALIAS_EXPANSIONS:
                location, self._expansions = UNKNOWN, 1
            self._read[start] = location, self.position, self._expansions
            self._expansions = outer
        location, self.position, expansions = self._read[start]
        self._expansions += expansions
        return location

    @cached_property
    def _definitions(self) -> dict[str, int]:
        return {found[1]: found.end() for found in _DEFINITION.finditer(self.text)}

    def _aliased(self, name: str) -> LocationAttr | None:
        """None if the alias is not defined: an excerpt of a dump seldom has the lines at the end."""
        if self._depth > limits.MAX_NESTING // 2:
            name = self._inside_names(name)
        if name not in self._definitions:
            return None
        resume, self.position = self.position, self._definitions[name]
        location = self.location_definition()
        self.position = resume
        return location

    def _inside_names(self, alias: str) -> str:
        """Triton wraps a loop's location in a name for each variable that it assigns, without bound."""
        seen = set()
        while alias in self._definitions and alias not in seen:
            seen.add(alias)
            if named := _NAMED_ALIAS.match(self.text, self._definitions[alias]):
                alias = named[1]
        return alias

    def _location(self) -> LocationAttr:
        if self.at('"'):
            return self._file_or_name()
        if alias := self.match(_ALIAS_USE):
            return self._aliased(alias[1]) or UNKNOWN
        kind = self.keyword(("unknown", "callsite", "fused"))
        with self.nested():
            if kind == "callsite":
                self.expect("(")
                callee = self._location()
                self.expect("at")
                caller = self._location()
                self.expect(")")
                return _unverified(builtin.CallSiteLoc, callee=callee, caller=caller)
            if kind == "fused":
                if self.at("<"):
                    self.angled_text()
                parts = builtin.ArrayAttr(self.delimited("[]", self._location))
                return builtin.FusedLoc(parts, builtin.NoneAttr())
        return UNKNOWN

    def _file_or_name(self) -> LocationAttr:
        text = self.string()
        if place := self.match(_LINE_AND_COLUMN):
            return file_location(text, int(place[1]), int(place[2] or 0))
        inner: Attribute = builtin.NoneAttr()
        if self.accept("("):
            skipped = 0
            while self._depth > limits.MAX_NESTING // 2 and self.match(_NAME_OPENING):
                skipped += 1
            with self.nested():
                inner = self._location()
            self.expect(*")" * (1 + skipped))
        return _unverified(builtin.NameLoc, desc=_unverified(StringAttr, data=text), location=inner)
