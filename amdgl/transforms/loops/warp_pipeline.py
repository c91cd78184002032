"""Outlines the stages of a warp pipeline. A front end marks the end of each with a *border* op."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import is_side_effect_free

from amdgl.dialects import scf
from amdgl.dialects.attributes import UNIT
from amdgl.dialects.queries import error
from amdgl.transforms.base import Pass
from amdgl.transforms.prepare.convert_warp_pipeline import (
    PIPELINED_LOOP,
    PRIORITY,
    STAGE,
    stands_between_stages,
)

BORDER = "triton.warp_pipeline.border"


@dataclass(frozen=True)
class WarpPipeline(Pass):
    """Wraps the ops before each border in an `scf.execute_region` that carries the stage's name and priority.

    A border is a `rocdl.sched.barrier` with the attribute `triton.warp_pipeline.border`. Waits and barriers
    stay between the stages.
    """

    name = "tritonamdgpu-warp-pipeline"

    def run(self, module: ModuleOp) -> None:
        blocks = dict.fromkeys(op.parent for op in module.walk() if BORDER in op.attributes)
        for block in filter(None, blocks):
            loop = block.parent_op() if isinstance(block.parent_op(), scf.ForOp) else None
            stages = _split(list(block.ops)[:-1] if loop else _unrolled_pipeline(block))
            if len(stages) < 2:
                raise error(stages[0][0], "a warp pipeline needs at least two stages")
            for stage in stages:
                _outline(stage)
            if loop is not None:
                loop.attributes[PIPELINED_LOOP] = UNIT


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
        if not _stays_outside(op):
            stages[-1].append(op)
        elif isinstance(op, scf.LOOPS):
            raise error(op, "a loop cannot stand inside a warp pipeline; unroll it")
        elif not all(is_side_effect_free(each) and not _feeds(each, op) for each in stages[-1]):
            raise error(op, f"'{op.name}' cannot stand inside a stage of a warp pipeline; put it between two")
        elif stages[-1]:
            # Arithmetic that was written before the wait moves into the next stage.
            op.detach()
            Rewriter.insert_op(op, InsertPoint.before(stages[-1][0]))
        if BORDER in op.attributes:
            stages.append([])
    return [stage for stage in stages if stage]


def _outline(ops: list[Operation]) -> None:
    last, body = ops[-1], Block()
    point = InsertPoint.after(last)
    for op in ops:
        op.detach()
        body.add_op(op)
    results = [result for op in ops for result in op.results]
    escaping = [each for each in results if not all(body.is_ancestor(use.operation) for use in each.uses)]
    stage = scf.ExecuteRegionOp(
        [each.type for each in escaping], body, no_inline=True, location=last.location
    )
    for inner, outer in zip(escaping, stage.results):
        inner.replace_uses_with_if(outer, lambda use: not body.is_ancestor(use.operation))
    body.add_op(scf.YieldOp(escaping, location=last.location))
    Rewriter.insert_op(stage, point)

    stage.attributes[STAGE] = last.attributes.get(BORDER, StringAttr("last"))
    if BORDER in last.attributes:
        if PRIORITY in last.attributes:
            stage.attributes[PRIORITY] = last.attributes[PRIORITY]
        Rewriter.erase_op(last)
