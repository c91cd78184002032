"""Buffers in LDS, and views of them. A view moves no data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.lds.bank_conflicts import conflict_cycles
from amdgl.analysis.plans.lds_access import plan_access
from amdgl.diagnostics import CompileError
from amdgl.dialects import ttg
from amdgl.dialects.queries import layout_of, shared_layout_of
from amdgl.dialects.types import MemDescType
from amdgl.gluon.builder import current, emit, require
from amdgl.gluon.language import _types as types
from amdgl.gluon.language._layouts import (
    DistributedLayout,
    Layout,
    PaddedSharedLayout,
    SharedLayout,
    permuted,
    spelled,
)
from amdgl.gluon.language._memory import ATOMIC_OPERATIONS, as_mask, atomic_kind
from amdgl.gluon.language._shapes import axis_of, permutation
from amdgl.gluon.language._tensor import (
    TensorLike,
    aligned,
    as_block,
    handle_of,
    result_of,
    tensor,
    to_tensor,
)
from amdgl.gluon.language._types import distributed_type, int32, whole_numbers
from amdgl.gluon.language._values import base_type, base_value, builtin, unwrap
from amdgl.layouts import distributed_layout, shared_layout, shared_linear_encoding
from amdgl.layouts.encodings import SharedLinearEncoding, split_across_ctas


@dataclass(frozen=True)
class shared_memory_descriptor_type(base_type):
    """`alloc_shape` is the shape of the buffer that the view is a slice of."""

    element_ty: types.dtype
    shape: Sequence[int]
    layout: SharedLayout
    alloc_shape: Sequence[int]

    def __post_init__(self) -> None:
        vars(self).update({name: unwrap(value) for name, value in vars(self).items()})
        for name in ("shape", "alloc_shape"):
            vars(self)[name] = whole_numbers(getattr(self, name), "the sizes of a buffer")
        require(all(size > 0 for size in self.shape), f"a buffer cannot have the shape {list(self.shape)}")
        if not isinstance(self.element_ty, types.dtype):
            raise CompileError(
                f"a buffer's elements need a dtype, such as gl.float32, not {self.element_ty!r}"
            )
        if not isinstance(self.layout, SharedLayout):
            raise CompileError(
                f"a buffer needs a shared layout, such as SwizzledSharedLayout, not {self.layout!r}"
            )

    def __repr__(self) -> str:
        return f"a buffer of {self.element_ty}{list(self.shape)} in {self.layout}"

    def __str__(self) -> str:
        parts = self.element_ty, list(self.shape), self.layout, list(self.alloc_shape)
        return f"shared_memory_descriptor<{', '.join(map(str, parts))}>"

    def to_ir(self) -> MemDescType:
        return MemDescType(self.shape, self.element_ty.to_ir(), self.layout.encoding, True, self.alloc_shape)

    @property
    def nbytes_per_cta(self) -> int:
        stages, tile = self.shape[: -self.layout.rank], tuple(self.shape[-self.layout.rank :])
        share, _ = split_across_ctas(tile, self.layout.encoding.cga_layout)
        return prod(stages) * prod(share) * self.element_ty.primitive_bitwidth // 8


class shared_memory_descriptor(base_value):
    """A view of LDS. A leading dimension that its layout lacks counts buffers, which `index` picks from."""

    def __init__(
        self,
        handle: SSAValue,
        element_ty: types.dtype,
        shape: Sequence[int],
        layout: SharedLayout,
        alloc_shape: Sequence[int],
    ) -> None:
        self.handle, self.type = handle, shared_memory_descriptor_type(element_ty, shape, layout, alloc_shape)
        self.dtype, self.shape, self.layout = self.type.element_ty, self.type.shape, self.type.layout
        self.rank, self.numel = len(self.shape), prod(self.shape)

    def __repr__(self) -> str:
        return repr(self.type)

    @property
    def nbytes_per_cta(self) -> int:
        return self.type.nbytes_per_cta

    @builtin
    def load(self, layout: DistributedLayout) -> tensor:
        """The view's elements, as a tensor in that layout."""
        type = distributed_type(self.dtype, self.shape, layout)
        return result_of(ttg.LocalLoadOp(self.handle, type.to_ir()), type)

    @builtin
    def store(self, value: tensor) -> None:
        """Write a tensor of the view's shape and dtype."""
        require_fit(self, as_block(value, "the value").dtype, value.shape, "the value")
        emit(ttg.LocalStoreOp(value.handle, self.handle))

    @builtin
    def gather(self, indices: tensor, axis: int) -> tensor:
        """The elements that the indices pick along an axis, in the indices' layout."""
        type = as_block(indices, "the indices").type.with_element_ty(self.dtype)
        return result_of(ttg.LocalGatherOp(self.handle, indices.handle, axis_of(axis, self.rank)), type)

    @builtin
    def scatter(self, values: tensor, indices: tensor, axis: int) -> None:
        """Write the values to the elements that the indices pick along an axis."""
        values, indices = aligned(to_tensor(values), as_block(indices, "the indices"))
        emit(ttg.LocalScatterOp(self.handle, values.handle, indices.handle, axis_of(axis, self.rank)))

    def _view(
        self, kind: Callable[..., Operation], type: shared_memory_descriptor_type, **fields: object
    ) -> "shared_memory_descriptor":
        return shared_memory_descriptor(
            emit(kind(self.handle, result=type.to_ir(), **fields)).results[0], **vars(type)
        )

    @builtin
    def index(self, index: TensorLike) -> "shared_memory_descriptor":
        """The view at an index of the first dimension, which may be known only at run time."""
        index = to_tensor(index)
        require(index.type == int32, f"a buffer's index must be an int32 scalar, not {index}")
        require(
            self.rank > self.layout.rank, "only a buffer with one dimension more than its layout has an index"
        )
        type = replace(self.type, shape=self.shape[1:], alloc_shape=self.shape[1:])
        return self._view(ttg.MemDescIndexOp, type, index=index.handle)

    @builtin
    def slice(self, start: int, length: int, dim: int = 0) -> "shared_memory_descriptor":
        """The view of `length` elements from `start` along a dimension."""
        offsets, shape, dim = [0] * self.rank, list(self.shape), axis_of(dim, self.rank)
        offsets[dim], shape[dim] = whole_numbers((start, length), "a slice's start and length")
        return self._view(ttg.MemDescSubsliceOp, replace(self.type, shape=shape), offsets=offsets)

    @builtin
    def permute(self, order: Sequence[int]) -> "shared_memory_descriptor":
        """The view whose dimension i is dimension `order[i]` of this one."""
        order = permutation(order, self.rank)
        require(self.rank == self.layout.rank, "pick one buffer with .index() before .permute()")
        shape, whole = ([sizes[dim] for dim in order] for sizes in (self.shape, self.type.alloc_shape))
        type = replace(self.type, shape=shape, alloc_shape=whole, layout=permuted(self.layout, order))
        return self._view(ttg.MemDescTransOp, type, order=order)

    @builtin
    def reshape(self, shape: Sequence[int]) -> "shared_memory_descriptor":
        """The view of the same elements, in row-major order, in another shape."""
        shape = whole_numbers(shape, "the sizes of a shape")
        require(self.rank == self.layout.rank, "pick one buffer with .index() before .reshape()")
        layout = spelled(shared_linear_encoding(shared_layout_of(self.handle.type).reshape(tuple(shape))))
        return self._view(
            ttg.MemDescReshapeOp, replace(self.type, shape=shape, alloc_shape=shape, layout=layout)
        )

    @builtin
    def reinterpret(
        self,
        dtype: types.dtype | None = None,
        shape: Sequence[int] | None = None,
        layout: SharedLayout | None = None,
    ) -> "shared_memory_descriptor":
        """The view of the same bytes with another dtype, shape or layout."""
        shape = shape or self.shape
        type = shared_memory_descriptor_type(dtype or self.dtype, shape, layout or self.layout, shape)
        return self._view(ttg.MemDescReinterpretOp, type)

    _reinterpret = reinterpret

    @builtin
    def _keep_alive(self) -> None:
        """Keep the buffer's memory from being reused before this point."""
        emit(ttg.LocalDeallocOp(self.handle))


