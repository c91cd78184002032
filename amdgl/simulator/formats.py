"""Number formats and exact rounding.

A *kind* names a format as instructions do: `u32`, `i16`, `f16`, `bf16`, `fp8`, `fp4`. Floats shorter than f32
are held as their codes, computed on in a wider format and rounded once, as a correctly rounding unit would.
"""

from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from amdgl.simulator.native.loader import converts_halves
from amdgl.simulator.native.values import (
    Value,
    ceil,
    clip,
    copysign,
    floor,
    isnan,
    maximum,
    minimum,
    rint,
    signbit,
    where,
)

FLOATS = ("f16", "bf16", "f32", "f64")
FLOAT_TYPES: dict[str, Any] = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp8_fnuz": ml_dtypes.float8_e4m3fnuz,
    "bf8_fnuz": ml_dtypes.float8_e5m2fnuz,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
MASK32, MASK64 = (1 << 32) - 1, (1 << 64) - 1
NEAREST, UPWARD, DOWNWARD, TOWARD_ZERO = range(4)


class Format(NamedTuple):
    mantissa_bits: int
    least_exponent: int
    """Of normal numbers."""
    largest: int
    """The code of the largest finite number."""
    overflow: int
    """The code that larger numbers get: that of infinity, or else of NaN, or else `largest`."""
    nan: int


@cache
def format_of(kind: str) -> Format:
    limits = ml_dtypes.finfo(FLOAT_TYPES[kind])
    with np.errstate(all="ignore"):
        codes = np.array([limits.max, np.inf, np.nan]).astype(FLOAT_TYPES[kind])
    return Format(limits.nmant, limits.minexp, *codes.view(f"u{codes.itemsize}").tolist())


@cache
def width(kind: str) -> int:
    """The bits of one value."""
    return ml_dtypes.finfo(FLOAT_TYPES[kind]).bits if kind in FLOAT_TYPES else int(kind[1:])


def signed(value: Any, bits: int = 32) -> Any:
    sign = 1 << bits - 1
    return (value & 2 * sign - 1 ^ sign) - sign


def bit_field(value: Any, first: Any, count: Any) -> Any:
    return value >> first & (1 << count) - 1


def limits_of(kind: str) -> tuple[int, int]:
    """The least and the largest integer."""
    least = -(1 << width(kind) - 1) if kind[0] == "i" else 0
    return least, least + (1 << width(kind)) - 1


def power_of_two(exponent: Value) -> Value:
    """As an f64, for exponents from -1022 to 1023."""
    return (exponent.astype("i64") + 1023 << 52).view("f64")


def decode(codes: Value, kind: str) -> Value:
    """Give the values in the low bits of some integers. Short floats come as f32."""
    if kind[0] in "iu":
        return codes.astype(kind)
    if width(kind) >= 32:
        return codes.astype(f"u{width(kind)}").view(kind)
    if kind == "bf16":
        return (codes.astype("u32") << 16).view("f32")
    if kind == "f16" and converts_halves():
        return codes.astype("u16").view("f16").astype("f32")
    mantissa_bits, least_exponent, largest, overflow, nan = format_of(kind)
    sign, codes = 1 << width(kind) - 1, codes.astype("u32")
    magnitude = codes & sign - 1
    normal = ((magnitude << 23 - mantissa_bits) + (126 + least_exponent << 23)).view("f32")
    denormal = magnitude.astype("i32").astype("f32") * 2.0 ** (least_exponent - mantissa_bits)
    values = where(magnitude >> mantissa_bits, normal, denormal)
    if width(kind) >= 8:
        values = where(codes & 2 * sign - 1 == nan if nan == sign else magnitude > largest, np.nan, values)
        values = where(magnitude == overflow, np.inf, values) if overflow != nan else values
    return where(codes & sign, -values, values)


def decode_scale(codes: Value, kind: str) -> Value:
    """As an f64. The kind `e8m0` is only an exponent."""
    if kind != "e8m0":
        return decode(codes, kind).astype("f64")
    exponent = (codes & 0xFF).astype("i32")
    return where(exponent == 0xFF, np.nan, power_of_two(exponent - 127))


