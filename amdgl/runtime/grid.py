"""Checks the grid of a launch, and the programs that a caller picks from it."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from amdgl.diagnostics import SimulationError

Ids = tuple[int, int, int]
Counts = int | Sequence[int]
"""A grid or a program's ids, as a caller writes them."""

_MAX_GRID = (2**31 - 1, 65535, 65535)


def _read_counts(counts: Any) -> list[int]:
    """One to three whole numbers that are not negative, or else none."""
    try:
        numbers = [operator.index(count) for count in (counts if np.iterable(counts) else [counts])]
    except TypeError:
        return []
    return numbers if 1 <= len(numbers) <= 3 and min(numbers) >= 0 else []


def read_grid(grid: Counts) -> Ids:
    if not (counts := _read_counts(grid)):
        raise SimulationError(f"the grid must be one to three counts of programs; got {grid!r}")
    if any(map(operator.gt, counts, _MAX_GRID)):
        raise SimulationError(f"the grid {tuple(counts)} exceeds the largest, {_MAX_GRID}")
    count_x, count_y, count_z = [*counts, 1, 1][:3]
    return count_x, count_y, count_z


def read_program(program: Counts, grid: Ids) -> Ids:
    ids = _read_counts(program)
    id_x, id_y, id_z = [*ids, 0, 0, 0][:3]
    if not ids or any(map(operator.ge, (id_x, id_y, id_z), grid)):
        raise SimulationError(f"the grid {grid} has no program {program!r}")
    return id_x, id_y, id_z


def number_programs(programs: Iterable[Counts] | None, grid: Ids) -> Sequence[int]:
    """The places in the grid, x fastest, of those programs or of all."""
    if programs is None:
        return range(math.prod(grid))
    if not np.iterable(programs):
        raise SimulationError(f"programs must be a list of program ids; got {programs!r}")
    chosen = (read_program(program, grid) for program in programs)
    return sorted({id_x + grid[0] * (id_y + grid[1] * id_z) for id_x, id_y, id_z in chosen})
