"""gfx1250 runs vector instructions beside a WMMA or a transcendental, and does not check their registers.

Until enough other vector instructions have issued, none may touch the result or overwrite an input. Scalar
and memory instructions do not count. The remedy is a `v_nop` for each missing slot.
"""

import re
from collections.abc import Iterator

from amdgl.codegen.errata.flow import DESTINATION, Flow
from amdgl.codegen.job import Code, Patch
from amdgl.machine import Instruction

V_NOP = Code("v_nop", (0x7E000000,))

_MATRIX = ("v_wmma", "v_swmmac")
_WMMA_SLOTS = (
    # The first pattern that matches gives the slots before a vector instruction. Another WMMA needs one more.
    (re.compile(r"_16x16x4_f32"), 0),
    (re.compile(r"_iu[48]"), 8),
    (re.compile(r"_16x16x64_[fb][pf]8|a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4"), 1),
    (re.compile(r""), 4),
)
_TRANSCENDENTALS = tuple(f"v_{name}_" for name in ("exp", "log", "rcp", "rsq", "sqrt", "sin", "cos", "tanh"))


def _is_vector(instruction: Instruction) -> bool:
    return instruction.mnemonic.startswith("v_")


def scan_wmma(flow: Flow) -> Iterator[Patch]:
    padding: dict[int, int] = {}
    for origin in flow.find(*_MATRIX):
        text = flow.instructions[origin].text
        if slots := next(slots for pattern, slots in _WMMA_SLOTS if pattern.search(text)):
            _pad_after_wmma(flow, origin, slots, padding)
    for index, count in padding.items():
        yield Patch(index, before=(V_NOP,) * count)


def _matrix_operands(flow: Flow, index: int) -> tuple[int, int]:
    """The registers of D, and those of A and B."""
    sets = dict(flow.operand_sets(index))
    return sets[DESTINATION], sets[0] | sets[1]


def _pad_after_wmma(flow: Flow, origin: int, slots: int, padding: dict[int, int]) -> None:
    result, factors = _matrix_operands(flow, origin)

    def step(index: int, elapsed: int) -> int | None:
        instruction = flow.instructions[index]
        if not _is_vector(instruction):
            # LLVM 24 gives a slot to a TDM instruction, though not to any other copy.
            return elapsed + instruction.mnemonic.startswith("tensor_")
        elapsed += padding.get(index, 0)
        if instruction.mnemonic.startswith(_MATRIX):
            needed = slots + 1 if _matrix_operands(flow, index)[1] & result else 0
        else:
            written, read = flow.accesses(index)
            needed = slots if written & (result | factors) or read & result else 0
        if needed > elapsed:
            padding[index] = padding.get(index, 0) + needed - elapsed
            elapsed = needed
        return elapsed + 1 if elapsed < slots else None

    flow.walk(origin, step)


def scan_transcendentals(flow: Flow) -> Iterator[Patch]:
    faults = set()
    for origin in flow.find(*_TRANSCENDENTALS):
        if "f64" in flow.instructions[origin].mnemonic:
            continue
        result, source = flow.accesses(origin)
        for index in flow.unguarded(
            origin, _is_vector, lambda later: later.mnemonic.startswith(_TRANSCENDENTALS)
        ):
            written, read = flow.accesses(index)
            if read & result or written & source:
                faults.add(index)
    for index in sorted(faults):
        yield Patch(index, before=(V_NOP,))
