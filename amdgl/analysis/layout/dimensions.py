"""The dimensions along which a kernel falls into parts that need nothing from each other.

As in an einsum, each op labels the dimensions of its values, and those with one label are one dimension of
the kernel. This only proposes: whether a division works is for the verifiers and the plans to say.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from math import prod

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator
from xdsl.utils.disjoint_set import DisjointSet

from amdgl.analysis.flow import is_region_branch, values_in
from amdgl.analysis.layout.constraints import carried_constraints
from amdgl.analysis.plans.dot import scales_of
from amdgl.dialects import tt, ttg
from amdgl.dialects.op import RearrangingOp
from amdgl.dialects.traits import trait_of
from amdgl.dialects.types import encoding_of, shape_of

Dimension = dict[SSAValue, int]
"""For each value that has it, its place among the dimensions of that value's encoding."""
Labelled = Sequence[tuple[SSAValue, Sequence[Hashable]]]
"""Values, each with labels for its last dimensions. None marks one that a workgroup must hold whole."""


def tile_of(value: SSAValue) -> tuple[int, ...]:
    """The shape that the value's encoding describes, which leaves out a buffer's stages."""
    encoding = encoding_of(value.type)
    return shape_of(value.type)[-encoding.rank :] if encoding else ()


def _from_the_end(values: Sequence[SSAValue]) -> Labelled:
    return [(value, range(-len(tile_of(value)), 0)) for value in values]


def _regrouped(op: Operation) -> Labelled:
    """A half of a dimension stays a half of one if the same number of elements comes before both."""
    starts = {
        value: [prod(tile[:dim]) if size > 1 else None for dim, size in enumerate(tile)]
        for value in (*op.operands, *op.results)
        for tile in [tile_of(value)]
    }
    common = set.intersection(*map(set, starts.values()))
    return [(value, [each if each in common else None for each in own]) for value, own in starts.items()]


def _labels(op: Operation) -> Iterator[Labelled]:
    values = (*op.operands, *op.results)
    if is_region_branch(op):
        yield from (_from_the_end(constraint.members) for constraint in carried_constraints(op))
    elif isinstance(op, tt.Dot):
        yield [(op.a, ("b", "m", None)), (op.b, ("b", None, "n")), (op.c, "bmn"), (op.d, "bmn")] + [
            (scale, ("b", rows, None)) for scale, rows in zip(scales_of(op), "mn") if scale
        ]
    elif isinstance(op, tt.TransOp | ttg.MemDescTransOp):
        yield [(op.src, range(len(op.order))), (op.result, op.order)]
    elif isinstance(op, tt.ReduceOp | tt.ScanOp | tt.GatherOp):
        whole = [None if dim == op.axis else dim for dim in range(len(tile_of(values[0])))]
        kept = whole[: op.axis] + whole[op.axis + 1 :]
        yield [(value, whole if len(tile_of(value)) == len(whole) else kept) for value in values]
    elif isinstance(op, RearrangingOp | ttg.MemDescReshapeOp) and not isinstance(op, tt.BroadcastOp):
        yield _regrouped(op)
    elif not trait_of(op, IsTerminator):
        yield _from_the_end(values)


def divisible_dimensions(function: tt.FuncOp) -> list[Dimension]:
    places = [
        (value, dim) for value in values_in(function) for dim, size in enumerate(tile_of(value)) if size > 1
    ]
    sets, known = DisjointSet(places), set(places)
    whole = []
    for labelled in (each for op in function.body.walk() for each in _labels(op)):
        first: dict[Hashable, tuple[SSAValue, int]] = {}
        for value, labels in labelled:
            for dim, label in zip(reversed(range(len(tile_of(value)))), reversed(labels)):
                if (value, dim) not in known:
                    continue
                if label is None:
                    whole.append((value, dim))
                else:
                    sets.union(first.setdefault(label, (value, dim)), (value, dim))
    dimensions: dict[Hashable, Dimension] = defaultdict(dict)
    for value, dim in places:
        if dimensions[sets.find((value, dim))].setdefault(value, dim) != dim:
            whole.append((value, dim))
    excluded = set(map(sets.find, whole))
    return [dimension for root, dimension in dimensions.items() if root not in excluded]
