"""Marks each op of a loop with its stage. Only `tritonamdgpu-pipeline` reads the marks."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import Flow
from amdgl.analysis.global_memory.conflicts import Conflicts
from amdgl.analysis.loop_schedule import LAST_STAGE, STAGE, LoopBody, assign_stages, check_stages
from amdgl.diagnostics import remark
from amdgl.dialects import scf, tt
from amdgl.dialects.attributes import to_attribute
from amdgl.dialects.loop_hints import DEFAULT_STAGES, NUM_STAGES, WARP_SPECIALIZE
from amdgl.dialects.queries import attribute_of, location_of, ops_in
from amdgl.transforms.base import Pass, rewrite_each


@dataclass
class MarkStages(RewritePattern):
    num_stages: int
    max_stages: int | None
    axis: AxisAnalysis
    conflicts: Conflicts

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        if loop.attributes.pop(LAST_STAGE, None) is not None:
            rewriter.notify_op_modified(loop)
        if WARP_SPECIALIZE in loop.attributes:
            remark("warp_specialize has no effect on a loop; Gluon has gl.warp_specialize", location_of(loop))
        asked = check_stages(loop, attribute_of(loop, NUM_STAGES, self.num_stages))
        last = min(asked, self.max_stages or asked) - 1
        body = LoopBody(loop)
        if last < 1 or not body.is_pipelinable:
            return
        stages = assign_stages(body, last, self.axis, self.conflicts)
        if stages or any(isinstance(op, tt.DescriptorStore) for op in body.ops):
            loop.attributes[LAST_STAGE] = to_attribute(last)
            for op in body.ops:
                op.attributes[STAGE] = to_attribute(stages.get(op, last))
            rewriter.notify_op_modified(loop)


@dataclass(frozen=True)
class ScheduleLoops(Pass):
    """Chooses the loads that an innermost loop starts up to `num_stages - 1` iterations early: those that
    dots multiply and those that give their addresses. `tt.num_stages` on a loop overrides the option, and
    takes in all its loads of tensors. Each op gets a `loop.stage`, and the loop `tt.scheduled_max_stage`."""

    name = "tritonamdgpu-schedule-loops"

    num_stages: int = DEFAULT_STAGES
    max_stages: int | None = None
    """A bound on every loop, even one with `tt.num_stages`."""

    def run(self, module: ModuleOp) -> None:
        if loops := ops_in(module, scf.ForOp):
            axis = AxisAnalysis(module)
            rewrite_each(
                loops, MarkStages(self.num_stages, self.max_stages, axis, Conflicts(Flow(module), axis))
            )
