"""What a launch leaves in its arrays, and whether two launches agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from xdsl.ir import Attribute

from amdgl.diagnostics import SimulationError
from amdgl.dialects.types import pointee_like
from amdgl.interpreter.formats import dtype_of, holds_floats, widened
from amdgl.runtime.arguments import Argument

Results = dict[str, np.ndarray]
"""By the name of the argument."""


class Arrays:
    """The arrays of a launch, for running it many times."""

    def __init__(
        self, arguments: Sequence[Argument], types: Sequence[Attribute], mapped: Sequence[np.ndarray]
    ) -> None:
        self.arrays = {f"mapped array {number}": array for number, array in enumerate(mapped, 1)}
        for argument, type in zip(arguments, types):
            if (array := argument.array) is not None:
                self.arrays[argument.name] = _as_elements(array, dtype_of(pointee_like(type)))

    def after(self, launch: Callable[[], object]) -> Results:
        """The arrays themselves are put back as they were."""
        before = self._copies()
        try:
            launch()
            return self._copies()
        finally:
            for name, array in self.arrays.items():
                if array.flags.writeable:
                    array[...] = before[name]

    def _copies(self) -> Results:
        return {name: array.copy() for name, array in self.arrays.items()}


def _as_elements(array: np.ndarray, dtype: np.dtype[np.generic]) -> np.ndarray:
    """Floats may be passed as their bits, and a tensor's storage is bytes."""
    if array.dtype.kind != "u" or (dtype.kind in "ib" and array.itemsize == dtype.itemsize):
        return array
    is_storage = array.ndim == array.itemsize == 1 and array.size % dtype.itemsize == 0
    return array.view(dtype) if is_storage or array.itemsize == dtype.itemsize else array


@dataclass(frozen=True)
class Tolerance:
    """For floats. Passes and hardware may round differently from the interpreter."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        if not all(
            each is None or (isinstance(each, int | float) and each >= 0) for each in (self.rtol, self.atol)
        ):
            raise SimulationError(
                f"rtol and atol must be numbers from 0 up; got {self.rtol!r} and {self.atol!r}"
            )

    def difference(self, got: Results, wanted: Results) -> str | None:
        for name, array in got.items():
            if (is_wrong := ~self._agree(array, wanted[name])).any():
                index = tuple(np.argwhere(is_wrong)[0].tolist())
                return (
                    f"{name} differs in {is_wrong.sum()} of {array.size} elements: "
                    f"{list(index)} is {array[index]!s}, not {wanted[name][index]!s}"
                )
        return None

    def _agree(self, got: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if not holds_floats(got):
            return np.asarray(got == wanted)
        usual = 1e-9 if got.itemsize == 8 else max(2 * float(ml_dtypes.finfo(got.dtype).eps), 1e-3)
        rtol = usual if self.rtol is None else self.rtol
        with np.errstate(all="ignore"):
            got, wanted = widened(got), widened(wanted)
            sizes = abs(wanted[np.isfinite(wanted) & (wanted != 0)])
            typical = float(np.median(sizes)) if sizes.size else 0
            atol = rtol * typical if self.atol is None else self.atol
            return np.asarray(np.isclose(got, wanted, rtol, atol, equal_nan=True))
