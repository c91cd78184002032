"""Memory for host code. It comes zeroed from an arena, which is freed as a whole."""

from __future__ import annotations

import ctypes
from typing import Any, TypeVar

from amdgl.diagnostics import SimulationError
from amdgl.simulator.native.control import call_c, copy_bytes
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.records import U8, Array, Record, element_type, size_of

_CHUNK_BYTES = 1 << 15
_LINE_BYTES = 64
AnyRecord = TypeVar("AnyRecord", bound=Record)


class Chunk(Record):
    previous: Chunk | None


class Arena(Record):
    """For one thread at a time."""

    last: Chunk | None
    cursor: int
    end: int


def _as_bytes(number: Any) -> Array[U8]:
    return Array(number.like(f"inttoptr {number} to ptr").text, element_type(U8))


@native
def allocate(arena: Arena, size: int) -> Array[U8]:
    alignment = _LINE_BYTES if size >= 4 * _LINE_BYTES else 8
    start = arena.cursor + alignment - 1 & -alignment
    if start + size < arena.end:
        arena.cursor = start + size
        return _as_bytes(start)
    length = max(size, _CHUNK_BYTES) + 2 * _LINE_BYTES
    chunk = Chunk(call_c("calloc", "ptr", length, 1).text)
    if not chunk:
        raise SimulationError(f"the simulator is out of memory: it needs {size} more bytes")
    chunk.previous, arena.last = arena.last, chunk
    start = chunk.as_integer() + _LINE_BYTES & -_LINE_BYTES
    if size < _CHUNK_BYTES:
        arena.cursor, arena.end = start + size, start + _CHUNK_BYTES
    return _as_bytes(start)


@native
def free(arena: Arena) -> None:
    while arena.last:
        chunk = arena.last
        arena.last = chunk.previous
        call_c("free", "void", chunk)
    arena.cursor = arena.end = 0


def new(arena: Arena, record: type[AnyRecord], extra_bytes: int = 0) -> AnyRecord:
    """`extra_bytes` are for a last field that is an array of length 0."""
    return record(allocate(arena, size_of(record) + extra_bytes).address)


def new_array(arena: Arena, annotation: Any, count: int) -> Array[Any]:
    element = element_type(annotation)
    return Array(allocate(arena, count * element.size).address, element)


class Heap:
    """An arena that Python owns: `with Heap() as arena`."""

    def __init__(self) -> None:
        self._room = ctypes.create_string_buffer(size_of(Arena))
        self.arena = Arena(ctypes.addressof(self._room))

    def __enter__(self) -> Arena:
        return self.arena

    def __exit__(self, *_: object) -> None:
        free(self.arena)


class List(Record):
    """Of integers."""

    arena: Arena
    items: Array[int]
    count: int
    capacity: int


def new_list(arena: Arena) -> List:
    items = new(arena, List)
    items.arena = arena
    return items


@native
def extend(items: List, count: int) -> Array[int]:
    """Give room for more items. This may move the others."""
    if items.count + count > items.capacity:
        items.capacity = 2 * (items.count + count)
        larger = new_array(items.arena, int, items.capacity)
        copy_bytes(larger, items.items, 8 * items.count)
        items.items = larger
    items.count += count
    return items.items + (items.count - count)
