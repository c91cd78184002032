"""What `tt.print` and `tt.assert` show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from amdgl.runtime.grid import Ids
from amdgl.runtime.kernel import Message
from amdgl.runtime.spans import as_bits
from amdgl.runtime.tensors import FLOAT_TYPES


def _index_text(element: int, shape: Sequence[int]) -> str:
    coordinates = np.unravel_index(element, shape) if shape else ()
    return ", ".join(f"{each:{len(str(extent - 1))}}" for each, extent in zip(coordinates, shape))


def failed_assertion(message: Message, element: int) -> str:
    index = _index_text(element, message.shape)
    return f"fails an assertion{f' at idx ({index})' if index else ''}: {message.text}"


def _dtype_of(name: str) -> np.dtype[np.generic]:
    if name.startswith("*"):
        return np.dtype(np.uint64)
    if name in FLOAT_TYPES:
        return FLOAT_TYPES[name]
    return np.dtype(bool if name[1:] == "1" else f"{name[0]}{int(name[1:]) // 8}")


@dataclass(frozen=True, eq=False)
class Printout:
    """One operand of a `tt.print`, as one program printed it once."""

    message: Message
    program: Ids
    bits: np.ndarray
    """Each element's bits, as an unsigned integer."""
    is_printed: np.ndarray
    """False where an element's wave did not get to print it."""

    @property
    def prefix(self) -> str:
        return self.message.text

    @property
    def value(self) -> np.ndarray | None:
        """The tensor, masked if some elements were not printed; None if there is only text."""
        if self.message.type is None:
            return None
        dtype = _dtype_of(self.message.type)
        value = self.bits.astype(f"u{dtype.itemsize}").view(dtype)
        return value if self.is_printed.all() else np.ma.masked_array(value, ~self.is_printed)

    def lines(self) -> Iterator[str]:
        """One for each element, in index order."""
        texts = self._texts()
        for element in np.flatnonzero(self.is_printed).tolist():
            index = _index_text(element, self.message.shape)
            yield f"pid {self.program} idx ({index}) {self.prefix}{texts[element]}"

    def _texts(self) -> list[str]:
        if self.value is None:
            return [""]
        elements, name = np.asarray(self.value).ravel(), self.message.type or ""
        if self.message.hex or name.startswith("*"):
            digits = 1 if elements.dtype == bool else 2 * elements.itemsize
            return [f"0x{each:0{digits}x}" for each in as_bits(elements).tolist()]
        return [f"{float(each):f}" if name in FLOAT_TYPES else str(int(each)) for each in elements]
