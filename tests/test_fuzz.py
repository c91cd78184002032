"""The differential fuzzer finds nothing, and finds the known faults when their remedies are off."""

from functools import partial
from itertools import product

import fuzz
import pytest
from archs import THOROUGH_ARCHS
from cases import needs_triton

import amdgl
from amdgl.codegen import generate

_THOROUGH = [*product([None], range(24, 210)), *product(THOROUGH_ARCHS, range(210, 240))]
SEEDS = [
    *product([None], range(24)),
    *(pytest.param(*each, marks=pytest.mark.thorough) for each in _THOROUGH),
]


@pytest.mark.parametrize(("arch", "seed"), SEEDS)
def test_a_fuzzed_program_runs_as_it_is_interpreted(arch, seed):
    program, generator = fuzz.program_for(seed, arch), fuzz.code_generator_for(seed)
    print(program.writer)  # Shown if the program fails.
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


@needs_triton
@pytest.mark.parametrize("seed", [285, 873])
def test_a_masked_load_of_a_scalar_f16_survives_tritons_llvm(seed, monkeypatch):
    fuzz.check(fuzz.program_for(seed), code_generator="triton")
    monkeypatch.setattr("amdgl.compiler.generate", partial(generate, ignored_errata=("half-registers",)))
    with pytest.raises(fuzz.WrongResult):
        fuzz.check(fuzz.program_for(seed), code_generator="triton")


@needs_triton
def test_a_scalar_load_keeps_its_address_while_it_may_be_replayed(monkeypatch):
    fuzz.check(fuzz.program_for(2991), code_generator="triton")
    monkeypatch.setattr("amdgl.compiler.generate", partial(generate, ignored_errata=("scalar-replay-wait",)))
    with pytest.raises(AssertionError, match="scalar-replay-wait"):
        fuzz.check(fuzz.program_for(2991), code_generator="triton")


@pytest.mark.parametrize("generator", ["llvmlite", pytest.param("triton", marks=needs_triton)])
def test_a_product_of_64_bits_is_reduced_without_dpp_operands(generator):
    fuzz.check(fuzz.program_for(20068, "gfx1201"), code_generator=generator)


def test_the_fuzzer_finds_races_in_place():
    with pytest.raises(amdgl.HazardError, match="race"):
        check_each(range(24), pipeline=amdgl.Pipeline().without("amdgl-order-global-memory"))
