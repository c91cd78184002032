"""Ping-pong for a loop in which vector work lies between two dots, as attention's softmax does.

One wave of a SIMD does that work while the other multiplies. The second dot of a trip and the first of the
next make one stage, so there is no barrier at the end of the body:

    first dots | wait | vector work | copies, second dots

Where waves run a stage apart, two barriers must part a write from a read. So a trip awaits the next one's
copies, and starts its own only after the vector work. That takes three buffers or more.
"""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.dot_loop import DotLoop, Role
from amdgl.analysis.plans.dot_steps import PING_PONG
from amdgl.diagnostics import remark
from amdgl.dialects import scf
from amdgl.dialects.attributes import UNIT
from amdgl.dialects.loop_hints import UNPACKED_F32
from amdgl.dialects.queries import location_of
from amdgl.transforms.editing import add_carried, place_before
from amdgl.transforms.loops.ordering import Order
from amdgl.transforms.prepare.convert_warp_pipeline import RUNS_ON


def can_stagger_chain(found: DotLoop) -> bool:
    has_spare_buffers = not found.ops(Role.STORE) and not found.awaits_newest_copies
    return bool(found.fed_dots) and found.can_stagger and has_spare_buffers


def _await_a_trip_early(wait: Operation, loop: scf.ForOp, rewriter: PatternRewriter) -> None:
    initial: dict[SSAValue, SSAValue] = dict(zip(loop.iter_args, loop.init_args))
    first = place_before(rewriter, loop, wait.clone(initial))
    rewriter.replace_all_uses_with(wait.results[0], add_carried(loop, first))
    wait.operands = [loop.yielded_for(token) for token in wait.operands]
    loop.yield_op.operands = [*loop.yield_op.operands, wait.results[0]]


@dataclass
class StaggerChain(RewritePattern):
    loops: dict[scf.ForOp, DotLoop]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        found = self.loops[loop]
        remark(f"this loop's dot_schedule is {PING_PONG}", location_of(loop), is_routine=True)
        waits, later = found.ops(Role.WAIT), found.fed_dots
        for wait in waits:
            _await_a_trip_early(wait, loop, rewriter)
        loop.attributes[UNPACKED_F32] = UNIT
        order = Order(loop, rewriter)
        order.place(dot for dot in found.dots if dot not in later)
        order.end_region("multiply", priority=1)
        order.place(waits)
        reads = [
            op for op in found.ops(Role.READ) if any(use.operation in later for use in op.results[0].uses)
        ]
        order.place_all_but([*later, *found.ops(Role.COPY), *reads])
        order.end_region("vector", priority=0)
        order.place(list(order.waiting))
        order.end_region("multiply", priority=1).attributes[RUNS_ON] = UNIT
