"""`amdgl.reduce`: a small kernel in which the same step goes wrong."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Unpack

from xdsl.dialects.builtin import ModuleOp

from amdgl.compiler import Source
from amdgl.debugging.bisection import Culprit, Search, SearchOptions
from amdgl.debugging.shrinking import ops_of, shrink
from amdgl.diagnostics import AmdglError, SimulationError
from amdgl.dialects import print_module
from amdgl.progress import Progress
from amdgl.runtime.grid import Counts

_SPARE_OPS = 10_000


@dataclass(frozen=True)
class Reproducer:
    text: str = field(repr=False)
    """IR that takes the same grid, arguments and options as the kernel that it was made from."""
    ops: int
    original_ops: int
    culprit: Culprit
    """What `bisect` says of it."""


def reduce(
    source: Source,
    grid: Counts,
    *arguments: object,
    progress: Progress | None = None,
    **options: Unpack[SearchOptions],
) -> Reproducer:
    """Shrink a kernel for which `bisect` finds a culprit, with the same arguments."""
    search = Search.of(source, grid, arguments, options)
    if not (culprit := search.find(search.module)):
        raise AmdglError("there is nothing to reduce: the kernel gives one result at every step")
    # An edit may make a loop endless, or the result undefined, which would pass for the fault.
    _, longest = search.interpret(search.module)
    settings = replace(search.settings, limit=min(10 * longest + _SPARE_OPS, search.settings.limit))
    search = replace(search, settings=settings)
    with suppress(SimulationError):
        strict = replace(search, settings=replace(settings, strict=True))
        strict.interpret(search.module, is_reference=True)
        search = strict
    culprits = [culprit]

    def fails_alike(module: ModuleOp) -> bool:
        found = search.find(module, suspect=culprit.number)
        if not (found and found.is_like(culprit)):
            return False
        culprits.append(found)
        return True

    small = shrink(search.module, fails_alike, progress)
    return Reproducer(
        print_module(small, locations=False), len(ops_of(small)), len(ops_of(search.module)), culprits[-1]
    )
