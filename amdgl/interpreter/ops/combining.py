"""Ops that apply a region of scalars across tensors. Elementwise ops take all the elements at once."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import Operation, Region

from amdgl.dialects import arith, tt
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.queries import callee_of
from amdgl.interpreter.formats import Array
from amdgl.interpreter.warps import Warps, interprets

Tensors = tuple[Array, ...]


def _takes_whole_arrays(op: Operation) -> bool:
    if isinstance(op, tt.CallOp) and (callee := callee_of(op)):
        return _is_straight(callee.body)
    return isinstance(op, ElementwiseOp | arith.ConstantOp | tt.AssertOp) or op.next_op is None


def _is_straight(region: Region) -> bool:
    return len(region.blocks) == 1 and all(map(_takes_whole_arrays, region.ops))


def _over_arrays(warps: Warps, region: Region) -> Callable[[Sequence[Array]], Tensors]:
    """The region as a function of arrays that have one shape."""

    def at_once(operands: Sequence[Array]) -> Tensors:
        results = warps.run_ssacfg_region(region, tuple(operands))
        return tuple(np.broadcast_to(each, operands[0].shape) for each in results)

    def one_by_one(operands: Sequence[Array]) -> Tensors:
        rows = [warps.run_ssacfg_region(region, row) for row in zip(*(each.flat for each in operands))]
        return tuple(np.stack(column).reshape(operands[0].shape) for column in zip(*rows))

    return at_once if _is_straight(region) else one_by_one


@interprets(tt.ReduceOp)
def reduce(warps: Warps, op: tt.ReduceOp, sources: Tensors) -> Tensors:
    """Neighbours combine, so the region need only be associative."""
    combine = _over_arrays(warps, op.combine_op)
    rows = tuple(np.moveaxis(each, op.axis, 0) for each in sources)
    while len(rows[0]) > 1:
        rows = combine([each[start::2] for start in (0, 1) for each in rows])
    return tuple(each[0, ...] for each in rows)


@interprets(tt.ScanOp)
def scan(warps: Warps, op: tt.ScanOp, sources: Tensors) -> Tensors:
    combine, direction = _over_arrays(warps, op.combine_op), -1 if op.reverse else 1
    rows = [np.moveaxis(each, op.axis, 0)[::direction] for each in sources]
    for distance in (1 << bit for bit in range((len(rows[0]) - 1).bit_length())):
        combined = combine([each[:-distance] for each in rows] + [each[distance:] for each in rows])
        rows = [np.concatenate([old[:distance], new]) for old, new in zip(rows, combined)]
    return tuple(np.moveaxis(each[::direction], 0, op.axis) for each in rows)


@interprets(tt.MapElementwiseOp)
def map_elementwise(warps: Warps, op: tt.MapElementwiseOp, sources: Tensors) -> Tensors:
    """The op does not say which elements share a pack. Here, neighbours do."""
    columns = [column for each in sources for column in each.reshape(-1, op.pack).T]
    results = _over_arrays(warps, op.scalar_op)(columns)
    packs = (results[start : start + op.pack] for start in range(0, len(results), op.pack))
    return tuple(np.stack(pack, -1).reshape(sources[0].shape) for pack in packs)
