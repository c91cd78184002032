"""Every corpus case, from Triton's TTGIR to machine code that runs and matches its reference."""

from functools import cache

import pytest
from cases import (
    ALL_CASES,
    SHARED,
    assembly_figure,
    assert_right,
    group,
    instruction_names,
    needs_program,
    needs_shared,
    needs_triton,
    run_referee,
)

import amdgl

SOUND = [case for case in ALL_CASES if case.spec.GROUP != "hazard"]
COPIES_FIRST = [
    pytest.param(case, marks=[pytest.mark.thorough] * (case.spec.GROUP not in ("async", "trap")))
    for case in SOUND
]
"""The sound cases, of which only those about async copies run without `--thorough`."""


@cache
def compiled(case, code_generator):
    """None if the case may be refused, and is."""
    try:
        return amdgl.compile(case.ttgir, code_generator=code_generator)
    except amdgl.CompileError as refusal:
        if not case.get("MAY_REFUSE") or refusal.__cause__ or refusal.location.file != "kernel.py":
            raise
        return None


def matrix_instructions(assembly):
    return sum(name.startswith(("v_wmma", "v_mfma")) for name in instruction_names(assembly))


def assert_as_lean_as_triton(case, kernel):
    assembly, figures = kernel.asm["amdgcn"], case.triton_figures
    assert kernel.metadata.shared <= figures["shared"]
    assert figures["vgpr_spills"] or not assembly_figure(assembly, "vgpr_spill_count")
    if (theirs := SHARED / "corpus" / case.name / f"{case.arch}.triton.s").exists():
        assert matrix_instructions(assembly) <= matrix_instructions(theirs.read_text())


@pytest.mark.parametrize("case", SOUND, ids=str)
def test_right_in_the_simulator(case):
    if kernel := compiled(case, "llvmlite"):
        assert_right(case, kernel)
        assert amdgl.check(kernel) == []
        if case.spec.GROUP != "trap":
            assert_as_lean_as_triton(case, kernel)


@pytest.mark.parametrize("case", group("hazard"), ids=str)
def test_hazard_is_reported_at_its_line(case):
    with pytest.raises(amdgl.HazardError) as raised:
        assert_right(case, compiled(case, "llvmlite"))
    assert raised.value.kind == case.spec.HAZARD
    assert f"kernel.py:{case.faulty_line}:" in str(raised.value)


@needs_shared
@needs_program("llvm-objdump-22")
@pytest.mark.parametrize(
    "code_generator", ["llvmlite", pytest.param("triton", marks=[needs_triton, pytest.mark.thorough])]
)
@pytest.mark.parametrize("case", COPIES_FIRST, ids=str)
def test_right_in_the_referee(case, code_generator, tmp_path):
    if kernel := compiled(case, code_generator):
        verdict = run_referee(case, kernel, tmp_path)
        assert verdict.returncode == 0, verdict.stdout + verdict.stderr


@needs_triton
@pytest.mark.parametrize("case", COPIES_FIRST, ids=str)
def test_right_with_tritons_code_generator(case):
    if kernel := compiled(case, "triton"):
        assert_right(case, kernel)
        assert amdgl.check(kernel) == []
