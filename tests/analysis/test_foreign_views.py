"""A user's op may return a view of any memdesc that it is given."""

import numpy as np
import pytest
from xdsl.ir import Dialect

import amdgl
from amdgl.dialects.fields import Operand, Result
from amdgl.dialects.op import ElementwiseOp


class SecondOp(ElementwiseOp):
    name = "my.second"
    syntax = "$first , $second attrs : type(first) , type(second)"
    first: Operand = Operand()
    second: Operand = Operand()
    result: Result = Result(like=lambda op: op.second.type)


@amdgl.lowers(SecondOp)
def lower_second(ctx, op):
    ctx[op.result] = ctx[op.second]


BUFFER = "!ttg.memdesc<512xf32, #s, #ttg.shared_memory, mutable>"
VALUES, POINTERS, INDICES = (f"tensor<512x{each}, #b>" for each in ("f32", "!tt.ptr<f32>", "i32"))
KERNEL = f"""
#b = #ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}}>
#s = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>
module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250"}} {{
  tt.func @k(%p: !tt.ptr<f32>) {{
    %range = tt.make_range {{start = 0 : i32, end = 512 : i32}} : {INDICES}
    %base = tt.splat %p : !tt.ptr<f32> -> {POINTERS}
    %pointers = tt.addptr %base, %range : {POINTERS}, {INDICES}
    %once = tt.load %pointers : {POINTERS}
    %twice = arith.addf %once, %once : {VALUES}
    %unused = ttg.local_alloc : () -> {BUFFER}
    %kept = ttg.local_alloc %once : ({VALUES}) -> {BUFFER}
    %view = my.second FIRST, %kept : {BUFFER}, {BUFFER}
    %later = ttg.local_alloc %twice : ({VALUES}) -> {BUFFER}
    %last = ttg.local_alloc %twice : ({VALUES}) -> {BUFFER}
    %x = ttg.local_load %later : {BUFFER} -> {VALUES}
    %y = ttg.local_load %last : {BUFFER} -> {VALUES}
    %z = ttg.local_load %view : {BUFFER} -> {VALUES}
    %part = arith.addf %x, %y : {VALUES}
    %sum = arith.addf %part, %z : {VALUES}
    tt.store %pointers, %sum : {POINTERS}
    tt.return
  }}
}}"""


@pytest.mark.parametrize("first", ["%kept", "%unused"])
def test_a_buffer_lives_as_long_as_a_view_from_a_users_op(first):
    pipeline = amdgl.Pipeline().with_dialects(Dialect("my", [SecondOp]))
    kernel = amdgl.compile(KERNEL.replace("FIRST", first), pipeline=pipeline)
    values = np.arange(512, dtype="f4")
    amdgl.simulate(kernel, 1, values)
    assert (values == 5 * np.arange(512)).all()
