"""Simplifications of loops and branches. A value that loses its users is left to dead code removal."""

from functools import partial

from xdsl.ir import Block, Region, Use
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from amdgl.dialects import arith, cf, scf
from amdgl.dialects.folding import integer_of, number_of
from amdgl.dialects.queries import may_write
from amdgl.dialects.rewriting import canonicalization, inline_region
from amdgl.dialects.types import is_float, is_integer, is_pointer, is_tensor


@canonicalization
class TakeConstantBranch(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.IfOp, rewriter: PatternRewriter, /) -> None:
        if (condition := number_of(op.condition)) is not None:
            taken = op.then_region if condition else op.else_region
            rewriter.replace(op, [], inline_region(rewriter, taken, InsertPoint.before(op)))


@canonicalization
class SelectOuterValues(RewritePattern):
    """A result needs no branch if neither region computes it. Tokens and buffers keep theirs, and so do
    tensors in a branch that must stay, where a select would cost an instruction a register on every path."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.IfOp, rewriter: PatternRewriter, /) -> None:
        ends = [end for region in op.regions for block in region.blocks if (end := block.last_op)]
        for result in op.results:
            chosen, otherwise = (end.operands[result.index] for end in ends)
            if result.first_use is None or op.is_ancestor(chosen.owner) or op.is_ancestor(otherwise.owner):
                continue
            if chosen is otherwise:
                rewriter.replace_all_uses_with(result, chosen)
            elif is_tensor(result.type) and any(map(may_write, op.walk())):
                continue
            elif is_integer(result.type) or is_float(result.type) or is_pointer(result.type):
                select = rewriter.insert(arith.SelectOp(op.condition, chosen, otherwise))
                rewriter.replace_all_uses_with(result, select.result)


@canonicalization
class DropEmptyElse(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.IfOp, rewriter: PatternRewriter, /) -> None:
        if not op.results and op.else_region.blocks and len(op.else_region.block.ops) == 1:
            then = op.then_region.detach_block(0)
            rewriter.replace(op, scf.IfOp(op.condition, [], then, attributes=op.attributes))


def _is_inside(region: Region, use: Use) -> bool:
    return region.is_ancestor(use.operation)


@canonicalization
class MergeWithPreviousIf(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.IfOp, rewriter: PatternRewriter, /) -> None:
        first = op.prev_op
        if not isinstance(first, scf.IfOp) or first.condition is not op.condition:
            return
        if first.attributes != op.attributes:
            return
        blocks = Block(), Block()
        for block, earlier, later in zip(blocks, first.regions, op.regions):
            values = inline_region(rewriter, earlier, InsertPoint.at_end(block))
            for result, value in zip(first.results, values):
                rewriter.replace_uses_with_if(result, value, partial(_is_inside, later))
            block.add_op(scf.YieldOp(values + inline_region(rewriter, later, InsertPoint.at_end(block))))
        types = [*first.result_types, *op.result_types]
        merged = rewriter.insert(scf.IfOp(op.condition, types, *blocks, attributes=op.attributes))
        rewriter.replace(op, [], merged.results[len(first.results) :])
        rewriter.replace(first, [], merged.results[: len(first.results)])


@canonicalization
class UnrollShortLoop(RewritePattern):
    """A loop of no trip, or of one."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        bounds = op.lower_bound, op.upper_bound, op.step
        lower, upper, step = (integer_of(value, not op.unsigned_cmp) for value in bounds)
        if op.lower_bound is op.upper_bound or (lower is not None and upper is not None and lower >= upper):
            rewriter.replace(op, [], op.init_args)
        elif lower is not None and upper is not None and step is not None and lower + step >= upper:
            arguments = [op.lower_bound, *op.init_args]
            rewriter.replace(op, [], inline_region(rewriter, op.body, InsertPoint.before(op), arguments))


@canonicalization
class ForwardInvariantValues(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        for initial, argument, result in zip(op.init_args, op.iter_args, op.results):
            if op.yielded_for(argument) in (argument, initial):
                rewriter.replace_all_uses_with(argument, initial)
                rewriter.replace_all_uses_with(result, initial)


@canonicalization
class InlineRegion(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ExecuteRegionOp, rewriter: PatternRewriter, /) -> None:
        if not op.no_inline and not op.attributes and len(op.region.blocks) == 1:
            rewriter.replace(op, [], inline_region(rewriter, op.region, InsertPoint.before(op)))


@canonicalization
class TakeConstantJump(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: cf.CondBranchOp, rewriter: PatternRewriter, /) -> None:
        if condition := number_of(op.condition):
            rewriter.replace(op, cf.BranchOp(op.true_dest, op.true_dest_operands))
        elif condition is not None:
            rewriter.replace(op, cf.BranchOp(op.false_dest, op.false_dest_operands))


@canonicalization
class MergeOnlySuccessor(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: cf.BranchOp, rewriter: PatternRewriter, /) -> None:
        successor, block, arguments = op.dest, op.parent, op.dest_operands
        if block is not None and successor is not block and successor.has_one_use():
            rewriter.erase(op)
            rewriter.inline_block(successor, InsertPoint.at_end(block), arguments)
