"""Ops that make values from nothing: constants, ranges, and the numbers of programs, warps and threads."""

from typing import Any

from xdsl.dialects.builtin import FloatAttr

from amdgl.dialects import arith, rocdl, tt, ttg, ub
from amdgl.dialects.attributes import DenseAttr
from amdgl.dialects.queries import layout_of
from amdgl.lowering.builder.values import CONSTANT_POINTER, I32, Value, is_float
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.types import llvm_types, scalar_type


def _number(ctx: Context, attribute: Any) -> Value:
    type = scalar_type(attribute.type)
    if isinstance(attribute, FloatAttr) and not is_float(type):  # An fp8 travels as its bits.
        return ctx.build.const(type, attribute.type.pack([attribute.value.data])[0])
    return ctx.build.const(type, attribute.value.data)


@lowers(arith.ConstantOp)
def lower_constant(ctx: Context, op: arith.ConstantOp) -> None:
    build, value = ctx.build, op.properties["value"]
    numbers = [
        _number(ctx, each) for each in (value.data.elements if isinstance(value, DenseAttr) else [value])
    ]
    if len(numbers) == 1:
        ctx[op.result] = numbers * len(llvm_types(op.result.type))
        return
    table = build.vector(numbers)
    ctx[op.result] = [build.pick(table, place) for place in ctx.element_indices(op.result.type)]


@lowers(ub.PoisonOp)
def lower_poison(ctx: Context, op: ub.PoisonOp) -> None:
    ctx[op.result] = [ctx.build.poison(type) for type in llvm_types(op.result.type)]


@lowers(tt.MakeRangeOp)
def lower_range(ctx: Context, op: tt.MakeRangeOp) -> None:
    ctx[op.result] = [
        ctx.build.add(index, op.start) for index in ctx.coordinates(layout_of(op.result.type), 0)
    ]


def _nonnegative(value: Value) -> Value:
    value.possible_bits &= 2**31 - 1
    return value


@lowers(tt.GetProgramIdOp)
def lower_program_id(ctx: Context, op: tt.GetProgramIdOp) -> None:
    program = "cluster" if ctx.num_ctas > 1 else "workgroup"
    ctx[op.result] = [
        _nonnegative(ctx.build.intrinsic(f"llvm.amdgcn.{program}.id.{op.axis}", I32, pure=True))
    ]


@lowers(tt.GetNumProgramsOp)
def lower_program_count(ctx: Context, op: tt.GetNumProgramsOp) -> None:
    """The hidden kernel arguments start with the three counts of workgroups."""
    build = ctx.build
    hidden = build.intrinsic("llvm.amdgcn.implicitarg.ptr", CONSTANT_POINTER, pure=True)
    workgroups = _nonnegative(build.load(I32, build.advance(hidden, op.dimension, 4)))
    ctx[op.result] = [build.udiv(workgroups, ctx.num_ctas if op.axis == "x" else 1)]


@lowers(ttg.WarpIdOp)
def lower_warp_id(ctx: Context, op: ttg.WarpIdOp) -> None:
    ctx[op.result] = [ctx.warp]


@lowers(rocdl.ThreadIdXOp)
def lower_thread_id(ctx: Context, op: rocdl.ThreadIdXOp) -> None:
    ctx[op.result] = [ctx.workgroup_thread]
