"""Damaged IR compiles or is refused; it never makes amdgl or LLVM fail."""

import mutants
import pytest

import amdgl
from amdgl.diagnostics import InternalError


def test_every_mutant_compiles_or_is_refused():
    outcomes = mutants.sweep(range(300))
    assert sorted(outcomes) == ["compiled", "refused"]


@pytest.mark.parametrize("fault", [InternalError("a traceback"), amdgl.CompileError("LLVM failed: an abort")])
def test_a_fault_of_the_compilers_is_no_refusal(fault, monkeypatch):
    def compile(*arguments):
        raise fault

    monkeypatch.setattr(amdgl, "compile", compile)
    assert mutants.sweep([0]) == {"failed": 1}
