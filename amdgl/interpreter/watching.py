"""Keeps the values that a user asks to see, by variable or by source line."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import PurePath
from typing import cast

from xdsl.dialects.builtin import ArrayAttr, CallSiteLoc, FusedLoc, NameLoc
from xdsl.ir import Attribute, Operation, SSAValue

from amdgl.diagnostics import Location, SimulationError
from amdgl.dialects import tt
from amdgl.dialects.queries import location_of, source_location
from amdgl.interpreter.formats import Array
from amdgl.runtime.grid import Ids

Watched = str | int
"""A variable, an SSA name such as `%acc_3`, a line of the kernel's file, or `file.py:12`."""

_PLACE = re.compile(r"(?:(?P<file>.+):)?(?P<line>[0-9]+)")


@dataclass(frozen=True, eq=False)
class Sighting:
    """A value, as one program computed it once."""

    value: Array = field(repr=False)
    program: Ids
    trips: tuple[int, ...]
    """The trip of each loop that was running, outermost first, from 0."""
    op: str
    location: Location | None


def _op_of(value: SSAValue) -> Operation:
    """That which defines it, as a result or as an argument of one of its blocks."""
    op = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    assert op is not None
    return op


def _places(location: Attribute) -> Iterator[Location]:
    """An inlined op is also at the line that calls it."""
    match location:
        case NameLoc():
            yield from _places(location.location)
        case CallSiteLoc():
            yield from (*_places(location.callee), *_places(location.caller))
        case FusedLoc():
            for each in cast(ArrayAttr, location.locations):
                yield from _places(each)
        case _:
            yield from filter(None, [source_location(location)])


def _names(value: SSAValue) -> set[str]:
    """Printers tell the values of one variable apart by a suffix."""
    hint = value.name_hint
    return {hint, f"%{hint}", re.sub(r"_\d+$", "", hint)} if hint else set()


def _values_in(kernel: tt.FuncOp) -> Iterator[SSAValue]:
    for op in (kernel.parent_op() or kernel).walk():
        yield from op.results
        yield from (argument for region in op.regions for block in region.blocks for argument in block.args)


def _is_at(value: SSAValue, file: str, line: int) -> bool:
    wanted = PurePath(file).parts
    return isinstance(value.owner, Operation) and any(
        place.line == line and PurePath(place.file).parts[-len(wanted) :] == wanted
        for place in _places(value.owner.location)
    )


def _find(watched: Watched, kernel: tt.FuncOp) -> list[SSAValue]:
    values = list(_values_in(kernel))
    if place := _PLACE.fullmatch(str(watched)):
        own = location_of(kernel)
        file, line = place["file"] or (own.file if own else ""), int(place["line"])
        if found := [value for value in values if _is_at(value, file, line)]:
            return found
        raise SimulationError(f"the kernel computes nothing at line {line} of {file}")
    if found := [value for value in values if watched in _names(value)]:
        return found
    known = sorted({name for value in values for name in _names(value)})
    close = get_close_matches(str(watched), known, n=1)
    advice = f"did you mean '{close[0]}'?" if close else "a line's number will do too"
    raise SimulationError(f"the kernel has no variable {watched!r}; {advice}")


class Watch:
    def __init__(self, watched: Iterable[Watched], kernel: tt.FuncOp) -> None:
        self.sightings: dict[Watched, list[Sighting]] = {each: [] for each in watched}
        self.lists_of: dict[SSAValue, list[list[Sighting]]] = {}
        for each, sightings in self.sightings.items():
            for value in _find(each, kernel):
                self.lists_of.setdefault(value, []).append(sightings)

    def see(self, value: SSAValue, contents: Array, program: Ids, trips: tuple[int, ...]) -> None:
        op, shown = _op_of(value), contents.view()
        shown.flags.writeable = False
        for sightings in self.lists_of[value]:
            sightings.append(Sighting(shown, program, trips, op.name, location_of(op)))
