"""Matrix products. Floats are summed in f64 and rounded once, whatever precision the op allows."""

import ml_dtypes
import numpy as np

from amdgl.diagnostics import SimulationError
from amdgl.dialects import tt
from amdgl.interpreter.formats import (
    Array,
    holds_floats,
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

_IN_BYTES = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


@interprets(tt.DotOp)
def dot(warps: Warps, op: tt.DotOp, a: Array, b: Array, c: Array) -> Array:
    if holds_floats(c):
        return rounded(widened(a) @ widened(b) + widened(c), c.dtype)
    return wrapped(signed(a).astype(np.int64) @ signed(b).astype(np.int64) + c, c.dtype)


def _scaled(operand: Array, format: str, is_packed_along_k: bool, scales: Array | None) -> Array:
    """An operand whose last axis is K, as are those of all scales."""
    if format == "e2m1":
        values = unpack_fp4(operand, -1 if is_packed_along_k else -2)
    elif holds_floats(operand):
        values = widened(operand)
    elif format in _IN_BYTES:
        values = widened(operand.view(_IN_BYTES[format]))
    else:
        raise SimulationError(f"has an operand in {format}, which the interpreter cannot unpack")
    if scales is None:
        return values
    return values * spread(
        widened(scales) if holds_floats(scales) else power_of_two(unsigned(scales)), values.shape
    )


@interprets(tt.DotScaledOp)
def scaled_dot(
    warps: Warps,
    op: tt.DotScaledOp,
    a: Array,
    b: Array,
    c: Array,
    a_scale: Array | None,
    b_scale: Array | None,
) -> Array:
    rows = _scaled(a, op.a_elem_type, op.lhs_k_pack, a_scale)
    columns = _scaled(b.mT, op.b_elem_type, op.rhs_k_pack, b_scale)
    return rounded(rows @ columns.mT + widened(c), c.dtype)
