"""Verifiers for LDS: a view never reaches outside its source, and only a mutable one is written."""

from math import prod
from typing import cast

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, ttg
from amdgl.dialects.queries import shared_layout_of
from amdgl.dialects.types import (
    BARRIER_TOKEN,
    MemDescType,
    bit_width,
    element_type,
    encoding_of,
    is_pointer,
    pointee_like,
    shape_of,
)
from amdgl.dialects.verifiers.base import (
    require,
    require_axis,
    require_equal,
    require_permutation,
    require_same_element,
    verifier,
)
from amdgl.layouts import SharedLayout
from amdgl.layouts.algebra import Span, coordinates, identity, log2
from amdgl.layouts.encodings import DotOperandEncoding, PartitionedSharedEncoding


def _require_holds(view: MemDescType, tensor: Attribute) -> None:
    require_equal("the view's element type", view.element_type, element_type(tensor))
    require_equal("the view's shape", view.shape, shape_of(tensor))
    _require_one_buffer(view)


def _require_one_buffer(view: MemDescType) -> None:
    require(
        view.layout.rank == len(view.shape),
        "the view is a multi-buffer; pick one with ttg.memdesc_index",
    )


def require_mutable(view: MemDescType) -> None:
    require(view.mutable, "it writes to a view that is not mutable")


@verifier
def _check_alloc(op: ttg.LocalAllocOp) -> None:
    buffer = op.result.type
    require(bit_width(buffer) % 8 == 0, "a buffer's elements must be whole bytes")
    require_equal("a new buffer's alloc shape", buffer.alloc_shape, buffer.shape)
    require(
        op.alignment is None or (op.alignment > 0 and op.alignment.bit_count() == 1),
        "alignment must be a power of two",
    )
    if op.src is None:
        require(buffer.mutable, "without contents, the buffer must be mutable")
    else:
        _require_holds(buffer, op.src.type)


@verifier
def _check_load(op: ttg.LocalLoadOp) -> None:
    _require_holds(op.src.type, op.result.type)


@verifier
def _check_store(op: ttg.LocalStoreOp) -> None:
    require_mutable(op.dst.type)
    _require_holds(op.dst.type, op.src.type)


@verifier
def _check_indexed(op: ttg.LocalGatherOp | ttg.LocalScatterOp | ttg.LocalAtomicScatterRMWOp) -> None:
    view = (op.src if isinstance(op, ttg.LocalGatherOp) else op.dst).type
    require_axis(op.axis, view)
    require_equal("the rank of the indices", len(shape_of(op.indices.type)), len(view.shape))
    _require_one_buffer(view)
    if not isinstance(op, ttg.LocalGatherOp):
        require_mutable(view)
    require(
        not (isinstance(op, ttg.LocalAtomicScatterRMWOp) and is_pointer(view)), "its values must be numbers"
    )


@verifier
def _check_async_load(op: ttg.AsyncCopyGlobalToLocalOp) -> None:
    require_mutable(op.result.type)
    _require_holds(op.result.type, pointee_like(op.src.type))


@verifier
def _check_buffer_load(op: amdg.BufferLoadToLocalOp) -> None:
    require_equal("the view's element type", op.dest.type.element_type, op.ptr.type.pointee_type)
    require_equal("the view's shape", op.dest.type.shape, shape_of(op.offsets.type))
    _require_one_buffer(op.dest.type)


@verifier
def _check_async_store(op: amdg.AsyncCopyLocalToGlobalOp) -> None:
    _require_holds(op.src.type, pointee_like(op.dst.type))


@verifier
def _check_contiguity(
    op: ttg.AsyncCopyGlobalToLocalOp
    | amdg.AsyncCopyLocalToGlobalOp
    | amdg.BufferLoadToLocalOp
    | amdg.BufferLoadOp
    | amdg.BufferStoreOp,
) -> None:
    require(op.contiguity > 0 and op.contiguity.bit_count() == 1, "contiguity must be a power of two")


@verifier
def _check_wait(op: amdg.AsyncWaitOp | amdg.AsyncTDMIntrinsicWait) -> None:
    for field in op.property_fields:
        require(getattr(op, field.name) >= 0, f"{field.key} cannot be negative")


@verifier
def _check_packed_transposed_load(op: amdg.LocalLoadPackedTransposedOp) -> None:
    view, encoding = op.src.type, encoding_of(op.result.type)
    if not isinstance(encoding, DotOperandEncoding):
        raise CompileError("its result needs a #ttg.dot_op encoding")
    shape = list(shape_of(op.result.type))
    k_dim, other_dim = (-1, -2) if encoding.op_idx == 0 else (-2, -1)
    shape[k_dim] *= 2
    shape[other_dim] //= 2
    require_equal("the view's shape", view.shape, tuple(shape))
    _require_one_buffer(view)
    require_equal("the view's fastest dimension", shared_layout_of(view).order[0], other_dim % len(shape))


@verifier
def _check_barrier_allocation(op: amdg.AllocBarrierOp) -> None:
    view = op.result.type
    require_barrier(view)
    require(view.mutable and view.alloc_shape == view.shape, "its result must be a whole, mutable buffer")


@verifier
def _check_barrier(op: amdg.InvalBarrierOp | amdg.AsyncCopyMbarrierArriveOp) -> None:
    require_barrier((op.alloc if isinstance(op, amdg.InvalBarrierOp) else op.barrier).type)


@verifier
def _check_counted_barrier(op: amdg.InitBarrierOp | amdg.ArriveBarrierOp | amdg.ExpectBarrierOp) -> None:
    require_barrier(op.alloc.type)
    require(op.count is None or op.count >= 1, "its count must be at least 1")


