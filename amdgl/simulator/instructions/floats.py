"""The formulas on floats. Transcendentals are correctly rounded, where hardware is within about 1 ULP."""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from amdgl.simulator.formats import (
    DTYPES,
    FLOATS,
    TOWARD_ZERO,
    Array,
    any_set,
    double_fma,
    flush_denormals,
    is_moderate,
    narrow,
    select,
    short_fma,
    single_fma,
    width,
)
from amdgl.simulator.instructions.formulas import (
    COMPARISONS,
    Function,
    chained,
    define,
    define_alike,
    median,
    pack_pair,
    swapped,
    wide,
)

_NAN = np.array(np.nan, np.float32)


def _negated(test: Function) -> Function:
    return lambda left, right: ~test(left, right)


def _signed_zero_aware(pick: Function, prefers_negative: bool) -> Function:
    """Make a minimum or maximum order -0 below +0."""

    def compute(left: Array, right: Array) -> Array:
        result = pick(left, right)
        if np.count_nonzero(result) == len(result):
            return result
        return np.where(left == right, np.where(np.signbit(left) == prefers_negative, left, right), result)

    return compute


lesser_number, greater_number = _signed_zero_aware(np.fmin, True), _signed_zero_aware(np.fmax, False)
_lesser, _greater = _signed_zero_aware(np.minimum, True), _signed_zero_aware(np.maximum, False)


def _float_median(first: Array, second: Array, third: Array) -> Array:
    least = lesser_number(lesser_number(first, second), third)
    has_nan = np.isnan(first) | np.isnan(second) | np.isnan(third)
    middle: Array = median(lesser_number, greater_number)(first, second, third)
    return np.where(has_nan, least, middle)


def _has_class(kind: str, bits: Array, classes: Array) -> Array:
    """The classes are signalling and quiet NaN, then negative infinity to positive infinity."""
    values, limits = bits.view(DTYPES[kind]), np.finfo(DTYPES[kind])
    magnitude = wide(values != 0) + (abs(values) >= limits.tiny) + np.isinf(values)
    position: Array = np.where(np.signbit(values), 5 - magnitude, 6 + magnitude)
    position = np.where(np.isnan(values), wide(bits >> limits.nmant - 1 & 1), position)
    return (wide(classes) >> position & 1).astype(bool)


def _to_integer(kind: str, round_off: Function = np.trunc) -> Function:
    limits = np.iinfo(DTYPES[kind])

    def compute(values: Array) -> Array:
        whole = round_off(values.astype(np.float64)).clip(limits.min, limits.max)
        return wide(np.where(np.isnan(whole), 0, whole))

    return compute


def _normalized(kind: str, values: Array) -> Array:
    """Map 1 to the largest integer of a kind, and -1 to its negative or to zero."""
    return _to_integer(kind, np.rint)(values.astype(np.float64).clip(-1, 1) * np.iinfo(DTYPES[kind]).max)


