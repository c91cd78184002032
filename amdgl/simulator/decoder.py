"""Writes the part of a handler that reads and writes operands.

Every register that an instruction touches goes through its decoder, and so is noted. The checks for registers
in flight and for taint rely on that, and know nothing else about the instruction. EXEC is the exception when
it only selects lanes: it is never in flight or tainted.

Reads and writes happen in the order of the calls, so a handler reads all its sources first.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from amdgl.simulator.families import canonical_name, family_of
from amdgl.simulator.formats import NEAREST, decode, encode, flush_denormals, width
from amdgl.simulator.forms import RESULT, SPECIAL_REGISTERS, Form, Half, Site, Slot, unsupported
from amdgl.simulator.native.control import choose, copy_bytes, loop, stack, when
from amdgl.simulator.native.functions import Static, native
from amdgl.simulator.native.records import U32, Array
from amdgl.simulator.native.values import Value, constant, where
from amdgl.simulator.state import EXEC, MOST_PARAMETERS, Step, Wave
from amdgl.targets import TARGETS

Recipe = tuple[Any, ...]
"""The name of a function of a `Site`, and its further arguments."""


def lane_flags(bits: Value, lanes: int) -> Value:
    return bits.astype(f"u{lanes}").view("mask", lanes)


def lane_bits(flags: Value) -> Value:
    return flags.view(f"u{flags.lanes}", 0).astype("i64")


@native
def _merge_lanes(target: Array[U32], source: Array[U32], count: int, bits: int, lanes: Static[int]) -> None:
    flags = lane_flags(bits, lanes)  # type: ignore[arg-type]
    for first in range(0, count * lanes, lanes):
        target.store(first, where(flags, source.load(first, lanes), target.load(first, lanes)))


class Decoder:
    def __init__(self, form: Form, wave: Wave, step: Step) -> None:
        self.form, self.wave, self.step = form, wave, step
        self.target = TARGETS[form.arch]
        self.family, self.lanes = family_of(self.target), self.target.wave_size
        self.lane = np.arange(self.lanes)
        self.file, self.request = wave.file(0), wave.request(0)
        self.recipes: list[Recipe] = []
        self.implied_reads = self.implied_writes = 0
        self.load_queue = -1
        self.turn_to(form.halves[0])

    def turn_to(self, half: Half) -> None:
        self.half, self.name = half, canonical_name(self.family, half.opcode)
        self.operands, self.modifiers = half.operands, dict(half.modifiers)

    def parameter(self, function: Callable[..., int], *arguments: Any) -> Value:
        """What `function(site, *arguments)` gives for the instruction that the handler is running."""
        recipe = f"{function.__module__}:{function.__qualname__}", *arguments
        if recipe not in self.recipes:
            if len(self.recipes) == MOST_PARAMETERS:
                raise unsupported()
            self.recipes.append(recipe)
        return self.step.parameters.load(self.recipes.index(recipe), 0)

    @contextmanager
    def each_run(self) -> Iterator[None]:
        """Repeat work on registers and on the request in the shadow runs, when there are any."""
        main = self.file, self.request
        for run in loop(self.wave.runs):
            self.file, self.request = self.wave.file(run), self.wave.request(run)  # type: ignore[arg-type]
            yield
        self.file, self.request = main

    # Modifiers and mode

    def number(self, modifier: str, default: int = 0) -> int:
        value = self.modifiers.get(modifier, default)
        if not isinstance(value, int):
            raise unsupported(f"{modifier}:{value}")
        return value

    def offset(self, modifier: str = "offset") -> Value:
        return self.parameter(Site.number, modifier)

    def flags(self, modifier: str, default: int = 0) -> tuple[int, ...]:
        """A list such as `op_sel:[0,1]`, filled up to four entries."""
        given = self.modifiers.get(modifier)
        given = tuple(int(each != 0) for each in given) if isinstance(given, tuple) else ()
        return given + (default,) * (4 - len(given))

    def rounding(self, kind: str) -> int:
        return self.form.mode_bits >> (0 if kind == "f32" else 2) & 3

    @property
    def saturates(self) -> bool:
        """Whether f16 and fp8 results overflow to the largest finite value."""
        return bool(self.form.mode_bits >> 23 & 1)

    @property
    def clears_high_half(self) -> bool:
        return bool(re.fullmatch(self.family.clears_high_half, self.half.opcode))

    def flushes_in_dots(self, kind: str) -> bool:
        """Whether a dot of such inputs takes their denormals, and those of its sum, for zero in any mode."""
        return self.target.dots_flush_denormals and kind in ("f16", "bf16")

    def target_format(self, kind: str) -> str:
        """What the target means by `fp8` and `bf8`."""
        return f"{kind}_fnuz" if kind in ("fp8", "bf8") and self.target.fp8_formats == "fnuz" else kind

    # Scalars

    @property
    def exec(self) -> Value:
        """A bit for each active lane."""
        return (self.file.scalars + EXEC).view(f"u{self.lanes}").load(0, 0).astype("i64")

    @property
    def active(self) -> Value:
        return lane_flags(self.exec, self.lanes)

    def is_every_lane(self, bits: Value) -> Value:
        return bits == (1 << self.lanes) - 1

    def scalar_number(self, operand: Slot, count: int, writes: bool = False) -> Value | int:
        if not isinstance(operand.position, str):
            return self.parameter(Site.scalar_register, operand.position, count, writes)
        first = SPECIAL_REGISTERS[operand.position]
        if writes:
            self.implied_writes |= (1 << count) - 1 << first
        else:
            self.implied_reads |= (1 << count) - 1 << first
        return first

    def scalar_registers(self, operand: Slot, count: int, writes: bool = False) -> Array[U32]:
        return self.file.scalars + self.scalar_number(operand, count, writes)

    def _scalar_bits(self, operand: Slot, kind: str, bits: int) -> Value:
        if operand.is_absent:
            return constant(0, f"u{bits}")
        held = self.scalar_registers(operand, bits // 32).view(f"u{bits}").load(0, 0)
        if isinstance(operand.position, str):
            return held
        return held | self.parameter(Site.constant, operand.position, kind).astype(held.kind)

    def scalar(self, operand: Slot, kind: str = "u32") -> Value:
        """Read an integer. All but a `u64` come as an `i64`."""
        value = self._scalar_bits(operand, kind, max(width(kind), 32)).astype(kind)
        return value if kind == "u64" else value.astype("i64")

    def write_scalar(self, operand: Slot, value: Value | int, bits: int = 32) -> None:
        if not operand.is_absent:
            self.scalar_registers(operand, bits // 32, writes=True).view(f"u{bits}")[0] = value

    # Vectors

    def registers(self, operand: Slot, field: int, dwords: int = 1, writes: bool = False) -> Array[U32]:
        """A vector operand, of which the handler may touch so many registers."""
        if not operand.is_vector:
            raise unsupported()
        if dwords > operand.registers:
            raise unsupported("these registers")
        return self.file.vectors + self.parameter(Site.vector_register, operand.position, field, writes)

    def _first_bit(self, operand: Slot, bits: int, part: int) -> int:
        """Of the `part`th value in a vector operand. One that holds a single value has no parts."""
        start, size = (16 * (operand.half == "h"), 16) if operand.half else (0, 32 * operand.registers)
        first = part * bits if size > bits else 0
        if first + bits > size:
            raise unsupported("these registers")
        return start + first

    def stored(self, operand: Slot, kind: str, field: int, part: int = 0, constant_kind: str = "") -> Value:
        """Read the `part`th value of `kind` in an operand, as the unsigned integers that hold it."""
        bits = width(kind)
        if not operand.is_vector:
            word = self._scalar_bits(operand, constant_kind or kind, 64 if (part + 1) * bits > 32 else 32)
            return (word >> part * bits).astype(f"u{bits}").splat(self.lanes)
        index, shift = divmod(self._first_bit(operand, bits, part), 32)
        registers = self.registers(operand, field) + index * self.lanes
        low = registers.load(0, self.lanes)
        if bits == 64:
            return low.astype("u64") | registers.load(self.lanes, self.lanes).astype("u64") << 32
        return (low >> shift).astype(f"u{bits}")

    def field_at(self, operand: Slot, field: int, bits: int, count: int, index: Value) -> Value:
        """Read one of `count` values that are packed in a vector operand. Other bits lie above it."""
        dwords = -(-bits * count // 32)
        registers, first = self.registers(operand, field, dwords), index * bits
        low = registers.load((first >> 5) * self.lanes, self.lanes) >> (first & 31)
        if bits <= 32 and 32 % bits == 0:
            return low
        high = registers.load((first + bits - 1 >> 5) * self.lanes, self.lanes)
        return low.astype("u64") | high.astype("u64") << 32 - (first & 31)

    def source(self, operand: Slot, kind: str, field: int, part: int = 0, negates: bool = False) -> Value:
        """Read an operand for arithmetic. The kind `mask` is a flag for each lane."""
        if kind == "mask":
            return lane_flags(self.scalar(operand, f"u{self.lanes}"), self.lanes)
        return self.prepare(self.stored(operand, kind, field, part), operand, kind, negates)

    def prepare(self, codes: Value, operand: Slot, kind: str, negates: bool = False) -> Value:
        """Apply sign modifiers and the denormal mode, and widen 16-bit floats to f32."""
        sign = 1 << width(kind) - 1
        codes = codes & sign - 1 if operand.absolute else codes
        values = decode(codes ^ sign if operand.negate != negates else codes, kind)
        return flush_denormals(values) if kind == "f32" and not self.form.mode_bits >> 4 & 1 else values

    def rounded(self, values: Value, kind: str) -> Value:
        """The unsigned integers that hold results, once they are rounded or wrapped to `kind`."""
        codes = encode(values, kind, self.saturates, self.rounding(kind) if kind[0] == "f" else NEAREST)
        if kind == "f32" and not self.form.mode_bits >> 5 & 1:
            return flush_denormals(codes.view("f32")).view("u32")
        return codes.astype(f"u{width(kind)}")

    def write(
        self,
        operand: Slot,
        kind: str,
        values: Value,
        part: int = 0,
        field: int = RESULT,
        lanes: Value | None = None,
    ) -> None:
        """Write the `part`th value of `kind` in an operand. `lanes` are bits, by default EXEC."""
        lanes = self.exec if lanes is None else lanes
        if kind == "mask":
            self.write_scalar(operand, lane_bits(values) & lanes, self.lanes)
            return
        codes, bits = self.rounded(values, kind), width(kind)
        index, shift = divmod(self._first_bit(operand, bits, part), 32)
        target = self.registers(operand, field, writes=True) + index * self.lanes
        if bits < 32:
            codes = target.load(0, self.lanes) & ~((1 << bits) - 1 << shift) | codes.astype("u32") << shift
        words = [codes, codes >> 32] if bits == 64 else [codes]
        room, is_whole = stack("u32", len(words) * self.lanes), self.is_every_lane(lanes)
        for position, word in enumerate(words):
            choose(is_whole, target, room).store(position * self.lanes, word)
        with when(~is_whole):
            _merge_lanes(target, room, len(words), lanes, self.lanes)

    def write_registers(
        self, operand: Slot, source: Array[U32], count: int, lanes: Value | None = None
    ) -> None:
        lanes = self.exec if lanes is None else lanes
        target, is_whole = self.registers(operand, RESULT, count, writes=True), self.is_every_lane(lanes)
        with when(is_whole):
            copy_bytes(target, source, 4 * count * self.lanes)
        with when(~is_whole):
            _merge_lanes(target, source, count, lanes, self.lanes)
