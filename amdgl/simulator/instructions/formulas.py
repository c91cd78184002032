"""What the vector ALU computes for each lane, whatever the instruction's encoding.

A formula takes and returns NumPy arrays. Its result is wrapped or rounded to its kind afterwards, so it may
compute in a wider type; 16-bit floats arrive as f64. It never returns one of its inputs, which may be views
of registers.
"""

import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from amdgl.simulator.formats import DTYPES, FLOATS, Array, double_fma, flush_denormals, short_fma, width

Function = Callable[..., Any]


class Formula(NamedTuple):
    results: tuple[str, ...]
    sources: tuple[str, ...]
    compute: Function


FORMULAS: dict[str, Formula] = {}


def define(names: str, signature: str, compute: Function) -> None:
    """`signature` reads `sources -> results`."""
    sources, results = (tuple(side.split()) for side in signature.split("->"))
    FORMULAS.update(dict.fromkeys(names.split(), Formula(results, sources, compute)))


def define_alike(kind: str, arity: int, formulas: dict[str, Function]) -> None:
    """Define formulas whose sources and result are all of `kind`, which stands for `*` in their names."""
    for names, compute in formulas.items():
        define(names.replace("*", kind), f"{f'{kind} ' * arity}-> {kind}", compute)


def _wide(values: Array) -> Array:
    return values.astype(np.int64)


def _reversed(function: Function) -> Function:
    return lambda first, second, *rest: function(second, first, *rest)


def _chained(inner: Function, outer: Function) -> Function:
    return lambda first, second, third: outer(inner(first, second), third)


def _negated(test: Function) -> Function:
    return lambda left, right: ~test(left, right)


def _median(lower: Function, higher: Function) -> Function:
    return lambda first, second, third: higher(lower(first, second), lower(higher(first, second), third))


# Integers


def _low_bits(values: Array, bits: Any, is_signed: bool) -> Array:
    sign = (1 << bits) >> 1 if is_signed else 0
    return (_wide(values) & (1 << bits) - 1 ^ sign) - sign


def _pieces(values: Array, bits: int, is_signed: bool = False) -> Array:
    """The fields of each dword, along a new first axis."""
    return _low_bits(_wide(values) >> np.arange(0, 32, bits)[:, None], bits, is_signed)


def _pair(low: Array, high: Array, bits: int = 16) -> Array:
    return _wide(low) & (1 << bits) - 1 | _wide(high) << bits


def _saturate(values: Array, kind: str) -> Array:
    limits = np.iinfo(DTYPES[kind])
    return np.clip(_wide(values), limits.min, limits.max)


def _leading_zeros(values: Array) -> Array:
    return np.where(values, 32 - np.frexp(values.astype(np.float64))[1], -1)


def _reverse_bits(values: Array) -> Array:
    return reduce(operator.or_, _pieces(values, 1) << np.arange(31, -1, -1)[:, None])


def _funnel(high: Array, low: Array) -> Array:
    return high.astype(np.uint64) << 32 | low


def _permute_bytes(high: Array, low: Array, selectors: Array) -> Array:
    choices = np.zeros((len(low), 14), np.uint8)
    choices[:, :8] = _funnel(high, low).view(np.uint8).reshape(-1, 8)
    choices[:, 8:12] = choices[:, 1:8:2].view(np.int8) >> 7
    choices[:, 13] = 0xFF
    picks = np.minimum(selectors.copy().view(np.uint8).reshape(-1, 4), 13)
    return choices[np.arange(len(low))[:, None], picks].view(np.uint32).ravel()


def _count_below(first_lane: int) -> Function:
    """Count the bits of a mask that stand for lower lanes."""
    below = (1 << np.clip(np.arange(64) - first_lane, 0, 32)) - 1
    return lambda mask, addend: np.bitwise_count(mask & below[: len(mask)]) + addend


def _with_carry(function: Function) -> Function:
    def compute(left: Array, right: Array, carry: Any = 0) -> tuple[Array, Array]:
        total = function(function(_wide(left), right), carry)
        return total, total >> 32 != 0

    return compute


def _long_mad(left: Array, right: Array, addend: Array) -> Array:
    return left.astype(addend.dtype) * right + addend


def _long_mad_with_carry(left: Array, right: Array, addend: Array) -> tuple[Array, Array]:
    total = _long_mad(left, right, addend)
    if total.dtype.kind == "u":
        return total, total < addend
    return total, _wide(left) * right + addend.astype(np.float64) < 0


