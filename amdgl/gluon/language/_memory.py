"""Loads, stores and atomics through pointers. A bool takes a byte in memory."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar

from xdsl.ir import Operation

from amdgl.diagnostics import CompileError
from amdgl.dialects import attributes, tt
from amdgl.gluon.builder import emit, require
from amdgl.gluon.language._arithmetic import compare, is_pointer, logical_and, where
from amdgl.gluon.language._casts import as_type, cast
from amdgl.gluon.language._tensor import TensorLike, aligned, handle_of, method, result_of, tensor, to_tensor
from amdgl.gluon.language._types import dtype, int1, int8, integer_type, pointer_type, uint64
from amdgl.gluon.language._values import builtin, unwrap

Choice = TypeVar("Choice")


def one_of(value: Choice, choices: Collection[Choice], what: str) -> Choice:
    if value not in choices:
        raise CompileError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


@dataclass(frozen=True)
class CachePolicy:
    """The cache hints of a load or a store."""

    cache_modifier: str = "none"
    eviction_policy: str = "evict_normal"


def cache_hints(
    modifier: str | None, eviction: str | None = None, policy: CachePolicy | None = None
) -> attributes.CachePolicy:
    if policy is not None:
        require(
            not modifier and not eviction,
            "give cache_policy, or cache_modifier and eviction_policy; not both",
        )
        modifier, eviction = unwrap((policy.cache_modifier, policy.eviction_policy))
    return attributes.CachePolicy(
        one_of(str(modifier or "none").removeprefix("."), attributes.CACHE_MODIFIERS, "the cache modifier"),
        one_of(eviction or "evict_normal", attributes.EVICTION_POLICIES, "the eviction policy"),
    )


def pointee(pointer: tensor) -> dtype:
    if not is_pointer(pointer):
        raise CompileError(f"expected a pointer or a tensor of pointers, but got {pointer!r}")
    return pointer.dtype.element_ty


def as_mask(mask: TensorLike | None) -> tensor | None:
    if mask is None:
        return None
    mask = to_tensor(mask)
    require(mask.dtype == int1, f"a mask must hold bools, not {mask.dtype}; compare it with something")
    return mask


def access(
    address: tensor,
    element: dtype,
    mask: TensorLike | None,
    *values: TensorLike | None,
    may_grow: bool = False,
) -> list[Any]:
    """The address, the mask and the values, the last as `element`, in one shape and layout."""
    typed = (None if each is None else as_type(each, element) for each in values)
    operands = aligned(address, as_mask(mask), *typed)
    if operands[0].shape != address.shape and not (may_grow and address.shape):
        raise CompileError(
            f"the addresses have the shape {list(address.shape)}, "
            f"but the mask or the value needs {list(operands[0].shape)}"
        )
    return operands


def _stored(
    pointer: tensor, mask: TensorLike | None, *values: TensorLike | None, may_grow: bool = False
) -> list[Any]:
    """Like `access` for pointers, with bools as the bytes that memory has."""
    pointer, mask, *typed = access(pointer, pointee(pointer), mask, *values, may_grow=may_grow)
    if pointee(pointer) == int1:
        pointer = cast(pointer, pointer_type(int8, const=pointer.dtype.const))
        typed = [None if each is None else cast(each, int8) for each in typed]
    return [pointer, mask, *typed]


def _written(pointer: tensor, mask: TensorLike | None, *values: TensorLike | None) -> list[Any]:
    pointee(pointer)
    require(not pointer.dtype.const, "cannot store through a const pointer")
    require(all(each is not None for each in values), "the value to store is None")
    return _stored(pointer, mask, *values)


def _loaded(op: Operation, pointer: tensor, element: dtype) -> tensor:
    return cast(result_of(op, pointer.type.with_element_ty(pointee(pointer))), element)


@builtin
def load(
    pointer: tensor,
    mask: TensorLike | None = None,
    other: TensorLike | None = None,
    *,
    cache_modifier: str | None = None,
    eviction_policy: str | None = None,
    volatile: bool = False,
    cache_policy: CachePolicy | None = None,
) -> tensor:
    """What the pointers point to. Where the mask is false nothing is read, and the result is `other`."""
    require(other is None or mask is not None, "`other` needs a mask")
    address, mask, other = _stored(pointer, mask, other, may_grow=True)
    hints = cache_hints(cache_modifier, eviction_policy, cache_policy)
    op = tt.LoadOp(
        address.handle, handle_of(mask), handle_of(other), cache_policy=hints, is_volatile=volatile
    )
    return _loaded(op, address, pointee(pointer))


@method
def store(
    pointer: tensor,
    value: TensorLike,
    mask: TensorLike | None = None,
    *,
    cache_modifier: str | None = None,
    eviction_policy: str | None = None,
    cache_policy: CachePolicy | None = None,
) -> None:
    """Write the value, cast to the pointers' type, where the mask is true."""
    pointer, mask, value = _written(pointer, mask, value)
    hints = cache_hints(cache_modifier, eviction_policy, cache_policy)
    emit(tt.StoreOp(pointer.handle, value.handle, handle_of(mask), hints))


