"""The `math` dialect and `tt.extern_elementwise`. Both name functions of the tables here.

An f16 or a bf16 is computed in f32 and rounded once more. What the tables lack is left to ROCm's `ocml.bc`.
"""

import re
from collections.abc import Callable, Sequence
from math import inf

from llvmlite import ir
from xdsl.ir import Operation

from amdgl.diagnostics import CompileError
from amdgl.dialects import math, tt
from amdgl.dialects.queries import element_type, error
from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.values import F32, F64, I32, I64, Value, is_float
from amdgl.lowering.compute.arithmetic import map_op
from amdgl.lowering.compute.casts import resize_float
from amdgl.lowering.compute.fp8 import FP8_FORMATS, absolute
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.math import formulas
from amdgl.lowering.math.terms import Real
from amdgl.lowering.types import scalar_type
from amdgl.toolchain import find_ocml

_EXACT_INTRINSICS = {
    "fabs": "fabs",
    "ceil": "ceil",
    "floor": "floor",
    "trunc": "trunc",
    "round": "round",
    "rint": "roundeven",
    "nearbyint": "roundeven",
    "copysign": "copysign",
    "fma": "fma",
    "ldexp": "ldexp",
    "sqrt": "sqrt",
}

_FORMULAS: dict[str, Callable[..., Real]] = {
    "exp": formulas.exp,
    "exp2": formulas.exp2,
    "expm1": formulas.expm1,
    "log": formulas.log,
    "log2": formulas.log2,
    "log10": formulas.log10,
    "log1p": formulas.log1p,
    "pow": formulas.power,
    "rsqrt": lambda x: 1 / x.call("sqrt"),
    "hypot": formulas.hypot,
    "erf": formulas.erf,
    "sin": formulas.sin,
    "cos": formulas.cos,
    "tan": formulas.tan,
    "asin": formulas.asin,
    "acos": formulas.acos,
    "atan": formulas.atan,
    "atan2": formulas.atan2,
    "sinh": formulas.sinh,
    "cosh": formulas.cosh,
    "tanh": formulas.tanh,
    "asinh": formulas.asinh,
    "acosh": formulas.acosh,
    "atanh": formulas.atanh,
    "fast_expf": formulas.fast_exp,
    "fast_tanhf": formulas.tanh,
    "fast_fdividef": Real.over,
}

_FAST_FORMULAS: dict[type[Operation], Callable[[Real], Real]] = {
    # As in Triton, these ops trade accuracy for speed, except in f64.
    math.ExpOp: formulas.fast_exp,
    math.Exp2Op: lambda x: x.call("amdgcn.exp2"),
    math.SqrtOp: lambda x: x.call("amdgcn.sqrt"),
    math.RsqrtOp: lambda x: x.call("amdgcn.rsq"),
}

_INTEGER_RESULTS: dict[str, Callable[[Real], Value]] = {
    "isnan": lambda x: x.compare("uno", x),
    "isinf": lambda x: abs(x).compare("oeq", inf),
    "isfinite": lambda x: abs(x) < inf,
    "signbit": lambda x: x.is_negative,
    "llrint": lambda x: x.build.cast("fptosi", x.call("roundeven").value, I64),
}

_BIT_INTRINSICS: dict[str, tuple[str, tuple[bool, ...]]] = {
    # The flag says that no argument gives poison.
    "iabs": ("abs", (False,)),
    "clz": ("ctlz", (False,)),
    "ctz": ("cttz", (False,)),
    "popcount": ("ctpop", ()),
}

