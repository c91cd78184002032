"""Loops, branches and calls. Conditions are scalars, so a whole wave takes each branch together."""

from collections.abc import Callable, Sequence
from itertools import islice

from llvmlite import ir
from xdsl.dialects.builtin import IntegerType, f32
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.post_order import PostOrderIterator

from amdgl.analysis.flow import exits
from amdgl.dialects import cf, math, scf, tt
from amdgl.dialects.loop_hints import disables_licm
from amdgl.dialects.queries import callee_of, constant_of, element_type, error, layout_of
from amdgl.dialects.types import is_tensor
from amdgl.lowering.builder.emitter import Label
from amdgl.lowering.builder.integers import all_ones, is_nonnegative, possible_bits
from amdgl.lowering.builder.values import I8, I32, VOID, Value
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.induction import Induction, inductions_of
from amdgl.lowering.types import llvm_types


def flat_types(types: Sequence[Attribute]) -> list[ir.Type]:
    return [part for each in types for part in llvm_types(each)]


def returned_type(types: Sequence[Attribute]) -> ir.Type:
    parts = flat_types(types)
    return ir.LiteralStructType(parts) if parts else VOID


def bind(ctx: Context, values: Sequence[SSAValue], flat: Sequence[Value]) -> None:
    """The inverse of `ctx.flatten`."""
    parts = iter(flat)
    for value in values:
        ctx[value] = list(islice(parts, len(llvm_types(value.type))))


def _label_for(ctx: Context, name: str, values: Sequence[SSAValue]) -> Label:
    return ctx.build.label(name, flat_types([value.type for value in values]))


def lower_blocks(ctx: Context, region: Region, leave: Callable[[list[Value]], None] | None = None) -> None:
    """Lower a region from here. Its entry's arguments are bound; `leave` takes what it yields."""
    # xDSL yields a block twice if both edges of a branch lead to it.
    entry, *others = reversed(dict.fromkeys(PostOrderIterator(region.blocks[0])))
    ctx.labels.update({block: _label_for(ctx, "block", block.args) for block in others})

    def lower_block(block: Block) -> None:
        yielded, terminator = ctx.lower_body(block), block.last_op
        assert terminator is not None
        if leave and not terminator.successors and not isinstance(terminator, tt.ReturnOp):
            leave(ctx.flatten(yielded))
        else:
            ctx.lower(terminator)

    with ctx.build.scope():
        lower_block(entry)
        for block in others:
            with ctx.build.scope():
                bind(ctx, block.args, ctx.build.enter(ctx.labels[block]))
                lower_block(block)


@lowers(cf.BranchOp)
def lower_branch(ctx: Context, op: cf.BranchOp) -> None:
    ctx.build.jump(ctx.labels[op.dest], ctx.flatten(op.dest_operands))


@lowers(cf.CondBranchOp)
def lower_conditional_branch(ctx: Context, op: cf.CondBranchOp) -> None:
    build, condition = ctx.build, ctx.scalar(op.condition)
    taken, otherwise = ctx.flatten(op.true_dest_operands), ctx.flatten(op.false_dest_operands)
    if op.true_dest is op.false_dest:  # A phi has one value for each predecessor.
        build.jump(
            ctx.labels[op.true_dest], [build.select(condition, *pair) for pair in zip(taken, otherwise)]
        )
    else:
        build.branch(condition, ctx.labels[op.true_dest], ctx.labels[op.false_dest], taken, otherwise)


@lowers(scf.IfOp)
def lower_if(ctx: Context, op: scf.IfOp) -> None:
    build, after = ctx.build, _label_for(ctx, "after", op.results)
    arms = {region: build.label("arm") for region in op.regions if region.blocks}
    build.branch(ctx.scalar(op.condition), arms[op.then_region], arms.get(op.else_region, after))
    for region, label in arms.items():
        build.enter(label)
        lower_blocks(ctx, region, lambda values: build.jump(after, values))
    bind(ctx, op.results, build.enter(after))


def evaluate_region(ctx: Context, region: Region) -> list[Value]:
    """Run a region once, here, and give what it yields. Its entry's arguments are bound."""
    if len(region.blocks) == 1:
        return ctx.flatten(ctx.lower_body(region.block))
    after = _label_for(ctx, "after", next((op.operands for op in exits(region)), ()))
    lower_blocks(ctx, region, lambda values: ctx.build.jump(after, values))
    return ctx.build.enter(after)


@lowers(scf.ExecuteRegionOp)
def lower_execute_region(ctx: Context, op: scf.ExecuteRegionOp) -> None:
    bind(ctx, op.results, evaluate_region(ctx, op.region))


def _loop_metadata(ctx: Context, loop: scf.ForOp | scf.WhileOp) -> dict[str, ir.Value]:
    """For the branch that goes back. LLVM tells loops apart by a node that starts with itself."""
    if not disables_licm(loop):
        return {}
    module = ctx.build.function.module
    option = module.add_metadata(["llvm.licm.disable"])
    node = ir.MDValue(module, (), name=str(len(module.metadata)))
    node.operands = (node, option)
    return {"llvm.loop": node}


