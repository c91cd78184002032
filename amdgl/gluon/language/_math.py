"""Elementwise mathematics."""

from collections.abc import Callable

from xdsl.ir import Operation

from amdgl.dialects import arith, math, tt
from amdgl.gluon.builder import require
from amdgl.gluon.language._arithmetic import __neg__, add, divide
from amdgl.gluon.language._casts import promoted
from amdgl.gluon.language._tensor import TensorLike, method, result_of, tensor, to_tensor
from amdgl.gluon.language._types import dtype, float32, float64, int32, int64, uint32, uint64
from amdgl.gluon.language._values import builtin


def _apply(kind: Callable[..., Operation], operands: list[tensor], name: str, *allowed: dtype) -> tensor:
    element = operands[0].dtype
    require(
        element in allowed, f"{name} takes {' or '.join(map(str, allowed))}, not {element}; cast with .to()"
    )
    return result_of(kind(*(each.handle for each in operands)), operands[0].type)


def _unary(
    name: str, kind: Callable[..., Operation], allowed: tuple[dtype, ...] = (float32, float64)
) -> Callable[[TensorLike], tensor]:
    def function(x: TensorLike) -> tensor:
        return _apply(kind, [to_tensor(x)], name, *allowed)

    function.__name__, function.__doc__ = name, kind.__doc__
    return method(function)


exp = _unary("exp", math.ExpOp)
exp2 = _unary("exp2", math.Exp2Op)
log = _unary("log", math.LogOp)
log2 = _unary("log2", math.Log2Op)
cos = _unary("cos", math.CosOp)
sin = _unary("sin", math.SinOp)
sqrt = _unary("sqrt", math.SqrtOp)
sqrt_rn = _unary("sqrt_rn", tt.PreciseSqrtOp, (float32,))
rsqrt = _unary("rsqrt", math.RsqrtOp)
erf = _unary("erf", math.ErfOp)
floor = _unary("floor", math.FloorOp)
ceil = _unary("ceil", math.CeilOp)


@method
def abs(x: TensorLike) -> tensor:
    """The magnitude."""
    x = to_tensor(x)
    if x.dtype.is_int_unsigned():
        return x
    return result_of((math.AbsIOp if x.dtype.is_int() else math.AbsFOp)(x.handle), x.type)


@method
def sigmoid(x: TensorLike) -> tensor:
    """`1 / (add(1, exp(__neg__(to_tensor(x)))))`."""
    return divide(1, add(1, exp(__neg__(to_tensor(x)))))


@builtin
def umulhi(x: TensorLike, y: TensorLike) -> tensor:
    """The high half of the unsigned product."""
    return _apply(tt.MulhiUIOp, promoted(x, y), "umulhi", int32, int64, uint32, uint64)


@builtin
def fma(x: TensorLike, y: TensorLike, z: TensorLike) -> tensor:
    """`x * y + z`, rounded once."""
    x, y, z = promoted(x, y, z)
    return result_of(math.FmaOp(x.handle, y.handle, z.handle), x.type)


@builtin
def fdiv(x: TensorLike, y: TensorLike, ieee_rounding: bool = False, approx: bool = False) -> tensor:
    """The quotient: correctly rounded with `ieee_rounding`, quick and within 2 ULP with `approx`."""
    require(not (ieee_rounding and approx), "a division cannot be both ieee_rounding and approx")
    kind = tt.ApproxDivFOp if approx else tt.PreciseDivFOp if ieee_rounding else arith.DivFOp
    return _apply(kind, promoted(x, y, divides=True), "fdiv", *([float32] if approx else [float32, float64]))


@builtin
def div_rn(x: TensorLike, y: TensorLike) -> tensor:
    """The correctly rounded quotient."""
    return _apply(tt.PreciseDivFOp, promoted(x, y), "div_rn", float32)
