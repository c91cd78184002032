"""Software pipelining: gives a scheduled loop its buffers, then overlaps its iterations."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import Flow
from amdgl.analysis.global_memory.aliasing import Aliasing
from amdgl.analysis.loop_schedule import LAST_STAGE, LoopBody
from amdgl.dialects import scf
from amdgl.dialects.queries import target_of
from amdgl.transforms.base import Pass, rewrite
from amdgl.transforms.loops.expander import expand
from amdgl.transforms.loops.schedule import Schedule
from amdgl.transforms.loops.staging import stage_loads
from amdgl.transforms.loops.stores import defer_stores


@dataclass
class PipelineScheduledLoop(RewritePattern):
    module: ModuleOp
    use_async_copy: bool | None

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        if LAST_STAGE not in loop.attributes:
            return
        schedule = Schedule.take_from(loop, rewriter)
        start: Operation = loop
        if schedule.overlaps:
            by_default = target_of(loop).pipelines_with_async_copy
            use_async_copy = by_default if self.use_async_copy is None else self.use_async_copy
            stage_loads(schedule, AxisAnalysis(self.module), use_async_copy)
            start, loop = expand(schedule)
        defer_stores(rewriter, LoopBody(loop), start, Aliasing(Flow(self.module)))


@dataclass(frozen=True)
class PipelineLoops(Pass):
    """Pipelines the loops that `tritonamdgpu-schedule-loops` marked. A dot's operands go through rings of
    LDS buffers: by TDM from descriptors, by async copies where `use_async_copy` is set and the target can do
    the copy, and otherwise through registers. A descriptor store is awaited when its buffer is reused."""

    name = "tritonamdgpu-pipeline"

    use_async_copy: bool | None = None
    """By default, what suits the target."""

    def run(self, module: ModuleOp) -> None:
        rewrite(module, PipelineScheduledLoop(module, self.use_async_copy), repeat=False)