def _atomic_scatter(operation: str) -> Callable[..., tensor]:
    @builtin
    def function(
        self: shared_memory_descriptor,
        values: TensorLike,
        indices: tensor,
        axis: int,
        mask: TensorLike | None = None,
    ) -> tensor:
        """Combine the values atomically into the elements that the indices pick, and give what was there."""
        values, indices, mask = aligned(to_tensor(values), as_block(indices, "the indices"), as_mask(mask))
        operands = (self.handle, values.handle, indices.handle, handle_of(mask))
        op = ttg.LocalAtomicScatterRMWOp(
            atomic_kind(operation, self.dtype), *operands, axis_of(axis, self.rank)
        )
        return result_of(op, values.type)

    return function


for _operation in ATOMIC_OPERATIONS:
    setattr(shared_memory_descriptor, f"atomic_scatter_{_operation}", _atomic_scatter(_operation))


def as_view(value: object, role: str) -> shared_memory_descriptor:
    if not isinstance(value, shared_memory_descriptor):
        raise CompileError(f"{role} must be a shared memory descriptor, not {value!r}")
    return value


def require_fit(
    view: shared_memory_descriptor, element: types.dtype, shape: Sequence[int], role: str
) -> None:
    """The view holds exactly such a tensor. Only integers' signs may differ."""
    if as_view(view, "the buffer").shape != shape:
        raise CompileError(
            f"the buffer has the shape {list(view.shape)}, but {role} has {list(shape)}; they must match"
        )
    if view.dtype.to_ir() != element.to_ir():
        raise CompileError(f"the buffer holds {view.dtype}, but {role} is for {element}; they must match")


