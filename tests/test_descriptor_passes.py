"""The descriptor passes, against Triton's tests and Triton's own choices, and the padding search."""

import re

import pytest
from cases import ROOT, SHARED, import_file, needs_shared, needs_triton
from runlines import amdgl_opt, chunk_numbers, run_chunk

padding = import_file(ROOT / "benchmarks" / "descriptor_padding.py")

UPSTREAM_FILES = [
    SHARED / "upstream" / "TritonGPU" / "amd" / f"amd-{name}.mlir"
    for name in (
        "optimize-descriptor-encoding",
        "convert-tensor-ops",
        "rank-reduced-descriptor-load",
        "tdm-fused-wait-count",
    )
]


@needs_shared
@pytest.mark.parametrize(
    ("path", "number"),
    [pytest.param(path, n, id=f"{path.stem}-{n}") for path in UPSTREAM_FILES for n in chunk_numbers(path)],
)
def test_upstream_run_line(path, number):
    run_chunk(path, number)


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
