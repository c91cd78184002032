"""The kernels of `benchmarks/loop_cycles.py`, and how it counts their steps."""

import sys
from dataclasses import replace

import pytest
from cases import ROOT

pytest.importorskip("triton", reason="needs triton==3.9.0")
sys.path.append(str(ROOT / "benchmarks"))

from loop_figures import checked_run, compile_build, measure, triton_output
from peer import CACHE
from production import BUILDS
from production.gemm import launch_gemm

import amdgl
from amdgl.dialects import scf
from amdgl.dialects.attributes import to_attribute
from amdgl.dialects.queries import ops_in

pytestmark = pytest.mark.thorough

SMALL_GEMM = replace(BUILDS[0], name="gemm 64x64x32", constants={"BM": 64, "BN": 64, "BK": 32})


def one_for_each_kernel():
    """Its targets take turns, and the benchmark has the rest."""
    names = dict.fromkeys(build.name for build in BUILDS)
    groups = ([build for build in BUILDS if build.name == name] for name in names)
    return [group[turn % len(group)] for turn, group in enumerate(groups)]


@pytest.mark.parametrize("build", one_for_each_kernel(), ids=str)
def test_a_kernel_is_right_and_clean(build):
    path = "ttgir" if build.function.is_gluon() else "ttir"
    assert checked_run(build, compile_build(build, path, CACHE), is_ours=True).loops


def test_a_wrong_result_fails():
    def launch_off_by_one(*arguments, **constants):
        launch = launch_gemm(*arguments, **constants)
        launch.expected[2][-1, -1] += 1
        return launch

    with pytest.raises(AssertionError, match="Mismatched elements: 1 "):
        kernel = compile_build(SMALL_GEMM, "ttir", CACHE)
        checked_run(replace(SMALL_GEMM, launcher=launch_off_by_one), kernel, is_ours=True)


@pytest.mark.parametrize(("stages", "unrolling"), [(1, 1), (3, 1), (1, 3), (2, 4)])
def test_a_step_is_the_same_work_however_the_loop_is_cut(stages, unrolling):
    module = amdgl.parse(triton_output(SMALL_GEMM, CACHE).text("ttir"))
    (loop,) = ops_in(module, scf.ForOp)
    loop.attributes["tt.loop_unroll_factor"] = to_attribute(unrolling)
    figures = measure(SMALL_GEMM, amdgl.compile(module, arch="gfx942", num_stages=stages), is_ours=True)
    products_a_cycle = 1024  # of the f16 matrix units of a compute unit
    assert figures.matrix_cycles == pytest.approx(64 * 64 * 32 / products_a_cycle)
