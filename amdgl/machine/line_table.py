"""The source lines of a code object's instructions, from its DWARF."""

import io
import posixpath
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from amdgl.diagnostics import Location
from amdgl.machine.program import Place


def read_places(image: bytes, addresses: Sequence[int]) -> list[Place]:
    from elftools.elf.elffile import ELFFile  # Slow to import, and most launches ask for no line.

    locations: list[Location | None] = [None] * len(addresses)
    call_sites = locations.copy()

    def fill(places: list[Location | None], start: int, end: int, place: Location | None) -> None:
        first, last = bisect_left(addresses, start), bisect_left(addresses, end)
        places[first:last] = [place] * (last - first)

    dwarf = ELFFile(io.BytesIO(image)).get_dwarf_info(follow_links=False)
    for unit in dwarf.iter_CUs() if dwarf.has_debug_info else ():
        program: Any = dwarf.line_program_for_CU(unit)
        rows = [entry.state for entry in program.get_entries() if entry.state]
        files = _file_names(program, unit)
        for row, following in pairwise(rows):
            if row.line and not row.end_sequence:
                fill(
                    locations, row.address, following.address, Location(files[row.file], row.line, row.column)
                )
        for call in _outermost_calls(unit.get_top_DIE()):
            file, line, column = (_value(call, f"call_{name}") for name in ("file", "line", "column"))
            for start, end in _ranges(call, unit) if line else ():
                fill(call_sites, start, end, Location(files[file], line, column))
    return list(zip(locations, call_sites))


def _value(entry: Any, name: str) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else 0


def _file_names(program: Any, unit: Any) -> dict[int, str]:
    """Before version 5, files and folders count from 1, and the unit's own folder is 0."""
    is_old = program["version"] < 5
    folders = [_value(unit.get_top_DIE(), "comp_dir") or b""] * is_old + list(program["include_directory"])
    paths = (posixpath.join(folders[each.dir_index], each.name) for each in program["file_entry"])
    return dict(enumerate((path.decode(errors="replace").removeprefix("./") for path in paths), is_old))


def _outermost_calls(entry: Any) -> Iterator[Any]:
    for child in entry.iter_children():
        if child.tag == "DW_TAG_inlined_subroutine":
            yield child
        else:
            yield from _outermost_calls(child)


def _ranges(entry: Any, unit: Any) -> Iterator[tuple[int, int]]:
    if "DW_AT_ranges" not in entry.attributes:
        yield _value(entry, "low_pc"), _value(entry, "low_pc") + _value(entry, "high_pc")
        return
    base = _value(unit.get_top_DIE(), "low_pc")
    for part in unit.dwarfinfo.range_lists().get_range_list_at_offset(_value(entry, "ranges"), unit):
        if hasattr(part, "base_address"):
            base = part.base_address
        else:
            yield tuple(
                end + (0 if part.is_absolute else base) for end in (part.begin_offset, part.end_offset)
            )
