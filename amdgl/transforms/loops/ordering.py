"""Puts the ops of a loop's body in a new order, and marks the regions that no instruction may leave."""

from collections.abc import Iterable

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from amdgl.analysis.loop_schedule import LoopBody
from amdgl.dialects import rocdl, scf
from amdgl.dialects.attributes import to_attribute
from amdgl.transforms.editing import move
from amdgl.transforms.loops.warp_pipeline import BORDER
from amdgl.transforms.prepare.convert_warp_pipeline import PRIORITY


class Order:
    """Each op that is placed goes to the end of the body, after those that it needs."""

    def __init__(self, loop: scf.ForOp, rewriter: PatternRewriter) -> None:
        self.body, self.rewriter = LoopBody(loop), rewriter
        self.waiting = dict.fromkeys(self.body.ops)

    def place(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if op in self.waiting:
                del self.waiting[op]
                self.place(self.body.makers(self.body.inputs(op)))
                move(self.rewriter, op, InsertPoint.before(self.body.loop.yield_op))

    def place_all_but(self, ops: Iterable[Operation]) -> None:
        """Nor what depends on them."""
        late = set(ops)
        for op in list(self.waiting):
            if op in late or not late.isdisjoint(self.body.makers(self.body.inputs(op))):
                late.add(op)
            else:
                self.place([op])

    def end_region(self, stage: str | None = None, priority: int = 0) -> Operation:
        """With a name, the region is a stage of a warp pipeline."""
        border = rocdl.SchedBarrierOp("none")
        if stage:
            border.attributes |= {BORDER: StringAttr(stage), PRIORITY: to_attribute(priority)}
        return self.rewriter.insert(border, InsertPoint.before(self.body.loop.yield_op))
