"""The device's math library. Each function is named, and behaves, like that of C's <math.h>."""

from collections.abc import Callable
from inspect import Parameter, Signature

from amdgl.diagnostics import CompileError
from amdgl.dialects import tt
from amdgl.gluon.language._casts import cast
from amdgl.gluon.language._tensor import TensorLike, aligned, result_of, tensor, to_tensor
from amdgl.gluon.language._types import dtype, float32, float64, int1, int32, int64
from amdgl.gluon.language._values import builtin

_Overloads = dict[tuple[dtype, ...], tuple[str, dtype]]
"""For the operands' types, the symbol and the type that it returns."""

_FLOATS = (float32, float64)
_OCML_BY_ARITY = {
    1: """acos acosh asin asinh atan atanh ceil cos cosh erf erfc erfcx erfinv exp exp2 expm1 floor
        j0 j1 lgamma log log10 log1p log2 nearbyint round rsqrt sin sinh sqrt tan tanh trunc y0 y1""",
    2: "atan2 copysign fmod hypot nextafter pow",
    3: "fma",
}


def _ocml(name: str, arity: int = 1, result: dtype | None = None, then: tuple[dtype, ...] = ()) -> _Overloads:
    return {
        (each,) * arity + then: (f"__ocml_{name}_f{each.primitive_bitwidth}", result or each)
        for each in _FLOATS
    }


def _hip(name: str, *elements: dtype, arity: int = 1, result: dtype | None = None) -> _Overloads:
    return {(each,) * arity: (f"__triton_hip_{name}", result or each) for each in elements}


_FUNCTIONS = {name: _ocml(name, arity) for arity, names in _OCML_BY_ARITY.items() for name in names.split()}
_FUNCTIONS |= {name: _ocml(name, result=int32) for name in ("ilogb", "isinf", "isnan", "signbit")}
_FUNCTIONS |= {
    "abs": _hip("iabs", int32, int64) | _hip("fabs", *_FLOATS),
    "clz": {(each,): (f"__ockl_clz_u{each.int_bitwidth}", each) for each in (int32, int64)},
    "popc": {(each,): (f"__ockl_popcount_u{each.int_bitwidth}", int32) for each in (int32, int64)},
    "cyl_bessel_i0": _ocml("i0"),
    "cyl_bessel_i1": _ocml("i1"),
    "fast_dividef": _hip("fast_fdividef", float32, arity=2),
    "fast_expf": _hip("fast_expf", float32),
    "fast_tanhf": _hip("fast_tanhf", float32),
    "finitef": _ocml("isfinite", result=int32),
    "isfinited": _ocml("isfinite", result=int32),
    "ldexp": _ocml("ldexp", then=(int32,)),
    "llrint": _hip("llrint", *_FLOATS, result=int64),
    "pow": _ocml("pow", 2) | _ocml("pown", then=(int32,)),
    "rint": _hip("rint", *_FLOATS),
}
_NARROWED = dict.fromkeys(("isinf", "isnan", "finitef", "isfinited"), int1) | {"clz": int32}


def _define(name: str, overloads: _Overloads) -> Callable[..., tensor]:
    arity = len(next(iter(overloads)))
    signature = Signature(
        [Parameter(f"arg{index}", Parameter.POSITIONAL_OR_KEYWORD) for index in range(arity)]
    )

    def function(*arguments: TensorLike, **keywords: TensorLike) -> tensor:
        operands = aligned(*map(to_tensor, signature.bind(*arguments, **keywords).args))
        elements = tuple(each.dtype for each in operands)
        if elements not in overloads:
            choices = " or ".join(str(list(each)) for each in overloads)
            raise CompileError(f"libdevice.{name} takes {choices}, not {list(elements)}")
        symbol, element = overloads[elements]
        type = operands[0].type.with_element_ty(element)
        call = tt.ExternElementwiseOp([each.handle for each in operands], type.to_ir(), "", "", symbol, True)
        return cast(result_of(call, type), _NARROWED.get(name, element))

    function.__name__, function.__signature__ = name, signature  # type: ignore[attr-defined]
    return builtin(function)


__all__ = sorted(_FUNCTIONS)
globals().update({name: _define(name, overloads) for name, overloads in _FUNCTIONS.items()})
