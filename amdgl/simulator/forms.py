"""Splits an instruction into its *form*, for which a handler is compiled, and the handler's *parameters*.

A form has no register numbers, constants or offsets, so a few dozen handlers serve a whole kernel, and the
next kernel too. A handler cannot depend on those by mistake: it sees only the form. It asks for a parameter
by naming a function, which is called with the `Site` of each instruction of that form.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from amdgl.machine import (
    Call,
    Constant,
    Expression,
    Instruction,
    Modifier,
    Operand,
    Register,
    Special,
    Symbol,
    evaluate,
)
from amdgl.simulator.formats import FLOAT_TYPES, MASK32, bit_field, width
from amdgl.simulator.memory.device import PRIVATE_APERTURE, SHARED_APERTURE
from amdgl.simulator.state import EXEC, FIRST_VECTOR, FLAT_SCRATCH, M0, MODE_BITS, SCC, SINK, TTMP, VCC, ZERO

if TYPE_CHECKING:
    from amdgl.simulator.code import Code

# The fields of an instruction, each of which can have its own register offset.
SOURCE0, SOURCE1, SOURCE2, RESULT = range(4)
UNBANKED = -1
"""A field that always names one of the first 256 registers."""
REGISTER_BANK = 256

SPECIAL_REGISTERS = {
    "vcc": VCC,
    "vcc_lo": VCC,
    "vcc_hi": VCC + 1,
    "exec": EXEC,
    "exec_lo": EXEC,
    "exec_hi": EXEC + 1,
    "flat_scratch": FLAT_SCRATCH,
    "flat_scratch_lo": FLAT_SCRATCH,
    "flat_scratch_hi": FLAT_SCRATCH + 1,
    "m0": M0,
    "scc": SCC,
    "src_scc": SCC,
}
_SPECIAL_VALUES = {
    "off": 0,
    "null": 0,
    "src_shared_base": SHARED_APERTURE,
    "src_shared_limit": SHARED_APERTURE | MASK32,
    "src_private_base": PRIVATE_APERTURE,
    "src_private_limit": PRIVATE_APERTURE | MASK32,
    "src_flat_scratch_base_lo": PRIVATE_APERTURE,
    "src_flat_scratch_base_hi": PRIVATE_APERTURE >> 32,
}
_LARGEST_INLINE_INTEGER = 64
_OFFSETS = ("offset", "offset0", "offset1")


class Refusal(Exception):
    """An instruction cannot run. `{}` in the message stands for its mnemonic."""


def unknown() -> Refusal:
    return Refusal("the simulator does not know the instruction {}")


def unsupported(what: str = "these operands") -> Refusal:
    return Refusal(f"the simulator cannot run {{}} with {what}")


class Slot(NamedTuple):
    """The form of an operand."""

    position: int | str
    """Among the operands of both halves, or the name of a register that the instruction implies."""
    is_vector: bool = False
    registers: int = 1
    half: str = ""
    negate: bool = False
    absolute: bool = False
    sign_extend: bool = False
    is_absent: bool = False
    call: Call | None = None


class Half(NamedTuple):
    """An instruction has one, or two if it is dual."""

    opcode: str
    has_dpp: bool = False
    operands: tuple[Slot, ...] = ()
    modifiers: tuple[tuple[str, Modifier], ...] = ()


class Form(NamedTuple):
    arch: str
    mode_bits: int
    halves: tuple[Half, ...]


ABSENT = Slot("null", is_absent=True)


def _slot(position: int, operand: Operand) -> Slot:
    signs = operand.negate, operand.absolute, operand.sign_extend
    if isinstance(operand, Register):
        is_vector = operand.file in "va"
        count = operand.count if is_vector or operand.count > 2 else 1
        return Slot(position, is_vector, count, operand.half, *signs)
    is_absent = isinstance(operand, Special) and operand.name in ("off", "null")
    return Slot(position, False, 1, "", *signs, is_absent, operand if isinstance(operand, Call) else None)


def halves_of(instruction: Instruction, first_position: int = 0) -> tuple[Half, ...]:
    operands = tuple([_slot(*each) for each in enumerate(instruction.operands, first_position)])
    modifiers = tuple(
        [
            each
            for each in instruction.modifiers.items()
            if each[0] not in _OFFSETS or isinstance(each[1], str)
        ]
    )
    half = Half(instruction.opcode, instruction.mnemonic.endswith("_dpp"), operands, modifiers)
    return (half, *halves_of(instruction.pair, len(operands))) if instruction.pair else (half,)


class Site:
    """An instruction in a mode. It notes the registers that its parameters name."""

    def __init__(self, code: Code, pc: int, mode: int) -> None:
        self.code, self.pc, self.mode = code, pc, mode
        self.instruction = code.instructions[pc]
        self.reads = self.writes = 0

    def operand(self, position: int) -> Operand:
        operands, pair = self.instruction.operands, self.instruction.pair
        return (
            pair.operands[position - len(operands)]
            if pair and position >= len(operands)
            else operands[position]
        )

    def _note(self, first: int, count: int, writes: bool) -> None:
        if writes:
            self.writes |= (1 << count) - 1 << first
        else:
            self.reads |= (1 << count) - 1 << first

    def number(self, modifier: str) -> int:
        value = self.instruction.modifiers.get(modifier, 0)
        if not isinstance(value, int):
            raise unsupported(f"{modifier}:{value}")
        return value

    def immediate(self, position: int) -> int:
        operand = self.operand(position)
        if not isinstance(operand, Constant) or not isinstance(operand.value, int):
            raise unsupported()
        return operand.value

    def vector_register(self, position: int, field: int, writes: bool) -> int:
        """Where it starts in a register file, in dwords."""
        operand, code = self.operand(position), self.code
        assert isinstance(operand, Register)
        first, limit = operand.index, min(code.first_accumulator, code.vector_registers)
        if field != UNBANKED:
            offset = bit_field(self.mode, MODE_BITS + 8 * field, 8)
            first += offset * REGISTER_BANK if code.family.has_register_banks else offset
        if operand.file == "a":
            first, limit = first + code.first_accumulator, code.vector_registers
        if not 0 <= first < first + operand.count <= limit:
            raise Refusal("the instruction names a register beyond those that the kernel allocates")
        self._note(FIRST_VECTOR + first, operand.count, writes)
        return first * code.target.wave_size

    def scalar_register(self, position: int, count: int, writes: bool) -> int:
        """A constant reads as zero here."""
        operand = self.operand(position)
        if isinstance(operand, Register) and operand.file not in "va":
            first = operand.index + (TTMP if operand.file == "ttmp" else 0)
        elif isinstance(operand, Special) and operand.name in SPECIAL_REGISTERS:
            first = SPECIAL_REGISTERS[operand.name]
        elif not writes and count <= 2 and not isinstance(operand, Register):
            return ZERO
        elif operand == Special("null") and count <= SINK - ZERO:
            return SINK if writes else ZERO
        else:
            raise unsupported()
        if first + count > SCC + 1:
            raise unsupported()
        self._note(first, count, writes)
        return first

    def constant(self, position: int, kind: str) -> int:
        """The bits of an operand from which values of `kind` are read. A register counts as zero."""
        operand = self.operand(position)
        if isinstance(operand, Register):
            return 0
        if isinstance(operand, Special):
            return 0 if operand.name in SPECIAL_REGISTERS else _SPECIAL_VALUES[operand.name]
        if not isinstance(operand, Constant):
            return self._address(operand)
        if isinstance(operand.value, int):
            is_upper_half = kind == "f64" and _LARGEST_INLINE_INTEGER < operand.value <= MASK32
            return operand.value << 32 if is_upper_half and not operand.is_wide else operand.value
        if kind == "low_bf16":
            kind = "bf16"
        elif width(kind) == 64:
            kind = "f64"
        elif kind not in ("f16", "bf16") or (kind == "bf16" and self.code.family.has_high_bf16_constants):
            kind = "f32"
        with np.errstate(over="ignore"):
            return int.from_bytes(np.array(operand.value, FLOAT_TYPES[kind]).tobytes(), "little")

    def _literal_distance(self) -> int:
        """In bytes, from where the program counter was read. Only scalar instructions lie between."""
        distance = 4
        for each in reversed(self.code.instructions[max(self.pc - 8, 0) : self.pc]):
            if each.opcode in ("s_getpc_b64", "s_get_pc_i64"):
                break
            distance += 8 if any(isinstance(operand, Symbol) for operand in each.operands) else 4
        return distance

    def _address(self, operand: Operand) -> int:
        """Reading the program counter gives 0, so an address relative to it is simply the address."""
        if not isinstance(operand, Symbol | Expression):
            raise unsupported()
        image = self.code.image
        try:
            if isinstance(operand, Symbol):
                return image.resolve(operand, self._literal_distance())
            return evaluate(re.sub(r"\.Lpost_(get|add)pc\d+", "0", operand.text), image.addresses.__getitem__)
        except LookupError:
            raise Refusal("the instruction names a symbol that the code does not define") from None
