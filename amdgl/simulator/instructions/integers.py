"""The formulas on integers and bits. They may compute in any type that keeps the result's low bits."""

import operator
from functools import cache, lru_cache
from typing import Any

import numpy as np

from amdgl.simulator.formats import (
    DTYPES,
    Array,
    select,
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

# NumPy takes twice as long with a Python number as with an array of no dimensions.
_LAST_BIT, _ALL_ONES = np.array(31, np.uint32), np.array(0xFFFFFFFF, np.uint32)
_LOW_24_BITS, _SEVEN = np.array(0xFFFFFF, np.uint32), np.array(7, np.uint32)
_ZERO_AND_ONES = np.array([0xFF00], np.uint32)


def _low_bits(values: Array, bits: Any, is_signed: bool) -> Array:
    sign = (1 << bits) >> 1 if is_signed else 0
    return (wide(values) & (1 << bits) - 1 ^ sign) - sign


def _pieces(values: Array, bits: int, is_signed: bool = False) -> Array:
    """The fields of each dword, along a new first axis."""
    return _low_bits(wide(values) >> np.arange(0, 32, bits)[:, None], bits, is_signed)


def _saturate(values: Array, kind: str) -> Array:
    limits = np.iinfo(DTYPES[kind])
    return np.clip(wide(values), limits.min, limits.max)


def _leading_zeros(values: Array) -> Array:
    return np.where(values, 32 - np.frexp(values.astype(np.float64))[1], -1)


def _reverse_bits(values: Array) -> Array:
    return np.packbits(np.unpackbits(values.byteswap().view(np.uint8)), bitorder="little").view(np.uint32)


def _funnel(high: Array, low: Array) -> Array:
    return high.astype(np.uint64) << 32 | low


@lru_cache(maxsize=256)
def _selected_bytes(selectors: bytes) -> Array:
    """Where each byte comes from, among a zero and a 0xFF, the low and high dwords, and their signs."""
    picks = np.minimum(np.frombuffer(selectors, np.uint8), 13)
    size, lane = len(picks), np.arange(len(picks)) // 4
    in_first_lane = 4 + np.array([0, 1, 2, 3, *range(size, size + 4), 1, 3, size + 1, size + 3, 0, 0])
    in_first_lane[8:12] += 2 * size
    return np.where(picks < 12, in_first_lane[picks] + 4 * lane, picks - 12)


def _permute_bytes(high: Array, low: Array, selectors: Array) -> Array:
    choices = np.concatenate((_ZERO_AND_ONES, low, high)).view(np.int8)
    positions = _selected_bytes(selectors.tobytes())
    if positions.item(positions.argmax()) >= len(choices):
        choices = np.concatenate((choices, choices[4:] >> 7))
    return choices.take(positions).view(np.uint32)


def _masked_differences(left: Array, right: Array, addend: Array) -> Array:
    reference = _pieces(right, 8)
    return (abs(_pieces(left, 8) - reference) * (reference != 0)).sum(0) + addend


def _average_bytes(left: Array, right: Array, round_up: Array) -> Array:
    return 256 ** np.arange(4) @ (_pieces(left, 8) + _pieces(right, 8) + _pieces(round_up, 8) % 2 >> 1)


def _count_below(first_lane: int) -> Function:
    """Count the bits of a mask that stand for lower lanes."""
    below = (1 << np.clip(np.arange(64) - first_lane, 0, 32)) - 1
    return lambda mask, addend: np.bitwise_count(mask & below[: len(mask)]) + addend


def _with_carry(function: Function) -> Function:
    def compute(left: Array, right: Array, carry: Array | None = None) -> tuple[Array, Array]:
        total = function(wide(left), right)
        if carry is not None:
            total = function(total, carry)
        return total, total.view(np.uint32)[1::2].astype(bool)

    return compute


def _long_mad(left: Array, right: Array, addend: Array) -> Array:
    return left.astype(addend.dtype) * right + addend


def _long_mad_with_carry(left: Array, right: Array, addend: Array) -> tuple[Array, Array]:
    total = _long_mad(left, right, addend)
    if total.dtype.kind == "u":
        return total, total < addend
    return total, wide(left) * right + addend.astype(np.float64) < 0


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


def _define_integers(kind: str) -> None:
    def saturating_add(left: Array, right: Array) -> Array:
        return _saturate(wide(left) + right, kind)

    binary: dict[str, Function] = {
        "add_*": np.add,
        "sub_*": np.subtract,
        "subrev_*": swapped(np.subtract),
        "mul_* mul_lo_*": np.multiply,
        "min_*": np.minimum,
        "max_*": np.maximum,
    }
    ternary = {
        "mad_*": chained(np.multiply, np.add),
        "min3_*": chained(np.minimum, np.minimum),
        "max3_*": chained(np.maximum, np.maximum),
        "minmax_*": chained(np.minimum, np.maximum),
        "maxmin_*": chained(np.maximum, np.minimum),
        "med3_*": median(np.minimum, np.maximum),
        "add_min_*": chained(saturating_add, np.minimum),
        "add_max_*": chained(saturating_add, np.maximum),
    }
    define_alike(kind, 2, binary)
    define_alike(kind, 3, ternary)
    for name, test in {**COMPARISONS, "ne": operator.ne}.items():
        define(f"cmp_{name}_{kind}", f"{kind} {kind} -> mask", test)


def _define_bits(bits: int) -> None:
    plain, with_sign, count_bits = f"u{bits}", f"i{bits}", min(bits, 32)
    last, signed_last = (np.array(bits - 1, DTYPES[f"{sign}{count_bits}"]) for sign in "ui")
    define(f"mov_b{bits}", f"{plain} -> {plain}", Array.copy)
    define(f"not_b{bits}", f"{plain} -> {plain}", np.invert)
    for name, function in {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}.items():
        define(f"{name}_b{bits}", f"{plain} {plain} -> {plain}", function)
    define(f"cndmask_b{bits}", f"{plain} {plain} mask -> {plain}", select)
    shift, signed_shift = f"u{count_bits} {plain} -> {plain}", f"i{count_bits} {with_sign} -> {with_sign}"
    define(f"lshlrev_b{bits}", shift, lambda count, value: value << (count & last))
    define(f"lshrrev_b{bits}", shift, lambda count, value: value >> (count & last))
    define(f"ashrrev_i{bits}", signed_shift, lambda count, value: value >> (count & signed_last))


def _define_mixed_widths(sign: str) -> None:
    short, word, long, is_signed = f"{sign}16", f"{sign}32", f"{sign}64", sign == "i"

    def product24(left: Array, right: Array) -> Array:
        if not is_signed:
            return wide(left & _LOW_24_BITS) * (right & _LOW_24_BITS)
        return _low_bits(left, 24, is_signed) * _low_bits(right, 24, is_signed)

    def extract(value: Array, first: Array, count: Array) -> Array:
        if is_signed:
            return _low_bits(value >> (first & 31), wide(count & 31), is_signed)
        return value >> (first & _LAST_BIT) & ~(_ALL_ONES << (count & _LAST_BIT))

    def shift_and_pack(low: Array, high: Array, count: Array) -> Array:
        return pack_pair(
            _saturate(low >> (count & 31), f"{sign}8"), _saturate(high >> (count & 31), f"{sign}8"), 8
        )

    binary: dict[str, Function] = {
        "mul_hi_*": lambda left, right: left.astype(DTYPES[long]) * right >> 32,
        f"mul_*_{sign}24": product24,
        f"mul_hi_*_{sign}24": lambda left, right: product24(left, right) >> 32,
        f"cvt_pk_{short}_*": lambda low, high: pack_pair(_saturate(low, short), _saturate(high, short)),
    }
    define_alike(word, 2, binary)
    define_alike(word, 3, {f"mad_*_{sign}24": chained(product24, np.add), "bfe_*": extract})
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
        return value << (count & _LAST_BIT)

    def absolute_differences(bits: int) -> Function:
        return lambda left, right, addend: abs(_pieces(left, bits) - _pieces(right, bits)).sum(0) + addend

    unary: dict[str, Function] = {
        "bfrev_b32": _reverse_bits,
        "clz_i32_u32": _leading_zeros,
        "cls_i32": lambda value: _leading_zeros(np.where(value >> 31, ~value, value)),
        "ctz_i32_b32": lambda value: np.frexp((value & -value).astype(np.float64))[1] - 1,
    }
    binary: dict[str, Function] = {
        "xnor_b32": lambda left, right: ~(left ^ right),
        "bfm_b32": lambda count, first: (1 << wide(count & 31)) - 1 << (first & 31),
        "bcnt_u32_b32": lambda value, addend: np.bitwise_count(value) + addend,
        "mbcnt_lo_u32_b32": _count_below(0),
        "mbcnt_hi_u32_b32": _count_below(32),
    }
    ternary: dict[str, Function] = {
        "add3_u32": chained(np.add, np.add),
        "or3_b32": chained(np.bitwise_or, np.bitwise_or),
        "xor3_b32": chained(np.bitwise_xor, np.bitwise_xor),
        "and_or_b32": chained(np.bitwise_and, np.bitwise_or),
        "xad_u32": chained(np.bitwise_xor, np.add),
        "lshl_add_u32": chained(shift_left, np.add),
        "lshl_or_b32": chained(shift_left, np.bitwise_or),
        "add_lshl_u32": chained(np.add, shift_left),
        "bfi_b32": lambda mask, inside, outside: outside ^ mask & (inside ^ outside),
        "perm_b32": _permute_bytes,
        "sad_hi_u8": lambda left, right, addend: (absolute_differences(8)(left, right, 0) << 16) + addend,
        "msad_u8": _masked_differences,
        "lerp_u8": _average_bytes,
        **{f"sad_u{bits}": absolute_differences(bits) for bits in (8, 16, 32)},
    }
    for arity, formulas in enumerate((unary, binary, ternary), 1):
        define_alike("u32", arity, formulas)
    define("alignbit_b32", "u32 u32 u16 -> u32", lambda high, low, count: _funnel(high, low) >> (count & 31))
    define(
        "alignbyte_b32", "u32 u32 u16 -> u32", lambda high, low, count: _funnel(high, low) >> (count & 3) * 8
    )
    define(
        "sat_pk_u8_i16", "u32 -> u16", lambda value: _saturate(_pieces(value, 16, True), "u8").T @ [1, 256]
    )
    define(
        "lshl_add_u64",
        "u64 u32 u64 -> u64",
        lambda value, count, addend: (value << (count & _SEVEN)) + addend,
    )
    add, subtract = _with_carry(np.add), _with_carry(np.subtract)
    for name, function in {"add": add, "sub": subtract, "subrev": swapped(subtract)}.items():
        define(f"{name}_co_u32", "u32 u32 -> u32 mask", function)
        define(f"{name}_co_ci_u32", "u32 u32 mask -> u32 mask", function)


for _bits in (16, 32, 64):
    _define_bits(_bits)
    _define_integers(f"u{_bits}")
    _define_integers(f"i{_bits}")
_define_mixed_widths("u")
_define_mixed_widths("i")
_define_dwords()
