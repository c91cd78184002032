"""Removes what no side effect depends on: ops, blocks, and the values that loops and branches carry.

Everything starts dead and is marked from the side effects backward, so a loop-carried value that feeds only
itself is found too.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from amdgl.analysis.carried import Carried, carried_values
from amdgl.analysis.flow import reachable
from amdgl.dialects.op import Op
from amdgl.dialects.queries import may_write, walk
from amdgl.transforms.base import rewrite_each
from amdgl.transforms.editing import EraseDeadOp, drop_carried

Part = Operation | Block | SSAValue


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
    ops = walk(root)
    if rewrite_each([op for op in ops if op.regions and _has_jumps(op)], EraseUnreachableBlocks()):
        ops = walk(root)
    carried = {op: carried_values(op) for op in ops if op.regions}
    roots: list[Part] = [op for op in ops if may_write(op)]
    live = reachable(roots, _Needs(carried).of)
    rewrite_each([op for op in reversed(ops[1:]) if op not in live], EraseDeadOp())
    dead = {op: [each for each in places if each.values[0] not in live] for op, places in carried.items()}
    rewrite_each(dead, DropDeadCarriedValues(dead))


def _has_jumps(op: Operation) -> bool:
    return any(region.first_block is not region.last_block for region in op.regions)


class _Needs:
    """What an op, a block or a carried value cannot do without. Any other value lives with its owner."""

    def __init__(self, carried: dict[Operation, list[Carried]]) -> None:
        places = [place for each in carried.values() for place in each]
        self.place_of = {value: place for place in places for value in place.values}
        self.handed_on = {use for place in places for use in place.uses}
        self.senders = {op for op, _ in self.handed_on}

    def of(self, part: Part) -> list[Part]:
        if isinstance(part, (Op, Operation)):  # The first is quicker to tell.
            return self._of_op(part)
        if isinstance(part, Block):
            return [parent] if (parent := part.parent_op()) else []
        place = self.place_of[part]
        return [part.owner, *place.values, *self._makers(op.operands[index] for op, index in place.uses)]

    def _of_op(self, op: Operation) -> list[Part]:
        operands: Iterable[SSAValue] = op._operands
        if op in self.senders:
            operands = (value for index, value in enumerate(operands) if (op, index) not in self.handed_on)
        needed = self._makers(operands)
        if op.parent:
            needed.append(op.parent)
        for region in op.regions:
            needed += [block.last_op for block in region.blocks if block.last_op]
        return needed

    def _makers(self, values: Iterable[SSAValue]) -> list[Part]:
        return [value if value in self.place_of else value.owner for value in values]
