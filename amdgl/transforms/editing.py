"""Small edits that passes share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import FunctionType, TensorType, UnknownLoc
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue, SSAValues
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from amdgl.analysis.carried import Carried
from amdgl.analysis.flow import exits, is_region_branch
from amdgl.analysis.layout.constraints import Constraint
from amdgl.dialects import arith, scf, tt, ttg
from amdgl.dialects.attributes import DenseAttr, dense_attr
from amdgl.dialects.types import encoding_of, is_tensor, with_encoding
from amdgl.layouts.encodings import DistributedEncoding
from amdgl.transforms.base import rewrite_each


def retype(value: SSAValue, type: Attribute) -> None:
    """Change a value's type in place, so that tables keyed by the value stay good."""
    value._type = type
    if isinstance(constant := value.owner, arith.ConstantOp) and isinstance(type, TensorType):
        dense = constant.properties["value"]
        assert isinstance(dense, DenseAttr)
        constant.properties["value"] = dense_attr(type, dense.data.elements)


def defining_op(value: SSAValue) -> Operation:
    """The op of which the value is a result, or one of whose blocks takes it."""
    op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
    assert op is not None
    return op


@dataclass
class SetTypes(RewritePattern):
    types: dict[Operation, dict[SSAValue, Attribute]]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for value, type in self.types[op].items():
            retype(value, type)
        rewriter.notify_op_modified(op)


def set_types(types: Mapping[SSAValue, Attribute]) -> None:
    """Give values the types that an analysis has chosen."""
    by_op: dict[Operation, dict[SSAValue, Attribute]] = {}
    for value, type in types.items():
        by_op.setdefault(defining_op(value), {})[value] = type
    rewrite_each(by_op, SetTypes(by_op))


class UpdateSignature(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.FuncOp, rewriter: PatternRewriter, /) -> None:
        returned = next((end.operand_types for end in exits(op.body)), op.function_type.outputs.data)
        op.function_type = FunctionType.from_lists(op.body.blocks[0].arg_types, returned)
        rewriter.notify_op_modified(op)


class EraseDeadOp(RewritePattern):
    """For ops whose users, if they have any, are dead too."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        rewriter.erase(op, safe_erase=False)


def insert_before(rewriter: PatternRewriter, anchor: Operation, op: Operation) -> None:
    """Insert an op, after those of its operands' ops that no block holds, at the anchor's location."""
    for operand in op.operands:
        if isinstance(operand.owner, Operation) and operand.owner.parent is None:
            insert_before(rewriter, anchor, operand.owner)
    if isinstance(op.location, UnknownLoc):
        op.location = anchor.location
    rewriter.insert(op, InsertPoint.before(anchor))


def place_before(rewriter: PatternRewriter, anchor: Operation, op: Operation) -> SSAValue:
    """`insert_before`, for an op with one result."""
    insert_before(rewriter, anchor, op)
    return op.results[0]


def place_after(rewriter: PatternRewriter, value: SSAValue, op: Operation) -> SSAValue:
    """Insert an op with one result where `value` has just been made."""
    owner, op.location = value.owner, defining_op(value).location
    rewriter.insert(op, InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(owner))
    return op.results[0]


def move(rewriter: PatternRewriter, op: Operation, point: InsertPoint) -> None:
    op.detach()
    rewriter.insert(op, point)


def conversion(value: SSAValue, encoding: DistributedEncoding) -> ttg.ConvertLayoutOp:
    return ttg.ConvertLayoutOp(value, with_encoding(value.type, encoding))


def convert_operand(
    rewriter: PatternRewriter, op: Operation, index: int, encoding: DistributedEncoding
) -> None:
    operand = op.operands[index]
    if is_tensor(operand.type) and encoding_of(operand.type) != encoding:
        op.operands[index] = place_before(rewriter, op, conversion(operand, encoding))
        rewriter.notify_op_modified(op)


def convert_results(rewriter: PatternRewriter, op: Operation, encoding: DistributedEncoding) -> None:
    """Make the op give its tensors in `encoding`, and convert them back for their users."""
    for result in op.results:
        if is_tensor(result.type) and encoding_of(result.type) != encoding:
            back = ttg.ConvertLayoutOp(result, result.type)
            rewriter.replace_all_uses_with(result, place_after(rewriter, result, back))
            retype(result, with_encoding(result.type, encoding))
            back.src = result
            rewriter.notify_op_modified(op)


def relayout(rewriter: PatternRewriter, op: Operation, encoding: DistributedEncoding) -> None:
    """Make the op work in one encoding, between conversions."""
    for index in range(len(op.operands)):
        convert_operand(rewriter, op, index, encoding)
    convert_results(rewriter, op, encoding)


def duplicate(rewriter: PatternRewriter, constraint: Constraint, types: Sequence[Attribute]) -> Constraint:
    """A second op, or a second carried value, with values of other types. The caller sets its operands."""
    if is_region_branch(constraint.op):
        for op, index in constraint.uses:
            op.operands = [*op.operands, op.operands[index]]
        values = [add_sibling(value, type) for value, type in zip(constraint.values, types)]
        rewriter.notify_op_modified(constraint.op)
        return Constraint(constraint.op, [(op, len(op.operands) - 1) for op, _ in constraint.uses], values)
    twin = constraint.op.clone()
    insert_before(rewriter, constraint.op, twin)
    for result, type in zip(twin.results, types):
        retype(result, type)
    return Constraint(twin, [(twin, index) for _, index in constraint.uses], list(twin.results))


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
    set_results(op, [result for result in op.results if result not in values])


def set_results(op: Operation, results: Sequence[OpResult]) -> None:
    op.results = SSAValues(results)
    for index, result in enumerate(results):
        result.index = index
