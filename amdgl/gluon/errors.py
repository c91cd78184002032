"""Shows the kernel's own line in an error."""

import linecache
from collections.abc import Iterator
from contextlib import contextmanager

from amdgl.diagnostics import AmdglError, Location


def excerpt(location: Location | None) -> str:
    """The line and a caret under the column, each after a line break; nothing if there is no such line."""
    line = linecache.getline(location.file, location.line).rstrip() if location else ""
    if not location or not line:
        return ""
    text = line.lstrip()
    return f"\n    {text}\n    {' ' * (location.column - 1 - len(line) + len(text))}^"


@contextmanager
def showing_source() -> Iterator[None]:
    try:
        yield
    except AmdglError as error:
        if (shown := excerpt(error.location)) not in error.message:
            error.message += shown
        raise