@cache
def integer_dot(bits: int, left_is_signed: bool, right_is_signed: bool) -> Function:
    def compute(left: Array, right: Array, addend: Array) -> Array:
        return (_pieces(left, bits, left_is_signed) * _pieces(right, bits, right_is_signed)).sum(0) + addend

    return compute


@cache
def truth_table(table: int, inputs: int = 3) -> Function:
    """The bitwise function whose value for the input bits `first second third` is that bit of `table`."""
    half = 1 << inputs - 1
    low, high = table & (1 << half) - 1, table >> half
    if inputs == 1:
        choices: list[Function] = [np.zeros_like, np.invert, np.copy, lambda value: value | ~value]
        return choices[table]
    if_clear, if_set = truth_table(low, inputs - 1), truth_table(high, inputs - 1)
    if low == high:
        return lambda _, *rest: if_clear(*rest)
    if low == 0:
        return lambda first, *rest: first & if_set(*rest)
    difference = truth_table(low ^ high, inputs - 1)
    return lambda first, *rest: if_clear(*rest) ^ first & difference(*rest)


_COMPARISONS: dict[str, Function] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq": operator.eq,
}


def _define_integers(kind: str) -> None:
    def saturating_add(left: Array, right: Array) -> Array:
        return _saturate(_wide(left) + right, kind)

    binary: dict[str, Function] = {
        "add_*": np.add,
        "sub_*": np.subtract,
        "subrev_*": _reversed(np.subtract),
        "mul_* mul_lo_*": np.multiply,
        "min_*": np.minimum,
        "max_*": np.maximum,
    }
    ternary = {
        "mad_*": _chained(np.multiply, np.add),
        "min3_*": _chained(np.minimum, np.minimum),
        "max3_*": _chained(np.maximum, np.maximum),
        "minmax_*": _chained(np.minimum, np.maximum),
        "maxmin_*": _chained(np.maximum, np.minimum),
        "med3_*": _median(np.minimum, np.maximum),
        "add_min_*": _chained(saturating_add, np.minimum),
        "add_max_*": _chained(saturating_add, np.maximum),
    }
    define_alike(kind, 2, binary)
    define_alike(kind, 3, ternary)
    for name, test in {**_COMPARISONS, "ne": operator.ne}.items():
        define(f"cmp_{name}_{kind}", f"{kind} {kind} -> mask", test)


def _define_bits(bits: int) -> None:
    plain, with_sign, last = f"u{bits}", f"i{bits}", bits - 1
    count_bits = min(bits, 32)
    define(f"mov_b{bits}", f"{plain} -> {plain}", Array.copy)
    define(f"not_b{bits}", f"{plain} -> {plain}", np.invert)
    for name, function in {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}.items():
        define(f"{name}_b{bits}", f"{plain} {plain} -> {plain}", function)
    define(
        f"cndmask_b{bits}",
        f"{plain} {plain} mask -> {plain}",
        lambda no, yes, flags: np.where(flags, yes, no),
    )
    shift, signed_shift = f"u{count_bits} {plain} -> {plain}", f"i{count_bits} {with_sign} -> {with_sign}"
    define(f"lshlrev_b{bits}", shift, lambda count, value: value << (count & last))
    define(f"lshrrev_b{bits}", shift, lambda count, value: value >> (count & last))
    define(f"ashrrev_i{bits}", signed_shift, lambda count, value: value >> (count & last))


