"""Rows of bytes in one memory, and the movers for loads and stores."""

from amdgl.simulator.native.control import copy_bytes
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import Arena, new, new_array
from amdgl.simulator.native.records import U8, U32, Array, Record

LOAD, STORE, UPDATE = range(3)
ROW_SIZES = (16, 8, 4, 2, 1, 12)
"""Those that LDS and scratch see. A loop is compiled for each, so that a row moves as one vector."""


class Rows(Record):
    count: int
    size: int
    stride: int
    """Between the data of neighbouring lanes."""
    lowest: int
    end: int
    """Of all their bytes."""
    starts: Array[int]
    """Where each lies in its memory."""
    places: Array[U32]
    """And in the request's data."""

    def clear(self, size: int, stride: int) -> None:
        self.count, self.size, self.stride = 0, size, stride

    def append(self, start: int, place: int) -> None:
        count = self.count
        self.starts[count], self.places[count], self.count = start, place, count + 1


def new_rows(arena: Arena, count: int) -> Rows:
    rows = new(arena, Rows)
    rows.starts, rows.places = new_array(arena, int, count), new_array(arena, U32, count)
    return rows


@native
def measure(rows: Rows) -> None:
    starts, lowest, highest = rows.starts, rows.starts[0], rows.starts[0]
    for row in range(rows.count):
        lowest, highest = min(lowest, starts[row]), max(highest, starts[row])
    rows.lowest, rows.end = lowest, min(highest, 1 << 62) + rows.size


@native
def gather(contents: Array[U8], rows: Rows, data: Array[U8]) -> bool:
    """A mover returns whether it may have changed memory."""
    starts, places = rows.starts, rows.places
    for size in ROW_SIZES:
        if rows.size == size:
            for row in range(rows.count):
                data.store(places[row], contents.load(starts[row], size))
            return False
    for row in range(rows.count):
        copy_bytes(data + places[row], contents + starts[row], rows.size)
    return False


@native
def scatter(contents: Array[U8], rows: Rows, data: Array[U8]) -> bool:
    starts, places = rows.starts, rows.places
    for size in ROW_SIZES:
        if rows.size == size:
            for row in range(rows.count):
                contents.store(starts[row], data.load(places[row], size))
            return True
    for row in range(rows.count):
        copy_bytes(contents + starts[row], data + places[row], rows.size)
    return True


@native
def overlaps(rows: Rows, start: int, size: int) -> bool:
    for row in range(rows.count if rows.lowest - size < start < rows.end else 0):
        if start - rows.size < rows.starts[row] < start + size:
            return True
    return False
