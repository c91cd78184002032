"""Verifiers for tensor descriptors, and for what the tensor data mover (TDM) can copy."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Operation, SSAValue

from amdgl.dialects import amdg, tt
from amdgl.dialects.queries import layout_of, num_warps_of, shared_layout_of
from amdgl.dialects.types import MemDescType, TensorDescType, bit_width, element_type, encoding_of, shape_of
from amdgl.dialects.verifiers.base import require, require_equal, verifier
from amdgl.dialects.verifiers.lds import require_barrier
from amdgl.layouts import shared_layout
from amdgl.layouts.algebra import coordinates, union
from amdgl.layouts.encodings import (
    PaddedSharedEncoding,
    PartitionedSharedEncoding,
    SwizzledSharedEncoding,
    split_across_ctas,
)

_MAX_BLOCK_SIDE = 0xFFFF


def _require_element(descriptor: TensorDescType, other: Attribute) -> None:
    element = descriptor.element_type
    signless = IntegerType(element.bitwidth) if isinstance(element, IntegerType) else element
    require_equal("the element type", element_type(other), signless)


def _require_one_each(what: str, values: Sequence[SSAValue], descriptor: TensorDescType) -> None:
    require_equal(f"the number of {what}", len(values), len(descriptor.shape))


@verifier
def _check_make(op: tt.MakeTensorDescOp) -> None:
    _require_one_each("sizes and strides", op.shape, op.result.type)
    require_equal(
        "the width of the block's elements", bit_width(op.result.type), bit_width(op.base.type.pointee_type)
    )


@verifier
def _check_block_access(op: tt.DescriptorLoadOp | tt.DescriptorStoreOp | tt.DescriptorReduceOp) -> None:
    tensor = op.result.type if isinstance(op, tt.DescriptorLoadOp) else op.src.type
    _require_element(op.desc.type, tensor)
    _require_one_each("indices", op.indices, op.desc.type)
    require_equal("the tensor's number of elements", prod(shape_of(tensor)), prod(op.desc.type.shape))


@verifier
def _check_row_access(op: tt.RowAccess) -> None:
    tensor = op.result.type if isinstance(op, tt.DescriptorGatherOp) else op.src.type
    block = op.desc.type.shape
    _require_element(op.desc.type, tensor)
    require_equal("the descriptor's block", block, (1, block[-1]))
    require_equal("the rank of x_offsets", len(shape_of(op.x_offsets.type)), 1)
    require_equal("the tensor's shape", shape_of(tensor), (*shape_of(op.x_offsets.type), block[-1]))


@verifier
def _check_update(op: amdg.UpdateTensorDescriptorOp) -> None:
    require(len(op.operands) > 1, "it needs at least one of add_offsets, set_bounds and pred")
    for name, values in (("add_offsets", op.add_offsets), ("set_bounds", op.set_bounds)):
        if values:
            _require_one_each(name, values, op.desc.type)
    require(
        not op.clamp_bounds or (op.add_offsets and not op.set_bounds),
        "clamp_bounds goes with add_offsets, and without set_bounds",
    )


@verifier
def _check_prefetch(op: amdg.TDMPrefetchOp) -> None:
    _require_one_each("indices", op.indices, op.desc.type)
    require(op.return_offsets == bool(op.results), "it has a result if, and only if, it says returnOffsets")


def _describes(descriptor: TensorDescType, view: MemDescType) -> bool:
    """Whether the descriptor's layout is the view's, up to leading dimensions of size 1."""
    described, actual = encoding_of(descriptor), view.layout
    if described is None or described == actual:
        return True
    if isinstance(described, PaddedSharedEncoding) and isinstance(actual, PaddedSharedEncoding):
        return (described.intervals, described.paddings) == (actual.intervals, actual.paddings)
    are_dense = type(described) is type(actual) is SwizzledSharedEncoding
    drops_ones = prod(descriptor.shape[: -actual.rank]) == 1 and described.rank > actual.rank
    return (
        are_dense
        and drops_ones
        and shared_layout(described, descriptor.shape).offset == shared_layout_of(view).offset
    )


def _check_transfer(descriptor: TensorDescType, view: MemDescType) -> None:
    require(max(descriptor.shape) <= _MAX_BLOCK_SIDE, f"a TDM block's sides are at most {_MAX_BLOCK_SIDE}")
    require_equal("the width of the view's elements", bit_width(view), bit_width(descriptor))
    require(_describes(descriptor, view), "the descriptor and the view must have the same shared layout")
    encoding = encoding_of(view)
    inner = encoding.partition_layout if isinstance(encoding, PartitionedSharedEncoding) else encoding
    is_dense = type(inner) is SwizzledSharedEncoding and inner.max_phase == 1
    require(
        is_dense or isinstance(inner, PaddedSharedEncoding),
        "TDM cannot swizzle; use a padded layout, or maxPhase = 1",
    )


def _check_load(descriptor: TensorDescType, view: MemDescType) -> None:
    _check_transfer(descriptor, view)
    if isinstance(encoding_of(view), PaddedSharedEncoding):
        for interval, amount in shared_layout_of(view).padding:
            require(interval * bit_width(view) >= 64, "TDM pads at intervals of at least 8 bytes")
            require(amount * bit_width(view) >= 32, "TDM pads by at least 4 bytes")


def _check_hint(op: Operation, hint: int, view: MemDescType) -> None:
    num_warps = num_warps_of(op)
    require(0 < hint < 1 << num_warps, f"a warp hint is a mask that selects some of the {num_warps} warps")
    warps = [warp for warp in range(num_warps) if hint >> warp & 1]
    is_aligned = 1 << union(warp ^ warps[0] for warp in warps).bit_count() == len(warps)
    require(is_aligned, f"the hint {hint:#b} must select all warps whose numbers agree in certain bits")
    if isinstance(encoding := encoding_of(view), PartitionedSharedEncoding):
        pieces = encoding.num_partitions * encoding.num_groups
        require(
            len(warps) % pieces == 0,
            f"the view has {pieces} pieces, so the hint must select a multiple of {pieces} warps",
        )


@verifier
def _check_copy_in(op: amdg.AsyncTDMCopyGlobalToLocalOp) -> None:
    _check_load(op.desc.type, op.result.type)
    if op.warp_used_hint is not None:
        _check_hint(op, op.warp_used_hint & 0xFFFFFFFF, op.result.type)


@verifier
def _check_fused_copy(op: amdg.AsyncTDMFusedCopyGlobalToLocalOp) -> None:
    require(2 <= len(op.descs) <= 4, "it fuses 2 to 4 copies")
    require_equal("the number of warp_used_hints", len(op.warp_used_hints), len(op.descs))
    require(len({len(each.type.shape) for each in op.descs}) == 1, "its descriptors must have the same rank")
    hints = [hint & 0xFFFFFFFF for hint in op.warp_used_hints]
    for descriptor, view, hint in zip(op.descs, op.dests, hints):
        _check_load(descriptor.type, view.type)
        _check_hint(op, hint, view.type)
    require(sum(hints) == union(hints), "no warp may be in two of its warp_used_hints")


@verifier
def _check_copy_out(op: amdg.AsyncTDMCopyLocalToGlobalOp | amdg.AsyncTDMScatterOp) -> None:
    _check_transfer(op.desc.type, op.src.type)
    encoding = encoding_of(op.src.type)
    require(not isinstance(encoding, PartitionedSharedEncoding), "TDM cannot store from a partitioned layout")
    if isinstance(encoding, PaddedSharedEncoding):
        row = op.desc.type.shape[-1]
        if encoding.block:
            row = split_across_ctas(encoding.shape, encoding.cga_layout)[0][-1]
        require(
            encoding.intervals == (row,),
            f"TDM stores only from a layout that pads once after each row of {row}",
        )


@verifier
def _check_rows(op: amdg.AsyncTDMGatherOp | amdg.AsyncTDMScatterOp) -> None:
    require_equal("the descriptor's rank", len(op.desc.type.shape), 2)
    require_equal("the rank of the indices", len(shape_of(op.operands[1].type)), 1)
    require(bit_width(op.desc.type) >= 8, "its elements must be whole bytes")


@verifier
def _check_gather(op: amdg.AsyncTDMGatherOp) -> None:
    view = op.dst.type
    _check_transfer(op.desc.type, view)
    require(
        not isinstance(encoding_of(view), PartitionedSharedEncoding),
        "TDM cannot gather into a partitioned layout",
    )
    rows = shared_layout_of(view)
    intervals = [interval for interval, _ in rows.padding]
    require(
        len(intervals) <= 1 and all(op.desc.type.shape[-1] % each == 0 for each in intervals),
        "the view may have one padding interval, which must divide a row",
    )
    holds_one_column = not any(coordinates(rows.shape, basis)[-1] for basis in rows.offset)
    require(rows.order[0] == len(rows.shape) - 1 or holds_one_column, "the view must be row-major")
    if encoding_of(op.src_row_indices.type):
        indices = layout_of(op.src_row_indices.type)
        require(not any(indices.lane), "every lane of a warp must hold the same indices")
        first_rows = tuple(coordinates(rows.shape, basis)[0] for basis in rows.block)
        require(
            indices.block == first_rows,
            "the indices and the view must divide rows among workgroups in the same way",
        )


@verifier
def _check_signal(
    op: amdg.AsyncTDMCopyGlobalToLocalOp
    | amdg.AsyncTDMCopyLocalToGlobalOp
    | amdg.AsyncTDMGatherOp
    | amdg.AsyncTDMScatterOp,
) -> None:
    if op.barrier is not None:
        require_barrier(op.barrier.type)
