"""Loop-invariant code motion."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from amdgl.dialects import arith, scf
from amdgl.dialects.queries import constant_of, is_pure
from amdgl.transforms.base import Pass

_DIVISIONS = (
    *(arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp),
    *(arith.CeilDivSIOp, arith.CeilDivUIOp, arith.FloorDivSIOp),
)


@dataclass(frozen=True)
class HoistInvariants(Pass):
    """Moves out of each loop the pure ops whose operands come from outside it."""

    name = "triton-licm"

    def run(self, module: ModuleOp) -> None:
        loops = [op for op in module.walk() if isinstance(op, scf.LOOPS)]
        for loop in reversed(loops):  # Inner loops first, so that an op can leave several.
            for op in [op for region in loop.regions for op in region.block.ops]:
                if may_run_early(op) and not any(loop.is_ancestor(each.owner) for each in op.operands):
                    op.detach()
                    Rewriter.insert_op(op, InsertPoint.before(loop))


def may_run_early(op: Operation) -> bool:
    """A loop of no trips must not come to divide by zero."""
    if isinstance(op, _DIVISIONS) and constant_of(op.rhs) in (None, 0, -1):
        return False
    return is_pure(op) and not op.regions and op.next_op is not None
