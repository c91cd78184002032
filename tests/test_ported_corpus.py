"""The Triton-language cases on the targets for which the corpus stores no IR."""

import pytest
from archs import THOROUGH_ARCHS
from cases import Case, assembly_figure, assert_right, needs_triton, ported

import amdgl

CASES = [case for arch in THOROUGH_ARCHS for case in ported(arch)]
SAMPLE = ("tl_matmul_mx", "user_stream_k")


def assert_right_and_clean(case, kernel):
    assert_right(case, kernel)
    assert amdgl.check(kernel) == []


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=() if case.name in SAMPLE else pytest.mark.thorough) for case in CASES],
    ids=str,
)
def test_right_from_ttir(case):
    assert_right_and_clean(case, amdgl.compile(case.ttir, **case.ttir_options))


@needs_triton
@pytest.mark.thorough
@pytest.mark.parametrize("case", CASES, ids=str)
def test_right_from_tritons_ttgir(case):
    assert_right_and_clean(case, amdgl.compile(case.ttgir))


@needs_triton
@pytest.mark.thorough
def test_operands_that_are_cast_in_software_do_not_spill():
    assembly = amdgl.compile(Case("tl_matmul_mx", "gfx1100").ttgir).asm["amdgcn"]
    assert assembly_figure(assembly, "vgpr_spill_count") == 0
