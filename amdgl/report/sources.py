"""Where an op stands in the author's source, and the text of that source.

IR can name any file, and a report gets passed on, so only kernel sources are ever read.
"""

import linecache
from collections.abc import Iterator
from pathlib import Path

from xdsl.dialects.builtin import CallSiteLoc, NameLoc
from xdsl.ir import Attribute, Operation

from amdgl.diagnostics import CompileError, Location
from amdgl.dialects import read_source
from amdgl.dialects.queries import location_of, source_location

_LIBRARIES = ("triton/language/", "triton/experimental/", "amdgl/gluon/")
_SOURCE_SUFFIXES = (".py", ".ttgir", ".ttir", ".mlir")


def place_of(op: Operation) -> Location | None:
    """The op's location, or that of the author's call if the op is inlined from the language's library."""
    frames = (frame for frame in _frames(op.location) if not any(part in frame.file for part in _LIBRARIES))
    return next(frames, None) or location_of(op)


def _frames(location: Attribute) -> Iterator[Location]:
    if isinstance(location, NameLoc):
        yield from _frames(location.location)
    elif isinstance(location, CallSiteLoc):
        yield from _frames(location.callee)
        yield from _frames(location.caller)
    elif frame := source_location(location):
        yield frame


def find_lines(file: str, beside: Path | None) -> list[str]:
    """The lines of a file that a location names; none if it is not found. `beside` is the input's path."""
    named = Path(file)
    if named.suffix not in _SOURCE_SUFFIXES and named != beside:
        return []
    folder = beside.parent if beside else Path()
    for path in [named] if named == beside else [folder / named, named, folder / named.name]:
        try:
            if path.is_file():
                return split_lines(read_source(path))
        except (OSError, CompileError):
            continue
    is_notebook_cell = file in linecache.cache
    return split_lines("".join(linecache.getlines(file))) if is_notebook_cell else []


def split_lines(text: str) -> list[str]:
    return [line.rstrip().expandtabs(4) for line in text.rstrip().split("\n")]
