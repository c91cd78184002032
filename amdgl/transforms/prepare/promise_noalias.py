"""Writes the option `noalias` into the IR, where the passes read it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.global_memory.aliasing import NOALIAS
from amdgl.dialects import tt
from amdgl.dialects.attributes import UNIT
from amdgl.dialects.effects import is_address
from amdgl.dialects.queries import functions_of
from amdgl.transforms.base import Pass, rewrite_each


class MarkAddressArguments(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.FuncOp, rewriter: PatternRewriter, /) -> None:
        if op.is_public and op.body.blocks:
            for argument in op.args:
                if is_address(argument):
                    op.set_argument_attribute(argument.index, NOALIAS, UNIT)
            rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class PromiseNoAlias(Pass):
    """With `noalias`, marks each pointer and descriptor argument of each kernel `amdgl.noalias`."""

    name = "amdgl-promise-noalias"

    noalias: bool = False

    def run(self, module: ModuleOp) -> None:
        if self.noalias:
            rewrite_each(functions_of(module), MarkAddressArguments())
