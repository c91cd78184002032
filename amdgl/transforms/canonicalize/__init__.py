"""Simplifies ops until none changes. Every rule makes the IR smaller or more uniform, so that ends."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from amdgl.transforms.base import Pass, rewrite
from amdgl.transforms.canonicalize import arithmetic, control_flow, tensors  # noqa: F401
from amdgl.transforms.canonicalize.constants import share_constants
from amdgl.transforms.canonicalize.dead_code import remove_dead_code
from amdgl.transforms.canonicalize.rules import RULES
from amdgl.transforms.editing import insert_before


class ApplyRules(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        answers = (rule(op) for rule in RULES.get(type(op), ()))
        answer = next((each for each in answers if each is not None), None)
        if answer is None:
            return
        if answer is op:
            rewriter.notify_op_modified(op)
            return
        values: list[SSAValue]
        if isinstance(answer, Operation):
            makers, values = [answer], list(answer.results)
        else:
            values = [answer] if isinstance(answer, SSAValue) else list(answer)
            makers = [value.owner for value in values if isinstance(value.owner, Operation)]
        for maker in makers:
            if maker.parent is None:
                insert_before(op, maker)
        rewriter.replace(op, [], values)


def canonicalize(root: Operation) -> None:
    """Simplify everything inside a module or a function."""
    while True:
        remove_dead_code(root)
        share_constants(root)
        if not rewrite(root, ApplyRules(), repeat=False):
            return


@dataclass(frozen=True)
class CanonicalizePass(Pass):
    """Folds constants, applies algebraic identities, merges shape changes and layout conversions, takes
    constant branches, and removes dead code and unused loop-carried values. Each constant ends up once, at
    the start of its function or warp partition."""

    name = "canonicalize"

    def run(self, module: ModuleOp) -> None:
        canonicalize(module)
