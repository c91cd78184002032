"""Accesses through a scalar base and 32-bit offsets, in elements. The hardware drops masked ones."""

from collections.abc import Callable
from typing import Any

from amdgl.dialects import amdg
from amdgl.gluon.builder import emit, require
from amdgl.gluon.language._memory import (
    ATOMIC_OPERATIONS,
    access,
    atomic_kind,
    cache_hints,
    ordering,
    pointee,
)
from amdgl.gluon.language._tensor import TensorLike, as_block, handle_of, result_of, tensor
from amdgl.gluon.language._types import distributed_type, float64, int32, uint32
from amdgl.gluon.language._values import builtin


def buffer_operands(
    ptr: tensor, offsets: tensor, mask: TensorLike | None, **values: TensorLike | None
) -> tuple[dict[str, Any], distributed_type]:
    """The operands of a buffer op by name, and the type of the tensor that it moves."""
    element = pointee(ptr)
    require(not ptr.shape, "the base of a buffer access must be one pointer; put what varies in the offsets")
    require(
        as_block(offsets, "the offsets").dtype in (int32, uint32),
        f"the offsets must be 32-bit, not {offsets.dtype}",
    )
    require(values.get("other") is None or mask is not None, "`other` needs a mask")
    operands = access(offsets, element, mask, *values.values(), may_grow="other" in values)
    named = dict(zip(("offsets", "mask", *values), map(handle_of, operands)), ptr=ptr.handle)
    return named, operands[0].type.with_element_ty(element)


@builtin
def buffer_load(
    ptr: tensor,
    offsets: tensor,
    mask: TensorLike | None = None,
    other: TensorLike | None = None,
    cache: str | None = None,
) -> tensor:
    """`ptr[offsets]`. Where the mask is false, the result is `other`, or zero."""
    operands, type = buffer_operands(ptr, offsets, mask, other=other)
    return result_of(amdg.BufferLoadOp(**operands, cache_policy=cache_hints(cache)), type)


@builtin
def buffer_store(
    stored_value: TensorLike,
    ptr: tensor,
    offsets: tensor,
    mask: TensorLike | None = None,
    cache: str | None = None,
) -> None:
    """Write to `ptr[offsets]` where the mask is true."""
    operands, _ = buffer_operands(ptr, offsets, mask, value=stored_value)
    emit(amdg.BufferStoreOp(**operands, cache_policy=cache_hints(cache)))


def _atomic(operation: str) -> Callable[..., tensor]:
    def function(
        ptr: tensor,
        offsets: tensor,
        value: TensorLike,
        mask: TensorLike | None = None,
        sem: str | None = None,
        scope: str | None = None,
    ) -> tensor:
        """Combine the values into `ptr[offsets]` atomically, under the mask, and give what was there."""
        operands, type = buffer_operands(ptr, offsets, mask, value=value)
        is_float_extreme = operation in ("min", "max") and type.scalar == float64
        kind = operation if is_float_extreme else atomic_kind(operation, type.scalar)
        return result_of(amdg.BufferAtomicRMWOp(kind, **operands, **ordering(sem, scope)), type)

    function.__name__ = f"buffer_atomic_{operation}"
    return builtin(function)


(
    buffer_atomic_add,
    buffer_atomic_min,
    buffer_atomic_max,
    buffer_atomic_and,
    buffer_atomic_or,
    buffer_atomic_xor,
    buffer_atomic_xchg,
) = map(_atomic, ATOMIC_OPERATIONS)