def _define_mixed_widths(sign: str) -> None:
    short, word, long, is_signed = f"{sign}16", f"{sign}32", f"{sign}64", sign == "i"

    def product24(left: Array, right: Array) -> Array:
        return _low_bits(left, 24, is_signed) * _low_bits(right, 24, is_signed)

    def extract(value: Array, first: Array, count: Array) -> Array:
        return _low_bits(value >> (first & 31), _wide(count & 31), is_signed)

    def shift_and_pack(low: Array, high: Array, count: Array) -> Array:
        return _pair(
            _saturate(low >> (count & 31), f"{sign}8"), _saturate(high >> (count & 31), f"{sign}8"), 8
        )

    binary: dict[str, Function] = {
        "mul_hi_*": lambda left, right: left.astype(DTYPES[long]) * right >> 32,
        f"mul_*_{sign}24": product24,
        f"mul_hi_*_{sign}24": lambda left, right: product24(left, right) >> 32,
        f"cvt_pk_{short}_*": lambda low, high: _pair(_saturate(low, short), _saturate(high, short)),
    }
    define_alike(word, 2, binary)
    define_alike(word, 3, {f"mad_*_{sign}24": _chained(product24, np.add), "bfe_*": extract})
    for count in (2, 4, 8):
        names = f"dot{count}_*_{sign}{32 // count} dot{count}acc_*_{sign}{32 // count}"
        define_alike(word, 3, {names: integer_dot(32 // count, is_signed, is_signed)})
    define(f"mad_{word}_{short}", f"{short} {short} {word} -> {word}", _long_mad)
    define(f"mad_{long}_{word}", f"{word} {word} {long} -> {long}", _long_mad)
    define(f"mad_co_{long}_{word}", f"{word} {word} {long} -> {long} mask", _long_mad_with_carry)
    define(f"cvt_{word}_{short}", f"{short} -> {word}", Array.copy)
    define(f"ashr_pk_{sign}8_i32", "i32 i32 i32 -> u16", shift_and_pack)


def _define_dwords() -> None:
    def shift_left(value: Array, count: Array) -> Array:
        return value << (count & 31)

    def absolute_differences(bits: int) -> Function:
        return lambda left, right, addend: abs(_pieces(left, bits) - _pieces(right, bits)).sum(0) + addend

    unary: dict[str, Function] = {
        "bfrev_b32": _reverse_bits,
        "clz_i32_u32": _leading_zeros,
        "cls_i32": lambda value: _leading_zeros(np.where(value >> 31, ~value, value)),
        "ctz_i32_b32": lambda value: np.frexp((value & -value).astype(np.float64))[1] - 1,
        "sat_pk_u8_i16": lambda value: _pair(*_saturate(_pieces(value, 16, True), "u8")[:2], bits=8),
    }
    binary: dict[str, Function] = {
        "xnor_b32": lambda left, right: ~(left ^ right),
        "bfm_b32": lambda count, first: (1 << _wide(count & 31)) - 1 << (first & 31),
        "bcnt_u32_b32": lambda value, addend: np.bitwise_count(value) + addend,
        "mbcnt_lo_u32_b32": _count_below(0),
        "mbcnt_hi_u32_b32": _count_below(32),
    }
    ternary: dict[str, Function] = {
        "add3_u32": _chained(np.add, np.add),
        "or3_b32": _chained(np.bitwise_or, np.bitwise_or),
        "xor3_b32": _chained(np.bitwise_xor, np.bitwise_xor),
        "and_or_b32": _chained(np.bitwise_and, np.bitwise_or),
        "xad_u32": _chained(np.bitwise_xor, np.add),
        "lshl_add_u32": _chained(shift_left, np.add),
        "lshl_or_b32": _chained(shift_left, np.bitwise_or),
        "add_lshl_u32": _chained(np.add, shift_left),
        "bfi_b32": lambda mask, inside, outside: outside ^ mask & (inside ^ outside),
        "alignbit_b32": lambda high, low, count: _funnel(high, low) >> (count & 31),
        "alignbyte_b32": lambda high, low, count: _funnel(high, low) >> (count & 3) * 8,
        "perm_b32": _permute_bytes,
        **{f"sad_u{bits}": absolute_differences(bits) for bits in (8, 16, 32)},
    }
    for arity, formulas in enumerate((unary, binary, ternary), 1):
        define_alike("u32", arity, formulas)
    define("lshl_add_u64", "u64 u32 u64 -> u64", lambda value, count, addend: (value << (count & 7)) + addend)
    add, subtract = _with_carry(np.add), _with_carry(np.subtract)
    for name, function in {"add": add, "sub": subtract, "subrev": _reversed(subtract)}.items():
        define(f"{name}_co_u32", "u32 u32 -> u32 mask", function)
        define(f"{name}_co_ci_u32", "u32 u32 mask -> u32 mask", function)


# Floats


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
    return np.where(has_nan, least, _median(lesser_number, greater_number)(first, second, third))


def _has_class(kind: str, bits: Array, classes: Array) -> Array:
    """The classes are signalling and quiet NaN, then negative infinity to positive infinity."""
    values, limits = bits.view(DTYPES[kind]), np.finfo(DTYPES[kind])
    magnitude = _wide(values != 0) + (abs(values) >= limits.tiny) + np.isinf(values)
    position = np.where(np.signbit(values), 5 - magnitude, 6 + magnitude)
    position = np.where(np.isnan(values), _wide(bits >> limits.nmant - 1 & 1), position)
    return _wide(classes) >> position & 1 == 1


def _to_integer(kind: str, round_off: Function = np.trunc) -> Function:
    limits = np.iinfo(DTYPES[kind])

    def compute(values: Array) -> Array:
        whole = round_off(values.astype(np.float64)).clip(limits.min, limits.max)
        return _wide(np.where(np.isnan(whole), 0, whole))

    return compute


def _scale_for_division(value: Array, divisor: Array, dividend: Array) -> tuple[Array, Array]:
    """Scale an operand so that Newton's steps stay normal, and flag quotients that need scaling back."""
    limits = np.finfo(value.dtype)
    step = 64 if limits.bits == 32 else 128
    (top, top_exponent), (bottom, bottom_exponent) = np.frexp(dividend), np.frexp(divisor)
    if (abs(top_exponent) + abs(bottom_exponent)).max() < step:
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
    if left.dtype == np.float32 and not np.count_nonzero(is_scaled):
        return short_fma(left, right, addend)
    direction = is_scaled * np.where(abs(addend) >= 2, 1, -1)
    if left.dtype == np.float64:
        return double_fma(left, right, addend, 128 * direction)
    return np.ldexp(short_fma(left, right, addend), 64 * direction)


def _fix_quotient(quotient: Array, divisor: Array, dividend: Array) -> Array:
    """Newton's steps give nothing useful for zeros, infinities and NaNs, in or out."""
    true = dividend / divisor
    return np.where(np.isfinite(true) & (true != 0), np.copysign(quotient, true), true)


def _of_turns(function: Function) -> Function:
    return lambda turns: function(2 * np.pi * (turns - np.rint(turns)))


def _transcendental(function: Function, flushes: bool) -> Function:
    if not flushes:
        return lambda value: function(value.astype(np.float64))
    return lambda value: flush_denormals(
        function(flush_denormals(value).astype(np.float64)).astype(np.float32)
    )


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
    binary = {"add_*": np.add, "sub_*": np.subtract, "subrev_*": _reversed(np.subtract), "mul_*": np.multiply}
    ternary: dict[str, Function] = {
        "fma_* fmac_* fmaak_* fmamk_*": double_fma if bits == 64 else short_fma,
        "med3_*": _float_median,
        "div_fixup_*": _fix_quotient,
    }
    for pair in ({"min": lesser_number, "max": greater_number}, {"minimum": _lesser, "maximum": _greater}):
        for name, other in (tuple(pair), tuple(reversed(pair))):
            binary[f"{name}_*"] = pair[name]
            ternary[f"{name}3_*"] = _chained(pair[name], pair[name])
            ternary[f"{name}{other}_*"] = _chained(pair[name], pair[other])
    for arity, formulas in enumerate((unary, binary, ternary), 1):
        define_alike(kind, arity, formulas)

    tests = {**_COMPARISONS, "lg": lambda left, right: (left < right) | (left > right)}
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
    if kind != "f32":
        define(f"cvt_{kind}_f32", f"f32 -> {kind}", Array.copy)
        define(f"cvt_f32_{kind}", f"{kind} -> f32", Array.copy)


def _define_singles() -> None:
    def pack_integers(kind: str) -> Function:
        return lambda low, high: _pair(_to_integer(kind)(low), _to_integer(kind)(high))

    def byte_to_float(position: int) -> Function:
        return lambda value: value >> 8 * position & 0xFF

    def multiply_zero_wins(left: Array, right: Array) -> Array:
        return np.where((left == 0) | (right == 0), 0, left * right)

    for position in range(4):
        define(f"cvt_f32_ubyte{position}", "u32 -> f32", byte_to_float(position))
    for kind in ("i16", "u16"):
        define(f"cvt_pk_{kind}_f32", "f32 f32 -> u32", pack_integers(kind))
    define("cvt_floor_i32_f32", "f32 -> i32", _to_integer("i32", np.floor))
    define("cvt_nearest_i32_f32", "f32 -> i32", _to_integer("i32", lambda value: np.floor(value + 0.5)))
    define("mul_dx9_zero_f32", "f32 f32 -> f32", multiply_zero_wins)
    define(
        "pack_b32_f16", "f16 f16 -> u32", lambda *halves: _pair(*np.array(halves, np.float16).view(np.uint16))
    )


for _bits in (16, 32, 64):
    _define_bits(_bits)
    _define_integers(f"u{_bits}")
    _define_integers(f"i{_bits}")
for _kind in FLOATS:
    _define_floats(_kind)
_define_mixed_widths("u")
_define_mixed_widths("i")
_define_dwords()
_define_singles()
