"""The tensor data mover, which copies whole blocks of a strided tensor between global memory and LDS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerType, Signedness
from xdsl.ir import Operation, SSAValue

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, tt
from amdgl.dialects.types import TensorDescType
from amdgl.gluon.builder import emit, require
from amdgl.gluon.language import _types as types
from amdgl.gluon.language._casts import as_type, cast
from amdgl.gluon.language._layouts import PaddedSharedLayout, SharedLayout, SwizzledSharedLayout
from amdgl.gluon.language._memory import cache_hints, pointee
from amdgl.gluon.language._shared import as_view, shared_memory_descriptor
from amdgl.gluon.language._tensor import TensorLike, as_block, holds, tensor
from amdgl.gluon.language._types import int1, int32, int64
from amdgl.gluon.language._values import Tuple, base_type, base_value, builtin, tuple_type, type_of
from amdgl.gluon.language.amd._copies import as_count


@dataclass(frozen=True)
class tensor_descriptor_type(base_type):
    block_type: types.block_type
    shape_type: tuple_type
    strides_type: tuple_type
    layout: SharedLayout

    def __post_init__(self) -> None:
        require(1 <= len(self.block_type.shape) <= 5, "a descriptor has 1 to 5 dimensions")
        inner = getattr(self.layout, "partition_layout", self.layout)
        is_dense = isinstance(inner, SwizzledSharedLayout) and inner.max_phase == 1
        if not is_dense and not isinstance(inner, PaddedSharedLayout):
            raise CompileError(
                f"a descriptor needs a padded layout, or a swizzled one with max_phase=1, not {inner!r}"
            )

    def __str__(self) -> str:
        return f"tensor_descriptor<{self.block_type}, {self.layout}>"

    def to_ir(self) -> TensorDescType:
        element = self.block_type.element_ty
        sign = Signedness.SIGNED if element.is_int_signed() else Signedness.UNSIGNED
        signed = IntegerType(element.int_bitwidth, sign) if element.is_int() else element.to_ir()
        return TensorDescType(self.block_type.shape, signed, self.layout.encoding)


class tensor_descriptor(base_value):
    """A tensor in global memory, and the block of it that the next copy moves."""

    _parts = ("handle", "shape", "strides")

    def __init__(
        self,
        handle: SSAValue,
        shape: Sequence[TensorLike],
        strides: Sequence[TensorLike],
        type: tensor_descriptor_type,
    ) -> None:
        self.handle, self.shape, self.strides = handle, Tuple(shape), Tuple(strides)
        self.block_type, self.block_shape = type.block_type, type.block_type.shape
        self.dtype, self.layout = type.block_type.element_ty, type.layout

    @property
    def type(self) -> tensor_descriptor_type:
        """A branch or a loop may turn a constant size into a run-time one."""
        return tensor_descriptor_type(
            self.block_type, type_of(self.shape), type_of(self.strides), self.layout
        )


def _as_descriptor(value: object) -> tensor_descriptor:
    if not isinstance(value, tensor_descriptor):
        raise CompileError(f"expected a tensor descriptor, but got {value!r}")
    return value


def _coordinates(
    values: Sequence[TensorLike], rank: int, what: str, element: types.dtype = int32
) -> list[SSAValue]:
    require(
        isinstance(values, tuple | list) and len(values) == rank,
        f"{what} must be {rank} integers, one a dimension",
    )
    for each in values:
        if isinstance(each, tensor):
            fits = each.type.is_int() and each.dtype.int_bitwidth <= element.int_bitwidth
        else:
            fits = isinstance(each, int) and holds(element, each)
        require(fits, f"{what} must be scalar integers that fit {element}, but one is {each!r}")
    return [as_type(each, element).handle for each in values]


def _barrier(mbarrier: shared_memory_descriptor | None) -> SSAValue | None:
    return None if mbarrier is None else as_view(mbarrier, "the barrier").handle


@builtin
def make_tensor_descriptor(
    base: tensor,
    shape: Sequence[TensorLike],
    strides: Sequence[TensorLike],
    block_shape: Sequence[int],
    layout: SharedLayout,
) -> tensor_descriptor:
    """Describe the tensor at `base`, with strides in elements. Reads past its shape give zeros."""
    block = types.block_type(pointee(base), block_shape)
    type, rank = tensor_descriptor_type(block, type_of(shape), type_of(strides), layout), len(block.shape)
    geometry = _coordinates(shape, rank, "the shape"), _coordinates(strides, rank, "the strides", int64)
    return tensor_descriptor(
        emit(tt.MakeTensorDescOp(base.handle, *geometry, type.to_ir())).result, shape, strides, type
    )


@builtin
def update_tensor_descriptor(
    desc: tensor_descriptor,
    add_offsets: Sequence[TensorLike] | None = None,
    set_bounds: Sequence[TensorLike] | None = None,
    pred: TensorLike | None = None,
    clamp_bounds: bool = False,
) -> tensor_descriptor:
    """A descriptor whose block has moved, whose bounds are new, or whose copies happen only if `pred`.

    With `clamp_bounds`, the bounds shrink by the offsets, so that the tensor ends where it did.
    """
    rank = len(_as_descriptor(desc).block_shape)
    require(
        any(each is not None for each in (add_offsets, set_bounds, pred)),
        "give add_offsets, set_bounds or pred",
    )
    require(
        not clamp_bounds or (add_offsets and not set_bounds),
        "clamp_bounds needs add_offsets, and no set_bounds",
    )
    op = amdg.UpdateTensorDescriptorOp(
        desc.handle,
        _coordinates(add_offsets, rank, "the offsets") if add_offsets else (),
        _coordinates(set_bounds, rank, "the bounds") if set_bounds else (),
        None if pred is None else as_type(pred, int32).handle,
        bool(clamp_bounds),
    )
    return tensor_descriptor(emit(op).result, desc.shape, desc.strides, desc.type)


@builtin
def async_load(
    src: tensor_descriptor,
    offsets: Sequence[TensorLike] | None = None,
    dest: shared_memory_descriptor | None = None,
    pred: TensorLike | None = None,
    mbarrier: shared_memory_descriptor | None = None,
    warp_used_hint: int | None = None,
    cache_modifier: str = "",
) -> None:
    """Start a copy of the block at the offsets into a view, if `pred`. Each warp then arrives at `mbarrier`.

    The bits of `warp_used_hint` name the warps that share the copy; by default, all do.
    """
    if offsets:
        src = update_tensor_descriptor(src, offsets, pred=True if pred is None else pred, clamp_bounds=True)
    elif pred is not None:
        src = update_tensor_descriptor(src, pred=pred)
    operands = _as_descriptor(src).handle, as_view(dest, "the destination").handle, _barrier(mbarrier)
    emit(
        amdg.AsyncTDMCopyGlobalToLocalOp(
            *operands, cache_policy=cache_hints(cache_modifier), warp_used_hint=warp_used_hint
        )
    )


@builtin
def async_load_fused(
    members: Sequence[tuple[tensor_descriptor, shared_memory_descriptor, int]], cache_modifier: str = ""
) -> None:
    """Start 2 to 4 loads with one instruction. Each member is `(descriptor, view, warp_used_hint)`."""
    is_complete = 2 <= len(members) <= 4 and all(len(each) == 3 for each in members)
    require(is_complete, "a fused load takes 2 to 4 members, each (descriptor, view, warp_used_hint)")
    descriptors, views, hints = zip(*members)
    op = amdg.AsyncTDMFusedCopyGlobalToLocalOp(
        [_as_descriptor(each).handle for each in descriptors],
        [as_view(each, "the destination").handle for each in views],
        types.whole_numbers(hints, "the warp hints"),
        cache_policy=cache_hints(cache_modifier),
    )
    emit(op)


@builtin
def async_store(
    dest: tensor_descriptor,
    offsets: Sequence[TensorLike] | None = None,
    src: shared_memory_descriptor | None = None,
    mbarrier: shared_memory_descriptor | None = None,
    cache_modifier: str = "",
) -> None:
    """Start a copy of a view to the block at the offsets, as far as that lies inside the tensor."""
    if offsets:
        dest = update_tensor_descriptor(dest, offsets, clamp_bounds=True)
    operands = _as_descriptor(dest).handle, as_view(src, "the source").handle, _barrier(mbarrier)
    emit(amdg.AsyncTDMCopyLocalToGlobalOp(*operands, cache_policy=cache_hints(cache_modifier)))


def _by_rows(
    kind: Callable[..., Operation],
    desc: tensor_descriptor,
    rows: tensor,
    view: shared_memory_descriptor,
    mbarrier: shared_memory_descriptor | None,
) -> None:
    operands = _as_descriptor(desc), as_block(rows, "the row indices"), as_view(view, "the buffer")
    emit(kind(*(each.handle for each in operands), _barrier(mbarrier)))


@builtin
def async_gather(
    desc: tensor_descriptor,
    src_row_indices: tensor,
    dst: shared_memory_descriptor,
    mbarrier: shared_memory_descriptor | None = None,
) -> None:
    """Start a copy of the indexed rows of a 2D tensor into a view."""
    _by_rows(amdg.AsyncTDMGatherOp, desc, src_row_indices, dst, mbarrier)


@builtin
def async_scatter(
    desc: tensor_descriptor,
    dst_row_indices: tensor,
    src: shared_memory_descriptor,
    mbarrier: shared_memory_descriptor | None = None,
) -> None:
    """Start a copy of a view's rows to the indexed rows of a 2D tensor."""
    _by_rows(amdg.AsyncTDMScatterOp, desc, dst_row_indices, src, mbarrier)


@builtin
def async_wait(num_outstanding: int = 0) -> None:
    """Wait until at most that many TDM copies, the newest, are still in flight."""
    emit(amdg.AsyncTDMWait(num=as_count(num_outstanding, "the number of copies")))


@builtin
def prefetch(
    src: tensor_descriptor, offsets: Sequence[TensorLike], pred: TensorLike = True, speculative: bool = False
) -> None:
    """Bring the block at the offsets into the L2 cache, if `pred`."""
    indices = _coordinates(offsets, len(_as_descriptor(src).block_shape), "the offsets")
    emit(amdg.TDMPrefetchOp(src.handle, indices, cast(pred, int1).handle, bool(speculative)))
