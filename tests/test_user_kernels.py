"""Kernels of the kinds that users write, from Triton's TTGIR and from TTIR, against NumPy."""

import pytest
from archs import DEFAULT_ARCHS
from cases import USER_CASES, Case, assert_right, needs_triton
from peer import triton_build

import amdgl

PORTABLE = [case for case in USER_CASES if case.ttir.exists()]
"""Their TTIR suits every target."""
ELSEWHERE = [Case(case.name, arch) for case in PORTABLE for arch in DEFAULT_ARCHS if arch != case.arch]


@pytest.mark.parametrize("case", USER_CASES, ids=str)
def test_right_from_ttgir(case):
    assert_right(case, amdgl.compile(case.ttgir))


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=() if case in ELSEWHERE[::4] else pytest.mark.thorough)
        for case in ELSEWHERE + PORTABLE
    ],
    ids=str,
)
def test_right_from_ttir(case):
    (ttir,) = case.folder.glob("*.ttir")
    options = {name: value for name, value in case.spec.OPTIONS.items() if name.startswith("num_")}
    assert_right(case, amdgl.compile(ttir, case.arch, **options))


@needs_triton
@pytest.mark.thorough
@pytest.mark.parametrize("case", ELSEWHERE, ids=str)
def test_right_from_tritons_ttgir_for_other_targets(case):
    assert_right(case, amdgl.compile(triton_build(case).path("ttgir")))
