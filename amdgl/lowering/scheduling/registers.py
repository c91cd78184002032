"""Estimates which vector registers hold each value of a finished function, and where they are live.

A register is numbered by the instruction that fills it. An instruction that only renames registers, as
`extractelement` does, shares those of its operand. A value that is the same in all lanes takes none.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from llvmlite import ir

from amdgl.lowering.builder.emitter import Label
from amdgl.lowering.builder.values import VOID, Instruction, Value, bits_of, is_float

SCHEDULING_BARRIER = "llvm.amdgcn.sched.barrier"
_FENCES = (SCHEDULING_BARRIER, "llvm.amdgcn.s.setprio")
_FROM_LANES = ("llvm.amdgcn.workitem.id.x", "llvm.amdgcn.mbcnt.lo")
_TO_SCALARS = ("llvm.amdgcn.readfirstlane", "llvm.amdgcn.readlane", "llvm.amdgcn.ballot")


@dataclass(eq=False)
class Region:
    """Instructions of one block that no scheduling barrier or priority parts, then the one that ends them."""

    block: ir.Block
    instructions: list[Instruction]
    end: Instruction
    place: int
    loop: range | None = None
    """The places of the innermost loop around it."""
    live_in: int = 0
    """How many registers are live at its start."""
    kills: set[int] = field(default_factory=set)
    """The registers that nothing after it reads."""


class Registers:
    def __init__(self, blocks: Sequence[ir.Block], labels: Sequence[Label]) -> None:
        self.regions = list(_regions(blocks))
        self.of: dict[Value, Sequence[int]] = {}
        """For each word of a value that differs between lanes."""
        self.writers: list[Instruction] = []
        self.free: set[Value] = set()
        """What costs nothing where it stands: it renames registers, or LLVM hoists it out of the loop."""
        self.replaces: dict[int, int] = {}
        """For a register that a loop hands to its next trip, the one in which that trip expects it."""
        self._places: dict[Value, int] = {}
        self._last_reads: dict[int, int] = {}
        self._ends = {region.block: region.place for region in self.regions}
        self._labels = {label.block: label for label in labels}
        self._loops = self._find_loops()
        for region in self.regions:
            for instruction in (*region.instructions, region.end):
                self._define(instruction, region)
        self._read_by_phis()
        self._count_live()

    def read_by(self, instruction: Instruction) -> set[int]:
        registers: set[int] = set()
        for operand in instruction.operands:
            registers.update(self.of.get(operand, ()))
        return registers

    def _find_loops(self) -> list[range]:
        """Blocks stand in an order in which only the edge that closes a loop goes back. Outer loops first."""
        loops = []
        for region in self.regions:
            label = self._labels.get(region.block)
            if label and self.regions[region.place - 1].block is not region.block:
                latch = max((self._ends[block] for block, _ in label.edges), default=0)
                if latch >= region.place:
                    loops.append(range(region.place, latch + 1))
        for loop in loops:
            for place in loop:
                self.regions[place].loop = loop
        return loops

    def _define(self, instruction: Instruction, region: Region) -> None:
        place, operands, is_phi = region.place, instruction.operands, instruction.opcode == "phi"
        if instruction.pure and region.loop and not is_phi:
            start = region.loop.start
            if all(self._places.get(operand, -1) < start for operand in operands):
                place = start - 1
                self.free.add(instruction)
        self._places[instruction] = place
        if (shared := self._shared_registers(instruction)) is not None:
            self.free.add(instruction)
            if shared:
                self.of[instruction] = shared
            return
        read = self.read_by(instruction)
        if not is_phi:
            for register in read:
                self._last_reads[register] = max(place, self._last_reads.get(register, 0))
        if count := _words(instruction.type) * _differs_by_lane(instruction, bool(read)):
            self.of[instruction] = range(len(self.writers), len(self.writers) + count)
            self.writers += [instruction] * count

    def _shared_registers(self, instruction: Instruction) -> Sequence[int] | None:
        """The registers of other values that hold this one, if it takes no machine instruction."""
        if instruction.element_of:
            vector, index = instruction.element_of
            bits = bits_of(instruction.type)
            return self.of.get(vector, ())[index * bits // 32 : -(-(index + 1) * bits // 32)]
        if instruction.elements:
            parts = [self.of.get(element, ()) for element in instruction.elements]
            share = 32 // bits_of(instruction.elements[0].type) or 1
            in_place = all(part and part == parts[at - at % share] for at, part in enumerate(parts))
            return list(chain.from_iterable(parts[::share])) if in_place else None
        if instruction.opcode == "insertelement":
            return [*self.read_by(instruction)]
        is_immediate_offset = instruction.sum_of and instruction.type.is_pointer
        if is_immediate_offset or instruction.opcode in ("bitcast", "inttoptr", "ptrtoint"):
            return self.of.get(instruction.operands[0], ())
        return None

    def _read_by_phis(self) -> None:
        for block, label in self._labels.items():
            for phi in block.instructions:
                if phi.opcode != "phi":
                    break
                for (source, _), value in zip(label.edges, phi.operands):
                    place, registers = self._ends[source], self.of.get(value, ())
                    for register in registers:  # Half a place on, so that the last region does not kill it.
                        self._last_reads[register] = max(place + 0.5, self._last_reads.get(register, 0))
                    if place >= self._places[phi]:
                        self.replaces.update(zip(registers, self.of.get(phi, ())))

    def _count_live(self) -> None:
        changes: Counter[int] = Counter()
        for register, writer in enumerate(self.writers):
            first = self._places[writer]
            last = self._last_reads.get(register, first)
            for loop in self._loops:
                if first < loop.start <= last < loop.stop:
                    last = loop.stop - 0.5
            changes[first + (writer.opcode != "phi")] += 1
            changes[int(last) + 1] -= 1
            if last == int(last):
                self.regions[last].kills.add(register)
        live = 0
        for region in self.regions:
            region.live_in = live = live + changes[region.place]


def _regions(blocks: Sequence[ir.Block]) -> Iterator[Region]:
    place = 0
    for block in blocks:
        start, instructions = 0, block.instructions
        for stop, instruction in enumerate(instructions):
            if instruction.intrinsic in _FENCES or instruction is instructions[-1]:
                yield Region(block, instructions[start:stop], instruction, place)
                start, place = stop + 1, place + 1


def _words(type: ir.Type) -> int:
    if type is VOID:
        return 0
    if isinstance(type, ir.LiteralStructType):
        return sum(map(_words, type.elements))
    bits = bits_of(type)
    return 0 if bits == 1 else -(-bits // 32)


def _differs_by_lane(instruction: Instruction, reads_vectors: bool) -> bool:
    """A float counts too, since only the vector unit computes them."""
    if instruction.intrinsic in _TO_SCALARS:
        return False
    is_wide = isinstance(instruction.type, ir.VectorType) and not instruction.pure
    is_tensor_phi = instruction.opcode == "phi" and isinstance(instruction.type, ir.VectorType)
    return (
        reads_vectors
        or is_wide
        or is_tensor_phi
        or is_float(instruction.type)
        or instruction.intrinsic in _FROM_LANES
    )
