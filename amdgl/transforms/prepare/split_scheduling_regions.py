"""Keeps LLVM's instruction scheduler fast: its time is cubic in the waits of one scheduling region."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from amdgl.analysis.lds.synchronization import wait_of
from amdgl.dialects import rocdl
from amdgl.dialects.queries import walk
from amdgl.transforms.base import Pass, rewrite_each

MOST_WAITS = 32
_HINTS = (rocdl.SchedBarrierOp, rocdl.SchedGroupBarrierOp, rocdl.IglpOptOp)


class StartSchedulingRegion(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        rewriter.insert(rocdl.SchedBarrierOp("none"))


@dataclass(frozen=True)
class SplitSchedulingRegions(Pass):
    """Puts a `rocdl.sched.barrier` after every 32 waits for copies in a block with no scheduling hints."""

    name = "amdgl-split-scheduling-regions"

    def run(self, module: ModuleOp) -> None:
        waits = filter(wait_of, walk(module))
        for block in filter(None, dict.fromkeys(wait.parent for wait in waits)):
            firsts = list(filter(wait_of, block.ops))[MOST_WAITS::MOST_WAITS]
            if firsts and not any(isinstance(op, _HINTS) for op in block.ops):
                rewrite_each(firsts, StartSchedulingRegion())
