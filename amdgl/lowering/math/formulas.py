"""Elementary functions of an f32 or an f64, from what the hardware has. `docs/math.md` lists their errors.

In f32 the hardware's `exp2` and `log2` are the base. In f64 it has neither, so those are polynomials too.
Zeros, infinities and NaNs give what C's functions do.
"""

import math

from llvmlite import ir

from amdgl.lowering.builder.values import CONSTANT_POINTER, F32, F64, I32, Value
from amdgl.lowering.math import polynomials
from amdgl.lowering.math.polynomials import fit, pieces
from amdgl.lowering.math.terms import Real

LN2, LOG2_E, LOG10_E = 0.6931471805599453, 1.4426950408889634, 0.4342944819032518
_HALF_PI = math.pi / 2


# Exponentials


def _expm1_near_zero(x: Real) -> Real:
    """For |x| up to ln(2) / 2."""
    return (x * x).fma(x.polynomial(fit(polynomials.exp_tail, -0.35, 0.35, x.by_width(5, 10))), x)


def _split_exp(x: Real) -> tuple[Real, Value]:
    """A fraction and a power such that exp(x) is (1 + fraction) * 2^power."""
    multiple, power = x.nearest_integer(LOG2_E)
    for piece in pieces("ln2", x.mantissa_bits + 1, 2):
        x = multiple.fma(-piece, x)
    return _expm1_near_zero(x), power


def exp(x: Real) -> Real:
    if not x.is_double:
        return x.call("exp")
    fraction, power = _split_exp(x.clamped(-800, 800))
    return (fraction + 1).call("ldexp", power)


def fast_exp(x: Real) -> Real:
    """Squaring lets the result be subnormal, which the hardware's own cannot."""
    root = (x * (LOG2_E / 2)).call("amdgcn.exp2")
    return root * root


def exp2(x: Real) -> Real:
    if not x.is_double:
        return x.call("exp2")
    x = x.clamped(-1100, 1100)
    whole, power = x.nearest_integer(1)
    return (_expm1_near_zero((x - whole) * LN2) + 1).call("ldexp", power)


def expm1(x: Real) -> Real:
    fraction, power = _split_exp(x.clamped(-40, x.by_width(89, 710)))
    half_scale = x.like(0.5).call("ldexp", power)  # the whole scale can overflow where the result does not
    result = half_scale.fma(fraction, half_scale - 0.5) * 2
    return result.unless(abs(x) < 2.0**-60, x)


def tanh(x: Real) -> Real:
    square = x * x
    small = abs(x).fma(
        square * square.polynomial(fit(polynomials.tanh_tail, 0, 0.4, x.by_width(4, 11))), abs(x)
    )
    growth = exp(abs(x) * 2) if x.is_double else (abs(x) * (2 * LOG2_E)).call("amdgcn.exp2")
    large = x.like(1).over(growth + 1).fma(-2, 1)
    return large.unless(abs(x) < 0.625, small).with_sign_of(x)


def _half_exp(x: Real) -> Real:
    """exp(x) / 2, even where exp(x) overflows."""
    root = exp(x * 0.5)
    return root * 0.5 * root


def sinh(x: Real) -> Real:
    excess = expm1(abs(x))
    moderate = (excess + excess.over(excess + 1)) * 0.5
    return moderate.unless(abs(x) > 80, _half_exp(abs(x))).with_sign_of(x)


def cosh(x: Real) -> Real:
    half = _half_exp(abs(x))
    return half + x.like(0.25).over(half)


def erf(x: Real) -> Real:
    small = x.fma((x * x).polynomial(fit(polynomials.erf_tail, 0, 1, x.by_width(6, 11))), x)
    span = x.by_width(3, 5)  # past 1 + span, the result rounds to 1
    past_one = (abs(x) - 1).call("minnum", span)
    exponent = past_one.polynomial(fit(polynomials.log2_erfc, 0, span, x.by_width(8, 25)))
    complement = exp2(exponent) if x.is_double else exponent.call("amdgcn.exp2")
    return (1 - complement).with_sign_of(x).unless(abs(x).compare("ult", 1), small)


# Logarithms


def _split_log(x: Real, degree: int) -> tuple[Real, Real]:
    """A power and a remainder such that log(x) is power * ln(2) + remainder, for a positive, finite x."""
    mantissa = x.call("amdgcn.frexp.mant")
    exponent = x.build.intrinsic("llvm.amdgcn.frexp.exp", I32, x.value, pure=True)
    is_low = mantissa < math.sqrt(0.5)
    excess = mantissa.unless(is_low, mantissa + mantissa) - 1
    ratio = excess / (excess + 2)
    square = ratio * ratio
    tail = square.fma(square.polynomial(fit(polynomials.log_tail, 0, 0.03, degree)), -excess)
    return x.from_integer(x.build.sub(exponent, x.build.zext(is_low, I32))), ratio.fma(tail, excess)


