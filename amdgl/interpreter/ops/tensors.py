"""Ops that make tensors or move their elements. A layout changes no value."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from amdgl.dialects import amdg, arith, rocdl, tt, ttg, ub
from amdgl.dialects.op import Op
from amdgl.dialects.queries import layout_of, warp_size_of
from amdgl.dialects.types import TOKEN, is_float, is_integer, is_pointer, is_tensor, shape_of
from amdgl.interpreter.copies import Token
from amdgl.interpreter.formats import Array, dtype_of, rounded, undefined, unsigned, wrapped
from amdgl.interpreter.warps import Warps, interprets


@interprets(arith.ConstantOp)
def constant(warps: Warps, op: arith.ConstantOp) -> Array:
    type, shape = op.result.type, shape_of(op.result.type)
    convert, wide = (rounded, np.float64) if is_float(type) else (wrapped, np.int64)
    values = convert(np.array(op.value).astype(wide), dtype_of(type))
    return values.reshape(shape) if values.ndim else np.broadcast_to(values, shape)


@interprets(ub.PoisonOp)
def poison(warps: Warps, op: ub.PoisonOp) -> tuple[object]:
    type = op.result.type
    if isinstance(type, ttg.MemDescType | tt.TensorDescType):
        return (None,)
    if is_float(type) or is_integer(type) or is_pointer(type):
        return (undefined(type),)
    return (Token() if type == TOKEN else None,)


@interprets(tt.GetProgramIdOp)
def program_id(warps: Warps, op: tt.GetProgramIdOp) -> Array:
    return np.array(warps.program.ids[op.dimension], np.int32)


@interprets(tt.GetNumProgramsOp)
def program_count(warps: Warps, op: tt.GetNumProgramsOp) -> Array:
    return np.array(warps.launch.grid[op.dimension], np.int32)


@interprets(ttg.WarpIdOp)
def warp_id(warps: Warps, op: Op) -> Array:
    return np.arange(warps.count, dtype=np.int32).repeat(warp_size_of(op))


@interprets(rocdl.ThreadIdXOp)
def thread_id(warps: Warps, op: Op) -> Array:
    return np.arange(warps.count * warp_size_of(op), dtype=np.int32) + warps.first * warp_size_of(op)


def over_tensor(scalar: SSAValue, contents: Array, tensor: SSAValue) -> Array:
    """If a scalar differs between threads, each element gets that of the first thread that holds it."""
    if is_tensor(scalar.type) or not contents.ndim or not is_tensor(tensor.type):
        return contents
    layout = layout_of(tensor.type)
    held = np.zeros(1, np.int64)
    for basis in layout.register + layout.thread:
        held = np.concatenate([held, held ^ basis])
    _, firsts = np.unique(held, return_index=True)
    return contents[firsts // layout.num_registers % contents.size].reshape(layout.shape)


@interprets(tt.MakeRangeOp)
def make_range(warps: Warps, op: tt.MakeRangeOp) -> Array:
    return np.arange(op.start, op.end, dtype=np.int32)


@interprets(tt.SplatOp, tt.BroadcastOp)
def broadcast(warps: Warps, op: tt.SplatOp | tt.BroadcastOp, values: Array) -> Array:
    return np.broadcast_to(over_tensor(op.src, values, op.result), shape_of(op.result.type))


@interprets(tt.ReshapeOp, tt.ExpandDimsOp, tt.UnsplatOp, ttg.ConvertLayoutOp, amdg.InThreadTransposeOp)
def reshape(warps: Warps, op: Op, values: Array) -> Array:
    return values.reshape(shape_of(op.results[0].type))


@interprets(tt.TransOp)
def transpose(warps: Warps, op: tt.TransOp, values: Array) -> Array:
    return values.transpose(op.order)


@interprets(tt.JoinOp)
def join(warps: Warps, op: Op, left: Array, right: Array) -> Array:
    return np.stack([left, right], -1)


@interprets(tt.SplitOp)
def split(warps: Warps, op: Op, pairs: Array) -> tuple[Array, Array]:
    return pairs[..., 0], pairs[..., 1]


@interprets(tt.CatOp)
def cat(warps: Warps, op: Op, left: Array, right: Array) -> Array:
    return np.concatenate([left, right])


def box(corner: tuple[int, ...], shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(corner, shape))


@interprets(amdg.ExtractSliceOp)
def extract_slice(warps: Warps, op: amdg.ExtractSliceOp, values: Array) -> Array:
    return values[box(op.static_offsets, shape_of(op.result.type))]


@interprets(amdg.ConcatOp)
def concat(warps: Warps, op: amdg.ConcatOp, tiles: tuple[Array, ...]) -> Array:
    whole, shape = np.empty(shape_of(op.result.type), tiles[0].dtype), tiles[0].shape
    for place, tile in zip(np.ndindex(*np.floor_divide(whole.shape, shape)), tiles):
        whole[box(tuple(np.multiply(place, shape)), shape)] = tile
    return whole


def take_along(values: Array, indices: Array, axis: int) -> Array:
    """An index that is out of range wraps. Along the other axes, the indices may cover only a corner."""
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices.astype(np.int64) % values.shape[axis]
    return values[tuple(index)]


@interprets(tt.GatherOp)
def gather(warps: Warps, op: tt.GatherOp, values: Array, indices: Array) -> Array:
    return take_along(values, indices, op.axis)


@interprets(tt.HistogramOp)
def histogram(warps: Warps, op: tt.HistogramOp, values: Array, mask: Array | None) -> Array:
    bins, numbers = prod(shape_of(op.result.type)), unsigned(values).astype(np.uint64)
    counted = numbers[(numbers < bins) & (True if mask is None else mask)]
    return wrapped(np.bincount(counted.astype(np.int64), minlength=bins), dtype_of(op.result.type))
