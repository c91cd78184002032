"""Runs the stages of a warp pipeline out of step: half of the waves are always one stage behind.

Each stage ends at a barrier. The later half takes one more barrier before the pipeline and the earlier half
one more after it, so on each SIMD one wave can compute while the other moves data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from amdgl.analysis.lds.effects import LdsEffects
from amdgl.analysis.lds.synchronization import is_barrier, is_wait
from amdgl.dialects import amdg, arith, gpu, rocdl, scf, ttg
from amdgl.dialects.queries import attribute_of, error, walk, warp_size_of
from amdgl.dialects.rewriting import inline_region
from amdgl.transforms.base import Pass, rewrite_each

STAGE = "triton.warp_pipeline.stage"
PRIORITY = "triton.warp_pipeline.priority"
PIPELINED_LOOP = "triton.warp_pipeline.pipelined_for"
RUNS_ON = "amdgl.warp_pipeline.runs_on"
"""Marks the last stage of a loop, if it and the next trip's first are one."""
SIMDS = 4


def stands_between_stages(op: Operation) -> bool:
    return is_wait(op) or isinstance(op, ttg.BarrierOp | gpu.BarrierOp)


@dataclass(frozen=True)
class ConvertWarpPipeline(Pass):
    """Turns the stages that `tritonamdgpu-warp-pipeline` outlines into barriers and priorities.

    It takes loops of stages, and runs of stages outside a loop. `insert-barriers` later adds a barrier where
    data passes between the two halves with too few in between.
    """

    name = "convert-warp-pipeline"

    def run(self, module: ModuleOp) -> None:
        stages = [op for op in walk(module) if STAGE in op.attributes]
        pipelines: dict[Operation, list[Operation]] = {}
        for block in filter(None, dict.fromkeys(stage.parent for stage in stages)):
            loop = block.parent_op()
            if loop is not None and PIPELINED_LOOP in loop.attributes:
                pipelines[loop] = _loop_stages(loop, block)
            else:
                pipelines |= {run[0]: run for run in _runs_of_stages(block)}
        rewrite_each(pipelines, StaggerStages(pipelines, LdsEffects(module)))
        rewrite_each((stage for run in pipelines.values() for stage in run), InlineStage())


def _loop_stages(loop: Operation, body: Block) -> list[Operation]:
    for op in body.ops:
        if STAGE not in op.attributes and not (stands_between_stages(op) or isinstance(op, scf.YieldOp)):
            raise error(op, f"'{op.name}' stands between the stages of a warp pipeline; move it into one")
    stages = [op for op in body.ops if STAGE in op.attributes]
    if len(stages) < 2:
        raise error(loop, "a warp pipeline needs at least two stages")
    return stages


def _runs_of_stages(block: Block) -> Iterator[list[Operation]]:
    run: list[Operation] = []
    for op in block.ops:
        if STAGE in op.attributes:
            run.append(op)
        elif run and not stands_between_stages(op):
            if len(run) > 1:
                yield run
            run = []


@dataclass
class StaggerStages(RewritePattern):
    pipelines: dict[Operation, list[Operation]]
    """The stages of each, by its loop or else by its first stage."""
    effects: LdsEffects

    def match_and_rewrite(self, first: Operation, rewriter: PatternRewriter, /) -> None:
        stages = self.pipelines[first]
        is_loop, has_priorities = first is not stages[0], any(PRIORITY in each.attributes for each in stages)

        def priority(level: int) -> list[Operation]:
            return [rocdl.SetPrioOp(level)] if has_priorities else []

        def insert(ops: Sequence[Operation], point: InsertPoint, cause: Operation) -> None:
            for op in ops:
                op.location = cause.location
            rewriter.insert(ops, point)

        first.attributes.pop(PIPELINED_LOOP, None)
        last = first if is_loop else stages[-1]
        thread, half = rocdl.ThreadIdXOp(), arith.ConstantOp(SIMDS * warp_size_of(first), i32)
        is_early, is_late = arith.CmpIOp("ult", thread, half), arith.CmpIOp("uge", thread, half)
        stagger = [ttg.BarrierOp("local"), thread, half, is_early, is_late, amdg.CondBarrierOp(is_late)]
        insert([*stagger, *priority(attribute_of(stages[0], PRIORITY, 0))], InsertPoint.before(first), first)
        insert([*priority(0), amdg.CondBarrierOp(is_early)], InsertPoint.after(last), last)

        for stage, following in zip(stages, stages[1:] + stages[:1] if is_loop else stages[1:]):
            if RUNS_ON in stage.attributes:
                continue
            # The barrier between trips goes at the bottom of the loop, unless it must follow a wait on top.
            starts_with_wait = following is stages[0] and following.prev_op is not None
            end = _end_of_gap(stage) if following is stages[0] and not starts_with_wait else following
            boundary = [*priority(attribute_of(following, PRIORITY, 0)), rocdl.SchedBarrierOp("none")]
            if not is_barrier(end.prev_op):
                uses_lds = any(access.queue is None for op in stage.walk() for access in self.effects[op])
                follows_wait = end.prev_op is not stage
                boundary += [ttg.BarrierOp("local") if uses_lds or follows_wait else rocdl.SBarrierOp()]
                boundary += [rocdl.SchedBarrierOp("none")]
            if stage.next_op is not end:
                insert([rocdl.SchedBarrierOp("none")], InsertPoint.after(stage), stage)
            insert(boundary, InsertPoint.before(end), following)


def _end_of_gap(stage: Operation) -> Operation:
    """The first op after a stage that is neither a wait nor a barrier."""
    op = stage.next_op
    while op is not None and stands_between_stages(op):
        op = op.next_op
    assert op is not None
    return op


class InlineStage(RewritePattern):
    def match_and_rewrite(self, stage: Operation, rewriter: PatternRewriter, /) -> None:
        if len(stage.regions[0].blocks) != 1:
            raise error(stage, "a stage of a warp pipeline must be one block; use scf inside it")
        rewriter.replace(stage, [], inline_region(rewriter, stage.regions[0], InsertPoint.before(stage)))
