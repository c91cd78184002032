"""Removes what no side effect depends on: ops, blocks, and the values that loops and branches carry.

Everything starts dead and is marked from the side effects backward, so a loop-carried value that feeds only
itself is found too.
"""

from collections.abc import Iterator

from xdsl.ir import Block, Operation, Region, SSAValue

from amdgl.analysis.carried import carried_values
from amdgl.analysis.flow import reachable
from amdgl.dialects.queries import may_write
from amdgl.transforms.editing import drop_carried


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

    roots: list[Operation | Block | SSAValue] = list(filter(may_write, ops))
    live = reachable(roots, needed_by)
    for op in reversed(ops):
        if op not in live and op.parent:
            op.parent.erase_op(op, safe_erase=False)
    for op, places in carried.items():
        if op in live and (dead := [place for place in places if place.values[0] not in live]):
            drop_carried(op, dead)


def _reachable_ops(op: Operation) -> Iterator[Operation]:
    """The op and all inside it, after erasing the blocks that no jump leads to."""
    yield op
    for region in op.regions:
        _erase_unreachable_blocks(region)
        for block in region.blocks:
            for inner in block.ops:
                if inner.regions:
                    yield from _reachable_ops(inner)
                else:
                    yield inner


def _erase_unreachable_blocks(region: Region) -> None:
    if region.first_block is region.last_block:
        return
    reached = reachable([region.blocks[0]], lambda block: block.last_op.successors if block.last_op else ())
    for block in list(region.blocks):
        if block not in reached:
            region.erase_block(block, safe_erase=False)
