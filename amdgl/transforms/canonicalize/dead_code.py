"""Removes what no side effect depends on: ops, blocks, and the values that loops and branches carry.

Everything starts dead and is marked from the side effects backward, so a loop-carried value that feeds only
itself is found too.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from xdsl.ir import Block, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.traits import MemoryEffectKind, RecursiveMemoryEffect, get_effects

from amdgl.analysis.flow import reachable
from amdgl.dialects import scf
from amdgl.dialects.queries import is_pure


def may_write(op: Operation) -> bool:
    """Whether the op itself, apart from those in its regions, may do more than read and allocate."""
    if is_pure(op) or op.has_trait(RecursiveMemoryEffect):
        return False
    effects = get_effects(op)
    harmless = (MemoryEffectKind.READ, MemoryEffectKind.ALLOC)
    return effects is None or any(effect.kind not in harmless for effect in effects)


def remove_dead_code(root: Operation) -> None:
    ops = list(_reachable_ops(root))
    live = reachable(filter(may_write, ops), _needed_by)
    for op in reversed(ops):
        if op not in live and op.parent:
            op.parent.erase_op(op, safe_erase=False)
    for op in ops:
        if isinstance(op, scf.STRUCTURED) and op in live:
            _drop_dead_values(op, live)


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


def _terminator(region: Region) -> Any:
    return region.block.last_op


def _needed_by(each: Any) -> Iterable[Any]:
    return _needed_by_op(each) if isinstance(each, Operation) else _needed_by_value(each)


def _needed_by_op(op: Operation) -> Iterator[Operation | SSAValue]:
    parent = op.parent_op()
    if parent:
        yield parent
    yield from (block.last_op for region in op.regions for block in region.blocks if block.last_op)
    if isinstance(op, scf.ForOp):
        yield from op.operands[:3]
    elif isinstance(op, scf.ConditionOp):
        yield op.condition
    elif not isinstance(op, scf.WhileOp) and not (
        isinstance(op, scf.YieldOp) and isinstance(parent, scf.STRUCTURED)
    ):
        yield from op.operands


def _needed_by_value(value: Any) -> Sequence[Operation | SSAValue]:
    """Its op and, for a carried value, those that flow into it or share its place."""
    is_result = isinstance(value, OpResult)
    op, place = (value.op if is_result else value.block.parent_op()), value.index
    if isinstance(op, scf.IfOp):
        return [op, *(_terminator(region).operands[place] for region in op.regions)]
    if isinstance(op, scf.ForOp) and value is not op.induction_var:
        place -= not is_result
        return [op, op.results[place], op.init_args[place], op.yield_op.operands[place]]
    if isinstance(op, scf.WhileOp) and value.owner is op.before.block:
        return [op, op.inits[place], _terminator(op.after).operands[place]]
    if isinstance(op, scf.WhileOp):
        return [op, op.results[place], _terminator(op.before).args[place]]
    return [op]


def _drop_dead_values(op: Operation, live: Container[Operation | SSAValue]) -> None:
    dead = [result.index for result in op.results if result not in live]
    if isinstance(op, scf.WhileOp):
        unread = [argument.index for argument in op.before.block.args if argument not in live]
        _drop_places(unread, [(op, 0), (_terminator(op.after), 0)], op.before.block, 0)
        _drop_places(dead, [(_terminator(op.before), 1)], op.after.block, 0)
    elif isinstance(op, scf.ForOp):
        _drop_places(dead, [(op, 3), (op.yield_op, 0)], op.body.block, 1)
    elif dead:
        _drop_places(dead, [(_terminator(region), 0) for region in op.regions])
    if dead:
        op.results = SSAValues([result for result in op.results if result in live])
        for index, result in enumerate(op.results):
            result.index = index


def _drop_places(
    places: Sequence[int],
    senders: Sequence[tuple[Operation, int]],
    block: Block | None = None,
    skipped: int = 0,
) -> None:
    """Drop the senders' operands, counted from their first carried one, and the block's arguments."""
    if not places:
        return
    for sender, first in senders:
        sender.operands = [
            value for index, value in enumerate(sender.operands) if index - first not in places
        ]
    if block:
        for place in reversed(places):
            block.erase_arg(block.args[place + skipped], safe_erase=False)
