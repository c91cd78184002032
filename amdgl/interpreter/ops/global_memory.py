"""Loads, stores, atomics and copies through pointers, or through a base and offsets."""

from collections.abc import Callable

import numpy as np

from amdgl.diagnostics import AmdglError
from amdgl.dialects import amdg, tt, ttg
from amdgl.dialects.effects import Queue
from amdgl.dialects.op import Op
from amdgl.dialects.types import pointee_like
from amdgl.interpreter.copies import Token
from amdgl.interpreter.formats import Array, dtype_of, holds_floats, unsigned
from amdgl.interpreter.lds import View
from amdgl.interpreter.memory import Elements
from amdgl.interpreter.ops.arithmetic import extreme, float_sum
from amdgl.interpreter.warps import Warps, interprets

Mask = Array | None
_BUFFER_BYTES = 2**31 - 2

_ON_INTEGERS: dict[str, Callable[[Array, Array], Array]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "umax": lambda old, new: np.maximum(unsigned(old), unsigned(new)),
    "umin": lambda old, new: np.minimum(unsigned(old), unsigned(new)),
    "exch": lambda old, new: new,
}
_ON_FLOATS: dict[str, Callable[[Array, Array], Array]] = {
    "fadd": float_sum,
    "add": float_sum,
    "max": lambda old, new: extreme(old, new, is_maximum=True),
    "min": lambda old, new: extreme(old, new, is_maximum=False),
    "exch": lambda old, new: new,
}


def read_modify_write(elements: Elements, operation: str, values: Array) -> Array:
    return elements.update((_ON_FLOATS if holds_floats(values) else _ON_INTEGERS)[operation], values)


def write(warps: Warps, elements: Elements, values: Array) -> None:
    elements.write(values)
    warps.undefined_if(
        lambda: unsigned(elements.read(values)) != unsigned(values), "stores two values to one place"
    )


def _swap_if_equal(old: Array, expected: Array, new: Array) -> Array:
    return np.where(unsigned(old) == unsigned(expected), new, old)


def _pointed_at(warps: Warps, op: Op, pointers: Array, mask: Mask, writes: bool = False) -> Elements:
    """For an op whose first operand is the pointers."""
    return warps.memory.at(pointers, dtype_of(pointee_like(op.operands[0].type)), mask, writes)


@interprets(tt.LoadOp)
def load(warps: Warps, op: tt.LoadOp, pointers: Array, mask: Mask, other: Array | None) -> Array:
    if op.is_volatile:
        warps.polls(op, pointers)
    return _pointed_at(warps, op, pointers, mask).read(other)


@interprets(tt.StoreOp, tt.AtomicStoreOp)
def store(warps: Warps, op: Op, pointers: Array, values: Array, mask: Mask) -> None:
    write(warps, _pointed_at(warps, op, pointers, mask, writes=True), values)


@interprets(tt.AtomicLoadOp)
def atomic_load(warps: Warps, op: Op, pointers: Array, mask: Mask) -> Array:
    warps.polls(op, pointers)
    return _pointed_at(warps, op, pointers, mask).read()


@interprets(tt.AtomicRMWOp)
def atomic(warps: Warps, op: tt.AtomicRMWOp, pointers: Array, values: Array, mask: Mask) -> Array:
    warps.polls(op, pointers)
    return read_modify_write(_pointed_at(warps, op, pointers, mask, writes=True), op.atomic_rmw_op, values)


@interprets(tt.AtomicCASOp)
def compare_and_swap(warps: Warps, op: Op, pointers: Array, expected: Array, values: Array) -> Array:
    warps.polls(op, pointers)
    return _pointed_at(warps, op, pointers, None, writes=True).update(_swap_if_equal, expected, values)


