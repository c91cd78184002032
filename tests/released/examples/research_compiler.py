"""A small compiler on top of amdgl: it fuses a Python expression over arrays into one kernel.

The IR mixes xDSL's stock `arith` and `scf`, amdgl's `tt`, and an op of this file's own. It has no layouts,
so amdgl chooses them, as it does for TTIR.
"""

import ast

import numpy as np
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FloatAttr, ModuleOp, TensorType, f32, i32
from xdsl.ir import Block

import amdgl
from amdgl.dialects import tt
from amdgl.dialects.fields import Operand, Result
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.types import PointerType

BLOCK = 512


class MedianOp(ElementwiseOp):
    name = "fuse.median"
    first, second, third = Operand(), Operand(), Operand()
    result = Result(like=lambda op: op.first.type)


@amdgl.lowers(MedianOp)
def lower_median(ctx, op):
    """`ctx[value]` has one LLVM value for each element that a thread holds."""
    triples = zip(ctx[op.first], ctx[op.second], ctx[op.third])
    ctx[op.result] = [ctx.build.intrinsic("llvm.amdgcn.fmed3", each[0].type, *each) for each in triples]


OPERATORS = {ast.Add: arith.AddfOp, ast.Sub: arith.SubfOp, ast.Mult: arith.MulfOp, ast.Div: arith.DivfOp}


def splat(scalar):
    return tt.SplatOp(scalar, TensorType(scalar.type, [BLOCK])).result


def build_expression(node, inputs):
    match node:
        case ast.Name(name):
            return inputs[name]
        case ast.Constant(number):
            return splat(arith.ConstantOp(FloatAttr(float(number), f32)).result)
        case ast.BinOp(left, operator, right):
            return OPERATORS[type(operator)](*(build_expression(each, inputs) for each in (left, right)))
        case ast.Call(ast.Name("median"), arguments):
            return MedianOp(*(build_expression(each, inputs) for each in arguments))
    raise SyntaxError(f"cannot compile {ast.unparse(node)}")


def build_module(expression, names):
    """The kernel takes the output, the inputs and their length. Its programs take turns at the blocks."""
    function = tt.FuncOp.declare("fused", [PointerType(f32)] * (1 + len(names)) + [i32])
    *arrays, length = function.args
    with ImplicitBuilder(function.body):
        size = arith.ConstantOp.from_int_and_width(BLOCK, i32)
        first = arith.MuliOp(tt.GetProgramIdOp("x"), size)
        step = arith.MuliOp(tt.GetNumProgramsOp("x"), size)
        loop = scf.ForOp(first, length, step, [], Block(arg_types=[i32]))
        with ImplicitBuilder(loop.body) as (start,):
            offsets = arith.AddiOp(splat(start), tt.MakeRangeOp(0, BLOCK, TensorType(i32, [BLOCK])))
            mask = arith.CmpiOp(offsets, splat(length), "slt")
            output, *sources = (tt.AddPtrOp(splat(array), offsets) for array in arrays)
            inputs = {name: tt.LoadOp(source, mask) for name, source in zip(names, sources)}
            tt.StoreOp(output, build_expression(ast.parse(expression, mode="eval").body, inputs), mask)
            scf.YieldOp()
        tt.ReturnOp()
    return ModuleOp([function])


def evaluate(expression, arch, **arrays):
    kernel = amdgl.compile(build_module(expression, list(arrays)), arch=arch)
    output = np.zeros_like(next(iter(arrays.values())))
    amdgl.simulate(kernel, (2,), output, *arrays.values(), len(output))
    return output


def main():
    x, y = np.random.default_rng(0).standard_normal((2, 3000), dtype=np.float32)
    for arch in ("gfx1250", "gfx950", "gfx942"):
        result = evaluate("median(2 * x + y, 0, 1) - y", arch, x=x, y=y)
        np.testing.assert_array_equal(result, np.clip(2 * x + y, 0, 1) - y)
        print(f"{arch}: {len(result)} elements match NumPy")


if __name__ == "__main__":
    main()
