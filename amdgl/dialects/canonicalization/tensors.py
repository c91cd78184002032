"""Simplifications of shape changes, layout conversions and memory accesses."""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from amdgl.dialects import amdg, arith, tt, ttg
from amdgl.dialects.folding import number_of
from amdgl.dialects.rewriting import canonicalization
from amdgl.dialects.types import encoding_of, shape_of, with_encoding
from amdgl.layouts.algebra import flat_index

Rearrangement = tt.BroadcastOp | tt.ExpandDimsOp | tt.ReshapeOp | tt.TransOp | ttg.ConvertLayoutOp
Transitive = tt.BroadcastOp | tt.BitcastOp | arith.BitcastOp | ttg.ConvertLayoutOp
TakesAnyLayout = ttg.LocalAllocOp | ttg.LocalStoreOp | tt.GatherOp | tt.HistogramOp


@canonicalization
class RearrangeSplat(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Rearrangement | tt.UnsplatOp, rewriter: PatternRewriter, /) -> None:
        if not isinstance(splat := op.src.owner, tt.SplatOp):
            return
        if isinstance(op, tt.UnsplatOp):
            rewriter.replace(op, [], [splat.src])
            return
        rewriter.replace(op, tt.SplatOp(splat.src, op.result.type))


@canonicalization
class SkipIntermediate(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Transitive, rewriter: PatternRewriter, /) -> None:
        if isinstance(inner := op.operands[0].owner, type(op)):
            rewriter.replace(op, type(op)(inner.operands[0], op.result.type))


@canonicalization
class MergeReshapes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.ReshapeOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(inner := op.src.owner, tt.ReshapeOp) and not op.efficient_layout:
            op.src, op.allow_reorder = inner.src, op.allow_reorder or inner.allow_reorder
            rewriter.notify_op_modified(op)


@canonicalization
class MergeTransposes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.TransOp | ttg.MemDescTransOp, rewriter: PatternRewriter, /) -> None:
        if list(op.order) == sorted(op.order) and op.src.type == op.result.type:
            rewriter.replace(op, [], [op.src])
        elif isinstance(inner := op.src.owner, type(op)):
            op.src, op.order = inner.src, tuple(inner.order[dim] for dim in op.order)
            rewriter.notify_op_modified(op)


@canonicalization
class ExpandBeforeBroadcast(RewritePattern):
    """That brings broadcasts together, where they merge."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.ExpandDimsOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(inner := op.src.owner, tt.BroadcastOp):
            expanded = rewriter.insert(tt.ExpandDimsOp(inner.src, op.axis))
            rewriter.replace(op, tt.BroadcastOp(expanded, op.result.type))


@canonicalization
class PickConcatenatedTile(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: amdg.ExtractSliceOp, rewriter: PatternRewriter, /) -> None:
        concat, tile = op.source.owner, shape_of(op.result.type)
        if not isinstance(concat, amdg.ConcatOp) or concat.sources[0].type != op.result.type:
            return
        place, misalignment = zip(*map(divmod, op.static_offsets, tile))
        if not any(misalignment):
            grid = tuple(whole // size for whole, size in zip(shape_of(op.source.type), tile))
            rewriter.replace(op, [], [concat.sources[flat_index(grid, place)]])


@canonicalization
class ProduceInLayout(RewritePattern):
    """These ops can give their result in any layout."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ttg.ConvertLayoutOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(source := op.src.owner, tt.MakeRangeOp | tt.HistogramOp | ttg.LocalLoadOp):
            # A load must stay on its side of the writes between it and the conversion.
            copy = rewriter.insert(source.clone(clone_name_hints=False), InsertPoint.before(source))
            copy.location = source.location
            rewriter.replace(op, [], [rewriter.replace_value_with_new_type(copy.result, op.result.type)])


@canonicalization
class ConsumeAnyLayout(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TakesAnyLayout, rewriter: PatternRewriter, /) -> None:
        if op.src is None or not isinstance(conversion := op.src.owner, ttg.ConvertLayoutOp):
            return
        if isinstance(op, tt.GatherOp) and op.efficient_layout:
            return
        if isinstance(op, tt.HistogramOp) and op.mask:
            mask_type = with_encoding(op.mask.type, encoding_of(conversion.src.type))
            op.mask = rewriter.insert(ttg.ConvertLayoutOp(op.mask, mask_type))
        op.src = conversion.src
        rewriter.notify_op_modified(op)


@canonicalization
class DropConstantMask(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.LoadOp | tt.StoreOp, rewriter: PatternRewriter, /) -> None:
        if mask := number_of(op.mask):
            if isinstance(op, tt.LoadOp):
                op.other = None
            op.mask = None
            rewriter.notify_op_modified(op)
        elif mask is not None and isinstance(op, tt.StoreOp):
            rewriter.erase(op)
        elif mask is not None and isinstance(op, tt.LoadOp) and op.other:
            rewriter.replace(op, [], [op.other])
