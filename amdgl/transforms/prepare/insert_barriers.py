"""Puts a barrier between LDS accesses that would otherwise race."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from amdgl.analysis.global_memory.effects import Access as GlobalAccess
from amdgl.analysis.global_memory.order import WAVE_ONLY, Ordering
from amdgl.analysis.lds.barriers import Barrier, BarrierPlan, plan_barriers
from amdgl.analysis.lds.effects import Access
from amdgl.dialects import ttg
from amdgl.dialects.attributes import UNIT
from amdgl.dialects.queries import location_of
from amdgl.transforms.base import Pass, rewrite_each

REASON = "amdgl.reason"


@dataclass
class PlaceBarriers(RewritePattern):
    plan: BarrierPlan

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if barrier := self.plan.before.get(op):
            marks = {} if barrier.meetings else {WAVE_ONLY: UNIT}
            for _ in range(max(barrier.meetings, 1)):
                rewriter.insert(ttg.BarrierOp("local", attributes={REASON: reason_for(barrier), **marks}))
        if reason := self.plan.after_waits.get(op):
            rewriter.insert(ttg.BarrierOp("local", attributes={REASON: reason}), InsertPoint.after(op))


@dataclass(frozen=True)
class InsertBarriers(Pass):
    """Inserts `ttg.barrier local` where one wave may touch LDS bytes that another has touched.

    Accesses are compared by their real addresses, so this runs after `allocate-shared-memory`. No barrier is
    added where an mbarrier orders the two, and no wait is ever added. Where each byte stays with one wave,
    the barrier is left out, or marked `amdgl.wave_only`: the wave then only finishes its own LDS
    instructions. `amdgl.reason` names the two accesses.
    """

    name = "insert-barriers"

    def run(self, module: ModuleOp) -> None:
        plan = plan_barriers(module)
        rewrite_each({*plan.before, *plan.after_waits}, PlaceBarriers(plan))


def _describe(access: Access | GlobalAccess) -> str:
    memory = "global " if isinstance(access, GlobalAccess) else "scratch " if access.is_scratch else ""
    location = location_of(access.op)
    return f"the {memory}{access.kind.value} by {access.op.name}" + (f" at {location}" if location else "")


def reason_for(barrier: Barrier | Ordering) -> str:
    return f"{_describe(barrier.earlier)} comes before {_describe(barrier.later)}"
