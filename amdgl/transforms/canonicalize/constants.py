"""Keeps each constant once, at the start of the nearest region that cannot see outside itself."""

from collections.abc import Hashable, Iterator

from xdsl.ir import Block, Operation, Region
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsolatedFromAbove

from amdgl.dialects import arith
from amdgl.transforms.base import rewrite_each
from amdgl.transforms.editing import move


class ShareConstant(RewritePattern):
    def __init__(self, entry: Block) -> None:
        self.entry = entry
        self.kept: dict[Hashable, arith.ConstantOp] = {}
        self.leading: set[Operation | None] = {None}

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.ConstantOp, rewriter: PatternRewriter, /) -> None:
        first = self.kept.setdefault((op.properties["value"], *op.attributes.items()), op)
        if first is not op:
            rewriter.replace_all_uses_with(op.result, first.result)
            rewriter.erase(op)
            return
        if op.parent is not self.entry or op.prev_op not in self.leading:
            move(rewriter, op, InsertPoint.at_start(self.entry))
        self.leading.add(op)


def share_constants(root: Operation) -> None:
    for region in root.regions:
        if constants := list(_constants_in(region)):
            rewrite_each(constants, ShareConstant(region.blocks[0]))


def _constants_in(region: Region) -> Iterator[arith.ConstantOp]:
    for block in region.blocks:
        for op in block.ops:
            if isinstance(op, arith.ConstantOp):
                yield op
            elif op.regions and op.has_trait(IsolatedFromAbove):
                share_constants(op)
            else:
                for inner in op.regions:
                    yield from _constants_in(inner)
