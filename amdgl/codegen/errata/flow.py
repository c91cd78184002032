"""Control flow and register use of machine code, as far as the scans need them.

A set of vector registers is an integer with one bit a register. LLVM restores the VGPR high bits to zero at
the end of each block, so reading the code in order finds the bits that are in force at each instruction.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from amdgl.machine import Call, Constant, Instruction, Program, Register, Symbol

DESTINATION = 3
"""The fields of `s_set_vgpr_msb` are the three sources, then the destination, with two bits each."""

_ENDS = ("s_endpgm", "s_set_pc", "s_setpc", "s_add_pc")
_HAS_CARRY_OUT = re.compile(r"_co_|v_div_scale|v_mad_[iu]64")
_FIRST_ACCUMULATOR = 1024


def writes_mode(instruction: Instruction) -> bool:
    if instruction.mnemonic != "s_setreg_imm32_b32":
        return False
    register = instruction.operands[0]
    return isinstance(register, Call) and register.arguments[0] in ("HW_REG_WAVE_MODE", "HW_REG_MODE")


def immediate(instruction: Instruction) -> int:
    last = instruction.operands[-1]
    return int(last.value) if isinstance(last, Constant) else 0


def register_set(operand: object, high_bits: int = 0) -> int:
    if not isinstance(operand, Register) or operand.file not in ("v", "a"):
        return 0
    first = operand.index + 256 * high_bits + (_FIRST_ACCUMULATOR if operand.file == "a" else 0)
    return ((1 << operand.count) - 1) << first


def fields_of(half: Instruction) -> list[tuple[int, object]]:
    """The high-bits field that applies to each operand of a vector ALU instruction."""
    operands = list(half.operands)
    if _HAS_CARRY_OUT.search(half.mnemonic):
        del operands[1]
    fields = (0, 1, 2) if half.mnemonic.startswith("v_cmpx") else (DESTINATION, 0, 1, 2)
    return list(zip(fields, operands))


class Flow:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.instructions = program.instructions
        self._by_mnemonic: dict[str, list[int]] = defaultdict(list)
        for index, instruction in enumerate(program.instructions):
            self._by_mnemonic[instruction.mnemonic].append(index)
        self._accesses: dict[int, tuple[int, int]] = {}

    def find(self, *prefixes: str) -> list[int]:
        """The indices, in order, of the instructions whose mnemonic has one of the prefixes."""
        return sorted(
            index for name, found in self._by_mnemonic.items() if name.startswith(prefixes) for index in found
        )

    def successors(self, index: int) -> list[int]:
        instruction = self.instructions[index]
        following = [index + 1]
        if instruction.mnemonic.startswith(("s_branch", "s_cbranch")):
            label = instruction.operands[0]
            targets = [self.program.labels[label.name]] if isinstance(label, Symbol) else []
            following = targets if instruction.mnemonic == "s_branch" else following + targets
        elif instruction.mnemonic.startswith(_ENDS):
            return []
        return [successor for successor in following if successor < len(self.instructions)]

    def walk(self, origin: int, step: Callable[[int, int], int | None]) -> None:
        """Visit every path from `origin`, with a count that starts at 0.

        `step(index, count)` gives the count after an instruction, or None to end the path. A lower count must
        be the worse case: an instruction is visited again only with a lower one.
        """
        lowest: dict[int, int] = {}
        pending = [(successor, 0) for successor in self.successors(origin)]
        while pending:
            index, count = pending.pop()
            if count < lowest.get(index, count + 1):
                lowest[index] = count
                if (after := step(index, count)) is not None:
                    pending += [(successor, after) for successor in self.successors(index)]

    def unguarded(
        self, origin: int, is_fault: Callable[[Instruction], bool], is_guard: Callable[[Instruction], bool]
    ) -> list[int]:
        """The first faulting instruction on each path from `origin` that reaches one before a guard."""
        found = []

        def step(index: int, count: int) -> int | None:
            if is_guard(self.instructions[index]):
                return None
            if is_fault(self.instructions[index]):
                found.append(index)
                return None
            return count

        self.walk(origin, step)
        return found

    @cached_property
    def high_bits(self) -> list[int]:
        """The value of `s_set_vgpr_msb` that is in force at each instruction."""
        values = [0] * len(self.instructions)
        changes = [
            index
            for index in self.find("s_set_vgpr_msb", "s_setreg_imm32_b32")
            if self.instructions[index].mnemonic == "s_set_vgpr_msb" or writes_mode(self.instructions[index])
        ]
        for index, end in zip(changes, [*changes[1:], len(values) - 1]):
            value = immediate(self.instructions[index])
            if writes_mode(
                self.instructions[index]
            ):  # it sets them too, from bits 12 to 19, destination first
                value = value >> 14 & 0x3F | (value >> 12 & 3) << 6
            values[index + 1 : end + 1] = [value & 0xFF] * (end - index)
        return values

    def operand_sets(self, index: int) -> Iterator[tuple[int, int]]:
        """The field and the vector registers of each operand of a vector ALU instruction."""
        instruction, high_bits = self.instructions[index], self.high_bits[index]
        for half in filter(None, (instruction, instruction.pair)):
            for field, operand in fields_of(half):
                yield field, register_set(operand, high_bits >> 2 * field & 3)

    def accesses(self, index: int) -> tuple[int, int]:
        """The vector registers that a vector ALU instruction writes, and those that it reads."""
        if index not in self._accesses:
            swaps = "swap" in self.instructions[index].mnemonic
            written = read = 0
            for field, registers in self.operand_sets(index):
                if field == DESTINATION or swaps:
                    written |= registers
                else:
                    read |= registers
            self._accesses[index] = written, read
        return self._accesses[index]

    @cached_property
    def vgprs_used(self) -> int:
        """The number of VGPRs up to the highest that a vector ALU instruction touches."""
        touched = 0
        for index in self.find("v_"):
            written, read = self.accesses(index)
            touched |= written | read
        return (touched & (1 << _FIRST_ACCUMULATOR) - 1).bit_length()
