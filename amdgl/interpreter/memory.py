"""Bytes that ops read and write by address, and the caller's arrays among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from amdgl.diagnostics import HazardError, SimulationError
from amdgl.interpreter.formats import UNDEFINED_BYTE, Array, DType, from_bits, unsigned
from amdgl.runtime.spans import KEPT_ALIGNMENT, Span

_SPAN_DISTANCE = 1 << 48
"""Between the addresses of arrays: no stray index leads from one to another, or to an address of the host."""


class Bytes:
    def __init__(self, size: int, on_change: Callable[[], None] | None = None) -> None:
        self.contents = np.full(size + 8, UNDEFINED_BYTE, np.uint8)
        self.size, self.on_change = size, on_change

    def words(self, width: int) -> Array:
        """The word that starts at each byte."""
        return np.ndarray((self.size,), f"u{width}", self.contents.data, strides=(1,))


@dataclass(frozen=True)
class Elements:
    """A tensor's worth of places in memory, which have been found to exist."""

    memory: Bytes
    dtype: DType
    offsets: Array
    """In bytes, for the places that are active, in index order."""
    active: Array

    def read(self, other: Array | None = None) -> Array:
        """Inactive places give `other`, or zero."""
        values = np.zeros(self.active.shape, self.dtype)
        if other is not None:
            values[...] = other
        values[self.active] = from_bits(self.memory.words(self.dtype.itemsize)[self.offsets], self.dtype)
        return values

    def write(self, values: Array) -> None:
        self._put(self.offsets, self._picked(values))

    def spoil(self) -> None:
        self._put(self.offsets, np.array(-1).astype(f"u{self.dtype.itemsize}"))

    def update(self, combine: Callable[..., Array], *operands: Array) -> Array:
        """Replace each element by `combine(old, *operands)`, in index order, and give the old ones."""
        picked, olds = list(map(self._picked, operands)), np.zeros(self.offsets.size, self.dtype)
        remaining = np.arange(self.offsets.size)
        while remaining.size:
            _, firsts = np.unique(self.offsets[remaining], return_index=True)
            now, remaining = remaining[firsts], np.delete(remaining, firsts)
            olds[now] = from_bits(self.memory.words(self.dtype.itemsize)[self.offsets[now]], self.dtype)
            self._put(self.offsets[now], combine(olds[now], *(each[now] for each in picked)))
        values = np.zeros(self.active.shape, self.dtype)
        values[self.active] = olds
        return values

    def _picked(self, values: Array) -> Array:
        if values.ndim > self.active.ndim:  # A scalar that differs between threads: the first one acts.
            values = values[0, ...]
        return np.broadcast_to(values, self.active.shape)[self.active]

    def _put(self, offsets: Array, values: Array) -> None:
        words, bits = self.memory.words(self.dtype.itemsize), unsigned(values)
        if self.memory.on_change and (words[offsets] != bits).any():
            self.memory.on_change()
        words[offsets] = bits


def _active(addresses: Array, mask: Array | None) -> tuple[Array, Array]:
    addresses, active = np.broadcast_arrays(addresses, np.True_ if mask is None else mask)
    return addresses[active], active


def elements_at(memory: Bytes, dtype: DType, offsets: Array, mask: Array | None = None) -> Elements:
    return Elements(memory, dtype, *_active(offsets, mask))


class GlobalMemory:
    def __init__(self, spans: Sequence[Span], on_change: Callable[[], None]) -> None:
        for number, span in enumerate(spans, 1):
            own = number * _SPAN_DISTANCE + span.start % KEPT_ALIGNMENT
            span.address = span.start if span.is_mapped else own
        nowhere = Span("a null pointer", 0, 0, [])
        self.spans = [nowhere, *sorted(spans, key=lambda span: span.address)]
        self._addresses = np.array([span.address for span in self.spans], np.uint64)
        self._sizes = np.array([span.size for span in self.spans])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._is_writable = np.array([span.is_writable for span in self.spans])
        self.bytes = Bytes(int(self._sizes.sum()), on_change)
        for span, start in zip(self.spans[1:], self._starts[1:]):
            span.load(self.bytes.contents[start : start + span.size], UNDEFINED_BYTE)

    def at(self, pointers: Array, dtype: DType, mask: Array | None = None, writes: bool = False) -> Elements:
        addresses, active = _active(pointers, mask)
        spans = np.searchsorted(self._addresses, addresses, "right") - 1
        offsets = (addresses - self._addresses[spans]).view(np.int64)
        is_outside = (offsets < 0) | (offsets > self._sizes[spans] - dtype.itemsize)
        if is_outside.any():
            first = int(is_outside.argmax())
            raise self._out_of_bounds(int(addresses[first]), np.argwhere(active)[first].tolist(), writes)
        if writes and not (is_writable := self._is_writable[spans]).all():
            raise SimulationError(
                f"writes {self.spans[spans[is_writable.argmin()]].name}, which is read-only"
            )
        return Elements(self.bytes, dtype, self._starts[spans] + offsets, active)

    def _out_of_bounds(self, address: int, index: list[int], writes: bool) -> HazardError:
        nearest = min(self.spans, key=lambda span: abs(address - span.address))
        size = f", which has {nearest.size} bytes" if nearest.arrays else ""
        access = f"{'writes' if writes else 'reads'} byte {address - nearest.address} of {nearest.name}{size}"
        return HazardError("out-of-bounds", f"{access}, for element {index}" if index else access)

    def copy_back(self) -> None:
        for span in self.spans:
            span.copy_back()
