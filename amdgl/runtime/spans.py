"""Copies of the caller's arrays, for a launch to work on, so that one that fails changes nothing.

Arrays whose bytes overlap share a copy, and so alias each other as they would on a device.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.array_utils import byte_bounds

from amdgl.runtime.arguments import Argument

KEPT_ALIGNMENT = 16
"""A copy's address agrees with the host's this far: a compiler may rely on it, and no run differs in it."""


def as_bits(array: np.ndarray) -> np.ndarray:
    """A view in which equal bits are equal, whatever the type."""
    size = array.itemsize
    return array.view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


@dataclass(eq=False)
class Span:
    """Host addresses that some arrays cover, and the copy that stands for them."""

    name: str
    start: int
    stop: int
    arrays: list[np.ndarray]
    is_argument: bool = True
    is_mapped: bool = False
    """Whether the kernel finds the copy at the host's addresses."""
    address: int = 0
    contents: np.ndarray = field(init=False)

    @staticmethod
    def of(name: str, array: np.ndarray, is_argument: bool = True, is_mapped: bool = False) -> "Span":
        return Span(name, *byte_bounds(array), [array], is_argument, is_mapped)

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def is_writable(self) -> bool:
        return any(array.flags.writeable for array in self.arrays)

    def _view(self, array: np.ndarray) -> np.ndarray:
        offset = array.ctypes.data - self.start
        return np.ndarray(array.shape, as_bits(array).dtype, self.contents.data, offset, array.strides)

    def load(self, contents: np.ndarray, filler: int) -> None:
        """Copy the arrays into these bytes. Any that no array covers get the filler."""
        self.contents, first = contents, self.arrays[0]
        is_dense = first.nbytes == self.size and (first.flags.c_contiguous or first.flags.f_contiguous)
        self.contents[self.size if is_dense else 0 :] = filler
        for array in [first] if is_dense else self.arrays:
            if array.size:
                self._view(array)[...] = as_bits(array)

    def copy_back(self) -> None:
        for array in self.arrays:
            if array.size and array.flags.writeable:
                as_bits(array)[...] = self._view(array)


def spans_of(arguments: Sequence[Argument], mapped: Sequence[np.ndarray]) -> list[Span]:
    spans = [
        Span.of(argument.name, array)
        for argument in arguments
        if (array := argument.array) is not None and not array.dtype.hasobject
    ]
    spans += [Span.of(f"mapped array {index + 1}", each, is_mapped=True) for index, each in enumerate(mapped)]
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start < merged[-1].stop:
            merged[-1].stop = max(merged[-1].stop, span.stop)
            merged[-1].arrays += span.arrays
            merged[-1].is_mapped |= span.is_mapped
        else:
            merged.append(span)
    return [span for span in spans if span in merged]  # Host addresses vary by run.


def address_among(spans: Iterable[Span], array: np.ndarray) -> int:
    span = next(span for span in spans if any(array is each for each in span.arrays))
    return span.address + array.ctypes.data - span.start
