"""Removes what no side effect depends on: ops, blocks, and the values that loops and branches carry.

Everything starts dead and is marked from the side effects backward, so a loop-carried value that feeds only
itself is found too.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from amdgl.analysis.carried import Carried, carried_values
from amdgl.analysis.flow import reachable
from amdgl.dialects.queries import may_write
from amdgl.transforms.base import rewrite_each
from amdgl.transforms.editing import EraseDeadOp, drop_carried


@dataclass
class DropDeadCarriedValues(RewritePattern):
    dead: dict[Operation, list[Carried]]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if self.dead[op]:
            drop_carried(op, self.dead[op])
            rewriter.notify_op_modified(op)


class EraseUnreachableBlocks(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for region in op.regions:
            reached = reachable(
                list(region.blocks)[:1], lambda block: block.last_op.successors if block.last_op else ()
            )
            for block in [block for block in region.blocks if block not in reached]:
                for dead in reversed(list(block.ops)):
                    rewriter.erase(dead, safe_erase=False)
                region.erase_block(block, safe_erase=False)
                rewriter.notify_op_modified(op)


def remove_dead_code(root: Operation) -> None:
    ops = list(_reachable_ops(root))
    carried = {op: carried_values(op) for op in ops if op.regions}
    place_of = {value: place for places in carried.values() for place in places for value in place.values}
    handed_on = {use for place in place_of.values() for use in place.uses}

    def needed_by(each: Operation | Block | SSAValue) -> Iterator[Operation | Block | SSAValue]:
        if isinstance(each, SSAValue):
            yield each.owner
            if place := place_of.get(each):
                yield from (*place.values, *(op.operands[index] for op, index in place.uses))
            return
        if parent := each.parent_op():
            yield parent
        if isinstance(each, Operation):
            yield from (block.last_op for region in each.regions for block in region.blocks if block.last_op)
            yield from (value for index, value in enumerate(each.operands) if (each, index) not in handed_on)

    roots: list[Operation | Block | SSAValue] = [op for op in ops if may_write(op)]
    live = reachable(roots, needed_by)
    rewrite_each([op for op in reversed(ops[1:]) if op not in live], EraseDeadOp())
    dead = {op: [each for each in places if each.values[0] not in live] for op, places in carried.items()}
    rewrite_each(dead, DropDeadCarriedValues(dead))


def _reachable_ops(op: Operation) -> Iterator[Operation]:
    """The op and all inside it, after erasing the blocks that no jump leads to."""
    yield op
    if any(region.first_block is not region.last_block for region in op.regions):
        rewrite_each([op], EraseUnreachableBlocks())
    for region in op.regions:
        for block in region.blocks:
            for inner in block.ops:
                yield from _reachable_ops(inner) if inner.regions else (inner,)
