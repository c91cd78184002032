"""Spreads each program over `num_ctas` workgroups."""

from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from amdgl.analysis.layout.constraints import constraints_of
from amdgl.analysis.layout.dimensions import Dimension, divisible_dimensions, tile_of
from amdgl.diagnostics import remark
from amdgl.dialects import tt
from amdgl.dialects.effects import effects_on, is_address
from amdgl.dialects.queries import functions_of, location_of, walk
from amdgl.dialects.types import is_tensor
from amdgl.layouts.clusters import halved
from amdgl.layouts.encodings import Encoding
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.resize_cluster import try_resizing

SMALLEST_SHARE = 16
"""The side of a matrix instruction's tile. Workgroups with less would repeat each other's work."""


@dataclass(frozen=True)
class DivideAmongCluster(Pass):
    """Doubles the workgroups until there are `num_ctas`, each time by halving the longest dimension along
    which none needs another's elements. Tensors that lack it are held by both, and loaded by multicast."""

    name = "amdgl-divide-among-cluster"

    num_ctas: int = 1

    def run(self, module: ModuleOp) -> None:
        if self.num_ctas == 1:
            return
        functions, count = functions_of(module), 1
        if len(functions) == 1 and not any(map(_speaks_for_the_program, walk(module))):
            rewrite_each(reversed(walk(module)), RepeatForEachUse())
            shares = list(map(_Share, divisible_dimensions(functions[0])))
            while count < self.num_ctas and _double(module, count, shares):
                count *= 2
        if count < self.num_ctas:
            workgroups = "one workgroup" if count == 1 else f"{count} workgroups"
            remark(
                f"each program runs in {workgroups}, not {self.num_ctas}, and the metadata says so: "
                "its work does not fall into more independent parts",
                location_of(functions[0]),
            )


class RepeatForEachUse(RewritePattern):
    """One `arange` may count both rows and columns, which does not make them one. CSE undoes this."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if _makes_a_dimension(op):
            for use in list(op.results[0].uses)[1:]:
                twin = rewriter.insert(op.clone())
                use.operation.operands[use.index] = twin.results[0]
                rewriter.notify_op_modified(use.operation)


def _makes_a_dimension(op: Operation | Block) -> bool:
    """Whether it is a broadcast, a range or the like, or ends a single chain of cheap ops from one."""
    if isinstance(op, tt.BroadcastOp):
        return True
    if not isinstance(op, Operation) or len(op.results) != 1 or op.regions:
        return False
    tensors = [each for each in op.operands if is_tensor(each.type)]
    is_cheap = any(each.is_repeatable for each in constraints_of(op)) and not effects_on(op, is_address)
    return is_cheap and len(tensors) <= 1 and all(_makes_a_dimension(each.owner) for each in tensors)


class _Share:
    """The part of a dimension that each workgroup has."""

    def __init__(self, dimension: Dimension) -> None:
        self.dimension = dimension
        self.length = min(tile_of(value)[dim] for value, dim in dimension.items())
        self.elements = sum(prod(tile_of(value)) for value in dimension)

    def halve(self, value: SSAValue, encoding: Encoding) -> Encoding:
        return halved(encoding, self.dimension.get(value))


def _double(module: ModuleOp, count: int, shares: list[_Share]) -> bool:
    long_enough = (share for share in shares if share.length >= 2 * SMALLEST_SHARE)
    for share in sorted(long_enough, key=lambda each: (each.length, each.elements), reverse=True):
        if try_resizing(module, 2 * count, share.halve):
            share.length //= 2
            return True
    return False


def _speaks_for_the_program(op: Operation) -> bool:
    """Whether the op prints or talks to other programs, which each workgroup would do in its own time."""
    is_ordered = getattr(op, "sem", "relaxed") != "relaxed" or getattr(op, "is_volatile", False)
    return is_ordered or isinstance(op, tt.PrintOp)
