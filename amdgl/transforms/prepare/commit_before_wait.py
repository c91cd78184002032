"""A wait counts groups, and so misses a copy that is in none. A wait for 0 groups is meant to cover it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from amdgl.analysis.lds.copy_history import CopyHistory, async_counter
from amdgl.dialects import ttg
from amdgl.transforms.base import Pass
from amdgl.transforms.editing import insert_before


@dataclass(frozen=True)
class CommitBeforeWait(Pass):
    """Commits before each `ttg.async_wait {num = 0}` that an uncommitted copy may reach.

    Nothing is in flight after such a wait, so the new group changes what no later wait covers.
    """

    name = "amdgl-commit-before-wait"

    def run(self, module: ModuleOp) -> None:
        for wait in CopyHistory(module, async_counter(module)).waits_after_open_group():
            insert_before(wait, ttg.AsyncCommitGroupOp())
