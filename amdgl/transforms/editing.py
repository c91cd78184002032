"""Small edits that passes share."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.rewriter import InsertPoint, Rewriter

from amdgl.analysis.carried import Carried
from amdgl.analysis.flow import is_region_branch, yielded
from amdgl.analysis.layout.constraints import Tie
from amdgl.dialects import arith, scf, ttg
from amdgl.dialects.attributes import dense_attr
from amdgl.dialects.types import encoding_of, is_tensor, with_encoding
from amdgl.layouts.encodings import DistributedEncoding


def retype(value: SSAValue, type: Any) -> None:
    """Change a value's type in place, so that tables keyed by the value stay good."""
    value._type = type
    if isinstance(constant := value.owner, arith.ConstantOp) and is_tensor(type):
        dense: Any = constant.properties["value"]
        constant.properties["value"] = dense_attr(type, dense.data.elements)


def insert_before(anchor: Operation, op: Operation) -> None:
    """Insert an op, after those of its operands' ops that no block holds, at the anchor's location."""
    for operand in op.operands:
        if isinstance(operand.owner, Operation) and operand.owner.parent is None:
            insert_before(anchor, operand.owner)
    if isinstance(op.location, UnknownLoc):
        op.location = anchor.location
    Rewriter.insert_op(op, InsertPoint.before(anchor))


def place_before(anchor: Operation, op: Operation) -> SSAValue[Any]:
    """`insert_before`, for an op with one result."""
    insert_before(anchor, op)
    return op.results[0]


def inline_before(anchor: Operation, region: Region, arguments: Sequence[SSAValue] = ()) -> list[SSAValue]:
    """Move the ops of a region of at most one block, and give what it yields."""
    for block in region.blocks:
        for argument, value in zip(block.args, arguments):
            argument.replace_all_uses_with(value)
        for op in list(block.ops)[:-1]:
            op.detach()
            insert_before(anchor, op)
    return list(yielded(region))


def place_after(value: SSAValue, op: Operation) -> SSAValue[Any]:
    """Insert an op with one result where `value` has just been made."""
    owner = value.owner
    anchor: Any = owner.parent_op() if isinstance(owner, Block) else owner
    op.location = anchor.location
    Rewriter.insert_op(
        op, InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(owner)
    )
    return op.results[0]


def conversion(value: SSAValue, encoding: DistributedEncoding) -> ttg.ConvertLayoutOp:
    return ttg.ConvertLayoutOp(value, with_encoding(value.type, encoding))


def convert_operand(op: Operation, index: int, encoding: DistributedEncoding) -> None:
    operand = op.operands[index]
    if is_tensor(operand.type) and encoding_of(operand.type) != encoding:
        op.operands[index] = place_before(op, conversion(operand, encoding))


def convert_results(op: Operation, encoding: DistributedEncoding) -> None:
    """Make the op give its tensors in `encoding`, and convert them back for their users."""
    for result in op.results:
        if is_tensor(result.type) and encoding_of(result.type) != encoding:
            users, back = list(result.uses), ttg.ConvertLayoutOp(result, result.type)
            retype(result, with_encoding(result.type, encoding))
            place_after(result, back)
            for use in users:
                use.operation.operands[use.index] = back.result


def relayout(op: Operation, encoding: DistributedEncoding) -> None:
    """Make the op work in one encoding, between conversions."""
    for index in range(len(op.operands)):
        convert_operand(op, index, encoding)
    convert_results(op, encoding)


def duplicate(tie: Tie, types: Sequence[Attribute]) -> Tie:
    """A second op, or a second carried value, with values of other types. The caller sets its operands."""
    if is_region_branch(tie.op):
        for op, index in tie.uses:
            op.operands = [*op.operands, op.operands[index]]
        values = [add_sibling(value, type) for value, type in zip(tie.values, types)]
        return Tie(tie.op, [(op, len(op.operands) - 1) for op, _ in tie.uses], values)
    twin = tie.op.clone()
    insert_before(tie.op, twin)
    for result, type in zip(twin.results, types):
        retype(result, type)
    return Tie(twin, [(twin, index) for _, index in tie.uses], list(twin.results))


def add_carried(loop: scf.ForOp, initial: SSAValue) -> SSAValue:
    """A new last argument of the loop, with its result. The caller adds what is yielded for it."""
    loop.operands = [*loop.operands, initial]
    _add_result(loop, initial.type)
    return loop.body.block.insert_arg(initial.type, len(loop.body.block.args))


def add_sibling(value: SSAValue, type: Attribute) -> SSAValue:
    """A new last argument of the value's block, or a new last result of its op."""
    owner = value.owner
    sibling = (
        owner.insert_arg(type, len(owner.args)) if isinstance(owner, Block) else _add_result(owner, type)
    )
    sibling.name_hint = value.name_hint
    return sibling


def _add_result(op: Operation, type: Attribute) -> SSAValue:
    op.results = SSAValues((*op.results, OpResult(type, op, len(op.results))))
    return op.results[-1]


def drop_carried(op: Operation, dead: Sequence[Carried]) -> None:
    """Stop carrying values that nothing else uses."""
    uses = {use for each in dead for use in each.uses}
    for sender in dict.fromkeys(sender for each in dead for sender, _ in each.uses):
        sender.operands = [
            value for index, value in enumerate(sender.operands) if (sender, index) not in uses
        ]
    values = {value for each in dead for value in each.values}
    for value in values:
        if isinstance(value, BlockArgument):
            value.block.erase_arg(value, safe_erase=False)
    op.results = SSAValues([result for result in op.results if result not in values])
    for index, result in enumerate(op.results):
        result.index = index
