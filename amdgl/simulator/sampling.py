"""Times a launch from a few of its programs, for callers that want no results."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from amdgl.diagnostics import HazardError
from amdgl.runtime.grid import read_grid
from amdgl.runtime.kernel import Kernel
from amdgl.simulator.launch import simulate
from amdgl.simulator.timing import Profile


def sample_profile(kernel: Kernel, grid: int | Sequence[int], *arguments: Any, **settings: Any) -> Profile:
    """The first and the last program run, unchecked, on copies of the arrays. `settings` are `simulate`'s."""

    def profile_of(programs: list[list[int]] | None) -> Profile:
        options = {"check": False, "output": None, **settings, "timing": True, "programs": programs}
        profile = simulate(kernel, grid, *deepcopy(arguments), **options).profile
        assert profile
        return profile

    counts = read_grid(grid)
    try:
        return profile_of([[0], [count - 1 for count in counts]] if all(counts) else None)
    except HazardError as hazard:
        if hazard.kind != "deadlock":
            raise
    return profile_of(None)  # Its programs wait for each other.