def _add_knowledge(ctx: Context, loop: scf.ForOp) -> None:
    """What holds for a carried value on every trip. LLVM does not see that the slot of a ring of one buffer
    stays zero, and would add it to every address."""
    for value, initial, yielded in zip(loop.iter_args, loop.init_args, loop.yield_op.operands):
        if isinstance(value.type, IntegerType):
            scalar, info = ctx.scalar(value), ctx.axis[value]
            scalar.possible_bits = -info.common_divisor
            if info.constant is not None:
                ctx[value] = [ctx.build.const(scalar.type, info.constant)]
        elif isinstance(yielded.owner, math.Exp2Op) and element_type(value.type) == f32:
            for each, first in zip(ctx[value], ctx[initial]):
                each.may_signal = first.may_signal or not ctx.build.quiets_nans


def _group_operand_bytes(ctx: Context, loop: scf.ForOp, body: Label) -> None:
    """Bytes that dots multiply stay in their words, which a constant in the first trip would not show."""
    end = len(body.arguments)
    for value, initial in reversed(list(zip(loop.iter_args, loop.init_args))):
        start = end - len(ctx[initial])
        is_operand = is_tensor(value.type) and all(isinstance(use.operation, tt.Dot) for use in value.uses)
        if is_operand and constant_of(initial) is not None and body.arguments[start].type == I8:
            layout = layout_of(value.type)
            run = layout.contiguity(layout.order[0])
            for first in range(start, end, run) if run > 1 else ():
                ctx.build.group(body, first, run)
        end = start


@lowers(scf.ForOp)
def lower_for(ctx: Context, op: scf.ForOp) -> None:
    """The test stands before the loop and at its end, so that an iteration is one block with one branch."""
    build, below = ctx.build, "ult" if op.unsigned_cmp else "slt"
    start, end, step = (ctx.scalar(value) for value in (op.lower_bound, op.upper_bound, op.step))
    inductions = inductions_of(ctx, op)
    count = len(inductions)
    initial = [build.i32(0)] * count + ctx.flatten(op.init_args)
    types = [I32] * count + flat_types(op.result_types)
    body, after = build.label("loop", [start.type, *types]), build.label("after", types)
    _group_operand_bytes(ctx, op, body)
    build.branch(build.icmp(below, start, end), body, after, [start, *initial], initial)
    with build.scope():
        counter, *carried = build.enter(body)
        bits = possible_bits(start) | possible_bits(step)
        counter.possible_bits = -(bits & -bits) or -1
        if is_nonnegative(start) and not op.unsigned_cmp:
            counter.possible_bits &= all_ones(counter) >> 1
        ctx[op.induction_var] = [counter]
        bind(ctx, op.iter_args, carried[count:])
        _add_knowledge(ctx, op)
        for induction, distance in zip(inductions, carried):
            induction.begin_trip(distance)
        yielded = ctx.flatten(ctx.lower_body(op.body.block))
        yielded = [*map(Induction.end_trip, inductions, carried), *yielded]
        following = build.add(counter, step)
        build.branch(
            build.icmp(below, following, end),
            body,
            after,
            [following, *yielded],
            yielded,
            _loop_metadata(ctx, op),
        )
    results = build.enter(after)
    bind(ctx, op.results, results[count:])
    for induction, distance in zip(inductions, results):
        ctx[op.results[induction.index]] = induction.moved_by(distance)


@lowers(scf.WhileOp)
def lower_while(ctx: Context, op: scf.WhileOp) -> None:
    build = ctx.build
    test, body, after = _label_for(ctx, "test", op.inits), build.label("loop"), build.label("after")
    build.jump(test, ctx.flatten(op.inits))
    bind(ctx, op.before.block.args, build.enter(test))
    condition, *passed = ctx.flatten(ctx.lower_body(op.before.block))
    build.branch(condition, body, after)
    build.enter(body)
    bind(ctx, op.after.block.args, passed)
    lower_blocks(ctx, op.after, lambda values: build.jump(test, values, _loop_metadata(ctx, op)))
    build.enter(after)
    bind(ctx, op.results, passed)


@lowers(tt.CallOp)
def lower_call(ctx: Context, op: tt.CallOp) -> None:
    callee = ctx.build.function.module.globals[op.callee]
    function = callee_of(op)
    if callee.calling_convention or function is None or not function.body.blocks:
        raise error(op, f"@{op.callee} cannot be called: it must be a private function with a body")
    type = callee.ftype.return_type
    whole = ctx.build.call(op.callee, type, *ctx.flatten(op.args))
    parts = range(0 if type == VOID else len(type.elements))
    bind(ctx, op.results, [ctx.build.extract(whole, index) for index in parts])
