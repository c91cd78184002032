"""The differential fuzzer: runs random programs in the interpreter, and compiled in the simulator.

python tests/support/fuzz.py FIRST COUNT
"""

import argparse
import sys
from importlib.util import find_spec

import numpy as np
from archs import DEFAULT_ARCHS
from fuzzing.program import Program

import amdgl
from amdgl.targets import TARGETS

CODE_GENERATORS = ("llvmlite", "triton" if find_spec("triton") else "llvmlite")


class WrongResult(AssertionError):
    pass


def program_for(seed, arch=None):
    return Program(np.random.default_rng(seed), arch or DEFAULT_ARCHS[seed % len(DEFAULT_ARCHS)])


def code_generator_for(seed):
    return CODE_GENERATORS[seed // len(DEFAULT_ARCHS) % len(CODE_GENERATORS)]


def assert_same_bits(place, got, wanted):
    """One NaN is as good as another."""
    as_bits = f"u{got.itemsize}"
    differs = (got.view(as_bits) != wanted.view(as_bits)) & ~(np.isnan(got) & np.isnan(wanted))
    if differs.any():
        first = differs.argmax()
        example = f"[{first}] is {got[first]}, not {wanted[first]}"
        raise WrongResult(f"argument {place} differs in {differs.sum()} elements: {example}")


def check(program, **options):
    """Raise if the code's result is not the interpreter's, or the simulator or the static check objects."""
    wanted, got = program.copied_arguments(), program.copied_arguments()
    with program.writer.source() as source:
        amdgl.interpret(source, 1, *wanted, strict=True, **program.writer.options)
        kernel = amdgl.compile(source, enable_fp_fusion=False, **program.writer.options, **options)
    amdgl.simulate(kernel, 1, *got)
    for place, argument in enumerate(got):
        if isinstance(argument, np.ndarray):
            assert_same_bits(place, argument, wanted[place])
    findings = amdgl.check(kernel)
    assert not findings, "\n".join(map(str, findings))


def main():
    parser = argparse.ArgumentParser(description="Run random programs, and print those that fail.")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds to run")
    parser.add_argument("--arch", choices=TARGETS, help=f"by default, seeds take turns at {DEFAULT_ARCHS}")
    parser.add_argument("--code-generator", help="by default, seeds take turns at llvmlite and triton")
    arguments = parser.parse_args()
    passed = failed = 0
    try:
        for seed in range(arguments.first, arguments.first + arguments.count):
            program = program_for(seed, arguments.arch)
            generator = arguments.code_generator or code_generator_for(seed)
            try:
                check(program, code_generator=generator)
                passed += 1
            except Exception as failure:
                failed += 1
                print(f"seed {seed}, {generator}: {type(failure).__name__}: {failure}")
                print(program.writer.options, program.writer, sep="\n", flush=True)
    finally:
        print(f"{passed} programs passed, and {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
