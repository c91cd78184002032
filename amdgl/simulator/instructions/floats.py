"""The formulas on floats. Transcendentals are correctly rounded, where hardware is within about 1 ULP."""

import math
import operator
from functools import partial

import numpy as np

from amdgl.simulator.formats import (
    FLOATS,
    TOWARD_ZERO,
    encode,
    flush_denormals,
    format_of,
    frexp,
    ldexp,
    limits_of,
    power_of_two,
    short_fma,
    width,
)
from amdgl.simulator.instructions import division
from amdgl.simulator.instructions.formulas import (
    COMPARISONS,
    Function,
    chained,
    define,
    define_alike,
    median,
    pack_pair,
    same,
    swapped,
)
from amdgl.simulator.native.control import call_c, lane_by_lane
from amdgl.simulator.native.values import (
    Value,
    ceil,
    clip,
    floor,
    fma,
    isnan,
    maximum,
    minimum,
    rint,
    signbit,
    sqrt,
    trunc,
    where,
)


def _negated(test: Function) -> Function:
    return lambda left, right: ~test(left, right)


def _extreme(pick: Function, prefers_negative: bool, prefers_nan: bool) -> Function:
    """A minimum or maximum that orders -0 below +0. `pick` gives its second operand if either is NaN."""

    def compute(left: Value, right: Value) -> Value:
        takes_left = isnan(left if prefers_nan else right) | (left == right) & (
            signbit(left) == prefers_negative
        )
        return where(takes_left, left, pick(left, right))

    return compute


lesser_number, greater_number = _extreme(minimum, True, False), _extreme(maximum, False, False)
_lesser, _greater = _extreme(minimum, True, True), _extreme(maximum, False, True)


def _float_median(first: Value, second: Value, third: Value) -> Value:
    least = lesser_number(lesser_number(first, second), third)
    has_nan = isnan(first) | isnan(second) | isnan(third)
    return where(has_nan, least, median(lesser_number, greater_number)(first, second, third))


def _has_class(kind: str, bits: Value, classes: Value) -> Value:
    """The classes are signalling and quiet NaN, then negative infinity to positive infinity."""
    mantissa_bits, infinity = format_of(kind).mantissa_bits, format_of(kind).overflow
    size = bits & (1 << bits.bits - 1) - 1
    magnitude = (size != 0).astype("i32") + (size >> mantissa_bits != 0) + (size == infinity)
    position = where(bits != size, 5 - magnitude, 6 + magnitude)
    position = where(size > infinity, (size >> mantissa_bits - 1 & 1).astype("i32"), position)
    return classes >> position & 1 != 0


def _to_integer(kind: str, round_off: Function = trunc) -> Function:
    def compute(values: Value) -> Value:
        whole = round_off(values.astype("f64") if width(kind) == 32 else values)
        return clip(where(isnan(whole), 0, whole), *limits_of(kind)).astype(
            kind if width(kind) == 32 else "i32"
        )

    return compute


def _normalized(kind: str, values: Value) -> Value:
    """Map 1 to the largest integer of a kind, and -1 to its negative or to zero."""
    ratio = where(isnan(values), 0, clip(values.astype("f64"), -1, 1))
    return _to_integer(kind, rint)(ratio * limits_of(kind)[1])


def _from_c(name: str) -> Function:
    return lambda values: lane_by_lane(partial(call_c, name, "f64"))(values.astype("f64"))


def _of_turns(function: Function) -> Function:
    return lambda turns: function(2 * np.pi * (turns - rint(turns)).astype("f64"))


def _exp2(values: Value) -> Value:
    """By its series, to the precision of f64. Softmax runs it too often for the C library."""
    bounded = clip(values, -200, 200)
    whole = rint(bounded)
    fraction = (bounded - whole).astype("f64")
    total = fraction * 0
    for power in range(12, -1, -1):
        total = total * fraction + math.log(2) ** power / math.factorial(power)
    quiet_nans = values + values
    return where(isnan(values), quiet_nans, total * power_of_two(whole.astype("i32")))


def _without_denormals(function: Function) -> Function:
    return lambda value: flush_denormals(function(flush_denormals(value)).astype("f32"))


def _unfused_mad(left: Value, right: Value, addend: Value) -> Value:
    """It rounds twice, and has no denormals in any mode."""
    product = flush_denormals(flush_denormals(left) * flush_denormals(right))
    return flush_denormals(product + flush_denormals(addend))


_TRANSCENDENTALS: dict[str, tuple[Function, bool]] = {  # function, whether its f32 form has no denormals
    "rcp_* rcp_iflag_*": (lambda value: 1 / value, True),
    "rsq_*": (lambda value: 1 / sqrt(value.astype("f64")), True),
    "sqrt_*": (sqrt, True),
    "exp_*": (_exp2, True),
    "log_*": (_from_c("log2"), True),
    "sin_*": (_of_turns(_from_c("sin")), False),
    "cos_*": (_of_turns(_from_c("cos")), False),
    "tanh_*": (_from_c("tanh"), False),
}


