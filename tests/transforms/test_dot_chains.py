"""How the warps share two dots of which one feeds the other."""

import numpy as np
import pytest
from archs import EACH_ARCH
from cases import instruction_names

import amdgl


def pointers(name, type, height, width):
    """`%<name>s` points at each element of a matrix that is stored by rows."""
    size, flat = height * width, f"tensor<{height * width}x!tt.ptr<{type}>>"
    return f"""
    %{name}_range = tt.make_range {{end = {size} : i32, start = 0 : i32}} : tensor<{size}xi32>
    %{name}_base = tt.splat %{name} : !tt.ptr<{type}> -> {flat}
    %{name}_flat = tt.addptr %{name}_base, %{name}_range : {flat}, tensor<{size}xi32>
    %{name}s = tt.reshape %{name}_flat : {flat} -> tensor<{height}x{width}x!tt.ptr<{type}>>"""


CHAIN = f"""
  tt.func public @chain(%q: !tt.ptr<f16>, %k: !tt.ptr<f16>, %v: !tt.ptr<f16>, %out: !tt.ptr<f32>) {{
    {pointers("q", "f16", 16, 32)} {pointers("k", "f16", 32, 32)}
    {pointers("v", "f16", 32, 128)} {pointers("out", "f32", 16, 128)}
    %a = tt.load %qs : tensor<16x32x!tt.ptr<f16>>
    %b = tt.load %ks : tensor<32x32x!tt.ptr<f16>>
    %c = tt.load %vs : tensor<32x128x!tt.ptr<f16>>
    %narrow = arith.constant dense<0.0> : tensor<16x32xf32>
    %wide = arith.constant dense<0.0> : tensor<16x128xf32>
    %scores = tt.dot %a, %b, %narrow : tensor<16x32xf16> * tensor<32x32xf16> -> tensor<16x32xf32>
    %p = arith.truncf %scores : tensor<16x32xf32> to tensor<16x32xf16>
    %result = tt.dot %p, %c, %wide : tensor<16x32xf16> * tensor<32x128xf16> -> tensor<16x128xf32>
    tt.store %outs, %result : tensor<16x128x!tt.ptr<f32>>
    tt.return
  }}"""


@pytest.mark.parametrize("arch", EACH_ARCH)
def test_warps_split_the_columns_of_a_second_dot_of_few_rows(arch):
    kernel = amdgl.compile(CHAIN, arch, num_warps=4)
    matrix = [
        name for name in instruction_names(kernel.asm["amdgcn"]) if name.startswith(("v_mfma", "v_wmma"))
    ]
    steps_in_k = 1 if "16x16x32" in matrix[0] else 2
    assert len(matrix) == (2 + 8 // 4) * steps_in_k

    rng = np.random.default_rng(0)
    q, k, v = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((16, 32), (32, 32), (32, 128)))
    out = np.zeros((16, 128), np.float32)
    amdgl.simulate(kernel, (1,), q, k, v, out)
    np.testing.assert_array_equal(out, q.astype(np.float32) @ k @ v)
