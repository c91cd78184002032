"""Weakens the synchronization of right kernels, one instruction at a time.

That the simulator reports each mutant shows both that its check can fail and that no wait or barrier is
stronger than it must be.
"""

import re

import pytest
from cases import Case, assert_right, group

import amdgl
from amdgl.machine import read_assembly
from amdgl.runtime.kernel import Kernel

LAST_STORES = "only stores are in flight, whose sources are not touched again, and s_endpgm lets them finish"
ALREADY_AWAITED = "the wait before it had to be for 0, since on some path no younger copy goes the same way"
RETIRED_EARLY = (
    "vmcnt retires in order, so LLVM's wait for a younger load into a register retires the copy "
    "before the previous barrier; the barrier pass cannot count on where LLVM puts that wait"
)

HARMLESS = {
    "async_cache_modifiers": {"last wait": LAST_STORES},
    "async_conditional_commit": {"wait 2": ALREADY_AWAITED, "last wait": LAST_STORES},
    "async_crop_3d": {"last wait": LAST_STORES},
    "async_masked_stream": {"last wait": LAST_STORES},
    "async_other_fill": {"last wait": LAST_STORES},
    "async_ragged_copy": {"last wait": LAST_STORES},
    "async_replicated": {"last wait": LAST_STORES},
    "async_roundtrip": {"last wait": LAST_STORES},
    "async_store_bytes": {"last wait": LAST_STORES},
    "async_store_mask_widths": {"last wait": LAST_STORES},
    "async_store_swizzle_widths": {"last wait": LAST_STORES},
    "async_swap_quadrants": {"last wait": LAST_STORES},
    "async_transpose": {"last wait": LAST_STORES},
    "async_triple_buffer": {"last wait": LAST_STORES},
    "async_zero_trip": {"last wait": ALREADY_AWAITED},
    "cdna_loads_between_groups": dict.fromkeys(["barrier 6", "barrier 7", "barrier 8"], RETIRED_EARLY),
}
"""The mutants that are still right, and why. Waits and barriers are numbered in the order of the source."""


def mutants(assembly):
    """Each mutant's name, and its changed lines by their numbers."""
    instructions = read_assembly(assembly).instructions

    def in_source_order(pattern):
        found = [each for each in instructions if re.fullmatch(pattern, each.mnemonic)]
        return sorted(found, key=lambda each: (each.call_site or each.location).line)

    waits = in_source_order("s_wait_asynccnt")
    for number, wait in enumerate(waits, 1):
        raised = f"{wait.mnemonic} {int(wait.text.split()[1], 0) + 1}"
        yield "last wait" if wait is waits[-1] else f"wait {number}", {wait.line: raised}
    halves = zip(in_source_order("s_barrier(_signal)?"), in_source_order("s_barrier(_wait)?"), strict=True)
    for number, (signal, wait) in enumerate(halves, 1):
        yield f"barrier {number}", {signal.line: "", wait.line: ""}


@pytest.mark.parametrize("case", [*group("async"), Case("cdna_loads_between_groups", "gfx950")], ids=str)
def test_each_mutant_is_reported_or_known_to_be_harmless(case):
    kernel = amdgl.compile(case.ttgir, noalias=True)
    assembly, reports = kernel.asm["amdgcn"], {}
    assert_right(case, kernel)
    for name, changes in mutants(assembly):
        lines = (changes.get(number, line) for number, line in enumerate(assembly.splitlines(), 1))
        try:
            assert_right(case, Kernel(kernel.metadata, {"amdgcn": "\n".join(lines)}))
            reports[name] = None
        except amdgl.HazardError as report:
            reports[name] = report.kind

    assert "race" in reports.values()
    assert {name for name, kind in reports.items() if kind is None} == set(HARMLESS.get(case.name, ()))
