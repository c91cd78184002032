"""Estimates which vector registers hold each value of a finished function, and where they are live.

A register is numbered by the instruction that fills it. An instruction that only renames registers, as
`extractelement` does, shares those of its operand. A value that is the same in all lanes takes none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise, takewhile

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
    successors: list["Region"] = field(default_factory=list, repr=False)
    reads: set[int] = field(default_factory=set)
    writes: set[int] = field(default_factory=set)
    carried: set[int] = field(default_factory=set)
    """The registers of its phis, which are not among `writes`."""
    live_in: set[int] = field(default_factory=set)
    live_out: set[int] = field(default_factory=set)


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
        self.last_regions = {region.block: region for region in self.regions}
        first_regions = {region.block: region for region in reversed(self.regions)}
        self._entries = {
            label: first_regions[label.block] for label in labels if label.block in first_regions
        }
        self._find_loops()
        for region in self.regions:
            for instruction in (*region.instructions, region.end):
                self._define(instruction, region)
        self._follow_edges()
        self._find_live()

    def read_by(self, instruction: Instruction) -> set[int]:
        registers: set[int] = set()
        for operand in instruction.operands:
            registers.update(self.of.get(operand, ()))
        return registers

    def _find_loops(self) -> None:
        """Blocks stand in an order in which only the edge that closes a loop goes back."""
        for label, header in sorted(self._entries.items(), key=lambda entry: entry[1].place):
            latch = max((self.last_regions[block].place for block, _ in label.edges), default=0)
            for region in self.regions[header.place : latch + 1]:
                region.loop = range(header.place, latch + 1)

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
            self.regions[place].reads |= read
        if count := _words(instruction.type) * _differs_by_lane(instruction, bool(read)):
            self.of[instruction] = range(len(self.writers), len(self.writers) + count)
            self.writers += [instruction] * count
            (region.carried if is_phi else self.regions[place].writes).update(self.of[instruction])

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

    def _follow_edges(self) -> None:
        """A phi reads its operand at the end of the block that it comes from."""
        for region, following in pairwise(self.regions):
            if following.block is region.block:
                region.successors.append(following)
        for label, region in self._entries.items():
            phis = list(takewhile(lambda each: each.opcode == "phi", label.block.instructions))
            for edge, (block, _) in enumerate(label.edges):
                source = self.last_regions[block]
                source.successors.append(region)
                for phi in phis:
                    handed = self.of.get(phi.operands[edge], ())
                    source.live_out.update(handed)
                    if source.place >= region.place:
                        self.replaces.update(zip(handed, self.of.get(phi, ())))

    def _find_live(self) -> None:
        is_changing = True
        while is_changing:
            is_changing = False
            for region in reversed(self.regions):
                region.live_out.update(*(each.live_in - each.carried for each in region.successors))
                live_in = (region.reads | region.live_out) - region.writes
                is_changing |= live_in != region.live_in
                region.live_in = live_in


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
