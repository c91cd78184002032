"""Replaces calls by the bodies of their callees, so that layouts and the pipeliner see through them."""

from dataclasses import dataclass

from xdsl.dialects.builtin import CallSiteLoc, ModuleOp
from xdsl.ir import Block, Region
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.dialects import scf, tt
from amdgl.dialects.queries import attribute_of, callee_of, error, functions_of, ops_in
from amdgl.transforms.base import Pass, rewrite, rewrite_each
from amdgl.transforms.editing import EraseDeadOp

MAX_INLINED_OPS = 200_000


@dataclass
class InlineCall(RewritePattern):
    """The body goes into an `scf.execute_region`, which `canonicalize` dissolves unless it returns early."""

    budget: int = MAX_INLINED_OPS

    def is_wanted(self, call: tt.CallOp, callee: tt.FuncOp) -> bool:
        return not attribute_of(callee, "noinline")

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.CallOp, rewriter: PatternRewriter, /) -> None:
        callee = callee_of(op)
        if callee is None or not callee.body.blocks or not self.is_wanted(op, callee):
            return
        body: Region = callee.body.clone()
        for copy, original in zip(body.walk(), callee.body.walk()):
            copy.location = CallSiteLoc(original.location, op.location)
            self.budget -= 1
        if self.budget < 0 or callee.is_ancestor(op):
            raise error(op, f"@{op.callee} is recursive, or inlining it makes over {MAX_INLINED_OPS} ops")
        entry: Block = body.blocks[0]
        for argument, value in reversed(list(zip(entry.args, op.args))):
            rewriter.replace_all_uses_with(argument, value)
            rewriter.erase_block_argument(argument)
        for block in body.blocks:
            if isinstance(end := block.last_op, tt.ReturnOp):
                rewriter.replace(end, scf.YieldOp(end.srcs, location=end.location))
        rewriter.replace(op, scf.ExecuteRegionOp(op.result_types, body))


def inline_calls(module: ModuleOp, pattern: InlineCall) -> None:
    if len(functions_of(module)) == 1 or not rewrite(module, pattern):
        return
    called = set(map(callee_of, ops_in(module, tt.CallOp)))
    unused = [each for each in functions_of(module) if not each.is_public and each not in called]
    rewrite_each(unused, EraseDeadOp())


@dataclass(frozen=True)
class Inline(Pass):
    """Inlines every call of a function that is not marked `noinline`, and drops private functions that are
    no longer called."""

    name = "inline"

    def run(self, module: ModuleOp) -> None:
        inline_calls(module, InlineCall())
