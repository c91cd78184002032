"""Control flow, stack memory and the C library, for plain Python that writes IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from amdgl.simulator.native.emitter import emitter
from amdgl.simulator.native.records import Array, Pointer, array_of, number_type
from amdgl.simulator.native.values import Number, Value, as_value, llvm_type


def truth(thing: object) -> Value | bool:
    if isinstance(thing, Pointer):
        return Value(emitter().compute(f"icmp ne ptr {thing.address}, null"), "mask")
    return thing.astype("mask") if isinstance(thing, Value) else bool(thing)


@contextmanager
def when(condition: object) -> Iterator[None]:
    end = emitter().name()
    emitter().jump_unless(as_value(truth(condition)).text, end)
    yield
    emitter().place(end)


@contextmanager
def counting(start: Number, stop: Number, step: Number = 1) -> Iterator[tuple[Value, str, str]]:
    """A loop upwards. Gives the index, and the labels for `continue` and `break`."""
    head, following, end = (emitter().name() for _ in range(3))
    counter = stack("i64")
    counter[0] = start
    emitter().place(head)
    index = counter[0]
    emitter().jump_unless((index < stop).text, end)
    yield index, following, end
    emitter().place(following)
    counter[0] = index + step
    emitter().jump(head)
    emitter().place(end)


def loop(count: Number) -> Iterator[Value]:
    """`for index in loop(count)` runs its body once, and so writes a loop."""
    with counting(0, count) as (index, _, _):
        yield index


def stack(kind: str, count: int = 1) -> Array[Any]:
    return Array(emitter().reserve(f"[{count} x {llvm_type(kind)}]"), number_type(kind))


def spill(values: Value) -> Array[Any]:
    room = stack(values.kind, values.lanes)
    room.store(0, values)
    return room


def table(contents: np.ndarray) -> Array[Any]:
    return Array(emitter().constant(contents.tobytes()), array_of(contents).element)


def choose(flag: Value, yes: Array[Any], no: Array[Any]) -> Array[Any]:
    return Array(emitter().compute(f"select {flag}, ptr {yes.address}, ptr {no.address}"), yes.element)


def lane_by_lane(function: Callable[..., Value]) -> Callable[..., Value]:
    """Apply a function of scalars to vectors in a loop, where it has no vector form."""

    def compute(*vectors: Value) -> Value:
        if not (lanes := vectors[0].lanes):
            return function(*vectors)
        sources, room = [spill(each) for each in vectors], stack("u64", lanes)
        for lane in loop(lanes):
            result = function(*[source.load(lane, 0) for source in sources])
            room.view(result.kind).store(lane, result)
        return room.view(result.kind).load(0, lanes)

    return compute


def take(values: Value, sources: Value) -> Value:
    """For each lane, the value of the lane that it names."""
    room = spill(values)
    return lane_by_lane(lambda source: room.load(source.astype("i64"), 0))(sources & values.lanes - 1)


def call_c(name: str, result: str, *arguments: Pointer | Number) -> Value:
    """`result` is a kind, `ptr` or `void`."""
    operands = [
        f"ptr {each.address}" if isinstance(each, Pointer) else str(as_value(each)) for each in arguments
    ]
    result_type = result if result in ("ptr", "void") else llvm_type(result)
    function = emitter().declare(name, result_type, [each.split()[0] for each in operands])
    return Value(emitter().call(function, result_type, operands), result)


def copy_bytes(target: Pointer, source: Pointer, count: Number) -> None:
    call_c("llvm.memcpy.p0.p0.i64", "void", target, source, count, False)


def differ(first: Pointer, second: Pointer, count: Number) -> Any:
    return call_c("memcmp", "i32", first, second, count) != 0


def fill_bytes(target: Pointer, byte: Number, count: Number) -> None:
    call_c("llvm.memset.p0.i64", "void", target, as_value(byte).astype("u8"), count, False)


def atomically(operation: str, cell: Array[Any], operand: Number) -> Any:
    """`add`, `or` or `xchg` on an `i64` that threads share. Gives what it held."""
    return Value(
        emitter().compute(f"atomicrmw {operation} ptr {cell.address}, {as_value(operand)} seq_cst"), "i64"
    )