def _define_floats(kind: str) -> None:
    bits = width(kind)
    integer_bits = min(bits, 32)
    unary: dict[str, Function] = {
        "trunc_*": trunc,
        "ceil_*": ceil,
        "floor_*": floor,
        "rndne_*": rint,
        "fract_*": lambda value: minimum(
            1 - 0.5 ** (format_of(kind).mantissa_bits + 1), value - floor(value)
        ),
        "frexp_mant_*": lambda value: frexp(value)[0],
    }
    for names, (function, flushes) in _TRANSCENDENTALS.items():
        unary[names] = _without_denormals(function) if flushes and kind == "f32" else function
    binary: dict[str, Function] = {
        "add_*": operator.add,
        "sub_*": operator.sub,
        "subrev_*": swapped(operator.sub),
        "mul_*": operator.mul,
    }
    ternary: dict[str, Function] = {
        "fma_* fmac_* fmaak_* fmamk_*": short_fma if bits == 16 else fma,
        "med3_*": _float_median,
        "div_fixup_*": division.fix_quotient,
    }
    if kind == "f32":
        ternary["mad_* mac_* madak_* madmk_*"] = _unfused_mad
    for pair in ({"min": lesser_number, "max": greater_number}, {"minimum": _lesser, "maximum": _greater}):
        for name, other in (tuple(pair), tuple(reversed(pair))):
            binary[f"{name}_*"] = pair[name]
            ternary[f"{name}3_*"] = chained(pair[name], pair[name])
            ternary[f"{name}{other}_*"] = chained(pair[name], pair[other])
    for arity, formulas in enumerate((unary, binary, ternary), 1):
        define_alike(kind, arity, formulas)

    tests = {**COMPARISONS, "lg": lambda left, right: (left < right) | (left > right)}
    tests |= {f"n{name}": _negated(test) for name, test in tests.items()}
    tests["u"] = lambda left, right: isnan(left) | isnan(right)
    tests["o"] = _negated(tests["u"])
    for name, test in tests.items():
        define(f"cmp_{name}_{kind}", f"{kind} {kind} -> mask", test)
    define(f"cmp_class_{kind}", f"u{bits} u{integer_bits} -> mask", partial(_has_class, kind))

    whole = f"i{integer_bits}"
    define(f"ldexp_{kind}", f"{kind} {whole} -> {kind}", ldexp)
    define(f"frexp_exp_{whole}_{kind}", f"{kind} -> {whole}", lambda value: frexp(value)[1])
    define(f"div_scale_{kind}", f"{kind} {kind} {kind} -> {kind} mask", division.scale_for_division)
    define(f"div_fmas_{kind}", f"{kind} {kind} {kind} mask -> {kind}", division.fma_scaled_back)
    for integer in (whole, f"u{integer_bits}"):
        define(f"cvt_{kind}_{integer}", f"{integer} -> {kind}", same)
        define(f"cvt_{integer}_{kind}", f"{kind} -> {integer}", _to_integer(integer))
    define(f"cvt_{kind}_f32", f"f32 -> {kind}", same)
    define(f"cvt_f32_{kind}", f"{kind} -> f32", same)


def _define_singles() -> None:
    def packed(convert: Function) -> Function:
        return lambda low, high: pack_pair(convert(low), convert(high))

    def byte_to_float(position: int) -> Function:
        return lambda value: value >> 8 * position & 0xFF

    def insert_byte(value: Value, position: Value, old: Value) -> Value:
        return old & ~(0xFF << 8 * position) | _to_integer("u8", rint)(value).astype("u32") << 8 * position

    def fma_zero_wins(left: Value, right: Value, addend: Value) -> Value:
        return where((left == 0) | (right == 0), addend, fma(left, right, addend))

    def multiply_zero_wins(left: Value, right: Value) -> Value:
        return where((left == 0) | (right == 0), 0, left * right)

    for position in range(4):
        define(f"cvt_f32_ubyte{position}", "u32 -> f32", byte_to_float(position))
    define("cvt_floor_i32_f32", "f32 -> i32", _to_integer("i32", floor))
    define("cvt_nearest_i32_f32", "f32 -> i32", _to_integer("i32", lambda value: floor(value + 0.5)))
    define("cvt_pk_rtz_f16_f32", "f32 f32 -> u32", packed(partial(encode, kind="f16", rounding=TOWARD_ZERO)))
    define("trig_preop_f64", "f64 u32 -> f64", division.digits_of_two_over_pi)
    define("cvt_pk_u8_f32", "f32 u32 u32 -> u32", insert_byte)
    define("fma_dx9_zero_f32 fmac_dx9_zero_f32", "f32 f32 f32 -> f32", fma_zero_wins)
    for kind in ("i16", "u16"):
        define(f"cvt_pk_{kind}_f32", "f32 f32 -> u32", packed(_to_integer(kind)))
        for source in ("f16", "f32"):
            names = f"cvt_pknorm_{kind}_{source} cvt_pk_norm_{kind}_{source}"
            define(names, f"{source} {source} -> u32", packed(partial(_normalized, kind)))
        define(f"cvt_norm_{kind}_f16", f"f16 -> {kind}", partial(_normalized, kind))
    define("mul_dx9_zero_f32", "f32 f32 -> f32", multiply_zero_wins)
    define("pack_b32_f16", "f16 f16 -> u32", packed(partial(encode, kind="f16")))


for _kind in FLOATS:
    _define_floats(_kind)
_define_singles()