def _with_log_limits(result: Real, x: Real) -> Real:
    result = result.unless(x.compare("oeq", math.inf), x).unless(x < 0, math.nan)
    return result.unless(x.compare("oeq", 0), -math.inf)


def log(x: Real) -> Real:
    if not x.is_double:
        return x.call("log")
    power, remainder = _split_log(x, 6)
    high, low = pieces("ln2", 53, 2)
    return _with_log_limits(power.fma(high, power.fma(low, remainder)), x)


def log2(x: Real, degree: int = 6) -> Real:
    if not x.is_double:
        return x.call("log2")
    power, remainder = _split_log(x, degree)
    return _with_log_limits(remainder.fma(LOG2_E, power), x)


def log10(x: Real) -> Real:
    return log(x) * LOG10_E if x.is_double else x.call("log10")


def log1p(x: Real) -> Real:
    rounded = x + 1
    lost, result = x - (rounded - 1), log(rounded)
    corrected = result + lost.over(rounded)
    return result.unless(abs(result) < 80, corrected).unless(abs(x) < 2.0**-60, x)


def asinh(x: Real) -> Real:
    square = x * x
    moderate = abs(x) + square.over((square + 1).call("sqrt") + 1)
    is_huge = abs(x) > 2.0**60
    result = log1p(moderate.unless(is_huge, abs(x)))
    return result.unless(is_huge, result + LN2).with_sign_of(x)


def acosh(x: Real) -> Real:
    excess, is_huge = x - 1, x > 2.0**60
    result = log1p((excess + (excess * (x + 1)).call("sqrt")).unless(is_huge, x))
    return result.unless(is_huge, result + LN2).unless(x < 1, math.nan)


def atanh(x: Real) -> Real:
    return (log1p((abs(x) * 2) / (1 - abs(x))) * 0.5).with_sign_of(x)


def power(base: Real, exponent: Real) -> Real:
    """For f32 only: the exponent's product with the logarithm needs f64."""
    build = base.build
    product = exponent.to(F64) * log2(abs(base).to(F64), degree=3)
    whole, shift = product.nearest_integer(1)
    magnitude = (product - whole).to(F32).call("amdgcn.exp2").call("ldexp", shift)
    rough = product.to(F32)
    magnitude = magnitude.unless(rough > 200, math.inf).unless(rough < -200, 0)
    is_unit = build.and_(abs(base).compare("oeq", 1), exponent.compare("ord", 0))
    magnitude = magnitude.unless(is_unit, 1)

    half = exponent * 0.5
    is_fraction = exponent.call("trunc").compare("one", exponent)
    is_odd = build.and_(build.not_(is_fraction), half.call("trunc").compare("one", half))
    result = magnitude.unless(is_odd, magnitude.with_sign_of(base))
    result = result.unless(build.all_of(is_fraction, base < 0, base > -math.inf), math.nan)
    return result.unless(build.or_(exponent.compare("oeq", 0), base.compare("oeq", 1)), 1)


def hypot(x: Real, y: Real) -> Real:
    build = x.build
    shift = build.intrinsic("llvm.amdgcn.frexp.exp", I32, abs(x).call("maxnum", abs(y)).value, pure=True)
    near_x, near_y = (each.call("ldexp", build.sub(0, shift)) for each in (x, y))
    result = near_x.fma(near_x, near_y * near_y).call("sqrt").call("ldexp", shift)
    return result.unless(
        build.or_(abs(x).compare("oeq", math.inf), abs(y).compare("oeq", math.inf)), math.inf
    )


# Angles


def _quarter_turns(x: Real) -> tuple[Real, Value]:
    """An angle within pi/4 of zero, and the number of quarter turns (modulo 4) that take it to x."""
    multiple, turns = x.nearest_integer(1 / _HALF_PI)
    angle = x
    for piece in pieces("half_pi", x.mantissa_bits + 1, 3):
        angle = multiple.fma(-piece, angle)
    is_large = x.build.and_(abs(x) > x.by_width(2.0**15, 2.0**21), abs(x) < math.inf)
    reduced, turns = x.build.guarded(is_large, lambda: _quarter_turns_of_large(x), [angle.value, turns])
    return x.like(reduced), turns