_FUNCTION_OF_OP: dict[type[Operation], str] = {
    math.AbsFOp: "fabs",
    math.AbsIOp: "iabs",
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

_OPERAND_COUNTS = {"fma": 3} | dict.fromkeys(
    ("copysign", "ldexp", "pow", "hypot", "atan2", "fast_fdividef"), 2
)
_SYMBOL = re.compile(r"__(?:ocml|ockl|triton_hip)_(\w+?)(?:_[fiu]\d\d)?", re.ASCII)


def _in_f32(build: Builder, formula: Callable[..., Real], arguments: Sequence[Value]) -> Value:
    type = arguments[0].type
    terms = [Real(build, argument).to(F64 if type == F64 else F32) for argument in arguments]
    return resize_float(build, formula(*terms).value, type)


def _apply(build: Builder, name: str, arguments: Sequence[Value], type: ir.Type) -> Value:
    first = arguments[0]
    if name in _BIT_INTRINSICS:
        intrinsic, flags = _BIT_INTRINSICS[name]
        return build.zext(build.intrinsic(f"llvm.{intrinsic}", first.type, first, *flags, pure=True), type)
    if name in _INTEGER_RESULTS:
        return build.zext(_INTEGER_RESULTS[name](Real(build, first)), type)
    if name in _EXACT_INTRINSICS:
        return build.intrinsic(f"llvm.{_EXACT_INTRINSICS[name]}", type, *arguments, pure=True)
    if name == "pow" and type == F64:
        return _call_library(build, "__ocml_pow_f64", arguments, type)
    return _in_f32(build, _FORMULAS[name], arguments)


def _call_library(build: Builder, symbol: str, arguments: Sequence[Value], type: ir.Type) -> Value:
    declared = build.function.module.globals.get(symbol)
    if declared is None:
        find_ocml(symbol)
    elif declared.ftype != ir.FunctionType(type, [argument.type for argument in arguments]):
        raise CompileError(f"'{symbol}' is called with other types elsewhere; give every call the same ones")
    return build.call(symbol, type, *arguments, pure=True)


@lowers(*_FUNCTION_OF_OP)
def lower_math(ctx: Context, op: Operation) -> None:
    build, name, (result,) = ctx.build, _FUNCTION_OF_OP[op.__class__], op.results
    type = scalar_type(result.type)
    if name in _BIT_INTRINSICS or is_float(type):
        fast = _FAST_FORMULAS.get(op.__class__) if type != F64 else None
        map_op(ctx, op, lambda *row: _in_f32(build, fast, row) if fast else _apply(build, name, row, type))
    elif name == "fabs" and (format := FP8_FORMATS.get(element_type(result.type).name)):
        map_op(ctx, op, lambda code: absolute(build, code, format))
    else:
        raise error(op, f"'{op.name}' cannot work on an 8-bit float; convert it to f16 or f32 first")


def _fits(name: str, types: Sequence[ir.Type], result: ir.Type) -> bool:
    """Whether a function of the tables takes and gives these types."""
    if len(types) != _OPERAND_COUNTS.get(name, 1):
        return False
    if name in _BIT_INTRINSICS:
        return isinstance(types[0], ir.IntType) and isinstance(result, ir.IntType)
    if name in _INTEGER_RESULTS:
        return is_float(types[0]) and isinstance(result, ir.IntType)
    if name.startswith("fast_") and result == F64:
        return False
    return is_float(result) and list(types) == ([result, I32] if name == "ldexp" else [result] * len(types))


@lowers(tt.ExternElementwiseOp)
def lower_extern(ctx: Context, op: tt.ExternElementwiseOp) -> None:
    build, type = ctx.build, scalar_type(op.result.type)
    types = [scalar_type(source.type) for source in op.srcs]
    name = match[1] if (match := _SYMBOL.fullmatch(op.symbol)) else ""
    built_in = any(
        name in table for table in (_EXACT_INTRINSICS, _FORMULAS, _INTEGER_RESULTS, _BIT_INTRINSICS)
    )
    if not built_in and not (name and op.symbol.startswith("__ocml_")):
        raise error(
            op, f"'{op.symbol}' is not a function of AMD's math library; use triton.language.extra.libdevice"
        )
    if not types or (built_in and not _fits(name, types, type)):
        raise error(
            op,
            f"'{op.symbol}' does not take ({', '.join(map(str, types))}) and give {type}; cast its operands",
        )
    if built_in:
        map_op(ctx, op, lambda *row: _apply(build, name, row, type))
    else:
        map_op(ctx, op, lambda *row: _call_library(build, op.symbol, row, type))
