"""gfx9 does not interlock some results. Enough other instructions, or an `s_nop`, must come between."""

import re
from collections.abc import Callable, Iterator

from amdgl.codegen.errata.flow import Flow, immediate, register_set
from amdgl.codegen.job import Code, Patch
from amdgl.machine import Instruction, Register

_PASSES = (
    # The first pattern that matches gives an MFMA's passes, on the chip where it takes most.
    (re.compile(r"_f64_16x16|32x32x2_?f32"), 16),
    (re.compile(r"32x32x64_f8f6f4(?!.*cbsz:[234] blgp:[234])"), 16),
    (re.compile(r"32x32|16x16x4_?f32|_f8f6f4"), 8),
    (re.compile(r"16x16|_f64_"), 4),
    (re.compile(r""), 2),
)
_LONGEST_NOP = 8
_LONGEST_WAIT = 20

Conflict = Callable[[Instruction], bool]


def _passes(mfma: Instruction) -> int:
    return next(passes for pattern, passes in _PASSES if pattern.search(mfma.text))


class _Padding:
    """The wait states that are missing before each instruction."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.missing: dict[int, int] = {}

    def separate(self, origin: int, states: int, conflicts: Conflict) -> None:
        """Keep `states` wait states between `origin` and each later instruction that conflicts."""

        def step(index: int, elapsed: int) -> int | None:
            instruction = self.flow.instructions[index]
            elapsed += self.missing.get(index, 0)
            if elapsed < states and conflicts(instruction):
                self.missing[index] = self.missing.get(index, 0) + states - elapsed
                return None
            elapsed += 1 + (immediate(instruction) if instruction.mnemonic == "s_nop" else 0)
            return elapsed if elapsed < states else None

        self.flow.walk(origin, step)

    def patches(self) -> Iterator[Patch]:
        for index, states in self.missing.items():
            counts = [min(left, _LONGEST_NOP) - 1 for left in range(states, 0, -_LONGEST_NOP)]
            yield Patch(index, tuple(Code(f"s_nop {count}", (0xBF800000 | count,)) for count in counts))


def _is_mfma(instruction: Instruction) -> bool:
    return instruction.mnemonic.startswith("v_mfma")


def _kind(mfma: Instruction) -> tuple[object, ...]:
    """Each pair of formats of a mixed instruction counts as an instruction of its own."""
    if mfma.mnemonic.endswith("f8f6f4"):
        return mfma.mnemonic, mfma.modifiers.get("cbsz"), mfma.modifiers.get("blgp")
    return (mfma.mnemonic,)


def _shares_accumulator(first: Instruction) -> Conflict:
    def conflicts(later: Instruction) -> bool:
        return _is_mfma(later) and _kind(later) != _kind(first) and later.operands[3] == first.operands[0]

    return conflicts


def scan_mixed_mfmas(flow: Flow) -> Iterator[Patch]:
    """An accumulator is forwarded only to another MFMA of the same kind."""
    mfmas = {index: flow.instructions[index] for index in flow.find("v_mfma")}
    padding = _Padding(flow)
    if len(set(map(_kind, mfmas.values()))) > 1:
        for origin, mfma in mfmas.items():
            padding.separate(origin, _passes(mfma) + 2, _shares_accumulator(mfma))
    return padding.patches()


def _touches_result(first: Instruction) -> Conflict:
    result = register_set(first.operands[0])

    def conflicts(later: Instruction) -> bool:
        operands = later.operands[1:3] if _is_mfma(later) else later.operands
        return any(register_set(operand) & result for operand in operands)

    return conflicts


def scan_longest_mfmas(flow: Flow) -> Iterator[Patch]:
    padding = _Padding(flow)
    for origin in flow.find("v_mfma_f32_32x32x64", "v_mfma_scale_f32_32x32x64"):
        if _passes(flow.instructions[origin]) == 16:
            padding.separate(origin, _LONGEST_WAIT, _touches_result(flow.instructions[origin]))
    return padding.patches()


def _overwrites_data(store: Instruction) -> Conflict:
    def conflicts(later: Instruction) -> bool:
        written = later.operands[: 2 if "swap" in later.mnemonic else 1]
        data = register_set(store.operands[0])
        return later.mnemonic.startswith("v_") and any(register_set(each) & data for each in written)

    return conflicts


def scan_wide_stores(flow: Flow) -> Iterator[Patch]:
    padding = _Padding(flow)
    for origin in flow.find("buffer_store_dwordx3", "buffer_store_dwordx4"):
        if isinstance(flow.instructions[origin].operands[3], Register):
            padding.separate(origin, 1, _overwrites_data(flow.instructions[origin]))
    return padding.patches()
