"""Simplifications of loops and branches.

A rule may move ops out of its op's regions, but erases none: what stays behind goes with the op.
"""

from xdsl.ir import Block, Operation, SSAValue

from amdgl.analysis.flow import yielded
from amdgl.dialects import arith, cf, scf
from amdgl.dialects.queries import constant_of, element_type
from amdgl.dialects.types import is_float, is_integer, is_pointer
from amdgl.transforms.canonicalize.arithmetic import integer_of
from amdgl.transforms.canonicalize.rules import Replacement, simplifies
from amdgl.transforms.editing import inline_before, insert_before


def _forward(op: Operation, values: dict[SSAValue, SSAValue]) -> Replacement:
    """Make the users of some of the op's values use others. Dead code removal then drops them."""
    used = {old: new for old, new in values.items() if old.first_use is not None}
    for old, new in used.items():
        old.replace_all_uses_with(new)
    return op if used else None


@simplifies(scf.IfOp)
def take_constant_branch(op: scf.IfOp) -> Replacement:
    condition = constant_of(op.condition)
    return None if condition is None else inline_before(op, op.then_region if condition else op.else_region)


@simplifies(scf.IfOp)
def select_outer_values(op: scf.IfOp) -> Replacement:
    """A result needs no branch if neither region computes it. Tokens and buffers keep theirs."""
    forwarded: dict[SSAValue, SSAValue] = {}
    for result, chosen, otherwise in zip(op.results, yielded(op.then_region), yielded(op.else_region)):
        if result.first_use is None or op.is_ancestor(chosen.owner) or op.is_ancestor(otherwise.owner):
            continue
        element = element_type(result.type)
        if chosen is otherwise:
            forwarded[result] = chosen
        elif is_integer(element) or is_float(element) or is_pointer(element):
            select = arith.SelectOp(op.condition, chosen, otherwise)
            insert_before(op, select)
            forwarded[result] = select.result
    return _forward(op, forwarded)


@simplifies(scf.IfOp)
def drop_empty_else(op: scf.IfOp) -> Replacement:
    if op.results or not op.else_region.blocks or len(op.else_region.block.ops) > 1:
        return None
    return scf.IfOp(op.condition, [], op.then_region.detach_block(0), attributes=op.attributes)


@simplifies(scf.IfOp)
def merge_with_previous_if(op: scf.IfOp) -> Replacement:
    first = op.prev_op
    if (
        not isinstance(first, scf.IfOp)
        or first.condition is not op.condition
        or first.attributes != op.attributes
    ):
        return None
    if all(len(region.ops) == 1 for region in first.regions if region.blocks):
        return None  # what an earlier merge left behind
    blocks = []
    for earlier, later in zip(first.regions, op.regions):
        for result, value in zip(first.results, yielded(earlier)):
            for use in [use for use in result.uses if later.is_ancestor(use.operation)]:
                use.operation.operands[use.index] = value
        end = scf.YieldOp(location=op.location)
        blocks.append(Block([end]))
        end.operands = inline_before(end, earlier) + inline_before(end, later)
    types = [*first.result_types, *op.result_types]
    merged = scf.IfOp(op.condition, types, *blocks, attributes=op.attributes)
    insert_before(op, merged)
    for old, new in zip(first.results, merged.results):
        old.replace_all_uses_with(new)
    return merged.results[len(first.results) :]


@simplifies(scf.ForOp)
def unroll_short_loop(op: scf.ForOp) -> Replacement:
    """A loop of no trip, or of one."""
    lower, upper, step = (integer_of(value, not op.unsigned_cmp) for value in op.operands[:3])
    if op.lower_bound is op.upper_bound or (lower is not None and upper is not None and lower >= upper):
        return list(op.init_args)
    if lower is None or upper is None or step is None or lower + step < upper:
        return None
    return inline_before(op, op.body, [op.lower_bound, *op.init_args])


@simplifies(scf.ForOp)
def forward_invariant_values(op: scf.ForOp) -> Replacement:
    forwarded: dict[SSAValue, SSAValue] = {}
    for initial, argument, following, result in zip(
        op.init_args, op.iter_args, op.yield_op.operands, op.results
    ):
        if following in (argument, initial):
            forwarded |= {argument: initial, result: initial}
    return _forward(op, forwarded)


@simplifies(scf.ExecuteRegionOp)
def inline_region(op: scf.ExecuteRegionOp) -> Replacement:
    return (
        None if op.no_inline or op.attributes or len(op.region.blocks) != 1 else inline_before(op, op.region)
    )


@simplifies(cf.CondBranchOp)
def take_constant_jump(op: cf.CondBranchOp) -> Replacement:
    condition = constant_of(op.condition)
    if condition is None:
        return None
    taken = (op.true_dest, op.true_dest_operands) if condition else (op.false_dest, op.false_dest_operands)
    return cf.BranchOp(*taken)


@simplifies(cf.BranchOp)
def merge_only_successor(op: cf.BranchOp) -> Replacement:
    """The successor is left empty and unreachable."""
    successor, block = op.dest, op.parent
    if block is None or successor is block or not successor.has_one_use():
        return None
    for argument, value in zip(successor.args, op.dest_operands):
        argument.replace_all_uses_with(value)
    for moved in list(successor.ops):
        moved.detach()
        block.add_op(moved)
    return []
