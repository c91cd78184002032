"""Loop-invariant code motion."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from amdgl.dialects import arith, scf
from amdgl.dialects.loop_hints import disables_licm
from amdgl.dialects.queries import constant_of, is_pure, walk
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.editing import move


class HoistOutOfLoop(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: scf.ForOp | scf.WhileOp, rewriter: PatternRewriter, /) -> None:
        if disables_licm(loop):
            return
        for op in [op for region in loop.regions for op in region.block.ops]:
            if may_run_early(op) and not any(loop.is_ancestor(each.owner) for each in op.operands):
                move(rewriter, op, InsertPoint.before(loop))


@dataclass(frozen=True)
class HoistInvariants(Pass):
    """Moves out of each loop the pure ops whose operands come from outside it, unless the loop's
    `llvm.loop_annotation` disables that."""

    name = "triton-licm"

    def run(self, module: ModuleOp) -> None:
        # Inner loops first, so that an op can leave several.
        rewrite_each(reversed(walk(module)), HoistOutOfLoop())


def may_run_early(op: Operation) -> bool:
    """A loop of no trips must not come to divide by zero."""
    if isinstance(op, arith.IntegerBinaryOp) and op.algebra.divides and constant_of(op.rhs) in (None, 0, -1):
        return False
    return is_pure(op) and not op.regions and op.next_op is not None
