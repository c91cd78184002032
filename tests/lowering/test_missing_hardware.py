"""Atomics and fp8 dots give the same values, whether a target has an instruction for them or not."""

import ml_dtypes
import numpy as np
import pytest
from archs import EACH_ARCH, TESTED
from generators.trial import Trial

from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd import AMDMFMALayout, cdna3

FP8 = {"f8E5M2": ml_dtypes.float8_e5m2, "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz}


@gluon.jit
def accumulate(totals, seen, values, layout: gl.constexpr):
    index = gl.arange(0, 256, layout)
    before = cdna3.buffer_atomic_add(totals, index, gl.load(values + index), index < 202)
    gl.store(seen + gl.program_id(0) * 256 + index, before, index < 202)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("arch", EACH_ARCH)
def test_a_buffer_atomic_adds_each_float_type(arch, dtype):
    values = np.arange(256) % 23 + 1
    totals, seen = np.zeros(256, dtype), np.zeros((3, 256), dtype)
    layout = gl.BlockedLayout([2], [TESTED[arch].wave_size], [2], [0])
    accumulate[(3,)](totals, seen, values.astype(dtype), layout, arch=arch, num_warps=2)
    values[202:] = 0
    np.testing.assert_array_equal(totals.astype(float), 3 * values)
    np.testing.assert_array_equal(np.sort(seen.astype(float), axis=0), np.arange(3)[:, None] * values)


@gluon.jit
def raise_peaks(peaks, values, scope: gl.constexpr, layout: gl.constexpr):
    index = gl.arange(0, 64, layout)
    cdna3.buffer_atomic_max(peaks, index, gl.load(values + gl.program_id(0) * 64 + index), scope=scope)


@pytest.mark.parametrize(
    ("arch", "scope", "is_loop"), [("gfx942", "gpu", False), ("gfx942", "sys", True), ("gfx90a", "gpu", True)]
)
def test_an_atomic_that_pcie_lacks_is_a_loop_where_it_may_reach_the_host(arch, scope, is_loop):
    peaks, values = np.zeros(64, np.int32), np.random.default_rng(0).integers(-9, 9, (3, 64), np.int32)
    layout = gl.BlockedLayout([1], [64], [1], [0])
    kernel = raise_peaks[(3,)](peaks, values, scope, layout, arch=arch, num_warps=1)
    np.testing.assert_array_equal(peaks, values.max(axis=0, initial=0))
    assert ("atomic_cmpswap" in kernel.asm["amdgcn"]) == is_loop


def tiny_operands(dtype):
    """The smallest values of a format, and what their dot with ones is."""
    a = np.resize(np.arange(8, dtype=np.uint8), (16, 16)).view(dtype)
    return a, np.ones((16, 16), dtype), a.astype(np.float32) @ np.ones((16, 16), np.float32)


DOT = """
!input = tensor<16x16xELEMENT>
!inputs = tensor<16x16x!tt.ptr<ELEMENT>>
!outputs = tensor<16x16x!tt.ptr<f32>>
tt.func @dot(%a: !tt.ptr<ELEMENT>, %b: !tt.ptr<ELEMENT>, %c: !tt.ptr<f32>) {
  %range = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %tile = tt.reshape %range : tensor<256xi32> -> tensor<16x16xi32>
  %a_base = tt.splat %a : !tt.ptr<ELEMENT> -> !inputs
  %b_base = tt.splat %b : !tt.ptr<ELEMENT> -> !inputs
  %c_base = tt.splat %c : !tt.ptr<f32> -> !outputs
  %a_tile = tt.addptr %a_base, %tile : !inputs, tensor<16x16xi32>
  %b_tile = tt.addptr %b_base, %tile : !inputs, tensor<16x16xi32>
  %c_tile = tt.addptr %c_base, %tile : !outputs, tensor<16x16xi32>
  %left = tt.load %a_tile : !inputs
  %right = tt.load %b_tile : !inputs
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %product = tt.dot %left, %right, %zero : !input * !input -> tensor<16x16xf32>
  tt.store %c_tile, %product : !outputs
  tt.return
}"""


@pytest.mark.parametrize("element", FP8)
@pytest.mark.parametrize("arch", EACH_ARCH)
def test_an_fp8_dot_keeps_the_smallest_values(arch, element):
    *operands, wanted = tiny_operands(FP8[element])
    arguments = [*operands, np.zeros_like(wanted)]
    Trial(DOT.replace("ELEMENT", element), arguments, {2: wanted}, options={"arch": arch}).check()


@gluon.jit
def multiply(a, b, c):
    mfma: gl.constexpr = AMDMFMALayout(2, [16, 16, 16], True, [1, 1])
    tile = (
        gl.arange(0, 16, gl.SliceLayout(1, mfma))[:, None] * 16
        + gl.arange(0, 16, gl.SliceLayout(0, mfma))[None, :]
    )
    left = gl.convert_layout(gl.load(a + tile), gl.DotOperandLayout(0, mfma, 4))
    right = gl.convert_layout(gl.load(b + tile), gl.DotOperandLayout(1, mfma, 4))
    gl.store(c + tile, cdna3.mfma(left, right, gl.zeros([16, 16], gl.float32, mfma)))


def test_gluons_mfma_takes_fp8_where_no_instruction_does():
    a, b, wanted = tiny_operands(ml_dtypes.float8_e5m2)
    c = np.zeros_like(wanted)
    multiply[(1,)](a, b, c, arch="gfx90a", num_warps=1)
    np.testing.assert_array_equal(c, wanted)