def _scale_for_division(value: Array, divisor: Array, dividend: Array) -> tuple[Array, Array]:
    """Scale an operand so that Newton's steps stay normal, and flag quotients that need scaling back."""
    if is_moderate(divisor):
        if is_moderate(dividend):
            return value.copy(), np.zeros(len(value), bool)
        if is_moderate(select(dividend, divisor, is_zero := np.logical_not(dividend))):
            return select(value, _NAN, is_zero), np.zeros(len(value), bool)
    limits = np.finfo(value.dtype)
    step = 64 if limits.bits == 32 else 128
    (top, top_exponent), (bottom, bottom_exponent) = np.frexp(dividend), np.frexp(divisor)
    if not any_set(abs(top_exponent) + abs(bottom_exponent) >= step):
        return np.where(top * bottom == 0, np.nan, value), np.zeros(len(value), bool)
    top_field, bottom_field = (
        np.maximum(each - limits.minexp, 0) for each in (top_exponent, bottom_exponent)
    )
    has_tiny_inverse = abs(divisor) > 1 / limits.tiny
    has_tiny_quotient = abs(np.ldexp(top / bottom, top_exponent - bottom_exponent - limits.minexp)) < 1
    is_divisor, is_dividend = value == divisor, value == dividend
    cases: list[tuple[Array, Any, bool]] = [  # condition, power of two, flag
        (top_field - bottom_field >= limits.maxexp * 3 // 4, step * is_divisor, True),
        (bottom_field == 0, step, False),
        (has_tiny_inverse & has_tiny_quotient, -step * is_divisor, True),
        (has_tiny_inverse, -step, False),
        (has_tiny_quotient, step * is_dividend, True),
        (top_field <= (23 if limits.bits == 32 else 53), step, False),
    ]
    conditions, powers, flags = zip(*cases)
    has_zero = top * bottom == 0
    scaled = np.ldexp(value, np.select(conditions, powers))
    return np.where(has_zero, np.nan, scaled), np.select(conditions, flags, False) & ~has_zero


def _fma_scaled_back(left: Array, right: Array, addend: Array, is_scaled: Array) -> Array:
    if left.dtype == np.float32 and not any_set(is_scaled):
        return single_fma(left, right, addend)
    direction = is_scaled * np.where(abs(addend) >= 2, 1, -1)
    if left.dtype == np.float64:
        return double_fma(left, right, addend, 128 * direction)
    return np.ldexp(short_fma(left, right, addend), 64 * direction)


def _fix_quotient(quotient: Array, divisor: Array, dividend: Array) -> Array:
    """Newton's steps give nothing useful for zeros, infinities and NaNs, in or out."""
    true = dividend / divisor
    if is_moderate(true):
        return np.copysign(quotient, true)
    return np.where(np.isfinite(true) & (true != 0), np.copysign(quotient, true), true)


@cache
def _two_over_pi(bits: int) -> int:
    """`2 / pi * 2**bits`, from the series pi / 2 = 1 + 1/3 + 1*2 / (3*5) + ..."""
    term, half_pi = 1 << 2 * bits, 0
    for index in range(1, 2 * bits):
        term, half_pi = term * index // (2 * index + 1), half_pi + term
    return (1 << 3 * bits) // half_pi


def _digits_of_two_over_pi(angle: float, segment: int) -> float:
    """The 53 bits that one step of reducing a large angle needs."""
    exponent, known = math.frexp(angle)[1] + 1022, 1200
    skipped = 53 * (int(segment) & 31) + max(exponent - 1077, 0)
    digits = _two_over_pi(known) << skipped + 53 >> known & (1 << 53) - 1
    return math.ldexp(digits, -53 - skipped + (128 if exponent >= 1968 else 0))


def _of_turns(function: Function) -> Function:
    return lambda turns: function(2 * np.pi * (turns - np.rint(turns)))


def _transcendental(function: Function, flushes: bool) -> Function:
    if not flushes:
        return lambda value: function(value.astype(np.float64))

    def compute(value: Array) -> Array:
        if function in (np.reciprocal, np.sqrt) and is_moderate(
            value
        ):  # These round correctly in any format.
            return function(value)
        value = value if function is np.exp2 else flush_denormals(value)
        return flush_denormals(function(value.astype(np.float64)).astype(np.float32))

    return compute


_TRANSCENDENTALS: dict[str, tuple[Function, bool]] = {  # function, whether its f32 form has no denormals
    "rcp_* rcp_iflag_*": (np.reciprocal, True),
    "rsq_*": (lambda value: 1 / np.sqrt(value), True),
    "sqrt_*": (np.sqrt, True),
    "exp_*": (np.exp2, True),
    "log_*": (np.log2, True),
    "sin_*": (_of_turns(np.sin), False),
    "cos_*": (_of_turns(np.cos), False),
    "tanh_*": (np.tanh, False),
}


def _define_floats(kind: str) -> None:
    bits = width(kind)
    integer_bits = min(bits, 32)
    below_one = np.nextafter(*np.array([1, 0], DTYPES[kind])).astype(np.float64)
    unary: dict[str, Function] = {
        "trunc_*": np.trunc,
        "ceil_*": np.ceil,
        "floor_*": np.floor,
        "rndne_*": np.rint,
        "fract_*": lambda value: np.minimum(value - np.floor(value), below_one),
        "frexp_mant_*": lambda value: np.frexp(value)[0],
    }
    for names, (function, flushes) in _TRANSCENDENTALS.items():
        unary[names] = _transcendental(function, flushes and kind == "f32")
    binary: dict[str, Function] = {
        "add_*": np.add,
        "sub_*": np.subtract,
        "subrev_*": swapped(np.subtract),
        "mul_*": np.multiply,
    }
    ternary: dict[str, Function] = {
        "fma_* fmac_* fmaak_* fmamk_*": {64: double_fma, 32: single_fma, 16: short_fma}[bits],
        "med3_*": _float_median,
        "div_fixup_*": _fix_quotient,
    }
    for pair in ({"min": lesser_number, "max": greater_number}, {"minimum": _lesser, "maximum": _greater}):
        for name, other in (tuple(pair), tuple(reversed(pair))):
            binary[f"{name}_*"] = pair[name]
            ternary[f"{name}3_*"] = chained(pair[name], pair[name])
            ternary[f"{name}{other}_*"] = chained(pair[name], pair[other])
    for arity, formulas in enumerate((unary, binary, ternary), 1):
        define_alike(kind, arity, formulas)

    tests = {**COMPARISONS, "lg": lambda left, right: (left < right) | (left > right)}
    tests |= {f"n{name}": _negated(test) for name, test in tests.items()}
    tests["u"] = lambda left, right: np.isnan(left) | np.isnan(right)
    tests["o"] = _negated(tests["u"])
    for name, test in tests.items():
        define(f"cmp_{name}_{kind}", f"{kind} {kind} -> mask", test)
    define(f"cmp_class_{kind}", f"u{bits} u{integer_bits} -> mask", partial(_has_class, kind))

    whole = f"i{integer_bits}"
    define(
        f"ldexp_{kind}",
        f"{kind} {whole} -> {kind}",
        lambda value, power: np.ldexp(value.astype(float), power),
    )
    define(
        f"frexp_exp_{whole}_{kind}",
        f"{kind} -> {whole}",
        lambda value: np.frexp(value)[1] * np.isfinite(value),
    )
    define(f"div_scale_{kind}", f"{kind} {kind} {kind} -> {kind} mask", _scale_for_division)
    define(f"div_fmas_{kind}", f"{kind} {kind} {kind} mask -> {kind}", _fma_scaled_back)
    for integer in (whole, f"u{integer_bits}"):
        define(f"cvt_{kind}_{integer}", f"{integer} -> {kind}", lambda value: value.astype(np.float64))
        define(f"cvt_{integer}_{kind}", f"{kind} -> {integer}", _to_integer(integer))
    if kind != "f32":  # No dual or packed form reads these results late, so they need no copy.
        define(f"cvt_{kind}_f32", f"f32 -> {kind}", np.asarray)
        define(f"cvt_f32_{kind}", f"{kind} -> f32", np.asarray)


def _define_singles() -> None:
    def pack_integers(kind: str) -> Function:
        return lambda low, high: pack_pair(_to_integer(kind)(low), _to_integer(kind)(high))

    def pack_truncated(*halves: Array) -> Array:
        return pack_pair(*narrow(np.array(halves), "f16", rounding=TOWARD_ZERO).view(np.uint16))

    def byte_to_float(position: int) -> Function:
        return lambda value: value >> 8 * position & 0xFF

    def pack_halves(low: Array, high: Array) -> Array:
        halves = np.empty((len(low), 2), np.float16)
        halves[:, 0], halves[:, 1] = low, high
        return halves.view(np.uint32)[:, 0]

    def pack_normalized(kind: str) -> Function:
        return lambda low, high: pack_pair(_normalized(kind, low), _normalized(kind, high))

    def insert_byte(value: Array, position: Array, old: Array) -> Array:
        shift = 8 * wide(position & 3)
        return old & ~(0xFF << shift) | _to_integer("u8", np.rint)(value) << shift

    def fma_zero_wins(left: Array, right: Array, addend: Array) -> Array:
        return np.where((left == 0) | (right == 0), addend, single_fma(left, right, addend))

    def multiply_zero_wins(left: Array, right: Array) -> Array:
        return np.where((left == 0) | (right == 0), 0, left * right)

    for position in range(4):
        define(f"cvt_f32_ubyte{position}", "u32 -> f32", byte_to_float(position))
    for kind in ("i16", "u16"):
        define(f"cvt_pk_{kind}_f32", "f32 f32 -> u32", pack_integers(kind))
    define("cvt_floor_i32_f32", "f32 -> i32", _to_integer("i32", np.floor))
    define("cvt_nearest_i32_f32", "f32 -> i32", _to_integer("i32", lambda value: np.floor(value + 0.5)))
    define("cvt_pk_rtz_f16_f32", "f32 f32 -> u32", pack_truncated)
    define("trig_preop_f64", "f64 u32 -> f64", np.vectorize(_digits_of_two_over_pi))
    define("cvt_pk_u8_f32", "f32 u32 u32 -> u32", insert_byte)
    define("fma_dx9_zero_f32", "f32 f32 f32 -> f32", fma_zero_wins)
    for kind in ("i16", "u16"):
        for source in ("f16", "f32"):
            names = f"cvt_pknorm_{kind}_{source} cvt_pk_norm_{kind}_{source}"
            define(names, f"{source} {source} -> u32", pack_normalized(kind))
        define(f"cvt_norm_{kind}_f16", f"f16 -> {kind}", partial(_normalized, kind))
    define("mul_dx9_zero_f32", "f32 f32 -> f32", multiply_zero_wins)
    define("pack_b32_f16", "f16 f16 -> u32", pack_halves)


for _kind in FLOATS:
    _define_floats(_kind)
_define_singles()
