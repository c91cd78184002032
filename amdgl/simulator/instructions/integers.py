"""The formulas on integers and bits. They may compute in any kind that keeps the result's low bits."""

import operator
from functools import reduce

import numpy as np

from amdgl.simulator.formats import limits_of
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
    wide,
)
from amdgl.simulator.native.values import (
    Value,
    bit_count,
    clip,
    leading_zeros,
    maximum,
    minimum,
    reverse_bits,
    trailing_zeros,
    where,
)


def low_bits(values: Value, bits: Value | int, is_signed: bool) -> Value:
    """For fewer bits than the values have."""
    sign = (1 << bits) >> 1 & (1 << values.bits - 1) - 1 if is_signed else 0
    return (values & (1 << bits) - 1 ^ sign) - sign


def _pieces(values: Value, bits: int, is_signed: bool = False) -> list[Value]:
    """The fields of each dword."""
    values = values.astype("i64" if bits == 32 else "i32")
    return [low_bits(values >> first, bits, is_signed) for first in range(0, 32, bits)]


def _join_bytes(pieces: list[Value]) -> Value:
    return reduce(operator.or_, [piece << 8 * position for position, piece in enumerate(pieces)])


def saturate(values: Value, kind: str) -> Value:
    return clip(values if values.bits > 64 else wide(values), *limits_of(kind))


def first_set_bit(count: Function) -> Function:
    """Make a count of leading or trailing zeros give -1 for zero."""
    return lambda value: where(value, count(value), -1)


def _funnel(high: Value, low: Value) -> Value:
    return high.astype("u64") << 32 | low


def _permute_bytes(high: Value, low: Value, selectors: Value) -> Value:
    """Selectors name the eight bytes, then the signs of the four halves, then zero, and then all ones."""

    def pick(selector: Value) -> Value:
        index = where(selector < 8, selector, (selector & 3) * 2 + 1)
        byte = where(index & 4, high, low) >> index * 8 & 0xFF
        is_ones = where(selector < 12, byte >= 0x80, selector > 12)
        return where(selector < 8, byte, where(is_ones, 0xFF, 0).astype("u32"))

    return _join_bytes([pick(selector) for selector in _pieces(selectors, 8)])


def _masked_differences(left: Value, right: Value, addend: Value) -> Value:
    pairs = zip(_pieces(left, 8), _pieces(right, 8))
    return sum((where(reference, abs(value - reference), 0) for value, reference in pairs), addend)


def _average_bytes(*sources: Value) -> Value:
    triples = zip(*[_pieces(source, 8) for source in sources])
    return _join_bytes([left + right + (round_up & 1) >> 1 for left, right, round_up in triples])


def _count_below(first_lane: int) -> Function:
    """Count the bits of a mask that stand for lower lanes."""
    below = (1 << np.clip(np.arange(64) - first_lane, 0, 32)) - 1
    return lambda mask, addend: bit_count(mask & below[: mask.lanes]) + addend


def _with_carry(function: Function) -> Function:
    def compute(left: Value, right: Value, carry: Value | None = None) -> tuple[Value, Value]:
        total = function(wide(left), right)
        if carry is not None:
            total = function(total, carry)
        return total, total >> 32 != 0

    return compute


def _long_mad(left: Value, right: Value, addend: Value) -> Value:
    return left.astype(addend.kind) * right + addend


def _long_mad_with_carry(left: Value, right: Value, addend: Value) -> tuple[Value, Value]:
    """With a sign, the carry is that of the exact sum."""
    total = _long_mad(left, right, addend)
    if not total.is_signed:
        return total, total < addend
    return total, where(total - addend ^ addend < 0, total, addend) < 0


def integer_dot(bits: int, left_is_signed: bool, right_is_signed: bool) -> Function:
    def compute(left: Value, right: Value, addend: Value) -> Value:
        pairs = zip(_pieces(left, bits, left_is_signed), _pieces(right, bits, right_is_signed))
        return sum(
            (first.astype(addend.kind) * second.astype(addend.kind) for first, second in pairs), addend
        )

    return compute


def truth_table(table: int, *inputs: Value) -> Value:
    """The bitwise function whose value for the input bits `first second third` is that bit of `table`."""
    first, *rest = inputs
    half = 1 << len(rest)
    if_clear, if_set = (
        truth_table(part, *rest) if rest else -(part & 1) for part in (table & (1 << half) - 1, table >> half)
    )
    return ~first & if_clear | first & if_set


def _define_integers(kind: str) -> None:
    def saturating_add(left: Value, right: Value) -> Value:
        return saturate(wide(left) + right, kind)

    binary: dict[str, Function] = {
        "add_*": operator.add,
        "sub_*": operator.sub,
        "subrev_*": swapped(operator.sub),
        "mul_* mul_lo_*": operator.mul,
        "min_*": minimum,
        "max_*": maximum,
    }
    ternary = {
        "mad_*": chained(operator.mul, operator.add),
        "min3_*": chained(minimum, minimum),
        "max3_*": chained(maximum, maximum),
        "minmax_*": chained(minimum, maximum),
        "maxmin_*": chained(maximum, minimum),
        "med3_*": median(minimum, maximum),
        "add_min_*": chained(saturating_add, minimum),
        "add_max_*": chained(saturating_add, maximum),
    }
    define_alike(kind, 2, binary)
    define_alike(kind, 3, ternary)
    for name, test in {**COMPARISONS, "ne": operator.ne}.items():
        define(f"cmp_{name}_{kind}", f"{kind} {kind} -> mask", test)


