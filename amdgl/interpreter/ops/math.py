"""The `math` dialect and the device library, computed in f64 and rounded: more exact than a GPU's."""

import math as host
import re
from collections.abc import Callable
from fractions import Fraction
from statistics import NormalDist

import numpy as np

from amdgl.diagnostics import SimulationError
from amdgl.dialects import math, tt
from amdgl.dialects.op import Op
from amdgl.interpreter.formats import Array, DType, dtype_of, holds_floats, rounded, unsigned, widened
from amdgl.interpreter.warps import Warps, interprets

Formula = Callable[..., Array]


def _each(function: Callable[..., float], outside_domain: Formula = lambda x: x * np.nan) -> Formula:
    """A function that NumPy lacks. Where C gives an infinity or a NaN, Python raises."""

    def guarded(*numbers: float) -> float:
        try:
            return function(*numbers)
        except (ValueError, OverflowError):
            return float(outside_domain(*map(np.float64, numbers)))

    return np.vectorize(guarded, [np.float64])


def _exact_fma(left: float, right: float, addend: float) -> float:
    if host.isinf(addend) and host.isfinite(left) and host.isfinite(right):
        return addend
    exact = Fraction(left) * Fraction(right) + Fraction(addend)
    return float(exact) if exact else left * right + addend  # A fraction's zero has no sign.


def _short_fma(left: Array, right: Array, addend: Array) -> Array:
    """The product is exact. An inexact sum goes to its odd neighbour, which makes it safe to round again."""
    product = left * right
    total = np.asarray(product + addend)
    share = total - product
    lost = (product - (total - share)) + (addend - share)
    return np.where((abs(lost) > 0) & (unsigned(total) & 1 == 0), np.nextafter(total, lost * np.inf), total)


def _inverse_erf(x: float) -> float:
    if abs(x) > 0.01:
        return host.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2), x) / host.sqrt(2)
    y = x * host.sqrt(host.pi) / 2
    return y + y**3 / 3 + 7 * y**5 / 30 + 127 * y**7 / 630


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


_IN_NUMPY = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh exp exp2 expm1 fabs floor
    fmax fmin fmod hypot i0 isfinite isinf isnan log log10 log1p log2 pow rint signbit sin sinh sqrt tan tanh
    trunc"""
_ON_FLOATS: dict[str, Formula] = {name: getattr(np, name) for name in _IN_NUMPY.split()} | {
    "erf": _each(host.erf),
    "erfc": _each(host.erfc),
    "erfinv": _each(_inverse_erf, lambda x: np.where(abs(x) == 1, x * np.inf, np.nan)),
    "exp10": lambda x: 10**x,
    "fast_expf": np.exp,
    "fast_fdividef": np.divide,
    "fast_tanhf": np.tanh,
    "fma": _short_fma,
    "ldexp": np.ldexp,
    "lgamma": _each(host.lgamma, lambda x: np.array(np.inf)),
    "llrint": np.rint,
    "nearbyint": np.rint,
    "pown": np.power,
    "round": _round_away,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
_ON_BITS: dict[str, Callable[[int, int], int]] = {
    "clz": lambda bits, width: width - bits.bit_length(),
    "ctz": lambda bits, width: (bits & -bits).bit_length() - 1 if bits else width,
    "popcount": lambda bits, width: bits.bit_count(),
    "iabs": lambda bits, width: min(bits, (1 << width) - bits),
}
_LIBRARY_NAMES: dict[type[Op], str] = {
    math.AbsFOp: "fabs",
    math.CeilOp: "ceil",
    math.CopySignOp: "copysign",
    math.CosOp: "cos",
    math.CountLeadingZerosOp: "clz",
    math.CountTrailingZerosOp: "ctz",
    math.CtPopOp: "popcount",
    math.ErfOp: "erf",
    math.Exp2Op: "exp2",
    math.ExpOp: "exp",
    math.FloorOp: "floor",
    math.FmaOp: "fma",
    math.Log2Op: "log2",
    math.LogOp: "log",
    math.PowFOp: "pow",
    math.RoundEvenOp: "rint",
    math.RoundOp: "round",
    math.RsqrtOp: "rsqrt",
    math.SinOp: "sin",
    math.SqrtOp: "sqrt",
    math.TanhOp: "tanh",
    math.TruncOp: "trunc",
    tt.PreciseSqrtOp: "sqrt",
}


def _call(name: str, operands: tuple[Array, ...], dtype: DType) -> Array:
    first = operands[0]
    if name in _ON_BITS:
        width = 1 if first.dtype == bool else 8 * first.itemsize
        count = np.vectorize(lambda bits: _ON_BITS[name](int(bits), width), [np.uint64])
        return count(unsigned(first)).astype(dtype)
    if name == "fma" and dtype == np.float64:
        return _each(_exact_fma, lambda left, right, addend: left * right + addend)(*operands)
    exact = np.asarray(
        _ON_FLOATS[name](*(widened(each) if holds_floats(each) else each for each in operands))
    )
    return exact.astype(dtype) if dtype.kind in "ib" else rounded(exact, dtype)


@interprets(*_LIBRARY_NAMES)
def math_op(warps: Warps, op: Op, *operands: Array) -> Array:
    return _call(_LIBRARY_NAMES[type(op)], operands, operands[0].dtype)


@interprets(tt.ExternElementwiseOp)
def library_call(warps: Warps, op: tt.ExternElementwiseOp, operands: tuple[Array, ...]) -> tuple[Array, ...]:
    if op.symbol in warps._impls._external_funcs_dict:
        return warps.call_external(op.symbol, op, operands)
    name = re.sub(r"^__(ocml|ockl|triton_hip)_|_[fiu]\d\d$", "", op.symbol)
    if name not in _ON_FLOATS | _ON_BITS:
        raise SimulationError(f"calls '{op.symbol}', which has no function; give one in functions=")
    return (_call(name, operands, dtype_of(op.result.type)),)
