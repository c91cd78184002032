"""Puts a barrier between LDS accesses that would otherwise race."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from amdgl.analysis.global_memory.effects import Access as GlobalAccess
from amdgl.analysis.global_memory.order import WAVE_ONLY, Ordering
from amdgl.analysis.lds.barriers import Barrier, BarrierPlan, plan_barriers
from amdgl.analysis.lds.effects import Access
from amdgl.analysis.lds.synchronization import is_barrier, is_wait
from amdgl.dialects import ttg
from amdgl.dialects.attributes import UNIT
from amdgl.dialects.queries import location_of
from amdgl.transforms.base import Pass, rewrite_each

REASON = "amdgl.reason"


@dataclass
class AwaitOneStageEarlier(RewritePattern):
    """In a ping-pong schedule, repeat a wait before the barrier that starts its stage.

    The waves that run behind have then waited too when the others read, with no barrier to shift the stages.
    """

    plan: BarrierPlan

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        wait = next(filter(is_wait, _earlier_ops(op)), None)
        if not isinstance(wait, ttg.AsyncWaitOp) or wait not in self.plan.after_waits:
            return
        for earlier in _earlier_ops(wait):
            if is_wait(earlier) or any(token.owner is earlier for token in wait.operands):
                return
            if is_barrier(earlier):
                rewriter.insert(wait.clone(), InsertPoint.before(earlier))
                return


def _earlier_ops(op: Operation) -> Iterator[Operation]:
    earlier = op.prev_op
    while earlier is not None:
        yield earlier
        earlier = earlier.prev_op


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
    added where an mbarrier orders the two, and no missing wait is added. Where each byte stays with one wave,
    the barrier is left out, or marked `amdgl.wave_only`: the wave then only finishes its own LDS
    instructions. `amdgl.reason` names the two accesses. In a ping-pong schedule, a wait is repeated one stage
    earlier if that may save a barrier.
    """

    name = "insert-barriers"

    def run(self, module: ModuleOp) -> None:
        plan = plan_barriers(module)
        after_copies = [op for op, barrier in plan.before.items() if barrier.earlier.queue is not None]
        if plan.after_waits and rewrite_each(after_copies, AwaitOneStageEarlier(plan)):
            plan = plan_barriers(module)
        rewrite_each({*plan.before, *plan.after_waits}, PlaceBarriers(plan))


def _describe(access: Access | GlobalAccess) -> str:
    memory = "global " if isinstance(access, GlobalAccess) else "scratch " if access.is_scratch else ""
    location = location_of(access.op)
    return f"the {memory}{access.kind.value} by {access.op.name}" + (f" at {location}" if location else "")


def reason_for(barrier: Barrier | Ordering) -> str:
    return f"{_describe(barrier.earlier)} comes before {_describe(barrier.later)}"
