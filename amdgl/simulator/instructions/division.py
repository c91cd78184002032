"""The helpers of LLVM's division sequence, and of its reduction of large angles."""

import numpy as np

from amdgl.simulator.formats import format_of, frexp, ldexp, short_fma
from amdgl.simulator.native.control import lane_by_lane, table
from amdgl.simulator.native.values import Value, copysign, fma, maximum, signbit, where

_KNOWN_WORDS = 44
"""Of the binary digits of 2 / pi, in 64 bits each."""


def scale_for_division(value: Value, divisor: Value, dividend: Value) -> tuple[Value, Value]:
    """Scale an operand so that Newton's steps stay normal, and flag quotients that need scaling back."""
    mantissa_bits, least = format_of(value.kind)[:2]
    step = 2.0 ** (2 * value.bits)
    (top, top_exponent), (bottom, bottom_exponent) = frexp(dividend), frexp(divisor)
    top_field, bottom_field = (maximum(each - least, 0) for each in (top_exponent, bottom_exponent))
    has_tiny_inverse = abs(divisor) > 2.0**-least
    excess, ratio = top_exponent - bottom_exponent - least, abs(top / bottom)
    has_tiny_quotient = ((excess < 0) & (ratio < 2)) | ((excess == 0) & (ratio < 1))
    is_divisor, is_dividend = value == divisor, value == dividend
    cases: list[tuple[Value, Value, bool]] = [  # condition, result, flag; the first that holds decides
        (top * bottom == 0, value * np.nan, False),
        (top_field - bottom_field >= (2 - least) * 3 // 4, where(is_divisor, value * step, value), True),
        (bottom_field == 0, value * step, False),
        (has_tiny_inverse & has_tiny_quotient, where(is_divisor, value * (1 / step), value), True),
        (has_tiny_inverse, value * (1 / step), False),
        (has_tiny_quotient, where(is_dividend, value * step, value), True),
        (top_field <= (23 if mantissa_bits == 23 else 53), value * step, False),
    ]
    flags = is_divisor & False
    for condition, result, flag in reversed(cases):
        value, flags = where(condition, result, value), flags | condition if flag else flags & ~condition
    return value, flags


def fma_scaled_back(left: Value, right: Value, addend: Value, is_scaled: Value) -> Value:
    """Rounded once."""
    step = 2.0 ** (2 * left.bits)
    factor = where(is_scaled, where(abs(addend) >= 2, step, 1 / step), 1.0)
    if left.kind == "f32":
        return short_fma(left, right, addend) * factor
    total = fma(left, right, addend)
    scaled = total * factor
    # A denormal result is rounded twice. If the sum looked like a tie, what it lost decides.
    dropped, lost = total - scaled * step, fma(left, right, addend - total)
    is_false_tie = (factor < 1) & (abs(dropped) == 2.0 ** (128 - 1075)) & (lost != 0)
    return where(is_false_tie & (signbit(lost) == signbit(dropped)), scaled + dropped * (2 / step), scaled)


def fix_quotient(quotient: Value, divisor: Value, dividend: Value) -> Value:
    """Newton's steps give nothing useful for zeros, infinities and NaNs, in or out."""
    true = dividend / divisor
    return where((abs(true) > 0) & (abs(true) < np.inf), copysign(quotient, true), true)


def _two_over_pi(bits: int) -> int:
    """`2 / pi * 2**bits`, from the series pi / 2 = 1 + 1/3 + 1*2 / (3*5) + ..."""
    term, half_pi = 1 << 2 * bits, 0
    for index in range(1, 2 * bits):
        term, half_pi = term * index // (2 * index + 1), half_pi + term
    return (1 << 3 * bits) // half_pi


@lane_by_lane
def digits_of_two_over_pi(angle: Value, segment: Value) -> Value:
    """The 53 bits that one step of reducing a large angle needs."""
    known = (_two_over_pi(1200) << 64 * _KNOWN_WORDS - 1200).to_bytes(8 * _KNOWN_WORDS)
    words = table(np.frombuffer(known, ">u8").astype(np.uint64))
    exponent = frexp(angle)[1].astype("i64") + 1022
    skipped = 53 * (segment & 31) + maximum(exponent - 1077, 0)
    high, low = words.load(skipped >> 6, 0), words.load((skipped >> 6) + 1, 0)
    digits = (high << skipped | low >> 1 >> ~skipped) >> 11
    return ldexp(digits.astype("f64"), -53 - skipped + where(exponent >= 1968, 128, 0))
