"""A wait counts groups, and so misses a copy that is in none. A wait for 0 groups is meant to cover it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from amdgl.analysis.lds.in_flight import UNCOMMITTED, CopiesInFlight
from amdgl.dialects import ttg
from amdgl.dialects.queries import ops_in
from amdgl.transforms.base import Pass, rewrite_each


class CloseOpenGroup(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        rewriter.insert(ttg.AsyncCommitGroupOp())


@dataclass(frozen=True)
class CommitBeforeWait(Pass):
    """Commits before each `ttg.async_wait {num = 0}` that an uncommitted copy may reach.

    Nothing is in flight after such a wait, so the new group changes what no later wait covers.
    """

    name = "amdgl-commit-before-wait"

    def run(self, module: ModuleOp) -> None:
        waits = {op for op in ops_in(module, ttg.AsyncWaitOp) if op.num == 0 and not op.operands}
        if not waits:
            return
        before = CopiesInFlight(module).before.items()
        in_open_group = {
            node.op for node, copies in before if any(copy.age == UNCOMMITTED for copy in copies)
        }
        rewrite_each(waits & in_open_group, CloseOpenGroup())
