"""Reads tokens straight from the text. `position` always rests at the start of a token, or at the end."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Self, TypeVar

from amdgl.diagnostics import CompileError, Location
from amdgl.dialects.limits import MAX_NESTING

Item = TypeVar("Item")
BLANK = r"(?:\s++|//[^\n]*+)*+"
NAME = r"[^\W\d][\w$.]*+"
QUOTED = r'"(?:[^"\\\n]++|\\.)*+"'


def token(pattern: str) -> re.Pattern[str]:
    """A pattern that also takes the blanks and comments after it."""
    return re.compile(f"(?:{pattern}){BLANK}")


_BLANK = re.compile(BLANK)
_NAME = token(f"({NAME})")
_STRING = token(f"({QUOTED})")
_INTEGER = token(r"(-?)(?:0x([0-9a-fA-F]{1,32})|([0-9]{1,40}))(?![\w.])")
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")
_ESCAPES = {b"n": b"\n", b"t": b"\t"}
_BRACKET_OR_STRING = re.compile(f"->|[<>]|{QUOTED}")
_NEXT_WORD = re.compile(r"[%#!@^]?[\w.$]{1,40}|\S")


class Scanner:
    def __init__(self, text: str, filename: str) -> None:
        self.text = text
        self.filename = filename
        self._depth = 0
        self.skip_to(1 if text.startswith("\ufeff") else 0)

    def skip_to(self, position: int) -> None:
        self.position: int = _BLANK.match(self.text, position).end()  # type: ignore[union-attr]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def place(self, position: int) -> Location:
        line = bisect_right(self._line_starts, position)
        return Location(self.filename, line, position - self._line_starts[line - 1] + 1)

    def error(self, message: str, position: int | None = None) -> CompileError:
        return CompileError(message, self.place(self.position if position is None else position))

    def expected(self, what: str) -> CompileError:
        word = _NEXT_WORD.match(self.text, self.position)
        found = repr(word[0]) if word else "the end of the file"
        return self.error(f"expected {what}, but found {found}")

    def nested(self) -> Self:
        """A context that goes around each recursion of the grammar."""
        if self._depth >= MAX_NESTING:
            raise self.error(f"this is nested more than {MAX_NESTING} deep, which is the limit")
        return self

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1

    def at(self, text: str) -> bool:
        return self.text.startswith(text, self.position)

    def at_end(self) -> bool:
        return self.position == len(self.text)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def require(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        found = self.match(pattern)
        if not found:
            raise self.expected(what)
        return found

    def accept(self, literal: str) -> bool:
        """Take a punctuation mark, or a whole keyword, if it is next."""
        if not self.text.startswith(literal, self.position):
            return False
        end = self.position + len(literal)
        if literal[-1].isalnum() and ((after := self.text[end : end + 1]).isalnum() or after in ("_", ".")):
            return False
        self.skip_to(end)
        return True

    def expect(self, *literals: str) -> None:
        for literal in literals:
            if not self.accept(literal):
                raise self.expected(f"'{literal}'")

    def name(self, what: str = "a name") -> str:
        return self.require(_NAME, what)[1]

    def keyword(self, choices: Collection[str]) -> str:
        found = _NAME.match(self.text, self.position)
        if not found or found[1] not in choices:
            raise self.expected(f"one of {', '.join(choices)}")
        self.position = found.end()
        return found[1]

    def integer(self) -> int:
        sign, hexadecimal, decimal = self.require(_INTEGER, "an integer").groups()
        magnitude = int(hexadecimal, 16) if hexadecimal else int(decimal)
        return -magnitude if sign else magnitude

    def string(self) -> str:
        body = self.require(_STRING, "a string")[1][1:-1]
        if "\\" not in body:
            return body
        return _ESCAPE.sub(_unescape, body.encode(errors="replace")).decode(errors="replace")

    def name_or_string(self, what: str) -> str:
        return self.string() if self.at('"') else self.name(what)

    def separated(self, item: Callable[[], Item], separator: str = ",") -> list[Item]:
        items = [item()]
        while self.accept(separator):
            items.append(item())
        return items

    def delimited(self, brackets: str, item: Callable[[], Item]) -> list[Item]:
        """Items between a pair of brackets, separated by commas."""
        self.expect(brackets[0])
        items = [] if self.at(brackets[1]) else self.separated(item)
        self.expect(brackets[1])
        return items

    def angled_text(self) -> str:
        """The text from the `<` that is next to the `>` that closes it."""
        depth = 0
        for found in _BRACKET_OR_STRING.finditer(self.text, self.position) if self.at("<") else ():
            depth += {"<": 1, ">": -1}.get(found[0], 0)
            if depth == 0:
                text = self.text[self.position : found.end()]
                self.skip_to(found.end())
                return text
        raise self.expected("text between '<' and '>'")


def _unescape(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 16)]) if len(code) == 2 else _ESCAPES.get(code, code)