@builtin
def allocate_shared_memory(
    element_ty: types.dtype, shape: Sequence[int], layout: SharedLayout, value: tensor | None = None
) -> shared_memory_descriptor:
    """A buffer in LDS, holding `value` if that is given. It lives until its last use."""
    type = shared_memory_descriptor_type(element_ty, shape, layout, shape)
    contents = None if value is None else as_block(value, "the value").handle
    return shared_memory_descriptor(emit(ttg.LocalAllocOp(contents, type.to_ir())).result, **vars(type))


@builtin
def bank_conflicts(distr_ty: distributed_type, shared_ty: shared_memory_descriptor_type) -> int:
    """The mean extra cycles, rounded up, of an instruction that loads such a tensor from LDS."""
    is_alike = (distr_ty.element_ty, distr_ty.shape) == (shared_ty.element_ty, shared_ty.shape)
    require(is_alike, "the tensor and the buffer must have one shape and dtype")
    target, layout = current().target, layout_of(distr_ty.to_ir())
    access = plan_access(
        layout, shared_layout_of(shared_ty.to_ir()), distr_ty.element_ty.primitive_bitwidth, target, True
    )
    return -(-conflict_cycles(access, target) // (access.instruction_count << len(layout.warp)))


@builtin
def to_linear_layout(layout: Layout, shape: Sequence[int]) -> Layout:
    """The same layout for that shape, with explicit bases."""
    sizes = tuple(whole_numbers(shape, "the sizes of a shape"))
    if not isinstance(layout, SharedLayout):
        return (
            spelled(distributed_layout(layout.encoding, sizes).to_encoding()) if layout.encoding else layout
        )
    explicit = shared_linear_encoding(shared_layout(layout.encoding, sizes))
    is_padded = isinstance(layout, PaddedSharedLayout)
    return spelled(
        SharedLinearEncoding(explicit.offset, explicit.block, explicit.rank) if is_padded else explicit
    )