def _quarter_turns_of_large(x: Real) -> list[Value]:
    """Multiply in fixed point by the only bits of 1/(2 pi) that affect the fraction of a turn."""
    build, words, bias = x.build, x.by_width(4, 7), x.by_width(127, 1023)
    wide = ir.IntType(32 * words)
    bits = abs(x).bits
    exponent = build.sub(build.trunc(build.lshr(bits, x.mantissa_bits), I32), bias + x.mantissa_bits)
    mantissa = build.or_(build.and_(bits, (1 << x.mantissa_bits) - 1), 1 << x.mantissa_bits)
    mantissa = build.shl(build.zext(mantissa, wide), build.zext(build.and_(exponent, 31), wide))
    last_word = (bias - x.mantissa_bits) // 32
    table = _inverse_two_pi(x, 32 * (last_word + words), last_word + 1 + words)
    window = build.load(wide, build.advance(table, build.sub(last_word, build.ashr(exponent, 5)), 4), align=4)
    fraction = build.mul(mantissa, window)
    fraction = build.select(x < 0, build.sub(0, fraction), fraction)

    top = build.trunc(build.lshr(fraction, wide.width - 32), I32)
    turns = build.lshr(build.add(top, 1 << 29), 30)
    rest = build.shl(fraction, 2)  # signed, in quarter turns
    magnitude = build.xor(rest, build.ashr(rest, wide.width - 1))
    total = x.like(0)
    for word in range(x.by_width(2, 4), 0, -1):
        digit = x.from_integer(build.trunc(build.lshr(magnitude, wide.width - 32 * word), I32), signed=False)
        total = digit.fma(2.0 ** (-32 * word), total)
    high, low = pieces("half_pi", x.mantissa_bits + 1, 2)
    angle = total.fma(high, total * low)
    return [angle.unless(build.icmp("slt", rest, 0), -angle).value, turns]


def _inverse_two_pi(x: Real, bits: int, words: int) -> Value:
    """A constant table of 2^bits / (2 pi), lowest word first."""
    module, name = x.build.function.module, f"amdgl.inverse_two_pi.{bits}"
    if name not in module.globals:
        number = (1 << 2 * bits + 63) // polynomials.scaled_pi(bits + 64)
        table = ir.GlobalVariable(module, ir.ArrayType(I32, words), name, CONSTANT_POINTER.addrspace)
        table.initializer = table.value_type([number >> 32 * word & 0xFFFFFFFF for word in range(words)])
        table.linkage, table.global_constant = "internal", True
    return x.build.literal(CONSTANT_POINTER, module.globals[name].get_reference())


def _sin_and_cos_near_zero(angle: Real) -> tuple[Real, Real]:
    square = angle * angle
    sin_tail = square.polynomial(fit(polynomials.sin_tail, 0, 0.62, angle.by_width(2, 5)))
    cos_tail = square.polynomial(fit(polynomials.cos_tail, 0, 0.62, angle.by_width(3, 6)))
    return angle.fma(square.fma(sin_tail, 0), angle), square.fma(
        cos_tail, 1
    )  # adding 0 keeps sin(-0) negative


def _has_bit(x: Real, turns: Value, bit: int) -> Value:
    return x.build.icmp("ne", x.build.and_(turns, bit), 0)


def sin(x: Real, extra_turns: int = 0) -> Real:
    angle, turns = _quarter_turns(x)
    turns = x.build.add(turns, extra_turns)
    sine, cosine = _sin_and_cos_near_zero(angle)
    result = sine.unless(_has_bit(x, turns, 1), cosine)
    return result.unless(_has_bit(x, turns, 2), -result)


def cos(x: Real) -> Real:
    return sin(x, extra_turns=1)


def tan(x: Real) -> Real:
    angle, turns = _quarter_turns(x)
    sine, cosine = _sin_and_cos_near_zero(angle)
    is_odd = _has_bit(x, turns, 1)
    return sine.unless(is_odd, -cosine) / cosine.unless(is_odd, sine)


def _atan_up_to_one(x: Real) -> Real:
    square = x * x
    return x.fma(square * square.polynomial(fit(polynomials.atan_tail, 0, 1, x.by_width(8, 20))), x)


def atan(x: Real) -> Real:
    is_steep = abs(x) > 1
    angle = _atan_up_to_one(abs(x).unless(is_steep, x.like(1).over(abs(x))))
    return angle.unless(is_steep, _HALF_PI - angle).with_sign_of(x)


def atan2(y: Real, x: Real) -> Real:
    is_steep = abs(y) > abs(x)
    slope = abs(y).unless(is_steep, abs(x)) / abs(x).unless(is_steep, abs(y))
    slope = slope.unless(abs(x).compare("oeq", abs(y)), x.like(1).unless(y.compare("oeq", 0), 0))
    angle = _atan_up_to_one(slope)
    angle = angle.unless(is_steep, _HALF_PI - angle)
    return angle.unless(x.is_negative, math.pi - angle).with_sign_of(y)


def _other_side(x: Real) -> Real:
    return (-x).fma(x, 1).call("sqrt")


def asin(x: Real) -> Real:
    return atan2(x, _other_side(x))


def acos(x: Real) -> Real:
    return atan2(_other_side(x), x)
