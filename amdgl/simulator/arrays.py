"""The caller's arrays in simulated memory.

The kernel works on copies, so that a launch that fails changes nothing. Arrays whose bytes overlap share a
region, and so alias each other as they would on a device.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import byte_bounds

from amdgl.runtime.arguments import Argument
from amdgl.simulator.formats import Array
from amdgl.simulator.memory import GlobalMemory, Region
from amdgl.simulator.worlds import MAIN_FILL


@dataclass
class _Span:
    """Host addresses that some arrays cover."""

    name: str
    start: int
    stop: int
    arrays: list[Array]


def _overlapping_spans(arguments: Sequence[Argument]) -> list[_Span]:
    spans = [
        _Span(argument.name, *byte_bounds(array), [array])
        for argument in arguments
        if (array := argument.array) is not None and not array.dtype.hasobject
    ]
    merged: list[_Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start < merged[-1].stop:
            merged[-1].stop = max(merged[-1].stop, span.stop)
            merged[-1].arrays += span.arrays
        else:
            merged.append(span)
    return [span for span in spans if any(span is kept for kept in merged)]  # Host addresses vary by run.


def _as_bytes(array: Array) -> Array:
    """A view in which equal bits are equal, whatever the type."""
    size = array.itemsize
    return array.view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


class DeviceArrays:
    def __init__(self, arguments: Sequence[Argument], memory: GlobalMemory) -> None:
        self.memory = memory
        self.places: dict[int, tuple[Array, Region, int]] = {}
        for span in _overlapping_spans(arguments):
            contents = np.full(span.stop - span.start, MAIN_FILL, np.uint8)
            is_writable = any(array.flags.writeable for array in span.arrays)
            region = memory.add(span.name, contents, is_writable, is_argument=True)
            for array in span.arrays:
                self.places[id(array)] = array, region, array.ctypes.data - span.start
        for host, device in self._pairs():
            device[...] = host

    def _pairs(self) -> Iterator[tuple[Array, Array]]:
        for array, region, offset in self.places.values():
            if array.size:
                host = _as_bytes(array)
                yield host, np.ndarray(host.shape, host.dtype, self.memory.view(region), offset, host.strides)

    def address_of(self, array: Array) -> int:
        _, region, offset = self.places[id(array)]
        return region.address + offset

    def copy_back(self) -> None:
        for host, device in self._pairs():
            if host.flags.writeable and not np.array_equal(host, device):
                host[...] = device
