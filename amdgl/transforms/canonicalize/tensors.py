"""Simplifications of shape changes, layout conversions and memory accesses."""

from typing import Any

from amdgl.dialects import amdg, arith, tt, ttg
from amdgl.dialects.queries import constant_of, shape_of
from amdgl.dialects.types import encoding_of, with_encoding
from amdgl.layouts.algebra import flat_index
from amdgl.transforms.canonicalize.rules import Replacement, changed, made_by, simplifies
from amdgl.transforms.editing import insert_before

_REARRANGEMENTS = (tt.BroadcastOp, tt.ExpandDimsOp, tt.ReshapeOp, tt.TransOp, ttg.ConvertLayoutOp)


@simplifies(tt.SplatOp, tt.UnsplatOp, *_REARRANGEMENTS)
def fold_uniform(op: Any) -> Replacement:
    """Rearranging equal elements changes only the type."""
    if (constant := made_by(op.src, arith.ConstantOp)) and constant_of(op.src) is not None:
        return arith.ConstantOp(constant.value, op.result.type)
    if splat := made_by(op.src, tt.SplatOp):
        return splat.src if isinstance(op, tt.UnsplatOp) else tt.SplatOp(splat.src, op.result.type)
    return None


@simplifies(tt.MakeRangeOp)
def fold_range_of_one(op: tt.MakeRangeOp) -> Replacement:
    return arith.ConstantOp(op.start, op.result.type) if op.end == op.start + 1 else None


@simplifies(tt.BroadcastOp, tt.ReshapeOp, tt.BitcastOp, tt.FpToFpOp, arith.BitcastOp)
@simplifies(ttg.ConvertLayoutOp, ttg.MemDescReinterpretOp, amdg.ExtractSliceOp, amdg.ConcatOp)
def drop_same_type(op: Any) -> Replacement:
    return op.operands[0] if op.operands[0].type == op.result.type else None


@simplifies(tt.BroadcastOp, tt.BitcastOp, arith.BitcastOp, ttg.ConvertLayoutOp)
def skip_intermediate(op: Any) -> Replacement:
    inner = made_by(op.operands[0], type(op))
    return type(op)(inner.operands[0], op.result.type) if inner else None


@simplifies(tt.ReshapeOp)
def merge_reshapes(op: tt.ReshapeOp) -> Replacement:
    inner = made_by(op.src, tt.ReshapeOp)
    if inner is None or op.efficient_layout:
        return None
    return changed(op, src=inner.src, allow_reorder=op.allow_reorder or inner.allow_reorder)


@simplifies(tt.TransOp, ttg.MemDescTransOp)
def merge_transposes(op: Any) -> Replacement:
    if list(op.order) == sorted(op.order) and op.src.type == op.result.type:
        return op.src
    if inner := made_by(op.src, type(op)):
        return changed(op, src=inner.src, order=tuple(inner.order[dim] for dim in op.order))
    return None


@simplifies(tt.ExpandDimsOp)
def expand_before_broadcast(op: tt.ExpandDimsOp) -> Replacement:
    """That brings broadcasts together, where they merge."""
    inner = made_by(op.src, tt.BroadcastOp)
    return tt.BroadcastOp(tt.ExpandDimsOp(inner.src, op.axis), op.result.type) if inner else None


@simplifies(amdg.ExtractSliceOp)
def slice_of_concat(op: amdg.ExtractSliceOp) -> Replacement:
    concat = made_by(op.source, amdg.ConcatOp)
    if concat is None or concat.sources[0].type != op.result.type:
        return None
    tile = shape_of(op.result.type)
    if any(offset % size for offset, size in zip(op.static_offsets, tile)):
        return None
    grid = tuple(whole // size for whole, size in zip(shape_of(op.source.type), tile))
    return concat.sources[flat_index(grid, [offset // size for offset, size in zip(op.static_offsets, tile)])]


@simplifies(ttg.ConvertLayoutOp)
def produce_in_layout(op: ttg.ConvertLayoutOp) -> Replacement:
    """These ops can give their result in any layout."""
    source = op.src.owner
    if not isinstance(source, tt.MakeRangeOp | tt.HistogramOp | ttg.LocalLoadOp):
        return None
    copy = type(source).create(
        operands=source.operands,
        result_types=[op.result.type],
        properties=dict(source.properties),
        attributes=dict(source.attributes),
    )
    # A load must stay on its side of the writes between it and the conversion.
    insert_before(source, copy)
    return copy


@simplifies(ttg.LocalAllocOp, ttg.LocalStoreOp, tt.GatherOp)
def consume_any_layout(op: Any) -> Replacement:
    conversion = op.src and made_by(op.src, ttg.ConvertLayoutOp)
    if conversion is None or (isinstance(op, tt.GatherOp) and op.efficient_layout):
        return None
    return changed(op, src=conversion.src)


@simplifies(tt.HistogramOp)
def count_in_any_layout(op: tt.HistogramOp) -> Replacement:
    if (conversion := made_by(op.src, ttg.ConvertLayoutOp)) is None:
        return None
    encoding = encoding_of(conversion.src.type)
    mask = op.mask and ttg.ConvertLayoutOp(op.mask, with_encoding(op.mask.type, encoding))
    return changed(op, src=conversion.src, mask=mask)


@simplifies(tt.LoadOp)
def fold_load_mask(op: tt.LoadOp) -> Replacement:
    mask = constant_of(op.mask)
    if mask is None:
        return None
    return changed(op, other=None, mask=None) if mask else op.other


@simplifies(tt.StoreOp)
def fold_store_mask(op: tt.StoreOp) -> Replacement:
    mask = constant_of(op.mask)
    if mask is None:
        return None
    return changed(op, mask=None) if mask else []
