"""Number formats and exact rounding.

A *kind* names a format as instructions do: `u32`, `i16`, `f16`, `bf16`, `fp8`, `fp4`. Values are computed in
a wider format and rounded once, so results are those of a correctly rounding unit.
"""

import math
import re
from fractions import Fraction
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

Array = np.ndarray

DTYPES: dict[str, np.dtype[Any]] = {
    **{f"{sign}{bits}": np.dtype(f"{sign}{bits // 8}") for sign in "ui" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
FLOATS = ("f16", "bf16", "f32", "f64")
SMALL_FLOATS: dict[str, Any] = {
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp8_fnuz": ml_dtypes.float8_e4m3fnuz,
    "bf8_fnuz": ml_dtypes.float8_e5m2fnuz,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}
MASK32, MASK64 = (1 << 32) - 1, (1 << 64) - 1
NEAREST, UPWARD, DOWNWARD, TOWARD_ZERO = range(4)
_LEAST_NORMAL_SINGLE = np.array(np.finfo(np.float32).tiny)
_BELOW_SINGLE_TIES = np.uint64(36)
"""A shift that leaves the bits of an f64 that are zero in any tie between f32 values."""
_SINGLE_TIE = re.compile(rb"\0\0\0[\x10\x30\x50\x70\x90\xb0\xd0\xf0]")
"""The low dword of an f64 that is halfway between normal f32 values."""
_TOP_BYTES_ABOVE_DENORMALS = bytes([0, 0x80, *range(0x39, 0x80), *range(0xB9, 0x100)])
_MODERATE_TOP_BYTES = bytes([*range(0x30, 0x4F), *range(0xB0, 0xCF)])
_SINGLE, _DOUBLE = DTYPES["f32"], DTYPES["f64"]


@cache
def width(kind: str) -> int:
    """The bits of one value."""
    return DTYPES[kind].itemsize * 8 if kind in DTYPES else ml_dtypes.finfo(SMALL_FLOATS[kind]).bits


def signed(value: int, bits: int = 32) -> int:
    sign = 1 << bits - 1
    return (value & 2 * sign - 1 ^ sign) - sign


def bit_field(value: int, first: int, count: int) -> int:
    return value >> first & (1 << count) - 1


def any_set(flags: Array) -> bool:
    """Several times faster than `flags.any()`."""
    return 1 in flags.tobytes()


@cache
def values_of(kind: str) -> Array:
    """The value of each code of a small float format."""
    with np.errstate(all="ignore"):
        return np.arange(1 << width(kind), dtype=np.uint8).view(SMALL_FLOATS[kind]).astype(np.float64)


def split_fields(data: Array, bits: int) -> Array:
    """Cut rows of bytes into unsigned fields of `bits` bits, lowest first."""
    if bits >= 8:
        return data.view(DTYPES[f"u{bits}"])
    digits = np.unpackbits(data, axis=-1, bitorder="little").reshape(len(data), -1, bits)
    return digits @ (1 << np.arange(bits, dtype=np.uint8))


def join_fields(fields: Array, bits: int) -> Array:
    """The inverse of `split_fields`."""
    if bits >= 8:
        return np.ascontiguousarray(fields).view(np.uint8)
    digits = fields[..., None] >> np.arange(bits, dtype=np.uint8) & 1
    return np.packbits(digits.reshape(len(fields), -1), axis=-1, bitorder="little")


def decode(data: Array, kind: str) -> Array:
    """Read rows of bytes as rows of f64 values."""
    if kind in SMALL_FLOATS:
        return values_of(kind).take(split_fields(data, width(kind)))
    return data.view(DTYPES[kind]).astype(_DOUBLE)


def encode(values: Array, kind: str, saturates: bool = False, rounding: int = NEAREST) -> Array:
    """The inverse of `decode`."""
    return join_fields(narrow(values, kind, saturates, rounding), width(kind))


def narrow(values: Array, kind: str, saturates: bool = False, rounding: int = NEAREST) -> Array:
    """Round to `kind`; a small float comes as its code. With `saturates`, finite values stay finite."""
    dtype = SMALL_FLOATS.get(kind) or DTYPES[kind]
    if width(kind) < 8 or (saturates and (kind == "f16" or kind in SMALL_FLOATS)):
        largest = float(ml_dtypes.finfo(dtype).max)
        keeps_infinity = width(kind) >= 8
        values = np.where(np.isinf(values) & keeps_infinity, values, np.clip(values, -largest, largest))
    if kind in SMALL_FLOATS:
        return _to_odd_single(values).astype(dtype).view(np.uint8)
    if kind == "bf16":
        return _to_odd_single(values).astype(dtype)
    nearest = values.astype(dtype)
    if rounding == NEAREST:
        return nearest
    limit = {UPWARD: np.inf, DOWNWARD: -np.inf, TOWARD_ZERO: 0}[rounding]
    overshot = abs(nearest) > abs(values) if rounding == TOWARD_ZERO else (values - nearest) * limit > 0
    return np.where(overshot, np.nextafter(nearest, dtype.type(limit)), nearest)


def _to_odd_single(values: Array) -> Array:
    """Round to f32, to the odd neighbour, which makes a second rounding to a shorter format harmless."""
    nearest = values.astype(np.float32)
    if values.dtype != np.float64:
        return nearest
    is_even = nearest.view(np.uint32) & 1 == 0
    direction = np.where(values > nearest, np.inf, -np.inf).astype(np.float32)
    return np.where(is_even & (nearest != values), np.nextafter(nearest, direction), nearest)


def select(no: Array, yes: Array, flags: Array) -> Array:
    """Twice as fast as `np.where`."""
    result = no.copy()
    np.putmask(result, flags, yes)
    return result


def is_moderate(values: Array) -> bool:
    """Whether all are f32 values with magnitudes from 2**-31 up to 2**31, so that no special case applies."""
    return values.dtype is _SINGLE and not values.tobytes()[3::4].translate(None, _MODERATE_TOP_BYTES)


def flush_denormals(values: Array) -> Array:
    """For f32."""
    if is_moderate(values):
        return values
    return values * (abs(values) >= _LEAST_NORMAL_SINGLE)


def short_fma(left: Array, right: Array, addend: Array) -> Array:
    """`left * right + addend` for f32 or shorter inputs, as an f64 that rounds correctly to their format."""
    product, addend = left.astype(_DOUBLE) * right.astype(_DOUBLE), addend.astype(_DOUBLE)
    return _off_false_ties(product + addend, product, addend)


def single_fma(left: Array, right: Array, addend: Array) -> Array:
    """The same for an f32 result, where a look at the sum's bytes mostly shows that it is no tie."""
    product, addend = left.astype(_DOUBLE) * right.astype(_DOUBLE), addend.astype(_DOUBLE)
    total = product + addend
    raw = total.tobytes()
    for tie in _SINGLE_TIE.finditer(raw):
        if tie.start() % 8 == 0:
            return _off_false_ties(total, product, addend)
    if raw[7::8].translate(None, _TOP_BYTES_ABOVE_DENORMALS):
        return _off_false_ties(total, product, addend)
    return total


def _off_false_ties(total: Array, first: Array, second: Array) -> Array:
    """Move a rounded sum that looks like a tie towards the exact sum. No other can be misled."""
    share = total - first
    if share.tobytes() == second.tobytes() and not any_set(total - share != first):
        return total
    lost = (first - (total - share)) + (second - share)
    is_round = total.view(np.uint64) << _BELOW_SINGLE_TIES == 0
    return np.where(is_round & (abs(lost) > 0), np.nextafter(total, lost * np.inf), total)


def double_fma(left: Array, right: Array, addend: Array, exponent: Array | int = 0) -> Array:
    """`(left * right + addend) * 2 ** exponent` in f64, rounded once."""
    columns = (each.tolist() for each in np.broadcast_arrays(left, right, addend, exponent))
    return np.array(list(map(_exact_fma, *columns)))


def _exact_fma(left: float, right: float, addend: float, exponent: int) -> float:
    if not (math.isfinite(left) and math.isfinite(right)):
        return left * right + addend
    if not math.isfinite(addend):
        return addend
    exact = (Fraction(left) * Fraction(right) + Fraction(addend)) * Fraction(2) ** exponent
    try:
        return float(exact) if exact else left * right + addend
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
