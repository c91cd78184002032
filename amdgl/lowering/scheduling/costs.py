"""Which unit an LLVM instruction will use, and for how long, by the target's timing constants.

Times are those of one wave with a SIMD to itself. So a unit that the SIMDs share is that much slower.
"""

import re
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from llvmlite import ir

from amdgl.lowering.builder.values import F32, LDS_POINTER, VOID, Instruction, bits_of
from amdgl.targets import Target


class Unit(Enum):
    MATRIX = auto()
    LDS = auto()
    MEMORY = auto()
    SYNC = auto()
    SCALAR = auto()
    VECTOR = auto()

    __hash__ = object.__hash__


class Effect(Enum):
    NONE = auto()
    LDS_READ = auto()
    LDS_WRITE = auto()
    GLOBAL_READ = auto()
    COPY = auto()
    """Starts an async copy into LDS."""
    LDS_BARRIER = auto()
    """Orders the LDS accesses of the waves, and waits for nothing else."""
    ANY = auto()


class Cost(NamedTuple):
    unit: Unit
    issue: int
    """How long the wave can issue nothing else."""
    busy: int
    """How long the unit is taken."""
    latency: int


_PLAIN_ACCESS = re.compile(r"(load|store) (?!volatile|atomic)")
_COPIES = re.compile(r"llvm\.amdgcn\..*load\.(async\.)?(to\.)?lds")
_LDS_READS = ("llvm.amdgcn.ds.read", "llvm.amdgcn.ds.load")
_LDS_SHUFFLES = ("llvm.amdgcn.ds.bpermute", "llvm.amdgcn.ds.swizzle")
_TRANSCENDENTAL = re.compile(r"llvm\.(amdgcn\.)?(exp|log|rcp|rsq|sqrt|sin|cos|tanh)")


def effect_of(instruction: Instruction) -> Effect:
    """Whatever is not known here keeps its place among all other effects."""
    name = instruction.intrinsic or ""
    if instruction.pure or instruction.matrix or name == "llvm.assume":
        return Effect.NONE
    if _PLAIN_ACCESS.match(instruction.text):
        in_lds = instruction.operands[-1].type == LDS_POINTER
        if instruction.opcode == "load":
            return Effect.LDS_READ if in_lds else Effect.GLOBAL_READ
        return Effect.LDS_WRITE if in_lds else Effect.ANY
    if name.startswith(_LDS_READS):
        return Effect.LDS_READ
    if name == "llvm.amdgcn.raw.ptr.buffer.load":
        return Effect.GLOBAL_READ
    return Effect.COPY if _COPIES.match(name) else Effect.ANY


def cost_of(instruction: Instruction, effect: Effect, is_vector: bool, target: Target) -> Cost:
    name = instruction.intrinsic or ""
    if instruction.matrix:
        return _matrix_cost(instruction.matrix.assembly, target)
    if effect is Effect.LDS_READ or name.startswith(_LDS_SHUFFLES):
        return _lds_cost(bits_of(instruction.type), False, target)
    if effect is Effect.LDS_WRITE:
        return _lds_cost(bits_of(instruction.operands[0].type), True, target)
    if effect is Effect.GLOBAL_READ:
        return _memory_cost(bits_of(instruction.type), target)
    if effect is Effect.COPY:
        return _memory_cost(max(target.async_load_bits, default=128), target)
    if effect is not Effect.NONE:
        is_access = is_vector and instruction.type is VOID
        return _memory_cost(32, target) if is_access else _repeated(Unit.SYNC, "s_wait", 1, target)
    if not is_vector:
        return _repeated(Unit.SCALAR, "s_add", 1, target)
    if _TRANSCENDENTAL.match(name):
        return _repeated(Unit.VECTOR, "v_exp_f32", 1, target)
    return _repeated(Unit.VECTOR, "v_add_f32", _machine_instructions(instruction), target)


def distance(writer: Cost, reader: Cost, target: Target) -> int:
    """The cycles to keep between the two, so that the reader neither stalls nor gets no-ops before it."""
    if reader.unit is Unit.MATRIX and writer.unit is Unit.MATRIX:
        return writer.busy
    if reader.unit is Unit.MATRIX and writer.unit is Unit.VECTOR:
        return writer.latency + 2 * target.timing.issue_cycles
    return writer.latency


def _machine_instructions(instruction: Instruction) -> int:
    type = instruction.type
    if not isinstance(type, ir.VectorType) or (type.element == F32 and type.count == 2):
        return 1
    return max(bits_of(type) // 32, 1)


@cache
def _repeated(unit: Unit, mnemonic: str, count: int, target: Target) -> Cost:
    cost = target.timing.cost_of(mnemonic)
    busy = cost.issue * count
    return Cost(unit, busy, busy, max(busy, cost.latency))


@cache
def _matrix_cost(assembly: str, target: Target) -> Cost:
    cost = target.timing.cost_of(assembly)
    # Other units must also keep some instructions away from the result, or LLVM pads with no-ops.
    return Cost(Unit.MATRIX, cost.issue, cost.matrix, 2 * cost.matrix)


@cache
def _lds_cost(bits: int, is_write: bool, target: Target) -> Cost:
    timing, size = target.timing, target.wave_size * max(bits, 32) // 8
    banks = (target.lds_stores if is_write else target.lds_loads)[-1].banks * timing.lds_ports
    busy = max(
        size * target.simds_per_cu // (banks * target.lds_bank_bytes), size * 2 // timing.lds_bus_bytes
    )
    issue = timing.cost_of(f"ds_{'write' if is_write else 'read'}_b{bits}").issue
    return Cost(Unit.LDS, issue, busy, timing.lds_latency + 2 * busy)


@cache
def _memory_cost(bits: int, target: Target) -> Cost:
    timing = target.timing
    cycles = timing.wide_access_cycles if bits > 32 else timing.narrow_access_cycles
    return Cost(Unit.MEMORY, timing.issue_cycles, cycles * target.simds_per_cu, timing.memory_latency)
