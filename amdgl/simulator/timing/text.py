"""A profile in words."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from amdgl.diagnostics import Location, counted

if TYPE_CHECKING:
    from amdgl.simulator.timing.results import Line, Loop, Profile

LINE_COLUMNS = ("cycles", "line", "instructions", "stall cycles")
_WIDTH = 110
_LEAST_SHARE = 0.005
"""Of a table's cycles. A line with less is left out."""


def render(profile: "Profile") -> Iterator[str]:
    yield describe_launch(profile)
    yield from render_details(profile)


def render_details(profile: "Profile") -> Iterator[str]:
    yield describe_workgroup(profile)
    if not profile.is_validated:
        yield describe_doubt(profile)
    for loop in profile.loops:
        yield from ("", f"{name_loop(loop)}: {describe_loop(loop)}", f"  busy: {describe_shares(loop)}")
        for advice in loop.advice:
            yield from textwrap.wrap(advice, _WIDTH, initial_indent="! ", subsequent_indent="  ")
        yield from _table(loop.lines)
    if profile.lines:
        yield from ("", "the whole kernel, for one wave", *_table(profile.lines))


def describe_launch(profile: "Profile") -> str:
    bound = ", bound by the bandwidth of device memory" if profile.is_bandwidth_bound else ""
    return f"modelled cycles: {profile.cycles} for the launch{bound}"


def describe_workgroup(profile: "Profile") -> str:
    sharing = counted(profile.resident_workgroups, "workgroup")
    return f"a workgroup takes {profile.workgroup_cycles} modelled cycles, with {sharing} on its compute unit"


def describe_doubt(profile: "Profile") -> str:
    return f"the model of {profile.arch} is unvalidated: no measurement has been set beside it"


def name_loop(loop: "Loop") -> str:
    return f"loop at {describe_place(loop.location)}"


def describe_place(location: Location) -> str:
    return f"{location.file.rpartition('/')[2]}:{location.line}"


def describe_loop(loop: "Loop") -> str:
    matrix = f", matrix unit {loop.matrix_share:.0%}" if loop.matrix_cycles else ""
    return f"{counted(loop.trips, 'trip')} of {loop.cycles:.0f} cycles{matrix}; bound: {loop.bound}"


def describe_shares(loop: "Loop") -> str:
    return ", ".join(f"{unit} {share:.0%}" for unit, share in loop.shares.items())


def line_rows(lines: list["Line"]) -> Iterator[tuple[str, str, str, str]]:
    least = _LEAST_SHARE * sum(line.cycles for line in lines)
    for line in lines:
        if line.cycles >= least:
            place = describe_place(line.location)
            yield f"{line.cycles:.0f}", place, _figures(line.instructions), _figures(line.stalls)


def _figures(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {figure:.0f}" for name, figure in figures.items() if round(figure))


def _table(lines: list["Line"]) -> Iterator[str]:
    rows = [LINE_COLUMNS, *line_rows(lines)]
    width = max(len(place) for _, place, _, _ in rows)
    for cycles, place, instructions, stalls in rows:
        heading = f"{cycles:>8}  {place:{width}}  "
        figures = " | ".join(filter(None, (instructions, stalls))) or "-"
        yield from textwrap.wrap(
            figures, _WIDTH, initial_indent=heading, subsequent_indent=" " * len(heading)
        )
