"""The regions of global memory, and the caller's arrays in them.

The kernel works on copies, so that a launch that fails changes nothing. Arrays whose bytes overlap share a
region, and so alias each other as they would on a device.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.array_utils import byte_bounds

from amdgl.runtime.arguments import Argument
from amdgl.simulator.image import Image
from amdgl.simulator.memory.device import PADDING, region_address
from amdgl.simulator.state import UNWRITTEN_BYTE

_KEPT_ALIGNMENT = 16
"""A region's address agrees with the host's this far: a compiler may rely on it, and no run differs in it."""


def _as_bytes(array: np.ndarray) -> np.ndarray:
    """A view in which equal bits are equal, whatever the type."""
    size = array.itemsize
    return array.view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


@dataclass(eq=False)
class Span:
    """Host addresses that some arrays cover, and the region that stands for them."""

    name: str
    start: int
    stop: int
    arrays: list[np.ndarray]
    is_argument: bool = True
    is_mapped: bool = False
    """Whether the region lies at the host's addresses."""
    address: int = 0
    contents: np.ndarray = field(init=False)

    @property
    def is_writable(self) -> bool:
        return any(array.flags.writeable for array in self.arrays)

    def _view(self, array: np.ndarray) -> np.ndarray:
        offset = array.ctypes.data - self.start
        return np.ndarray(array.shape, _as_bytes(array).dtype, self.contents.data, offset, array.strides)

    def load(self) -> None:
        size, first = self.stop - self.start, self.arrays[0]
        self.contents = np.empty(size + PADDING, np.uint8)
        is_dense = first.nbytes == size and (first.flags.c_contiguous or first.flags.f_contiguous)
        self.contents[size if is_dense else 0 :] = UNWRITTEN_BYTE
        for array in [first] if is_dense else self.arrays:
            if array.size:
                self._view(array)[...] = _as_bytes(array)

    def copy_back(self) -> None:
        for array in self.arrays:
            if array.size and array.flags.writeable:
                _as_bytes(array)[...] = self._view(array)


def _span(name: str, array: np.ndarray, is_argument: bool = True, is_mapped: bool = False) -> Span:
    return Span(name, *byte_bounds(array), [array], is_argument, is_mapped)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start < merged[-1].stop:
            merged[-1].stop = max(merged[-1].stop, span.stop)
            merged[-1].arrays += span.arrays
            merged[-1].is_mapped |= span.is_mapped
        else:
            merged.append(span)
    return [span for span in spans if span in merged]  # Host addresses vary by run.


class GlobalMemory:
    def __init__(self, image: Image, arguments: Sequence[Argument], mapped: Sequence[np.ndarray]) -> None:
        self.spans: list[Span] = []
        for section in image.sections:
            self.add_data(section.name, section.contents.tobytes(), section.is_writable)
        spans = [
            _span(argument.name, array)
            for argument in arguments
            if (array := argument.array) is not None and not array.dtype.hasobject
        ]
        spans += [
            _span(f"mapped array {index + 1}", array, is_mapped=True) for index, array in enumerate(mapped)
        ]
        for span in _merged(spans):
            self._add(span, span.start % _KEPT_ALIGNMENT)

    def _add(self, span: Span, misalignment: int = 0) -> int:
        place = region_address(len(self.spans), span.stop - span.start) + misalignment
        span.address = span.start if span.is_mapped else place
        span.load()
        self.spans.append(span)
        return span.address

    def add_data(self, name: str, contents: bytes, is_writable: bool = False) -> int:
        """Give its address."""
        array = np.frombuffer(bytearray(contents) if is_writable else contents, np.uint8)
        return self._add(_span(name, array, is_argument=False))

    def address_of(self, array: np.ndarray) -> int:
        span = next(span for span in self.spans if any(array is each for each in span.arrays))
        return span.address + array.ctypes.data - span.start
