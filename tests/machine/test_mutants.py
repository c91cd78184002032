"""Deletes one wait or one `nop` from compiled code, and expects the static check to notice.

A wait is needed if the simulator fails without it. The simulator has no pipeline, so a `nop` is needed if
LLVM put it there, save where LLVM is known to pad more than the hardware asks.
"""

import random
import re
from collections import Counter

import pytest
from cases import ALL_CASES, Case, assert_right, needs_triton, ported

import amdgl

SAMPLE = [Case("tl_softmax", "gfx950"), Case("tl_softmax"), Case("tl_matmul_f16", "gfx942")]
SOUND = [case for case in ALL_CASES if case.spec.GROUP not in ("hazard", "trap")]
MUTANTS_A_KERNEL = 6
ALU_WAIT = "s_wait_alu|s_waitcnt_depctr"

LOOSE_PADDING = (
    # LLVM takes a packed instruction's `op_sel_hi` for a selection of its result.
    r"(v_pk_|v_fma_mix).*\n\ts_nop 0\n\tv_",
    # It spaces DPP from any instruction that writes a source, and counts the old result as one.
    r".*\n\ts_nop [01]\n\tv_\w+_dpp",
    # It takes the spill of half a pair of scalar registers for a write to the pair.
    r".*\n\ts_nop [01]\n\tv_writelane",
    # It cannot see that an `asm` is empty.
    r";;#ASMEND\n\ts_nop",
)


def mutants(assembly, pattern):
    """Some of the matching instructions, each with its neighbours, and with the code that lacks it."""
    assert amdgl.check(assembly) == []
    lines = assembly.split("\n")
    places = [place for place, line in enumerate(lines) if re.match(r"\t([a-z]|;;#ASMEND)", line)]
    chosen = [number for number, place in enumerate(places) if re.match(pattern, lines[place].strip())]
    for number in random.Random(0).sample(chosen, min(len(chosen), MUTANTS_A_KERNEL)):
        place = places[number]
        context = "\n".join(lines[each] for each in places[max(number - 1, 0) : number + 2]).strip()
        yield lines[place].strip(), context, "\n".join(lines[:place] + lines[place + 1 :])


def fails_in_the_simulator(case, kernel, assembly):
    try:
        assert_right(case, amdgl.Kernel(kernel.metadata, {"amdgcn": assembly}))
    except (AssertionError, amdgl.HazardError, amdgl.SimulationError):
        return True
    return False


def awaits_copies(wait, assembly):
    """Which copy a wait must cover can depend on the inputs, so the check misses some such deletions."""
    return re.search("asynccnt|tensorcnt", wait) or (
        "vmcnt" in wait and re.search(r"load.*[_ ]lds", assembly)
    )


def delete_waits(case, pattern="s_wait"):
    kernel, outcomes = amdgl.compile(case.ttgir), Counter()
    assembly = kernel.asm["amdgcn"]
    for wait, context, mutant in mutants(assembly, pattern):
        is_caught, is_needed = bool(amdgl.check(mutant)), fails_in_the_simulator(case, kernel, mutant)
        is_for_copies = bool(awaits_copies(wait, assembly))
        assert is_caught or not is_needed or is_for_copies, context
        outcomes["copy wait" if is_for_copies else "wait", "needed" * is_needed, "caught" * is_caught] += 1
    return outcomes


def delete_nops(case, code_generator):
    outcomes = Counter()
    assembly = amdgl.compile(case.ttgir, code_generator=code_generator).asm["amdgcn"]
    for nop, context, mutant in mutants(assembly, "[sv]_nop"):
        is_caught = bool(amdgl.check(mutant))
        assert is_caught or any(re.match(pattern, context) for pattern in LOOSE_PADDING), context
        outcomes[nop.split()[0], "caught" * is_caught] += 1
    return outcomes


def test_a_sample_of_deleted_waits_is_caught():
    assert sum(map(delete_waits, SAMPLE), Counter())["wait", "needed", "caught"] >= 6


def test_a_sample_of_deleted_nops_is_caught():
    outcomes = sum((delete_nops(case, "llvmlite") for case in SAMPLE), Counter())
    assert outcomes["s_nop", "caught"] >= 6 and outcomes["v_nop", "caught"] >= 1


@pytest.mark.thorough
def test_deleted_waits_are_caught_throughout_the_corpus():
    outcomes = sum(map(delete_waits, SOUND), Counter())
    print(outcomes)
    assert outcomes["wait", "needed", "caught"] > len(SOUND)
    assert outcomes["copy wait", "needed", "caught"] > 3 * outcomes["copy wait", "needed", ""]


@needs_triton
@pytest.mark.thorough
def test_deleted_nops_are_caught_throughout_the_corpus():
    """LLVM 22 gives some WMMAs more room than later ones do, so the code is that of Triton's LLVM."""
    outcomes = sum((delete_nops(case, "triton") for case in SOUND), Counter())
    print(outcomes)
    assert outcomes["s_nop", "caught"] > 50 and outcomes["v_nop", "caught"] > 50


@needs_triton
@pytest.mark.thorough
@pytest.mark.parametrize("arch", ["gfx1100", "gfx1201"])
def test_deleted_waits_and_nops_are_caught_on_rdna(arch):
    """Waits for the ALU are judged as `nop`s are."""
    cases, outcomes = ported(arch, ("triton",))[7::5], Counter()
    for case in cases:
        outcomes += delete_waits(case, f"(?!{ALU_WAIT})s_wait")
        assembly = amdgl.compile(case.ttgir).asm["amdgcn"]
        for _, _, mutant in mutants(assembly, f"{ALU_WAIT}|[sv]_nop"):
            outcomes["ALU", "caught" * bool(amdgl.check(mutant))] += 1
    print(outcomes)
    assert outcomes["wait", "needed", "caught"] > len(cases)
    assert outcomes["ALU", "caught"] > 10 * outcomes["ALU", ""]