def encode(values: Value, kind: str, saturates: bool = False, rounding: int = NEAREST) -> Value:
    """The inverse of `decode`, which rounds or wraps. With `saturates`, finite values stay finite."""
    if kind[0] in "iu":
        return values.astype(f"u{width(kind)}")
    values = values if values.is_float else values.astype("f64")
    if kind == values.kind or (kind in ("f32", "f64") and (rounding == NEAREST or kind == "f64")):
        return values.astype(kind).view(f"u{width(kind)}")
    if kind == "bf16" and values.kind == "f32":
        bits = values.view("u32")
        return where(isnan(values), bits >> 16 & 0x8000 | 0x7FC0, bits + 0x7FFF + (bits >> 16 & 1) >> 16)
    if (kind, values.kind, saturates, rounding) == ("f16", "f32", False, NEAREST) and converts_halves():
        return values.astype("f16").view("u16")
    saturates = saturates and kind not in ("bf16", "f32")
    return _round(values, kind, saturates, rounding if kind in ("f16", "f32") else NEAREST)


def _round(values: Value, kind: str, saturates: bool, rounding: int) -> Value:
    """Count the magnitude in units of its last place. A carry moves on into the exponent by itself."""
    mantissa_bits, least_exponent, largest, overflow, nan = format_of(kind)
    if kind in ("f32", "bf16"):
        values = values.astype("f64")
    own, bits = format_of(values.kind), values.bits
    bias, is_negative = 1 - own.least_exponent, signbit(values)
    beyond = 2.0 ** ml_dtypes.finfo(FLOAT_TYPES[kind]).maxexp
    magnitude = minimum(abs(values), beyond)
    exponent = maximum((magnitude.view(f"i{bits}") >> own.mantissa_bits) - bias, least_exponent)
    units = magnitude * (mantissa_bits - exponent + bias << own.mantissa_bits).view(values.kind)
    rounds_down = {UPWARD: is_negative, DOWNWARD: ~is_negative}.get(rounding, rounding == TOWARD_ZERO)
    whole = rint(units) if rounding == NEAREST else where(rounds_down, floor(units), ceil(units))
    codes = (exponent.astype("u32") - least_exponent << mantissa_bits) + whole.astype("i32").astype("u32")
    stays_finite = (abs(values) < np.inf) & (saturates | rounds_down)
    codes = where(codes > largest, where(stays_finite, largest, overflow).astype("u32"), codes)
    sign = 1 << width(kind) - 1
    if nan == sign and width(kind) == 8:  # There is no negative zero.
        is_negative &= codes != 0
    codes = where(isnan(values), nan, codes)
    return where(is_negative, codes | sign, codes)


def flush_denormals(values: Value) -> Value:
    """For f32."""
    bits = values.view("u32")
    return where(bits & 0x7F800000, bits, bits & 0x80000000).view("f32")


def flush_short_denormals(codes: Value, kind: str) -> Value:
    """For the bits of an f16 or a bf16."""
    return where(codes & (0x7C00 if kind == "f16" else 0x7F80), codes, codes & 0x8000)


def short_fma(left: Value, right: Value, addend: Value) -> Value:
    """`left * right + addend` of f32 values, as an f64 that rounds correctly to any shorter format.

    An inexact sum moves to its odd neighbour, which no second rounding can take for a tie.
    """
    product, addend = left.astype("f64") * right.astype("f64"), addend.astype("f64")
    total = product + addend
    share = total - product
    lost = (product - (total - share)) + (addend - share)
    bits = total.view("i64")
    odd = bits - (signbit(lost) != signbit(total)) | 1
    return where(abs(lost) > 0, odd, bits).view("f64")


def frexp(values: Value) -> tuple[Value, Value]:
    """A fraction from 0.5 up to 1, and an exponent. Zeros, infinities and NaNs stay, with the exponent 0."""
    mantissa_bits, least_exponent = format_of(values.kind)[:2]
    is_denormal = abs(values) < 2.0**least_exponent
    bits = where(is_denormal, values * 2.0**64, values).view(f"i{values.bits}")
    field_mask = (1 << values.bits - 1) - (1 << mantissa_bits)
    exponent = ((bits & field_mask) >> mantissa_bits) + least_exponent - where(is_denormal, 64, 0)
    fraction = (bits & ~field_mask | -least_exponent << mantissa_bits).view(values.kind)
    is_ordinary = (abs(values) > 0) & (abs(values) < np.inf)
    return where(is_ordinary, fraction, values), where(is_ordinary, exponent, 0).astype("i32")


def ldexp(values: Value, exponent: Value) -> Value:
    """As an f64. An f64 is scaled in steps, of which only the last can round."""
    if values.kind != "f64":
        return values.astype("f64") * power_of_two(clip(exponent.astype("i32"), -600, 600))
    fraction, own = frexp(values)
    total = clip(own.astype("i64") + exponent, -1100, 1100)
    return copysign(fraction * power_of_two(total >> 1) * power_of_two(total - (total >> 1)), values)
