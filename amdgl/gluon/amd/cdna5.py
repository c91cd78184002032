"""Tensor descriptors that the host makes, with the constructor that Triton gives them."""

from collections.abc import Sequence
from typing import Any, Literal

from amdgl.diagnostics import SimulationError
from amdgl.gluon.language._layouts import SharedLayout
from amdgl.runtime import kernel


class TensorDescriptor(kernel.TensorDescriptor):
    """A tensor of that shape and those element strides, starting where the array or tensor `base` does."""

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        layout: SharedLayout,
        padding: Literal["zero", "nan"] = "zero",
    ) -> None:
        from numpy import ndarray
        from numpy.lib.array_utils import byte_bounds

        from amdgl.runtime.tensors import from_torch, reach, restrided

        if not isinstance(array := from_torch(base), ndarray):
            raise SimulationError(
                f"the base of a descriptor must be a NumPy array or a tensor, not a {type(base).__name__}"
            )
        if not len(shape) == len(strides) == len(block_shape):
            raise SimulationError("a descriptor's shape, strides and block shape must have one length")
        view = restrided(array, shape, strides)
        if byte_bounds(view)[1] > byte_bounds(reach(array))[1]:
            raise SimulationError(
                f"the shape {list(shape)} and the strides {list(strides)} reach past the array's end"
            )
        super().__init__(view, list(block_shape), layout, padding)

    @staticmethod
    def from_tensor(tensor: Any, block_shape: Sequence[int], layout: SharedLayout) -> "TensorDescriptor":
        """The descriptor of a whole array."""
        whole = kernel.TensorDescriptor(tensor, block_shape)
        return TensorDescriptor(tensor, whole.shape, whole.strides, block_shape, layout)
