"""The descriptor passes, against Triton's own choices, and the padding search."""

import re

import numpy as np
import pytest
from cases import ROOT, import_file, needs_triton
from generators.trial import assert_launch_gives
from runlines import amdgl_opt

import amdgl

padding = import_file(ROOT / "benchmarks" / "descriptor_padding.py")


def paddings_of_parameters(text):
    aliases = dict(re.findall(r"(#\w+) = #ttg.padded_shared<(\[.*?\])", text))
    signature = re.search(r"tt.func .*", text)[0]
    return [aliases.get(alias) for alias in re.findall(r"tensordesc<\w+, (#\w+)>", signature)]


@needs_triton
@pytest.mark.parametrize("gemm", padding.GEMMS)
def test_default_padding_is_tritons(gemm, tmp_path):
    from triton._C.libtriton import amd, ir

    path = tmp_path / "gemm.ttgir"
    path.write_text(padding.source(gemm))
    context = ir.context()
    ir.load_dialects(context)
    amd.load_dialects(context)
    module, passes = ir.parse_mlir_module(str(path), context), ir.pass_manager(context)
    amd.passes.ttgpuir.add_optimize_descriptor_encoding(passes)
    passes.run(module, "encode descriptors")
    ours = amdgl_opt(padding.source(gemm), "-p", "tritonamdgpu-optimize-descriptor-encoding")
    assert len(paddings_of_parameters(ours)) == 2
    assert paddings_of_parameters(ours) == paddings_of_parameters(str(module))


def test_search_removes_conflicts_that_the_usual_padding_leaves():
    gemm = padding.Gemm(padding.F16, 32, 32, 128, b_by_column=True)
    usual_cycles, usual_bytes = padding.measure(gemm)
    cycles, lds_bytes = padding.measure(gemm, pipeline=padding.SEARCHING)
    assert cycles == 0 < usual_cycles
    assert lds_bytes < usual_bytes


ADD_ROUNDED = """
tt.func public @add_rounded(%source: !tt.tensordesc<64xf32>, %sums: !tt.ptr<f32>) {
  %start = arith.constant -2 : i32
  %zero = arith.constant 0 : i32
  %size = arith.constant 60 : i32
  %one = arith.constant 1 : i64
  %block = tt.descriptor_load %source[%start] : !tt.tensordesc<64xf32> -> tensor<64xf32>
  %target = tt.make_tensor_descriptor %sums, [%size], [%one] : <f32>, <64xf32>
  tt.descriptor_reduce add, %target[%zero], %block : !tt.tensordesc<64xf32>, tensor<64xf32>
  tt.return
}
"""


@needs_triton
def test_pointers_fill_round_and_reduce_as_the_descriptor_asks(tmp_path, monkeypatch):
    """Triton takes the rewritten kernel from TTIR to TTGIR, which also shows that it reads our output."""
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    path = tmp_path / "add_rounded.ttir"
    path.write_text(amdgl_opt(ADD_ROUNDED, "-p", "triton-rewrite-tensor-descriptor-to-pointer"))
    kernel = amdgl.compile(triton.compile(str(path), GPUTarget("hip", "gfx942", 64)).asm["ttgir"])

    step = 2.0**-10  # Between TF32 numbers just above 1.
    source = 1 + step * np.array([0.25, 0.5, 0.75, 1.5], np.float32)
    expected = np.full(64, np.nan, np.float32)
    expected[2:6], expected[60:] = 2 + step * np.array([0, 0, 1, 2]), 1
    descriptor = [source, np.int64(4), np.int64(1), np.True_, np.True_]
    assert_launch_gives(kernel, (1, 1, 1), [*descriptor, np.ones(64, np.float32)], {5: expected})
