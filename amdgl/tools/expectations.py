"""`// expected-error {{text}}` and `// expected-remark {{text}}` comments, as MLIR's test files have them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from amdgl.diagnostics import CompileError, Location, Remark

_COMMENT = re.compile(
    r"expected-(error|remark|note|warning)(-re)?\s*(?:@\s*([-+]\d+|above|below))?\s*\{\{(.*)\}\}"
)


class Expectation(NamedTuple):
    kind: str
    line: int
    text: str
    is_pattern: bool

    def is_met_by(self, diagnostic: CompileError | Remark) -> bool:
        if self.kind != ("remark" if isinstance(diagnostic, Remark) else "error"):
            return False
        parts = re.split(r"\{\{(.*?)\}\}", self.text) if self.is_pattern else [self.text]
        pattern = "".join(part if index % 2 else re.escape(part) for index, part in enumerate(parts))
        return self.is_at(diagnostic.location) and re.search(pattern, diagnostic.message) is not None

    def is_at(self, location: Location | None) -> bool:
        return location is not None and location.line == self.line


def expectations_in(text: str) -> list[Expectation]:
    """`@above` and `@below` name the nearest line that is not itself an expectation."""
    comments = {
        number: found for number, line in enumerate(text.split("\n"), 1) if (found := _COMMENT.search(line))
    }
    expectations = []
    for number, found in comments.items():
        kind, is_pattern, place, message = found.groups()
        step = {"above": -1, "below": 1}.get(place)
        line = number + (step or int(place or 0))
        while step and line in comments:
            line += step
        if kind in ("error", "remark"):
            expectations.append(Expectation(kind, line, message, bool(is_pattern)))
    return expectations


def compare(text: str, filename: str, diagnostics: Sequence[CompileError | Remark]) -> list[CompileError]:
    """The errors that no comment expects, and an error for each comment that nothing met."""
    expectations = expectations_in(text)
    errors = [each for each in diagnostics if isinstance(each, CompileError)]
    unexpected = [error for error in errors if not any(each.is_met_by(error) for each in expectations)]
    unmet = [each for each in expectations if not any(map(each.is_met_by, diagnostics))]
    return unexpected + [
        CompileError(
            f"the expected {each.kind} '{each.text}' was not given", Location(filename, each.line, 1)
        )
        for each in unmet
    ]
