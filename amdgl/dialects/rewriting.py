"""What rewrite patterns share, those of ops and those of passes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from inspect import getclosurevars
from typing import TypeVar, get_args

from xdsl.ir import Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import HasCanonicalizationPatternsTrait

from amdgl.dialects.traits import attach

Pattern = TypeVar("Pattern", bound=RewritePattern)


@cache
def roots_of(pattern: type[RewritePattern]) -> tuple[type[Operation], ...]:
    """The ops that a pattern can match: those in the annotation that `op_type_rewrite_pattern` has read."""
    method = pattern.match_and_rewrite
    if not getattr(method, "__qualname__", "").startswith("op_type_rewrite_pattern."):
        return (Operation,)
    annotation = getclosurevars(method).nonlocals["expected_type"]
    return get_args(annotation) or (annotation,)


@dataclass(frozen=True)
class _Canonicalized(HasCanonicalizationPatternsTrait):
    """One trait holds all of an op's patterns, since traits have no order."""

    patterns: list[RewritePattern] = field(default_factory=list, compare=False)

    def get_patterns(self, op: type[Operation]) -> tuple[RewritePattern, ...]:
        return tuple(self.patterns)

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return ()


def canonicalization(pattern: type[Pattern]) -> type[Pattern]:
    """Add a pattern to the `HasCanonicalizationPatternsTrait` of each op that it matches."""
    for cls in roots_of(pattern):
        if (trait := cls.get_trait(_Canonicalized)) is None:
            attach(trait := _Canonicalized(), cls)
        trait.patterns.append(pattern())
    return pattern


def inline_region(
    rewriter: PatternRewriter, region: Region, point: InsertPoint, arguments: Sequence[SSAValue] = ()
) -> list[SSAValue]:
    """Move the ops of a region of at most one block, and give what it yields."""
    if not region.blocks or (end := region.block.last_op) is None:
        return []
    rewriter.inline_block(region.block, point, arguments)
    yielded = list(end.operands)
    rewriter.erase(end)
    return yielded
