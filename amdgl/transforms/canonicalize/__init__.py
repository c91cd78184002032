"""Applies the folds and the canonicalization patterns that ops declare, until none changes anything."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import Commutative, ConstantLike, HasCanonicalizationPatternsTrait, HasFolder

from amdgl.dialects.op import ArithConstants
from amdgl.dialects.queries import walk
from amdgl.dialects.stock import adopt_stock_ops
from amdgl.dialects.traits import trait_of
from amdgl.transforms.base import FirstMatch, Pass
from amdgl.transforms.canonicalize.constants import share_constants
from amdgl.transforms.canonicalize.dead_code import remove_dead_code


@dataclass
class Fold(RewritePattern):
    folder: HasFolder

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (folded := self.folder.fold(op)) is None:
            return
        made = [
            each if isinstance(each, SSAValue) else ArithConstants().materialize_constant(each, result.type)
            for each, result in zip(folded, op.results, strict=True)
        ]
        if None not in made:
            constants = [each for each in made if isinstance(each, Operation)]
            rewriter.replace(op, constants, [SSAValue.get(each) for each in made if each is not None])


class MoveConstantRight(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        are_constant = [
            type(each) is OpResult and bool(trait_of(each.op, ConstantLike)) for each in op.operands
        ]
        if are_constant == [True, False]:
            op.operands = op.operands[::-1]
            rewriter.notify_op_modified(op)


def _declared_patterns(cls: type[Operation]) -> list[RewritePattern]:
    patterns: list[RewritePattern] = []
    if (folder := cls.get_trait(HasFolder)) and not cls.get_trait(ConstantLike):
        patterns.append(Fold(folder))
    if cls.get_trait(Commutative):
        patterns.append(MoveConstantRight())
    for trait in cls.traits:
        if isinstance(trait, HasCanonicalizationPatternsTrait):
            patterns += trait.get_patterns(cls)
    return patterns


def canonicalize(root: Operation) -> None:
    """Simplify everything inside a module or a function."""
    declared = FirstMatch(_declared_patterns)
    while True:
        remove_dead_code(root)
        share_constants(root)
        if not declared.apply_once(walk(root)):
            return
        patterns = (each for group in declared.patterns.values() for each in group)
        if not all(type(each).__module__.startswith("amdgl.") for each in patterns):
            adopt_stock_ops(root)  # A user's pattern may have made some.


@dataclass(frozen=True)
class CanonicalizePass(Pass):
    """Folds constants, applies algebraic identities, merges shape changes and layout conversions, takes
    constant branches, and removes dead code and unused loop-carried values. Each constant ends up once, at
    the start of its function or warp partition. Any op takes part by declaring a fold or patterns."""

    name = "canonicalize"

    def run(self, module: ModuleOp) -> None:
        canonicalize(module)