class Ordering(TypedDict):
    sem: str
    scope: str


def ordering(
    sem: str | None, scope: str | None, allowed: Sequence[str] = ("acq_rel", "acquire", "release")
) -> Ordering:
    """The `sem` and `scope` of an atomic op. The first of `allowed` is the default."""
    return {
        "sem": one_of(sem or allowed[0], (*allowed, "relaxed"), "sem"),
        "scope": one_of(scope or "gpu", tt.SCOPES, "scope"),
    }


def atomic_kind(operation: str, element: dtype) -> str:
    """The IR's name for an operation on elements of that type."""
    if operation == "xchg":
        return "exch"
    if element.is_floating():
        require(operation == "add", f"an atomic {operation} takes integers, not {element}")
        return "fadd"
    return f"u{operation}" if operation in ("min", "max") and element.is_int_unsigned() else operation


@method
def atomic_load(
    pointer: tensor, mask: TensorLike | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Load atomically; `sem` is "acquire" or "relaxed"."""
    address, mask = _stored(pointer, mask, may_grow=True)
    op = tt.AtomicLoadOp(address.handle, handle_of(mask), **ordering(sem, scope, ["acquire"]))
    return _loaded(op, address, pointee(pointer))


@method
def atomic_store(
    pointer: tensor,
    val: TensorLike,
    mask: TensorLike | None = None,
    sem: str | None = None,
    scope: str | None = None,
) -> None:
    """Store atomically; `sem` is "release" or "relaxed"."""
    pointer, mask, val = _written(pointer, mask, val)
    emit(tt.AtomicStoreOp(pointer.handle, val.handle, handle_of(mask), **ordering(sem, scope, ["release"])))


@method
def atomic_cas(
    pointer: tensor, cmp: TensorLike, val: TensorLike, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Store `val` where memory equals `cmp`, and give what was there."""
    require(pointee(pointer).primitive_bitwidth >= 16, "atomic_cas takes elements of 16, 32 or 64 bits")
    pointer, _, cmp, val = _written(pointer, None, cmp, val)
    return result_of(tt.AtomicCASOp(pointer.handle, cmp.handle, val.handle, **ordering(sem, scope)), val.type)


@method
def atomic_poll(
    pointer: tensor,
    expected_value: TensorLike,
    sem: str | None = None,
    scope: str | None = None,
    timeout_ns: TensorLike | None = None,
) -> tensor:
    """Wait until memory holds the value, or the time is up, and give whether it does."""
    pointer, _, expected = access(pointer, pointee(pointer), None, expected_value)
    timeout = None if timeout_ns is None else as_type(timeout_ns, uint64).handle
    op = tt.AtomicPollOp(pointer.handle, expected.handle, timeout, **ordering(sem, scope, ["acquire"]))
    return result_of(op, expected.type.with_element_ty(int1))


def _update(
    operation: str, pointer: tensor, value: TensorLike, mask: TensorLike | None, order: Ordering
) -> tensor:
    element = pointee(pointer)
    is_wide = element.primitive_bitwidth >= (16 if operation == "add" and element.is_floating() else 32)
    require(is_wide, f"an atomic {operation} does not take {element}")
    pointer, mask, value = _written(pointer, mask, value)
    if element.is_floating() and operation in ("min", "max"):
        return _float_extreme(operation, pointer, value, mask, order)
    kind = atomic_kind(operation, element)
    return result_of(tt.AtomicRMWOp(kind, pointer.handle, value.handle, handle_of(mask), **order), value.type)


def _float_extreme(
    operation: str, pointer: tensor, value: tensor, mask: TensorLike | None, order: Ordering
) -> tensor:
    """Positive floats sort like signed integers, and negative ones in reverse like unsigned integers."""
    signed, unsigned = (integer_type(value.dtype.primitive_bitwidth, sign) for sign in (True, False))

    def update(operation: str, element: dtype, relation: str) -> tuple[tensor, tensor]:
        applies = compare(relation, cast(value, signed, bitcast=True), 0)
        active = applies if mask is None else logical_and(mask, applies)
        bits = cast(value, element, bitcast=True)
        return applies, _update(operation, cast(pointer, pointer_type(element)), bits, active, order)

    is_positive, if_positive = update(operation, signed, "ge")
    _, if_negative = update("min" if operation == "max" else "max", unsigned, "lt")
    return cast(where(is_positive, if_positive, if_negative), value.dtype, bitcast=True)


def _atomic(operation: str) -> Callable[..., tensor]:
    def function(
        pointer: tensor,
        val: TensorLike,
        mask: TensorLike | None = None,
        sem: str | None = None,
        scope: str | None = None,
    ) -> tensor:
        """Combine `val` into memory atomically where the mask is true, and give what was there."""
        return _update(operation, pointer, val, mask, ordering(sem, scope))

    function.__name__ = f"atomic_{operation}"
    return method(function)


ATOMIC_OPERATIONS = ("add", "min", "max", "and", "or", "xor", "xchg")
atomic_add, atomic_min, atomic_max, atomic_and, atomic_or, atomic_xor, atomic_xchg = map(
    _atomic, ATOMIC_OPERATIONS
)