@verifier
def _check_barrier_wait(op: amdg.WaitBarrierOp) -> None:
    is_token = op.alloc.type == BARRIER_TOKEN
    require(is_token == (op.phase is None), "it takes a barrier and a phase, or a token alone")
    if not is_token:
        require_barrier(op.alloc.type)


def require_barrier(view: MemDescType) -> None:
    require(view.element_type == i64 and view.shape == (1,), "an LDS barrier is a view of 1xi64")


# Views


@verifier
def _check_view(op: ttg.MemDescViewOp) -> None:
    source, result = op.src.type, cast(MemDescType, op.results[0].type)
    require(source.mutable or not result.mutable, "a view of memory that is not mutable cannot be mutable")
    if not isinstance(op, ttg.MemDescReinterpretOp):
        require_same_element(source, result)


@verifier
def _check_same_encoding(op: ttg.MemDescIndexOp | ttg.MemDescSubsliceOp) -> None:
    require_equal("the result's encoding", op.result.type.encoding, op.src.type.encoding)


@verifier
def _check_index(op: ttg.MemDescIndexOp) -> None:
    source, result = op.src.type, op.result.type
    require_equal("the result's shape", result.shape, source.shape[1:])
    require_equal("the result's alloc shape", result.alloc_shape, result.shape)
    require(source.alloc_shape[1:] == result.shape, "its source is a subslice; index first, then slice")


def _stage_dims(view: MemDescType) -> int:
    return len(view.shape) - view.layout.rank


@verifier
def _check_subslice(op: ttg.MemDescSubsliceOp) -> None:
    source, result = op.src.type, op.result.type
    require_equal("the number of offsets", len(op.offsets), len(source.shape))
    require_equal("the result's rank", len(result.shape), len(source.shape))
    require_equal("the result's alloc shape", result.alloc_shape, source.alloc_shape)
    layout, stage_dims = shared_layout_of(source), _stage_dims(source)
    is_padded_ring = layout.padding and stage_dims and result.shape != source.shape
    require(
        not is_padded_ring,
        "a padded multi-buffer cannot be sliced; pick a buffer with ttg.memdesc_index first",
    )
    for dim, (offset, size, whole) in enumerate(zip(op.offsets, result.shape, source.shape)):
        require(0 <= offset <= whole - size, f"in dimension {dim}, the slice reaches outside its source")
        if dim >= stage_dims:
            require(
                offset % size == 0, f"in dimension {dim}, the offset must be a multiple of the size, {size}"
            )
            is_clean = layout.can_cut(dim - stage_dims, size)
            require(is_clean, f"in dimension {dim}, the slice cuts through the swizzle; take a larger one")


def _require_same_memory(moved: SharedLayout, result: MemDescType) -> None:
    require(
        shared_layout_of(result) == moved,
        "the result's encoding puts the elements elsewhere than the source has them",
    )


@verifier
def _check_transpose(op: ttg.MemDescTransOp) -> None:
    source, result = op.src.type, op.result.type
    require_permutation(op.order, source)
    require_equal("the result's shape", result.shape, tuple(source.shape[dim] for dim in op.order))
    _require_one_buffer(source)
    _require_same_memory(shared_layout_of(source).trans(op.order), result)


@verifier
def _check_reshape(op: ttg.MemDescReshapeOp) -> None:
    source, result = op.src.type, op.result.type
    require_equal("the result's number of elements", prod(result.shape), prod(source.shape))
    _require_same_memory(shared_layout_of(source).reshape(result.shape[_stage_dims(result) :]), result)


def _bytes(view: MemDescType, elements: int) -> int:
    return -(-elements * bit_width(view) // 8)


def _whole_bytes(view: MemDescType) -> int:
    """The bytes of all the view's stages, not counting padding."""
    return prod(view.shape[: _stage_dims(view)]) * _bytes(view, 1 << len(shared_layout_of(view).offset))


def _owned_bytes(view: MemDescType) -> int:
    """How many bytes, from the view's first, hold none but its own elements."""
    layout = shared_layout_of(view)
    own = Span(layout.offsets(identity(log2(prod(layout.view_shape)))))
    own.extend(1 << bit for bit, basis in enumerate(layout.offset) if not basis)
    run = next((bit for bit in range(len(layout.offset)) if 1 << bit not in own), None)
    return _whole_bytes(view) if run is None else _bytes(view, 1 << run)


@verifier
def _check_reinterpret(op: ttg.MemDescReinterpretOp) -> None:
    source, result = op.src.type, op.result.type
    old, new = shared_layout_of(source), shared_layout_of(result)
    is_partitioned = any(
        isinstance(encoding_of(view), PartitionedSharedEncoding) for view in (source, result)
    )
    require(not is_partitioned, "a partitioned layout cannot be reinterpreted")
    old_padding, new_padding = (
        [
            (_bytes(view, interval), _bytes(view, amount))
            for interval, amount in shared_layout_of(view).padding
        ]
        for view in (source, result)
    )
    require_equal("the result's padding, in bytes,", new_padding, old_padding)
    require(
        not old.padding or old.view_shape == old.shape,
        "a subslice of a padded buffer cannot be reinterpreted",
    )
    require(new.view_shape == new.shape, "its result cannot be a subslice")
    require(result.mutable == source.mutable, "its result must be as mutable as its source")
    is_cut = any(
        at >= size for basis in old.block for at, size in zip(coordinates(old.shape, basis), old.view_shape)
    )
    require(not is_cut, "its source is a slice that leaves out some workgroups of the cluster")
    needed, owned = _whole_bytes(result), _owned_bytes(source)
    require(needed <= owned, f"the result needs {needed} bytes, but the source owns only {owned} in a row")
