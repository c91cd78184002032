"""Asynchronous copies between pointers and LDS, and the groups in which they are awaited."""

from typing import Any

from amdgl.dialects import ttg
from amdgl.gluon.builder import emit, require
from amdgl.gluon.language._memory import access, cache_hints, pointee
from amdgl.gluon.language._shared import require_fit, shared_memory_descriptor
from amdgl.gluon.language._tensor import TensorLike, as_block, handle_of, tensor
from amdgl.gluon.language._values import builtin


def copy_operands(
    view: shared_memory_descriptor, pointer: tensor, mask: TensorLike | None, *values: TensorLike | None
) -> list[Any]:
    """The SSA values of the pointers, the mask and the values, if the pointers suit the view."""
    element = pointee(as_block(pointer, "the pointer"))
    require_fit(view, element, pointer.shape, "the pointer")
    return [handle_of(each) for each in access(pointer, element, mask, *values)]


def start_load(
    view: shared_memory_descriptor,
    pointer: tensor,
    mask: TensorLike | None,
    other: TensorLike | None,
    cache_modifier: str,
) -> None:
    pointers, mask, other = copy_operands(view, pointer, mask, None if mask is None else other)
    emit(
        ttg.AsyncCopyGlobalToLocalOp(
            pointers, view.handle, mask, other, cache_policy=cache_hints(cache_modifier)
        )
    )


def as_count(count: int, what: str, least: int = 0) -> int:
    require(
        isinstance(count, int) and least <= count < 1 << 31,
        f"{what} must be a compile-time integer from {least} up",
    )
    return int(count)


@builtin
def commit_group() -> None:
    """Make one group of the copies that were started since the last one."""
    emit(ttg.AsyncCommitGroupOp())


@builtin
def wait_group(num_outstanding: int = 0) -> None:
    """Wait until at most that many groups, the newest, are still in flight."""
    emit(ttg.AsyncWaitOp(num=as_count(num_outstanding, "the number of groups")))
