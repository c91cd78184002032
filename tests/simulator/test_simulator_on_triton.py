"""Calibration: the simulator's model is trusted because Triton's own code gives the references on it."""

import pytest
from cases import ALL_CASES, Case, assert_right, needs_objdump, needs_triton, ported
from peer import triton_build

import amdgl

pytestmark = [needs_triton, pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")]


def by_cost(case):
    """The Triton-language kernels are many and slow to compile."""
    return pytest.param(case, marks=[pytest.mark.thorough] * (case.spec.GROUP == "triton"), id=str(case))


@pytest.mark.parametrize("case", [by_cost(case) for case in ALL_CASES])
def test_tritons_assembly(case):
    kernel = triton_build(case).kernel()
    if case.spec.GROUP == "trap":
        with pytest.raises((amdgl.HazardError, AssertionError)):
            assert_right(case, kernel)
    elif case.get("HAZARD") or case.get("TRITON_RACES"):
        with pytest.raises(amdgl.HazardError) as caught:
            assert_right(case, kernel)
        assert caught.value.kind == case.get("HAZARD", "race")
        if case.get("HAZARD"):
            lines = (case.folder / "kernel.py").read_text().splitlines()
            assert lines[caught.value.location.line - 1].endswith("# fault")
    else:
        assert_right(case, kernel)


@pytest.mark.thorough
@pytest.mark.parametrize("case", [*ported("gfx1201"), *ported("gfx1100"), *ported("gfx90a")], ids=str)
def test_tritons_assembly_for_other_targets(case):
    kernel = triton_build(case).kernel()
    if case.get("TRITON_MISCOMPILES"):
        with pytest.raises(AssertionError, match="Mismatched elements"):
            assert_right(case, kernel)
    elif case.arch in case.get("TRITON_RACES_ON", ()):
        with pytest.raises(amdgl.HazardError, match="race"):
            assert_right(case, kernel)
        assert_right(case, kernel, ignore="race")
    else:
        assert_right(case, kernel)


@needs_objdump
@pytest.mark.parametrize(
    "case",
    [
        Case("adv_mxfp8_gemm"),
        Case("adv_ws_copy"),
        Case("tdm_host_descriptors"),
        Case("cdna_mfma_scaled", "gfx950"),
        pytest.param(Case("tl_gelu_libdevice", "gfx1201"), marks=pytest.mark.thorough),
        pytest.param(Case("tl_matmul_split_k", "gfx90a"), marks=pytest.mark.thorough),
        pytest.param(Case("tl_matmul_large", "gfx1100"), marks=pytest.mark.thorough),
    ],
    ids=str,
)
def test_tritons_code_object(case):
    assert_right(case, triton_build(case).kernel("hsaco"), order="random")
