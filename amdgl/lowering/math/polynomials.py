"""The constants and polynomials of `formulas.py`, derived from series when first needed.

The arithmetic is in integers and decimals, so the coefficients do not depend on the host's math library.
"""

import math
from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from functools import cache
from itertools import count

Function = Callable[[Decimal], Decimal]
_PRECISION = Context(prec=70)
_NEGLIGIBLE = Decimal("1e-45")


@cache
def scaled_pi(bits: int) -> int:
    """Pi times 2^bits, by Machin's formula."""
    guard = 32

    def arctan_of_inverse(divisor: int) -> int:
        total, power, odd = 0, (1 << bits + guard) // divisor, 1
        while power:
            total += power // odd if odd % 4 == 1 else -(power // odd)
            power, odd = power // divisor**2, odd + 2
        return total

    return 16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239) >> guard


@cache
def pieces(name: str, bits: int, number: int) -> tuple[float, ...]:
    """`half_pi` or `ln2` as a sum of positive floats, each with the next `bits` significant bits."""
    scale = 200
    with localcontext(_PRECISION):
        rest = scaled_pi(scale - 1) if name == "half_pi" else int(Decimal(2).ln() * 2**scale)
    result = []
    for _ in range(number):
        dropped = rest.bit_length() - bits
        result.append(math.ldexp(rest >> dropped, dropped - scale))
        rest &= (1 << dropped) - 1
    return tuple(result)


@cache
def fit(function: Function, low: float, high: float, degree: int) -> tuple[float, ...]:
    """The nearly best polynomial, which meets `function` at Chebyshev nodes; lowest power first."""
    angles = [math.pi * (index + 0.5) / (degree + 1) for index in range(degree + 1)]
    with localcontext(_PRECISION):
        nodes = [Decimal(f"{low + (high - low) * (1 + math.cos(angle)) / 2:.5f}") for angle in angles]
        differences = [function(node) for node in nodes]
        for order in range(1, degree + 1):
            for index in range(degree, order - 1, -1):
                rise = differences[index] - differences[index - 1]
                differences[index] = rise / (nodes[index] - nodes[index - order])
        coefficients: list[Decimal] = []
        for node, difference in zip(reversed(nodes), reversed(differences)):
            coefficients = [
                lower - node * same
                for lower, same in zip([difference, *coefficients], [*coefficients, Decimal(0)])
            ]
        return tuple(map(float, coefficients))


def _series(argument: Decimal, divisor: Callable[[int], int]) -> Decimal:
    total, power = Decimal(0), Decimal(1)
    for index in count():
        term = power / divisor(index)
        if abs(term) < _NEGLIGIBLE:
            break
        total, power = total + term, power * argument
    return total


def exp_tail(x: Decimal) -> Decimal:
    """(exp(x) - 1 - x) / x^2"""
    return _series(x, lambda index: math.factorial(index + 2))


def log_tail(square: Decimal) -> Decimal:
    """(2 atanh(x) - 2x) / x^3"""
    return 2 * _series(square, lambda index: 2 * index + 3)


def sin_tail(square: Decimal) -> Decimal:
    """(sin(x) - x) / x^3"""
    return -_series(-square, lambda index: math.factorial(2 * index + 3))


def cos_tail(square: Decimal) -> Decimal:
    """(cos(x) - 1) / x^2"""
    return -_series(-square, lambda index: math.factorial(2 * index + 2))


def tanh_tail(square: Decimal) -> Decimal:
    """(tanh(x) - x) / x^3"""
    growth = (2 * square.sqrt()).exp()
    return ((growth - 1) / (growth + 1) / square.sqrt() - 1) / square


def atan_tail(square: Decimal) -> Decimal:
    """(atan(x) - x) / x^3, by way of half the angle, where the series converges fast."""
    shrink = 1 / (1 + (1 + square).sqrt())
    return (2 * shrink * _series(-square * shrink**2, lambda index: 2 * index + 1) - 1) / square


def erf_tail(square: Decimal) -> Decimal:
    """(erf(x) - x) / x"""
    root_pi = (Decimal(scaled_pi(200)) / 2**200).sqrt()
    return 2 / root_pi * _series(-square, lambda index: math.factorial(index) * (2 * index + 1)) - 1


def log2_erfc(past_one: Decimal) -> Decimal:
    """log2(1 - erf(1 + x))"""
    x = 1 + past_one
    return (1 - x * (1 + erf_tail(x * x))).ln() / Decimal(2).ln()
