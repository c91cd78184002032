"""Inline assembly runs wherever the code generator can assemble it."""

import shutil

import numpy as np
import pytest

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.toolchain import find_generator


@pytest.fixture(params=["triton", shutil.which("llc-22") or "llc"])
def generator(request):
    try:
        if find_generator(request.param).assembler:
            return request.param
    except amdgl.CompileError:
        pass
    pytest.skip(f"needs {request.param} and its assembler")


@gluon.jit
def elementwise(x, small, LANES: gl.constexpr):
    at = gl.arange(0, 1024, gl.BlockedLayout([4], [LANES], [4], [0]))
    text: gl.constexpr = 'v_sub_f32 $0, $2, $3 ; a ") in a comment\nv_mul_f32 $1, $2, $3'
    less, times = gl.inline_asm_elementwise(
        text, "=&v,=v,v,v", [gl.load(x + at), 3.0], (gl.float32, gl.float32), True, 1
    )
    gl.store(x + at, less + times)
    values = gl.load(small + at)
    values = gl.inline_asm_elementwise("v_and_b32 $0, 0x7f3f1f0f, $1", "=v,v", [values], gl.uint8, True, 4)
    values = gl.inline_asm_elementwise("v_xor_b32 $0, 1, $1", "=v,v", [values], gl.uint8, False, 1)
    gl.store(small + at, values)


@pytest.mark.parametrize(("arch", "lanes"), [("gfx950", 64), ("gfx1250", 32)])
def test_elements_are_packed_into_registers(generator, arch, lanes):
    x, small = np.arange(1024, dtype=np.float32), (np.arange(1024) * 7).astype(np.uint8)
    expected = small & np.tile([0x0F, 0x1F, 0x3F, 0x7F], 256) ^ 1
    kernel = elementwise[(1,)](x, small, lanes, arch=arch, code_generator=generator)
    assert "0x7f3f1f0f" in kernel.asm["amdgcn"] and bytes.fromhex("0f1f3f7f") in kernel.asm["hsaco"]
    np.testing.assert_array_equal(x, np.arange(1024) * 4 - 3)
    np.testing.assert_array_equal(small, expected)


@gluon.constexpr_function
def reverse_and_add(outputs, inputs):
    (results,), (values, (address,)) = outputs, inputs
    return "\n".join(f"v_add_u32 {to}, {address}, {each}" for to, each in zip(results, reversed(values)))


def test_a_thread_sees_all_its_registers_and_the_address_of_a_buffer(generator):
    @gluon.jit
    def kernel(x):
        at = gl.arange(0, 1024, gl.BlockedLayout([4], [64], [4], [0]))
        values = gl.load(x + at)
        buffers = gl.allocate_shared_memory(gl.int32, [2, 64], gl.SwizzledSharedLayout(1, 1, 1, [0]))
        gl.inline_asm("s_nop 1")
        gl.store(
            x + at, gl.inline_asm(reverse_and_add, ("=&v", "v", "s"), [values, buffers.index(1)], values.type)
        )

    x = np.arange(1024, dtype=np.int32)
    assert "s_nop 1" in kernel[(1,)](x, arch="gfx950", code_generator=generator).asm["amdgcn"]
    np.testing.assert_array_equal(x, (np.arange(1024) ^ 3) + 256)


@gluon.jit
def scalar(x, TEXT: gl.constexpr, CONSTRAINTS: gl.constexpr):
    gl.store(x, gl.inline_asm_elementwise(TEXT, CONSTRAINTS, [gl.load(x)], gl.int32, True, 1) + 1)


def test_without_an_assembler_only_empty_text_compiles():
    x = np.ones(1, np.int32)
    scalar[(1,)](x, "", "=v,0", code_generator="llvmlite")
    assert x[0] == 2
    with pytest.raises(amdgl.CompileError, match=r"test_inline_assembly.py:\d+.*set code_generator"):
        scalar.warmup(x, "v_mov_b32 $0, $1", "=v,v", code_generator="llvmlite")
    with pytest.raises(amdgl.CompileError, match=r"test_inline_assembly.py:\d+.*must list"):
        scalar.warmup(x, "", "=v")


def test_the_assembler_says_what_is_wrong(generator):
    with pytest.raises(amdgl.CompileError, match="invalid instruction"):
        scalar.warmup(np.ones(1, np.int32), "v_nonsense $0, $1", "=v,v", code_generator=generator)
