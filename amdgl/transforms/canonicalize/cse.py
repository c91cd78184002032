"""Common subexpression elimination.

An op can stand for a later one that it dominates if both compute the same from the same values. For a read,
both must also be in one block, with nothing between them that may write or synchronize.
"""

from collections import ChainMap
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import Commutative, IsolatedFromAbove, MemoryEffectKind, get_effects

from amdgl.dialects.queries import is_pure
from amdgl.dialects.traits import trait_of
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.canonicalize.dead_code import remove_dead_code

Known: TypeAlias = ChainMap[Hashable, Operation]


def _key(op: Operation, local: dict[SSAValue, int]) -> Hashable:
    """Equal for ops that compute the same. Values defined inside the outermost op go by their number."""
    operands = tuple(local.get(value, value) for value in op.operands) if local else op._operands
    return (
        type(op),
        frozenset(operands) if len(operands) == 2 and trait_of(op, Commutative) else operands,
        op.result_types,
        frozenset(op.properties.items()),
        frozenset(op.attributes.items()),
        op._successors,
        tuple(tuple(_block_key(block, local) for block in region.blocks) for region in op.regions),
    )


def _block_key(block: Block, local: dict[SSAValue, int]) -> Hashable:
    for value in (*block.args, *(result for op in block.ops for result in op.results)):
        local[value] = len(local)
    return block.arg_types, tuple(_key(op, local) for op in block.ops)


def _effects(op: Operation) -> set[MemoryEffectKind]:
    if is_pure(op):
        return set()
    effects = get_effects(op)
    return {MemoryEffectKind.WRITE} if effects is None else {effect.kind for effect in effects}


@dataclass
class ReuseEarlierOp(RewritePattern):
    earlier: dict[Operation, Operation] = field(default_factory=dict)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for result, value in zip(op.results, self.earlier.pop(op).results):
            rewriter.replace_all_uses_with(result, value)
        rewriter.erase(op)

    def repeats_in(self, op: Operation, outer: Known) -> Iterator[Operation]:
        """Each is to be replaced before the next is sought, as that makes its users equal to others."""
        for region in op.regions:
            known: Known = ChainMap() if op.has_trait(IsolatedFromAbove) else outer.new_child()
            for block in region.blocks:
                # The entry block dominates the others.
                yield from self._in_block(block, known if block is region.first_block else known.new_child())

    def _in_block(self, block: Block, known: Known) -> Iterator[Operation]:
        reads: dict[Hashable, Operation] = {}
        for op in block.ops:
            if op.regions:
                yield from self.repeats_in(op, known)
            effects = _effects(op)
            if effects - {MemoryEffectKind.READ}:
                reads.clear()
            elif op.results:
                first = (reads if effects else known).setdefault(_key(op, {}), op)
                if first is not op:
                    self.earlier[op] = first
                    yield op


def eliminate_common_subexpressions(root: Operation) -> None:
    pattern = ReuseEarlierOp()
    rewrite_each(pattern.repeats_in(root, ChainMap()), pattern)
    remove_dead_code(root)


@dataclass(frozen=True)
class CsePass(Pass):
    """Replaces an op with an equal one that dominates it, and removes dead code. Loads are merged within a
    block, when nothing between them writes or synchronizes."""

    name = "cse"

    def run(self, module: ModuleOp) -> None:
        eliminate_common_subexpressions(module)
