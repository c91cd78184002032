"""Keeps a program's global accesses in source order, whichever waves make them."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from amdgl.analysis.global_memory.conflicts import Scope
from amdgl.analysis.global_memory.order import CLUSTER_WIDE, WAVE_ONLY, Ordering, plan_global_order
from amdgl.dialects import ttg
from amdgl.dialects.attributes import UNIT
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.prepare.insert_barriers import REASON, reason_for

_MARKS = {Scope.WAVE: {WAVE_ONLY: UNIT}, Scope.WORKGROUP: {}, Scope.CLUSTER: {CLUSTER_WIDE: UNIT}}


@dataclass
class InsertPlannedBarrier(RewritePattern):
    plan: dict[Operation, Ordering]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        ordering = self.plan[op]
        for _ in range(ordering.meetings):
            attributes = {REASON: reason_for(ordering), **_MARKS[ordering.scope]}
            rewriter.insert(ttg.BarrierOp("global_read|global_write", attributes=attributes))


@dataclass(frozen=True)
class OrderGlobalMemory(Pass):
    """Inserts `ttg.barrier global_read|global_write` where one wave may touch global memory that another has
    touched, and either writes.

    It runs after `insert-barriers`, to reuse the barriers for LDS: before such a one it puts a barrier marked
    `amdgl.wave_only`, at which each wave only finishes its own accesses. `amdgl.reason` names the two
    accesses.
    """

    name = "amdgl-order-global-memory"

    def run(self, module: ModuleOp) -> None:
        plan = plan_global_order(module)
        rewrite_each(plan, InsertPlannedBarrier(plan))