def _define_bits(bits: int) -> None:
    """A shift's count wraps at the width of what it shifts."""
    plain, with_sign, count = f"u{bits}", f"i{bits}", f"u{min(bits, 32)}"
    define(f"mov_b{bits}", f"{plain} -> {plain}", same)
    define(f"not_b{bits}", f"{plain} -> {plain}", operator.invert)
    for name, function in {"and": operator.and_, "or": operator.or_, "xor": operator.xor}.items():
        define(f"{name}_b{bits}", f"{plain} {plain} -> {plain}", function)
    define(
        f"cndmask_b{bits}", f"{plain} {plain} mask -> {plain}", lambda no, yes, flags: where(flags, yes, no)
    )
    define(f"lshlrev_b{bits}", f"{count} {plain} -> {plain}", swapped(operator.lshift))
    define(f"lshrrev_b{bits}", f"{count} {plain} -> {plain}", swapped(operator.rshift))
    define(f"ashrrev_i{bits}", f"{count} {with_sign} -> {with_sign}", swapped(operator.rshift))


def _define_mixed_widths(sign: str) -> None:
    short, word, long, is_signed = f"{sign}16", f"{sign}32", f"{sign}64", sign == "i"

    def product24(left: Value, right: Value) -> Value:
        return low_bits(left, 24, is_signed) * low_bits(right, 24, is_signed)

    def shift_and_pack(low: Value, high: Value, count: Value) -> Value:
        return pack_pair(saturate(low >> count, f"{sign}8"), saturate(high >> count, f"{sign}8"), 8)

    binary: dict[str, Function] = {
        "mul_hi_*": lambda left, right: left.astype(long) * right >> 32,
        f"mul_*_{sign}24": product24,
        f"mul_hi_*_{sign}24": lambda left, right: product24(wide(left), wide(right)) >> 32,
        f"cvt_pk_{short}_*": lambda low, high: pack_pair(saturate(low, short), saturate(high, short)),
    }
    ternary: dict[str, Function] = {
        f"mad_*_{sign}24": chained(product24, operator.add),
        "bfe_*": lambda value, first, count: low_bits(value >> first, count, is_signed),
    }
    define_alike(word, 2, binary)
    define_alike(word, 3, ternary)
    for count in (2, 4, 8):
        names = f"dot{count}_*_{sign}{32 // count} dot{count}acc_*_{sign}{32 // count}"
        define_alike(word, 3, {names: integer_dot(32 // count, is_signed, is_signed)})
    define(f"mad_{word}_{short}", f"{short} {short} {word} -> {word}", _long_mad)
    define(f"mad_{long}_{word}", f"{word} {word} {long} -> {long}", _long_mad)
    define(f"mad_co_{long}_{word}", f"{word} {word} {long} -> {long} mask", _long_mad_with_carry)
    define(f"cvt_{word}_{short}", f"{short} -> {word}", same)
    define(f"ashr_pk_{sign}8_i32", "i32 i32 i32 -> u16", shift_and_pack)


def _define_dwords() -> None:
    def absolute_differences(bits: int, shift: int = 0) -> Function:
        def compute(left: Value, right: Value, addend: Value) -> Value:
            left, right = (wide(left), wide(right)) if bits == 32 else (left, right)
            pairs = zip(_pieces(left, bits), _pieces(right, bits))
            return sum((abs(first - second) << shift for first, second in pairs), addend)

        return compute

    unary: dict[str, Function] = {
        "bfrev_b32": reverse_bits,
        "clz_i32_u32": first_set_bit(leading_zeros),
        "cls_i32": lambda value: first_set_bit(leading_zeros)(where(value >> 31, ~value, value)),
        "ctz_i32_b32": first_set_bit(trailing_zeros),
    }
    binary: dict[str, Function] = {
        "xnor_b32": lambda left, right: ~(left ^ right),
        "bfm_b32": lambda count, first: (1 << count) - 1 << first,
        "bcnt_u32_b32": lambda value, addend: bit_count(value) + addend,
        "mbcnt_lo_u32_b32": _count_below(0),
        "mbcnt_hi_u32_b32": _count_below(32),
    }
    ternary: dict[str, Function] = {
        "add3_u32": chained(operator.add, operator.add),
        "or3_b32": chained(operator.or_, operator.or_),
        "xor3_b32": chained(operator.xor, operator.xor),
        "and_or_b32": chained(operator.and_, operator.or_),
        "xad_u32": chained(operator.xor, operator.add),
        "lshl_add_u32": chained(operator.lshift, operator.add),
        "lshl_or_b32": chained(operator.lshift, operator.or_),
        "add_lshl_u32": chained(operator.add, operator.lshift),
        "bfi_b32": lambda mask, inside, outside: outside ^ mask & (inside ^ outside),
        "perm_b32": _permute_bytes,
        "sad_hi_u8": absolute_differences(8, 16),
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
        "sat_pk_u8_i16",
        "u32 -> u16",
        lambda value: _join_bytes([saturate(piece, "u8") for piece in _pieces(value, 16, True)]),
    )
    define("lshl_add_u64", "u64 u32 u64 -> u64", lambda value, count, addend: (value << (count & 7)) + addend)
    add, subtract = _with_carry(operator.add), _with_carry(operator.sub)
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
