"""How values are held, and how floats round.

A number, a pointer or a tensor of them is a NumPy array, with no dimensions for a scalar, and never changes.
Integers are held signed, an `i1` as a bool and a pointer as a `uint64`.
"""

from functools import cache

import ml_dtypes
import numpy as np
from xdsl.ir import Attribute

from amdgl.diagnostics import SimulationError
from amdgl.dialects.signature import signature_name
from amdgl.dialects.types import bit_width, element_type, is_integer, is_pointer, shape_of
from amdgl.runtime.tensors import FLOAT_TYPES

Array = np.ndarray
DType = np.dtype[np.generic]

UNDEFINED_BYTE = 0xFF
"""What undefined values are made of. It reads as NaN or -1, so that a result which depends on one shows."""
E2M1 = np.dtype(ml_dtypes.float4_e2m1fn)


@cache
def dtype_of(type: Attribute) -> DType:
    """That of a scalar, or of the elements of a tensor, memdesc or descriptor."""
    element = element_type(type)
    if is_pointer(element):
        return np.dtype(np.uint64)
    if is_integer(element) and (bits := bit_width(element)) in (1, 8, 16, 32, 64):
        return np.dtype(bool if bits == 1 else f"i{bits // 8}")
    if dtype := FLOAT_TYPES.get(signature_name(element)):
        return dtype
    raise SimulationError(f"meets the type {element}, which the interpreter cannot hold")


def holds_floats(values: Array) -> bool:
    return values.dtype in FLOAT_TYPES.values()


def undefined(type: Attribute) -> Array:
    dtype = dtype_of(type)
    return np.broadcast_to(from_bits(np.array(-1).astype(f"u{dtype.itemsize}"), dtype), shape_of(type))


def signed(values: Array) -> Array:
    """An `i1` that is set is -1."""
    return -values.astype(np.int8) if values.dtype.kind == "b" else values


def unsigned(values: Array) -> Array:
    """The bits of any elements."""
    return values.view(f"u{values.itemsize}")


def wrapped(values: Array, dtype: DType) -> Array:
    """The low bits of integers."""
    return np.asarray(values & 1 if dtype.kind == "b" else values).astype(dtype, copy=False)


def from_bits(bits: Array, dtype: DType) -> Array:
    return wrapped(bits, dtype) if dtype.kind == "b" else np.asarray(bits).view(dtype)


def uniform(value: Array) -> int:
    """A scalar integer. One that comes from a warp's or a thread's id is held once for each thread."""
    if value.ndim and (value != value[0]).any():
        raise SimulationError(
            "depends on a scalar that differs between threads, which are interpreted as one"
        )
    return int(value.flat[0])


def widened(values: Array) -> Array:
    return values.astype(np.float64)


def rounded(exact: Array, dtype: DType, toward_zero: bool = False) -> Array:
    """Round wider floats once. Finite values stay finite in formats of 8 bits or fewer, or toward zero."""
    exact = np.asarray(exact)
    if dtype.kind == "f" and dtype.itemsize >= 4 and not toward_zero:
        return exact.astype(dtype)
    format = ml_dtypes.finfo(dtype)
    exponent = np.maximum(np.frexp(exact)[1] - 1, format.minexp) - format.nmant
    result = np.ldexp((np.trunc if toward_zero else np.rint)(np.ldexp(exact, -exponent)), exponent)
    if toward_zero or dtype.itemsize == 1:
        result = np.where(np.isinf(exact), exact, np.clip(result, -float(format.max), float(format.max)))
    return np.asarray(result, np.float64).astype(dtype)


def split_nibbles(packed: Array, axis: int) -> Array:
    """Two 4-bit codes from each byte, the low one first, which doubles the axis."""
    codes = np.repeat(unsigned(packed), 2, axis)
    along = np.moveaxis(codes, axis, 0)
    along[0::2] &= 15
    along[1::2] >>= 4
    return codes


def join_nibbles(codes: Array, axis: int) -> Array:
    along = np.moveaxis(unsigned(codes), axis, 0)
    return np.moveaxis(along[0::2] | along[1::2] << 4, 0, axis).view(np.int8)


def unpack_fp4(packed: Array, axis: int) -> Array:
    return widened(split_nibbles(packed, axis).view(E2M1))


def power_of_two(codes: Array) -> Array:
    """The value of E8M0 codes."""
    return np.where(codes == 255, np.nan, np.ldexp(1.0, codes.astype(np.int32) - 127))


def spread(coarse: Array, shape: tuple[int, ...]) -> Array:
    """Repeat each element over its block of a larger shape."""
    for axis, size in enumerate(shape):
        coarse = np.repeat(coarse, size // coarse.shape[axis], axis)
    return coarse
