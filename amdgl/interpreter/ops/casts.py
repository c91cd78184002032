"""Conversions between number formats."""

import ml_dtypes
import numpy as np

from amdgl.dialects import amdg, arith, tt, ttg
from amdgl.dialects.op import Op
from amdgl.interpreter.formats import (
    E2M1,
    Array,
    DType,
    dtype_of,
    join_nibbles,
    power_of_two,
    rounded,
    signed,
    spread,
    unpack_fp4,
    unsigned,
    widened,
    wrapped,
)
from amdgl.interpreter.warps import Warps, interprets


def _result_dtype(op: Op) -> DType:
    return dtype_of(op.results[0].type)


@interprets(arith.ExtSIOp, arith.IndexCastOp)
def resize_signed(warps: Warps, op: Op, values: Array) -> Array:
    return wrapped(signed(values), _result_dtype(op))


@interprets(arith.ExtUIOp, arith.IndexCastUIOp, arith.TruncIOp)
def resize_unsigned(warps: Warps, op: Op, values: Array) -> Array:
    return wrapped(unsigned(values), _result_dtype(op))


@interprets(arith.BitcastOp, tt.BitcastOp, tt.IntToPtrOp, tt.PtrToIntOp)
def bitcast(warps: Warps, op: Op, values: Array) -> Array:
    return values.view(_result_dtype(op))


@interprets(arith.SIToFPOp, arith.UIToFPOp)
def integer_to_float(warps: Warps, op: Op, values: Array) -> Array:
    numbers = signed(values) if isinstance(op, arith.SIToFPOp) else unsigned(values)
    return rounded(numbers.astype(np.longdouble), _result_dtype(op))


@interprets(arith.FPToSIOp, arith.FPToUIOp)
def float_to_integer(warps: Warps, op: Op, values: Array) -> Array:
    """MLIR leaves what does not fit undefined. Here it saturates, and a NaN gives 0."""
    dtype = _result_dtype(op)
    limits = np.iinfo(f"{'i' if isinstance(op, arith.FPToSIOp) else 'u'}{dtype.itemsize}")
    whole = np.trunc(widened(values).astype(np.longdouble))
    fitted = np.clip(np.nan_to_num(whole), limits.min, limits.max)
    warps.undefined_if(lambda: fitted != whole, "converts a float that the integer cannot hold")
    return wrapped(fitted.astype(limits.dtype), dtype)


@interprets(arith.ExtFOp, arith.TruncFOp, tt.FpToFpOp)
def float_to_float(warps: Warps, op: Op, values: Array) -> Array:
    dtype, toward_zero = _result_dtype(op), isinstance(op, tt.FpToFpOp) and op.rounding == "rtz"
    return values if dtype == values.dtype else _narrowed(warps, widened(values), dtype, toward_zero)


def _narrowed(warps: Warps, exact: Array, dtype: np.dtype, toward_zero: bool = False) -> Array:
    if dtype == ml_dtypes.float8_e4m3fn or (dtype == ml_dtypes.float8_e5m2 and not toward_zero):
        target = warps.launch.target
        if target and target.fp8_saturates_infinity:
            exact = np.nan_to_num(exact, nan=np.nan)
    return rounded(exact, dtype, toward_zero)


@interprets(ttg.Fp4ToFpOp)
def fp4_to_float(warps: Warps, op: ttg.Fp4ToFpOp, packed: Array) -> Array:
    return rounded(unpack_fp4(packed, op.axis), _result_dtype(op))


def _factors(scales: Array, shape: tuple[int, ...]) -> Array:
    """A bf16 scale holds its code in its exponent field."""
    codes = unsigned(scales) if scales.itemsize == 1 else unsigned(scales) >> 7 & 0xFF
    return spread(power_of_two(codes), shape)


@interprets(amdg.ScaledUpcastFp4Op, amdg.ScaledUpcastFp8Op)
def scaled_upcast(warps: Warps, op: Op, values: Array, scales: Array) -> Array:
    exact = unpack_fp4(values, op.axis) if isinstance(op, amdg.ScaledUpcastFp4Op) else widened(values)
    return rounded(exact * _factors(scales, exact.shape), _result_dtype(op))


@interprets(amdg.ScaledDowncastFp4Op, amdg.ScaledDowncastFp8Op)
def scaled_downcast(warps: Warps, op: Op, values: Array, scales: Array) -> Array:
    quotients = widened(values) / _factors(scales, values.shape)
    if isinstance(op, amdg.ScaledDowncastFp4Op):
        return join_nibbles(rounded(np.nan_to_num(quotients), E2M1), op.axis)
    return _narrowed(warps, quotients, _result_dtype(op))
