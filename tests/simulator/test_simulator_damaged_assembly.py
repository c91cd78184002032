"""Damaged assembly gives a result or one of amdgl's errors. A crash would take the test's process with it.

`--trials` and `--first-seed` choose the seeds, each of which damages each kernel once.
"""

import random
import re
from contextlib import suppress
from functools import cache

import pytest
from cases import Case, launch_arguments

import amdgl

KERNELS = [
    Case("tl_vector_add", "gfx942"),
    Case("async_mbarrier_ring"),
    Case("tdm_gemm"),
    Case("noinline_row_checksums"),
    Case("atomics_group_by"),
    Case("cdna_gemm_f16", "gfx950"),
]
NUMBERS = [0, 1, -1, 3, 15, 63, 105, 127, 255, 256, 1023, 65535, 2**31 - 1, -(2**31), 2**32, 2**64, 10**30]
NUMBER = re.compile(r"0x[0-9a-f]+|\d+")
WORD = re.compile(r"[^\s,]+")


@cache
def compiled(case):
    """Without debug information, so that the damage hits what counts."""
    kernel = amdgl.compile(case.ttgir)
    text = re.sub(r"(?s)\t\.section\t\.debug.*?(?=\t\.amdgpu_metadata)", "", kernel.asm["amdgcn"])
    lines = [line for line in text.splitlines() if not re.match(r"\s*(;|\.loc|\.Ltmp|\.cfi|$)", line)]
    return kernel.metadata, lines


def replace_one(pattern, line, new, rng):
    if not (matches := list(pattern.finditer(line))):
        return line
    start, end = rng.choice(matches).span()
    return f"{line[:start]}{new}{line[end:]}"


def damaged(lines, rng):
    lines = list(lines)
    for _ in range(rng.randint(1, 3)):
        index, other = rng.randrange(len(lines)), rng.choice(lines)
        line = lines[index]
        lines[index] = rng.choice(
            [
                "",
                other,
                f"{other}\n{line}",
                line[: rng.randrange(len(line) + 1)],
                replace_one(NUMBER, line, rng.choice(NUMBERS), rng),
                replace_one(NUMBER, line, rng.choice(NUMBERS), rng),
                replace_one(NUMBER, line, rng.randrange(64), rng),
                replace_one(WORD, line, rng.choice(WORD.findall(other) or ["v0"]), rng),
            ]
        )
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("case", KERNELS, ids=str)
def test_damage_gives_a_result_or_an_error(case, request):
    metadata, lines = compiled(case)
    first = request.config.getoption("first_seed")
    for seed in range(first, first + request.config.getoption("trials")):
        rng = random.Random(seed)
        ignore = rng.choice([(), ("race", "uninitialized"), ("race", "uninitialized", "out-of-bounds")])
        print("seed", seed)
        with suppress(amdgl.AmdglError):
            kernel = amdgl.load_kernel(damaged(lines, rng), metadata=metadata)
            amdgl.simulate(
                kernel, case.spec.GRID, *launch_arguments(case.arguments()), ignore=ignore, limit=50_000
            )
