"""Torch tensors as NumPy arrays over the same memory. Torch is never imported here."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeGuard, cast

import ml_dtypes
import numpy as np

from amdgl.diagnostics import SimulationError
from amdgl.runtime.kernel import TensorDescriptor

if TYPE_CHECKING:
    import torch

FLOAT_TYPES: dict[str, np.dtype[np.generic]] = {
    "fp16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp32": np.dtype(np.float32),
    "fp64": np.dtype(np.float64),
    "fp8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5": np.dtype(ml_dtypes.float8_e5m2),
    "fp8e4b8": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "fp8e5b16": np.dtype(ml_dtypes.float8_e5m2fnuz),
}
ELEMENT_TYPES: dict[str, np.dtype[np.generic]] = {
    **FLOAT_TYPES,
    **{f"{sign}{bits}": np.dtype(f"{sign}{bits // 8}") for sign in "iu" for bits in (8, 16, 32, 64)},
}
_PASSED_AS_BYTES = ("float8_e8m0fnu", "float4_e2m1fn_x2", "fp8e4b15")
"""Types of torch and Triton that the IR has no element type for."""


class View(np.ndarray):
    """An array whose pointer gives a kernel all of `storage`, as a pointer into an allocation does."""

    storage: np.ndarray | None = None

    def __repr__(self) -> str:
        # A descriptor may claim more elements than there are, so they must not be read.
        return f"<view of {self.dtype}{list(self.shape)}>"

    __str__ = __repr__


class Reinterpreted(Protocol):
    """What `triton.reinterpret` gives."""

    base: "torch.Tensor"
    dtype: object


@dataclass(frozen=True)
class _Memory:
    """Tells NumPy where bytes lie, and keeps their owner alive."""

    __array_interface__: dict[str, object]
    owner: object


def _array_at(
    address: int, dtype: np.dtype[np.generic], shape: Sequence[int], strides: Sequence[int], owner: object
) -> np.ndarray:
    interface = {
        "version": 3,
        "data": (address or 256, False),  # NumPy refuses the null pointer of a storage with no bytes.
        "typestr": f"|V{dtype.itemsize}",
        "shape": tuple(shape),
        "strides": tuple(stride * dtype.itemsize for stride in strides),
    }
    return np.asarray(_Memory(interface, owner)).view(dtype)


def bytes_of(storage: "torch.UntypedStorage") -> np.ndarray:
    """Unlike `Tensor.numpy`, this leaves the storage resizable."""
    if storage.device.type != "cpu":
        raise SimulationError(f"the simulator takes tensors on the CPU, not on {storage.device}")
    return _array_at(storage.data_ptr(), np.dtype(np.uint8), [storage.nbytes()], [1], storage)


def array_of(argument: object) -> np.ndarray | None:
    """The array that an argument is, or describes."""
    value = argument.base if isinstance(argument, TensorDescriptor) else argument
    return value if isinstance(value, np.ndarray) else None


def reach(array: np.ndarray) -> np.ndarray:
    """All that a kernel may access through the array's pointer."""
    return array.storage if isinstance(array, View) and array.storage is not None else array


def restrided(array: np.ndarray, shape: Sequence[int], strides: Sequence[int]) -> View:
    """A view that starts where the array does, in the same storage. `strides` count elements."""
    view = _array_at(array.ctypes.data, array.dtype, shape, strides, array).view(View)
    view.storage = array.storage if isinstance(array, View) else None
    return view


def _is_tensor(value: object) -> "TypeGuard[torch.Tensor]":
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_reinterpreted(value: object) -> TypeGuard[Reinterpreted]:
    return hasattr(value, "data_ptr") and _is_tensor(getattr(value, "base", None))


def _is_descriptor(value: object) -> TypeGuard[TensorDescriptor]:
    """Triton's have the fields of ours, but their shape and strides need not be those of their base."""
    return hasattr(value, "block_shape") and hasattr(value, "base")


def _element_type(dtype: object) -> np.dtype[np.generic]:
    """NumPy's type for one of torch's or Triton's."""
    name = str(dtype).removeprefix("torch.")
    if name in FLOAT_TYPES:
        return FLOAT_TYPES[name]
    try:
        return np.dtype("uint8" if name in _PASSED_AS_BYTES else "bool" if name == "int1" else name)
    except TypeError:
        raise SimulationError(f"a kernel cannot take elements of {dtype}") from None


def _view(tensor: "torch.Tensor", dtype: object) -> View:
    if str(tensor.layout) != "torch.strided":
        raise SimulationError(f"a kernel cannot take a tensor with the layout {tensor.layout}")
    storage = bytes_of(tensor.untyped_storage())
    address = storage.ctypes.data + int(tensor.storage_offset()) * tensor.element_size()
    view = _array_at(address, _element_type(dtype), tensor.shape, tensor.stride(), storage).view(View)
    view.storage = storage
    return view


def from_torch(value: object) -> object:
    """An argument with an array in place of its tensor, if it is or has one."""
    if _is_tensor(value):
        return _view(value, value.dtype)
    if _is_reinterpreted(value):
        return _view(value.base, value.dtype)
    if _is_descriptor(value) and (base := from_torch(value.base)) is not value.base:
        view = restrided(cast(View, base), value.shape, value.strides)
        return TensorDescriptor(view, value.block_shape, getattr(value, "layout", None), value.padding)
    return value


def pointees(arguments: Iterable[object], storages: Iterable["torch.UntypedStorage"]) -> list[np.ndarray]:
    """The storages that integer arguments, or elements of 64-bit integer tensors, hold addresses in."""
    tables = [np.asarray(each) for each in map(from_torch, arguments) if isinstance(each, int | np.ndarray)]
    words = [table.ravel() for table in tables if table.dtype in (np.int64, np.uint64)]
    addresses = np.sort(np.concatenate([[0], *words], dtype=np.uint64, casting="unsafe"))

    def is_pointed_to(storage: "torch.UntypedStorage") -> bool:
        bounds = np.array([storage.data_ptr(), storage.data_ptr() + storage.nbytes()], np.uint64)
        first, last = addresses.searchsorted(bounds)
        return first < last

    return [bytes_of(storage) for storage in storages if is_pointed_to(storage)]