@interprets(tt.AtomicPollOp)
def poll(warps: Warps, op: Op, pointers: Array, expected: Array, timeout: Array | None) -> Array:
    """A timeout passes once nothing else can run."""
    elements, scheduler = _pointed_at(warps, op, pointers, None), warps.launch.scheduler
    matched = np.zeros(pointers.shape, bool)

    def all_have_matched() -> bool:
        matched[elements.read() == expected] = True
        return bool(matched.all())

    def deadlock() -> AmdglError:
        return warps.deadlock(op, "polls for a value that no program stores")

    scheduler.wait_until(all_have_matched, deadlock, may_give_up=timeout is not None)
    return matched


def _in_buffer(
    warps: Warps, op: Op, base: Array, offsets: Array, mask: Mask, writes: bool = False
) -> Elements:
    """Offsets become 32 bits of bytes. Outside the buffer, a load gives zero and a store is dropped."""
    dtype = dtype_of(pointee_like(op.ptr.type))  # type: ignore[attr-defined]
    distances = offsets * np.int32(dtype.itemsize)
    if amdg.SIGNED_OFFSETS not in op.attributes:
        mask = (unsigned(distances) < _BUFFER_BYTES) & (True if mask is None else mask)
    return warps.memory.at(base + distances.astype(np.uint64), dtype, mask, writes)


def _or_other(values: Array, mask: Mask, other: Array | None) -> Array:
    return values if mask is None or other is None else np.where(mask, values, other)


@interprets(amdg.BufferLoadOp)
def buffer_load(
    warps: Warps, op: Op, base: Array, offsets: Array, stride: object, mask: Mask, other: Array | None
) -> Array:
    return _or_other(_in_buffer(warps, op, base, offsets, mask).read(), mask, other)


@interprets(amdg.BufferStoreOp)
def buffer_store(
    warps: Warps, op: Op, values: Array, base: Array, offsets: Array, stride: object, mask: Mask
) -> None:
    write(warps, _in_buffer(warps, op, base, offsets, mask, writes=True), values)


@interprets(amdg.BufferAtomicRMWOp)
def buffer_atomic(
    warps: Warps,
    op: amdg.BufferAtomicRMWOp,
    base: Array,
    offsets: Array,
    values: Array,
    stride: object,
    mask: Mask,
) -> Array:
    elements = _in_buffer(warps, op, base, offsets, mask, writes=True)
    warps.polls(op, elements.offsets)
    return read_modify_write(elements, op.atomic_rmw_op, values)


@interprets(amdg.BufferAtomicCASOp)
def buffer_compare_and_swap(
    warps: Warps, op: Op, base: Array, offsets: Array, expected: Array, values: Array, stride: object
) -> Array:
    elements = _in_buffer(warps, op, base, offsets, None, writes=True)
    warps.polls(op, elements.offsets)
    return elements.update(_swap_if_equal, expected, values)


def _start_load(warps: Warps, destination: Elements, read: Callable[[], Array]) -> Token:
    destination.spoil()
    return warps.queues[Queue.COPY].start(True, lambda: destination.write(read()))


@interprets(ttg.AsyncCopyGlobalToLocalOp)
def async_load(warps: Warps, op: Op, pointers: Array, view: View, mask: Mask, other: Array | None) -> Token:
    source = _pointed_at(warps, op, pointers, mask)
    return _start_load(warps, view.elements(mask if other is None else None), lambda: source.read(other))


@interprets(amdg.BufferLoadToLocalOp)
def async_buffer_load(
    warps: Warps,
    op: Op,
    view: View,
    base: Array,
    offsets: Array,
    mask: Mask,
    other: Array | None,
    stride: object,
) -> Token:
    source = _in_buffer(warps, op, base, offsets, mask)
    return _start_load(warps, view.elements(), lambda: _or_other(source.read(), mask, other))


@interprets(amdg.AsyncCopyLocalToGlobalOp)
def async_store(warps: Warps, op: Op, view: View, pointers: Array, mask: Mask) -> Token:
    destination = warps.memory.at(pointers, view.dtype, mask, writes=True)
    return warps.queues[Queue.COPY].start(False, lambda: destination.write(view.elements().read()))
