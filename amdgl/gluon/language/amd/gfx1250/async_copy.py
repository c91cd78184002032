"""Asynchronous copies between global memory and LDS on gfx1250."""

from amdgl.dialects import amdg
from amdgl.gluon.builder import emit
from amdgl.gluon.language._memory import cache_hints
from amdgl.gluon.language._shared import as_view, shared_memory_descriptor
from amdgl.gluon.language._tensor import TensorLike, tensor
from amdgl.gluon.language._values import builtin
from amdgl.gluon.language.amd._copies import commit_group, copy_operands, start_load, wait_group

__all__ = ["commit_group", "global_to_shared", "mbarrier_arrive", "shared_to_global", "wait_group"]


@builtin
def global_to_shared(
    smem: shared_memory_descriptor,
    pointer: tensor,
    mask: TensorLike | None = None,
    other: TensorLike | None = None,
    cache_modifier: str = "",
) -> None:
    """Start a copy from pointers into a view of their shape. Masked-off elements become `other`."""
    start_load(smem, pointer, mask, other, cache_modifier)


@builtin
def shared_to_global(
    pointer: tensor, smem: shared_memory_descriptor, mask: TensorLike | None = None, cache_modifier: str = ""
) -> None:
    """Start a copy from a view to pointers of its shape, where the mask is true."""
    pointers, mask = copy_operands(smem, pointer, mask)
    emit(amdg.AsyncCopyLocalToGlobalOp(smem.handle, pointers, mask, cache_policy=cache_hints(cache_modifier)))


@builtin
def mbarrier_arrive(mbarrier: shared_memory_descriptor) -> None:
    """Each thread arrives at the barrier once the loads that it has started have landed."""
    emit(amdg.AsyncCopyMbarrierArriveOp(as_view(mbarrier, "the barrier").handle))
