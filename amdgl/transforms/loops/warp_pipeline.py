"""Outlines the stages of a warp pipeline. A front end marks the end of each with a *border* op."""

from collections.abc import Container
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import is_side_effect_free

from amdgl.dialects import scf
from amdgl.dialects.attributes import UNIT
from amdgl.dialects.queries import ancestors, error, walk
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.editing import move
from amdgl.transforms.prepare.convert_warp_pipeline import (
    PIPELINED_LOOP,
    PRIORITY,
    RUNS_ON,
    STAGE,
    stands_between_stages,
)

BORDER = "triton.warp_pipeline.border"


@dataclass
class OutlineStage(RewritePattern):
    """Matches a stage's last op. The stage takes that op's place, so arithmetic moves past a wait in it."""

    stages: dict[Operation, list[Operation]]

    def match_and_rewrite(self, last: Operation, rewriter: PatternRewriter, /) -> None:
        ops = {op: None for op in self.stages[last] if not _stays_outside(op)}
        results = [result for op in ops for result in op.results]
        escaping = [each for each in results if not all(_is_in(use.operation, ops) for use in each.uses)]
        body = Block()
        stage = scf.ExecuteRegionOp([each.type for each in escaping], body, no_inline=True)
        rewriter.insert(stage, InsertPoint.after(last))
        for inner, outer in zip(escaping, stage.results):
            rewriter.replace_uses_with_if(inner, outer, lambda use: not _is_in(use.operation, ops))
        for op in ops:
            move(rewriter, op, InsertPoint.at_end(body))
        rewriter.insert(scf.YieldOp(escaping), InsertPoint.at_end(body))

        stage.attributes[STAGE] = last.attributes.get(BORDER, StringAttr("last"))
        if BORDER in last.attributes:
            stage.attributes |= {
                key: last.attributes[key] for key in (PRIORITY, RUNS_ON) if key in last.attributes
            }
            rewriter.erase(last)
        if isinstance(loop := stage.parent_op(), scf.ForOp):
            loop.attributes[PIPELINED_LOOP] = UNIT
            rewriter.notify_op_modified(loop)


def _is_in(op: Operation, stage: Container[Operation]) -> bool:
    return any(each in stage for each in ancestors(op))


@dataclass(frozen=True)
class WarpPipeline(Pass):
    """Wraps the ops before each border in an `scf.execute_region` that carries the stage's name and priority.

    A border is a `rocdl.sched.barrier` with the attribute `triton.warp_pipeline.border`. Waits and barriers
    stay between the stages.
    """

    name = "tritonamdgpu-warp-pipeline"

    def run(self, module: ModuleOp) -> None:
        blocks = dict.fromkeys(op.parent for op in walk(module) if BORDER in op.attributes)
        for block in filter(None, blocks):
            is_loop = isinstance(block.parent_op(), scf.ForOp)
            stages = _split(list(block.ops)[:-1] if is_loop else _unrolled_pipeline(block))
            if len(stages) < 2:
                raise error(stages[0][0], "a warp pipeline needs at least two stages")
            by_last_op = {stage[-1]: stage for stage in stages}
            rewrite_each(by_last_op, OutlineStage(by_last_op))


def _unrolled_pipeline(block: Block) -> list[Operation]:
    """The ops up to the last border. The first stage reaches back to the nearest loop, wait or barrier."""
    ops = list(block.ops)
    borders = [index for index, op in enumerate(ops) if BORDER in op.attributes]
    outside = [index for index, op in enumerate(ops[: borders[0]]) if _stays_outside(op)]
    return ops[max(outside, default=-1) + 1 : borders[-1] + 1]


def _stays_outside(op: Operation) -> bool:
    return stands_between_stages(op) or isinstance(op, scf.LOOPS)


def _feeds(op: Operation, user: Operation) -> bool:
    return any(operand.owner is op for operand in user.operands)


def _split(ops: list[Operation]) -> list[list[Operation]]:
    stages: list[list[Operation]] = [[]]
    for op in ops:
        if isinstance(op, scf.LOOPS):
            raise error(op, "a loop cannot stand inside a warp pipeline; unroll it")
        if _stays_outside(op):
            earlier = [each for each in stages[-1] if not _stays_outside(each)]
            if not all(is_side_effect_free(each) and not _feeds(each, op) for each in earlier):
                raise error(
                    op, f"'{op.name}' cannot stand inside a stage of a warp pipeline; put it between two"
                )
        if stages[-1] or not _stays_outside(op):
            stages[-1].append(op)
        if BORDER in op.attributes:
            stages.append([])
    return [stage for stage in stages if stage]
