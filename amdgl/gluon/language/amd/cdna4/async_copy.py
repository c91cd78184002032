"""Asynchronous loads into LDS on gfx950 and gfx942."""

from amdgl.dialects import amdg
from amdgl.dialects.attributes import to_attribute
from amdgl.gluon.builder import emit
from amdgl.gluon.language._layouts import DistributedLayout
from amdgl.gluon.language._memory import cache_hints
from amdgl.gluon.language._shared import as_view, require_fit, shared_memory_descriptor
from amdgl.gluon.language._tensor import TensorLike, maker_of, tensor
from amdgl.gluon.language._values import builtin
from amdgl.gluon.language.amd._buffers import buffer_operands
from amdgl.gluon.language.amd._copies import commit_group, start_load, wait_group

__all__ = [
    "buffer_load_to_shared",
    "commit_group",
    "global_load_to_shared",
    "load_shared_relaxed",
    "wait_group",
]


@builtin
def global_load_to_shared(
    dest: shared_memory_descriptor,
    ptr: tensor,
    mask: TensorLike | None = None,
    other: TensorLike | None = None,
    cache_modifier: str = "",
) -> None:
    """Start a copy from pointers into a view of their shape. Masked-off elements become `other`."""
    start_load(dest, ptr, mask, other, cache_modifier)


@builtin
def buffer_load_to_shared(
    dest: shared_memory_descriptor,
    ptr: tensor,
    offsets: tensor,
    mask: TensorLike | None = None,
    other: TensorLike | None = None,
    cache_modifier: str = "",
) -> None:
    """Start a copy from `ptr[offsets]` into a view. Masked-off elements become `other`, or zero."""
    operands, type = buffer_operands(ptr, offsets, mask, other=other)
    require_fit(dest, type.scalar, type.shape, "the access")
    emit(amdg.BufferLoadToLocalOp(dest.handle, **operands, cache_policy=cache_hints(cache_modifier)))


@builtin
def load_shared_relaxed(smem: shared_memory_descriptor, layout: DistributedLayout) -> tensor:
    """Like `smem.load`, with the promise that `wait_group` has covered the copies into the view."""
    loaded = as_view(smem, "the source").load(layout)
    maker_of(loaded).attributes["ttg.amdg.syncedViaAsyncWait"] = to_attribute(True)
    return loaded
