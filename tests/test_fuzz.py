"""The differential fuzzer finds nothing, and finds the known faults when their remedies are off."""

from contextlib import nullcontext
from functools import partial

import fuzz
import pytest

import amdgl
from amdgl.codegen import generate

SEEDS = [*range(24), *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(24, 300))]
KNOWN_FAULT = (285, "triton")
"""LLVM 24 drops a masked load, as docs/codegen.md says. A remedy must take this out."""


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fuzzed_program_runs_as_it_is_interpreted(seed):
    program, generator = fuzz.program_for(seed), fuzz.code_generator_for(seed)
    print(program.writer)  # Shown if the program fails.
    with pytest.raises(fuzz.WrongResult) if (seed, generator) == KNOWN_FAULT else nullcontext():
        fuzz.check(program, code_generator=generator)


def check_each(seeds, **options):
    for seed in seeds:
        fuzz.check(fuzz.program_for(seed), code_generator="llvmlite", **options)


@pytest.mark.parametrize(
    ("erratum", "seeds"), [("narrow-division", range(80, 85)), ("mul24-add64", range(3705, 3710))]
)
def test_the_fuzzer_finds_a_24_bit_fault_of_llvm(erratum, seeds, monkeypatch):
    check_each(seeds)
    monkeypatch.setattr("amdgl.compiler.generate", partial(generate, ignored_errata=(erratum,)))
    with pytest.raises(fuzz.WrongResult):
        check_each(seeds)


def test_the_fuzzer_finds_races_in_place():
    with pytest.raises(amdgl.HazardError, match="race"):
        check_each(range(24), pipeline=amdgl.Pipeline().without("amdgl-order-global-memory"))
