"""Puts a barrier between LDS accesses that would otherwise race."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from amdgl.analysis.global_memory.order import WAVE_ONLY
from amdgl.analysis.lds.barriers import Barrier, plan_barriers
from amdgl.analysis.lds.effects import Access
from amdgl.dialects import ttg
from amdgl.dialects.attributes import UNIT
from amdgl.dialects.queries import location_of
from amdgl.transforms.base import Pass

REASON = "amdgl.reason"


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
        for op, barrier in plan.before.items():
            marks = {} if barrier.meetings else {WAVE_ONLY: UNIT}
            for _ in range(max(barrier.meetings, 1)):
                _insert(InsertPoint.before(op), op, {REASON: reason_for(barrier), **marks})
        for wait, reason in plan.after_waits.items():
            _insert(InsertPoint.after(wait), wait, {REASON: reason})


def _insert(point: InsertPoint, cause: Operation, attributes: dict[str, object]) -> None:
    Rewriter.insert_op(ttg.BarrierOp("local", location=cause.location, attributes=attributes), point)


def _describe(access: Access) -> str:
    scratch = "scratch " if access.is_scratch else ""
    location = location_of(access.op)
    return f"the {scratch}{access.kind.value} by {access.op.name}" + (f" at {location}" if location else "")


def reason_for(barrier: Barrier) -> str:
    return f"{_describe(barrier.earlier)} comes before {_describe(barrier.later)}"
