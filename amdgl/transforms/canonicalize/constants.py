"""Keeps each constant once, at the start of the nearest region that cannot see outside itself."""

from collections.abc import Hashable, Iterator

from xdsl.ir import Operation, Region
from xdsl.traits import IsolatedFromAbove

from amdgl.dialects import arith


def share_constants(root: Operation) -> None:
    for region in root.regions:
        kept: dict[Hashable, arith.ConstantOp] = {}
        leading: set[Operation | None] = {None}
        for op in list(_constants_in(region)):
            entry, first = (
                region.blocks[0],
                kept.setdefault((op.properties["value"], *op.attributes.items()), op),
            )
            if first is not op:
                op.result.replace_all_uses_with(first.result)
                op.detach()
                op.erase()
                continue
            if op.parent is not entry or op.prev_op not in leading:
                op.detach()
                entry.insert_op_before(op, next(iter(entry.ops)))
            leading.add(op)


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
