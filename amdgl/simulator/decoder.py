"""Turns operands into closures that read or write a wave's registers.

Every register that an instruction touches goes through its decoder, which notes it. The checks for registers
in flight and in doubt rely on that, and know nothing else about the instruction. EXEC is the exception when
it only selects lanes: it is never in flight or in doubt.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from amdgl.diagnostics import SimulationError
from amdgl.machine import Constant, Expression, Instruction, Operand, Register, Special, Symbol, evaluate
from amdgl.simulator.families import Queue, canonical_name
from amdgl.simulator.formats import DTYPES, MASK32, MASK64, Array, flush_denormals, narrow, signed, width
from amdgl.simulator.memory import PRIVATE_APERTURE, SHARED_APERTURE
from amdgl.simulator.wave import (
    EXEC,
    FIRST_VECTOR,
    M0,
    NULL,
    SCC,
    TTMP,
    VCC,
    Mode,
    Wave,
    cell,
    lane_bits,
    lane_flags,
)

if TYPE_CHECKING:
    from amdgl.simulator.code import Code

ScalarReader = Callable[[Wave], int]
ScalarWriter = Callable[[Wave, int], None]
Reader = Callable[[Wave], Array]
Writer = Callable[[Wave, Array, Array | None], None]
"""Writes the lanes whose flag is set, or all for None."""

# The fields of an instruction, each of which can have its own register offset.
SOURCE0, SOURCE1, SOURCE2, RESULT = range(4)
UNBANKED = -1
"""A field that always names one of the first 256 registers."""

_SPECIAL_REGISTERS = {
    "vcc": VCC,
    "vcc_lo": VCC,
    "vcc_hi": VCC + 1,
    "exec": EXEC,
    "exec_lo": EXEC,
    "exec_hi": EXEC + 1,
    "m0": M0,
    "null": NULL,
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


def is_vector(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.file in "va"


def is_absent(operand: Operand) -> bool:
    return isinstance(operand, Special) and operand.name in ("off", "null")


def then(read: Reader, function: Callable[[Array], Array]) -> Reader:
    return lambda wave: function(read(wave))


@lru_cache(maxsize=4096)
def _splat(bits: int, kind: str, lanes: int) -> Array:
    values = np.full(lanes, bits, DTYPES[f"u{width(kind)}"]).view(DTYPES[kind])
    values.flags.writeable = False
    return values


@cache
def _cell_reader(key: int) -> Reader:
    return lambda wave: wave.cells[key]


@cache
def _cell_writer(key: int) -> Writer:
    def write(wave: Wave, values: Any, where: Array | None) -> None:
        if where is None:
            wave.cells[key][...] = values
        else:
            np.copyto(wave.cells[key], values, "unsafe", where)

    return write


@lru_cache(maxsize=4096)
def _splat_reader(bits: int, kind: str, lanes: int) -> Reader:
    values = _splat(bits, kind, lanes)
    return lambda wave: values


class Decoder:
    def __init__(self, code: Code, pc: int, mode: Mode) -> None:
        self.code, self.pc, self.mode = code, pc, mode
        self.family, self.lanes = code.family, code.target.wave_size
        self.reads = self.writes = 0
        self.load_queue: Queue | None = None
        self.turn_to(code.instructions[pc])

    def turn_to(self, instruction: Instruction) -> None:
        """Go on with this instruction, or half of a dual one."""
        self.instruction = instruction
        self.name = canonical_name(self.family, instruction.opcode)
        self.operands, self.modifiers = instruction.operands, instruction.modifiers

    # Errors

    def error(self, message: str) -> SimulationError:
        line = self.instruction.line
        text = f"{message}\n  in `{self.instruction.text}`, line {line} of the assembly"
        return SimulationError(text, self.code.location(self.pc))

    def unknown(self) -> SimulationError:
        return self.error(f"the simulator does not know the instruction {self.instruction.mnemonic}")

    def unsupported(self, what: str) -> SimulationError:
        return self.error(f"the simulator cannot run {self.instruction.mnemonic} with {what}")

    # Modifiers and mode

    def number(self, modifier: str, default: int = 0) -> int:
        value = self.modifiers.get(modifier, default)
        if not isinstance(value, int):
            raise self.unsupported(f"{modifier}:{value}")
        return value

    def flags(self, modifier: str, default: int = 0) -> tuple[int, ...]:
        """A list such as `op_sel:[0,1]`, filled up to four entries."""
        given = self.modifiers.get(modifier)
        given = given if isinstance(given, tuple) else ()
        return given + (default,) * (4 - len(given))

    def rounding(self, kind: str) -> int:
        return self.mode.bits >> (0 if kind == "f32" else 2) & 3

    @property
    def saturates(self) -> bool:
        """Whether f16 and fp8 results overflow to the largest finite value."""
        return bool(self.mode.bits >> 23 & 1)

    @property
    def clears_high_half(self) -> bool:
        return bool(re.fullmatch(self.family.clears_high_half, self.instruction.opcode))

    def target_format(self, kind: str) -> str:
        """What the target means by `fp8` and `bf8`."""
        return f"{kind}_fnuz" if kind in ("fp8", "bf8") and self.code.target.fp8_formats == "fnuz" else kind

    # Registers

    def _note(self, first: int, count: int, writes: bool) -> None:
        if writes:
            self.writes |= (1 << count) - 1 << first
        else:
            self.reads |= (1 << count) - 1 << first

    def scalar_register(self, operand: Operand, count: int, writes: bool = False) -> int:
        if isinstance(operand, Register) and not is_vector(operand):
            first = operand.index + (TTMP if operand.file == "ttmp" else 0)
        elif isinstance(operand, Special) and operand.name in _SPECIAL_REGISTERS:
            first = _SPECIAL_REGISTERS[operand.name]
        else:
            raise self.unsupported("these operands")
        if first + count > FIRST_VECTOR:
            raise self.unsupported("these operands")
        if first != NULL:
            self._note(first, count, writes)
        return first

    def vector_bytes(self, operand: Operand, field: int, writes: bool = False) -> slice:
        """Where a vector operand lies in a lane's row of register bytes."""
        if not isinstance(operand, Register) or not is_vector(operand):
            raise self.unsupported("these operands")
        first = operand.index + (0 if field == UNBANKED else self.mode.register_offsets[field])
        if operand.file == "a":
            first += self.code.first_accumulator
        limit = self.code.vector_registers if operand.file == "a" else self.code.first_accumulator
        if first + operand.count > min(limit, self.code.vector_registers):
            raise self.error("the instruction names a register beyond those that the kernel allocates")
        self._note(FIRST_VECTOR + first, operand.count, writes)
        if operand.half:
            start = 4 * first + 2 * (operand.half == "h")
            return slice(start, start + 2)
        return slice(4 * first, 4 * (first + operand.count))

    def _cell(self, operand: Operand, kind: str, field: int, part: int, writes: bool = False) -> int:
        span, size = self.vector_bytes(operand, field, writes), width(kind) // 8
        start = span.start if span.stop - span.start <= size else span.start + part * size
        if start % size or start + size > span.stop:
            raise self.unsupported("these registers")
        return cell(kind, start // size)

    # Scalars

    def constant(self, operand: Operand, kind: str) -> int | None:
        """The 64 bits of a constant operand, when the instruction reads values of `kind` from it."""
        if isinstance(operand, Special):
            return _SPECIAL_VALUES.get(operand.name)
        if not isinstance(operand, Constant):
            return None
        if isinstance(operand.value, int):
            is_upper_half = kind == "f64" and _LARGEST_INLINE_INTEGER < operand.value <= MASK32
            return operand.value << 32 if is_upper_half and not operand.is_wide else operand.value & MASK64
        if width(kind) == 64:
            kind = "f64"
        elif kind not in ("f16", "bf16") or (kind == "bf16" and self.family.has_high_bf16_constants):
            kind = "f32"
        return int.from_bytes(np.array(operand.value, DTYPES[kind]).tobytes(), "little")

    def scalar(self, operand: Operand, kind: str = "u32") -> ScalarReader:
        """Read 32 or 64 bits, with a sign if `kind` is a signed integer."""
        bits, sign = max(width(kind), 32), 1 << width(kind) - 1
        value = self.constant(operand, kind)
        if value is not None:
            fixed = signed(value, width(kind)) if kind[0] == "i" else value & (1 << bits) - 1
            return lambda wave: fixed
        if isinstance(operand, Symbol | Expression):
            read = self._address(operand, bits)
        else:
            first = self.scalar_register(operand, bits // 32)
            if kind == "i32":
                return lambda wave: (wave.scalars[first] ^ sign) - sign
            if bits == 64:
                read = lambda wave: wave.scalars[first] | wave.scalars[first + 1] << 32  # noqa: E731
            else:
                read = lambda wave: wave.scalars[first]  # noqa: E731
        return (lambda wave: (read(wave) & 2 * sign - 1 ^ sign) - sign) if kind[0] == "i" else read

    def _address(self, operand: Symbol | Expression, bits: int) -> ScalarReader:
        """Reading the program counter gives 0, so an address relative to it is simply the address."""

        def read(wave: Wave) -> int:
            image = wave.launch.image
            try:
                if isinstance(operand, Expression):
                    text = re.sub(r"\.Lpost_(get|add)pc\d+", "0", operand.text)
                    return evaluate(text, image.addresses.__getitem__) & (1 << bits) - 1
                return image.resolve(operand) & (1 << bits) - 1
            except LookupError:
                raise self.error("the instruction names a symbol that the code does not define") from None

        return read

    def scalar_writer(self, operand: Operand, bits: int = 32) -> ScalarWriter:
        first = self.scalar_register(operand, bits // 32, writes=True)

        def write_one(wave: Wave, value: int) -> None:
            wave.scalars[first] = value & MASK32

        def write_two(wave: Wave, value: int) -> None:
            wave.scalars[first : first + 2] = value & MASK32, value >> 32 & MASK32

        write = write_two if bits == 64 else write_one

        def write_exec(wave: Wave, value: int) -> None:
            write(wave, value)
            wave.exec_changed()

        if first == NULL:
            return lambda wave, value: None
        return write_exec if first in (EXEC, EXEC + 1) else write

    # Vectors

    def stored(self, operand: Operand, kind: str, field: int, part: int = 0) -> Reader:
        """Read the `part`th value of `kind` in an operand, as it is stored."""
        if is_vector(operand):
            return _cell_reader(self._cell(operand, kind, field, part))
        lanes, shift, mask = self.lanes, part * width(kind), (1 << width(kind)) - 1
        if (value := self.constant(operand, kind)) is not None:
            return _splat_reader(value >> shift & mask, kind, lanes)
        read = self.scalar(operand, "u64" if shift + width(kind) > 32 else "u32")
        return lambda wave: _splat(read(wave) >> shift & mask, kind, lanes)

    def source(self, operand: Operand, kind: str, field: int, part: int = 0, negates: bool = False) -> Reader:
        """Read an operand for arithmetic. The kind `mask` is a flag for each lane."""
        if kind == "mask":
            read_bits, lanes = self.scalar(operand, f"u{self.lanes}"), self.lanes
            return lambda wave: lane_flags(read_bits(wave), lanes)
        return self.prepare(self.stored(operand, kind, field, part), operand, kind, negates)

    def prepare(self, read: Reader, operand: Operand, kind: str, negates: bool = False) -> Reader:
        """Apply sign modifiers and the denormal mode, and widen 16-bit floats to f64."""
        if kind in ("f32", "f64") and not operand.absolute and operand.negate != negates:
            read = then(read, np.negative)
        elif operand.absolute or operand.negate != negates:
            unsigned, dtype, sign = DTYPES[f"u{width(kind)}"], DTYPES[kind], 1 << width(kind) - 1
            keep = np.array(sign - 1 if operand.absolute else 2 * sign - 1, unsigned)
            flip = np.array(sign if operand.negate != negates else 0, unsigned)
            read = then(read, lambda values: (values.view(unsigned) & keep ^ flip).view(dtype))
        if kind in ("f16", "bf16"):
            double = DTYPES["f64"]
            return then(read, lambda values: values.astype(double))
        if kind == "f32" and not self.mode.bits >> 4 & 1:
            return then(read, flush_denormals)
        return read

    def rounder(self, kind: str) -> Callable[[Array], Array] | None:
        """How results reach `kind`, where NumPy's own cast does not do it."""
        saturates, rounding = self.saturates, self.rounding(kind)
        if kind == "f32" and not self.mode.bits >> 5 & 1:
            return lambda values: flush_denormals(narrow(values, kind, rounding=rounding))
        if kind == "bf16" or (kind[0] == "f" and rounding) or (kind == "f16" and saturates):
            return lambda values: narrow(values, kind, saturates, rounding)
        return None

    def writer(self, operand: Operand, kind: str, part: int = 0, field: int = RESULT) -> Writer:
        """Write the `part`th value of `kind` in an operand, rounding or wrapping to it."""
        if kind == "mask":
            write_bits = self.scalar_writer(operand, self.lanes)
            if is_absent(operand):
                return lambda wave, flags, where: None
            return lambda wave, flags, where: write_bits(
                wave, lane_bits(flags if where is None else flags & where)
            )
        write = _cell_writer(self._cell(operand, kind, field, part, writes=True))
        if rounder := self.rounder(kind):
            return lambda wave, values, where: write(wave, rounder(values), where)
        return write

    def rows(self, operand: Operand, field: int, first: int = 0, size: int | None = None) -> Reader:
        """Read `size` bytes of an operand, from its byte `first` on, as a row for each lane."""
        if not is_vector(operand):
            read = self.stored(operand, "u32", field)
            return lambda wave: read(wave).view(np.uint8).reshape(-1, 4)[:, first:][:, :size]
        return self._view(self._within(self.vector_bytes(operand, field), first, size), "u8")

    def values(
        self, operand: Operand, kind: str, field: int, size: int | None = None, writes: bool = False
    ) -> Reader:
        """Give a view of the first `size` bytes of a vector operand, as a row of values for each lane."""
        return self._view(self._within(self.vector_bytes(operand, field, writes), 0, size), kind)

    def _view(self, span: slice, kind: str) -> Reader:
        key = span.start, span.stop, kind
        return lambda wave: wave.spans[key]

    def rows_writer(self, operand: Operand, first: int = 0, size: int | None = None) -> Writer:
        """The reverse of `rows`."""
        span = self._within(self.vector_bytes(operand, RESULT, writes=True), first, size)
        key = span.start, span.stop, "u8"

        def write(wave: Wave, rows: Array, where: Array | None) -> None:
            if where is None:
                wave.spans[key][...] = rows
            else:
                wave.bytes[where, span] = rows[where]

        return write

    def _within(self, span: slice, first: int, size: int | None) -> slice:
        if size is None or size == span.stop - span.start:
            return span
        if span.start + first + size > span.stop:
            raise self.unsupported("these registers")
        return slice(span.start + first, span.start + first + size)
