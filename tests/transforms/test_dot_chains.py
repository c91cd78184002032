"""How the warps share two dots of which one feeds the other."""

import numpy as np
import pytest
from archs import TESTED, on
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


def chain(rows, depth):
    q, k, v = f"{rows}x{depth}x", f"{depth}x32x", "32x128x"
    scores, result = f"tensor<{rows}x32xf32>", f"tensor<{rows}x128xf32>"
    return f"""
  tt.func public @chain(%q: !tt.ptr<f16>, %k: !tt.ptr<f16>, %v: !tt.ptr<f16>, %out: !tt.ptr<f32>) {{
    {pointers("q", "f16", rows, depth)} {pointers("k", "f16", depth, 32)}
    {pointers("v", "f16", 32, 128)} {pointers("out", "f32", rows, 128)}
    %a = tt.load %qs : tensor<{q}!tt.ptr<f16>>
    %b = tt.load %ks : tensor<{k}!tt.ptr<f16>>
    %c = tt.load %vs : tensor<{v}!tt.ptr<f16>>
    %narrow = arith.constant dense<0.0> : {scores}
    %wide = arith.constant dense<0.0> : {result}
    %scores = tt.dot %a, %b, %narrow : tensor<{q}f16> * tensor<{k}f16> -> {scores}
    %p = arith.truncf %scores : {scores} to tensor<{rows}x32xf16>
    %result = tt.dot %p, %c, %wide : tensor<{rows}x32xf16> * tensor<{v}f16> -> {result}
    tt.store %outs, %result : tensor<{rows}x128x!tt.ptr<f32>>
    tt.return
  }}"""


@pytest.mark.parametrize(
    ("arch", "rows", "depth", "first_tiles", "second_tiles"),
    [
        *(on(arch, 16, 32, 2, 2) for arch in TESTED),
        *(on(arch, 32, 32, 1, 4) for arch in TESTED),
        pytest.param("gfx950", 16, 512, 1, 2, marks=pytest.mark.thorough),
    ],
)
def test_warps_beyond_the_rows_split_the_columns(arch, rows, depth, first_tiles, second_tiles):
    kernel = amdgl.compile(chain(rows, depth), arch, num_warps=4)
    matrix = [
        name for name in instruction_names(kernel.asm["amdgcn"]) if name.startswith(("v_mfma", "v_wmma"))
    ]
    reach = 32 if "16x16x32" in matrix[0] else 16
    assert len(matrix) == (first_tiles * depth + second_tiles * 32) // reach

    rng = np.random.default_rng(0)
    q, k, v = (rng.integers(-3, 4, shape).astype("f2") for shape in ((rows, depth), (depth, 32), (32, 128)))
    out = np.zeros((rows, 128), np.float32)
    amdgl.simulate(kernel, (1,), q, k, v, out)
    np.testing.assert_array_equal(out, q.astype(np.float32) @ k @ v)
