"""A kernel's machine code, ready to run: decoded instructions, source lines and descriptor settings."""

import ctypes
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from amdgl.diagnostics import Location, SimulationError
from amdgl.machine import Instruction, KernelInfo, Program, Symbol
from amdgl.machine.loading import Listing, code_of, read_program
from amdgl.runtime.kernel import Kernel
from amdgl.simulator.families import canonical_name, family_of
from amdgl.simulator.forms import Refusal, Site, unknown, unsupported
from amdgl.simulator.handlers import encode_step
from amdgl.simulator.image import Image
from amdgl.simulator.instructions import Row, find_row
from amdgl.simulator.native.control import atomically
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.loader import lock
from amdgl.simulator.native.records import Array, array_of
from amdgl.simulator.state import Step
from amdgl.targets import TARGETS, Target

ASSEMBLY_FILE, CODE_OBJECT_FILE = "<assembly>", "<code object>"
DYNAMIC_STACK_BYTES = 4096
REGISTER_GRANULE = 8
_MODE_FIELDS = {  # descriptor field: first bit, default
    "float_round_mode_32": (0, 0),
    "float_round_mode_16_64": (2, 0),
    "float_denorm_mode_32": (4, 0),
    "float_denorm_mode_16_64": (6, 3),
    "fp16_overflow": (23, 0),
}


def find_kernel(program: Program, name: str | None) -> tuple[Target, KernelInfo]:
    if not program.kernels:
        raise SimulationError("the assembly has no kernel: there is no .amdhsa_kernel block")
    if program.arch not in TARGETS:
        raise SimulationError(f"the code is for '{program.arch}'; the simulator runs {', '.join(TARGETS)}")
    if name is None and len(program.kernels) == 1:
        (name,) = program.kernels
    if name not in program.kernels or name not in program.labels:
        problem = "has several kernels" if name is None else f"has no kernel '{name}'"
        raise SimulationError(f"the code {problem}; name one of {', '.join(program.kernels)}")
    target, kernel = TARGETS[program.arch], program.kernels[name]
    if (lanes := kernel.metadata.get("wavefront_size", target.wave_size)) != target.wave_size:
        raise SimulationError(
            f"the code is for waves of {lanes} lanes; the simulator's have {target.wave_size}"
        )
    return target, kernel


@native
def _publish(steps: Array[Step | None], pc: int, step: Step) -> None:
    """Other threads may be running the code."""
    step.alternative = steps[pc]
    atomically("xchg", steps + pc, step.as_integer())


class Code:
    """Holds nothing of a launch, so launches share it."""

    def __init__(self, program: Program, name: str) -> None:
        self.program = program
        self.target, self.kernel = find_kernel(program, name)
        if self.kernel.is_in_cu_mode:
            self.target = self.target.in_cu_mode()
        self.family = family_of(self.target)
        last_line = program.instructions[-1].line if program.instructions else 0
        self.instructions = [*program.instructions, Instruction("s_code_end", last_line)]
        self.steps = np.zeros(len(self.instructions), np.uint64)
        """For each instruction, the address of its first step."""
        self._decoded: dict[tuple[int, int], ctypes.Array[ctypes.c_char]] = {}
        self.image = Image(program)
        self.has_tensor_copy = any("tensor_" in each.mnemonic for each in self.instructions)
        self.has_swap = any("atomic_cmpswap" in each.mnemonic for each in self.instructions)

        registers = self.setting("next_free_vgpr", self.target.vgprs_per_simd)
        self.vector_registers = max(-(-registers // REGISTER_GRANULE), 1) * REGISTER_GRANULE
        self.first_accumulator = self.setting("accum_offset", self.vector_registers)
        self.named_barriers = 4 * self.setting("named_barrier_count")
        self.scratch_bytes = self.setting("private_segment_fixed_size")
        self.scratch_bytes += DYNAMIC_STACK_BYTES * self.setting("uses_dynamic_stack")
        self.initial_mode = sum(
            self.setting(field, default) % 4 << first for field, (first, default) in _MODE_FIELDS.items()
        )
        self.entry = program.labels[name]
        if self.family.has_preload_prologue and self.setting("user_sgpr_kernarg_preload_length"):
            self.entry = self._skip_prologue(self.entry)

    def setting(self, field: str, default: int = 0) -> int:
        """A field of the kernel descriptor."""
        return self.kernel.descriptor.get(field, default)

    def _skip_prologue(self, entry: int) -> int:
        rest = (
            each for each in self.instructions[entry:] if not each.mnemonic.startswith(("s_load", "s_wait"))
        )
        branch = next(rest)
        if branch.mnemonic == "s_branch" and isinstance(label := branch.operands[0], Symbol):
            return self.program.labels.get(label.name, entry)
        return entry

    def _row(self, pc: int) -> Row | None:
        return find_row(canonical_name(self.family, self.instructions[pc].opcode))

    def decode(self, pc: int, mode: int) -> None:
        """Decode an instruction that a wave has reached, and those that it is sure to run next."""
        with lock:
            try:
                row = self._decode_one(pc, mode)
            except Refusal as refusal:
                instruction = self.instructions[pc]
                message = str(refusal).replace("{}", instruction.mnemonic, 1)
                place = f"in `{instruction.text}`"
                place += f", line {instruction.line} of the assembly" if instruction.line else ""
                raise SimulationError(f"{message}\n  {place}", self.location(pc)) from refusal.__cause__
            with suppress(Refusal):
                while row.falls_through and (pc + 1, mode) not in self._decoded:
                    pc += 1
                    row = self._decode_one(pc, mode)

    def _decode_one(self, pc: int, mode: int) -> Row:
        if not (row := self._row(pc)):
            raise unknown()
        if (pc, mode) not in self._decoded:
            try:
                contents = encode_step(Site(self, pc, mode), row)
            except (ValueError, TypeError, LookupError, ArithmeticError) as error:
                raise unsupported() from error
            step = self._decoded[pc, mode] = ctypes.create_string_buffer(contents)
            _publish(array_of(self.steps), pc, Step(ctypes.addressof(step)))
        return row

    @cached_property
    def instructions_by_name(self) -> dict[tuple[str, str], list[int]]:
        """By the mnemonic and the class that they count under."""
        groups: dict[tuple[str, str], list[int]] = {}
        for pc, instruction in enumerate(self.instructions):
            row = self._row(pc)
            mnemonic = instruction.mnemonic if instruction.pair else instruction.opcode
            groups.setdefault((mnemonic, row.counted_as if row else "unknown"), []).append(pc)
        return groups

    def location(self, pc: int) -> Location:
        if location := self.program.location_of(pc):
            return location
        line = self.instructions[pc].line
        return Location(ASSEMBLY_FILE, line) if line else Location(CODE_OBJECT_FILE, pc + 1)

    def source_line(self, pc: int) -> Location:
        return replace(self.location(pc), column=0)

    def line(self, pc: int) -> str:
        location = self.location(pc)
        return f"{location.file}:{location.line}"


def load_code(kernel: Kernel) -> Code:
    return _read_code(*code_of(kernel), kernel.metadata.name)


@lru_cache(maxsize=16)
def _read_code(code: str | bytes, listing: Listing, name: str) -> Code:
    return Code(read_program(code, listing), name)
