"""Arrays in an op's LDS scratch, whose slots are a linear function of register and thread."""

from collections.abc import Sequence
from dataclasses import dataclass

from llvmlite import ir
from xdsl.ir import Operation

from amdgl.analysis.plans.lds_access import WIDEST_ACCESS_BITS
from amdgl.layouts.algebra import Bases, images, union
from amdgl.lowering.builder.integers import possible_bits
from amdgl.lowering.builder.values import Value, bits_of, stored_type, vector_type
from amdgl.lowering.context import Context


@dataclass(frozen=True)
class ScratchArray:
    ctx: Context
    address: Value
    element: ir.Type

    @property
    def element_bytes(self) -> int:
        return bits_of(stored_type(self.element)) // 8

    def pointer(self, slot: Value) -> Value:
        build = self.ctx.build
        return self.ctx.lds_pointer(build.add(self.address, build.mul(slot, self.element_bytes)))

    def store(self, values: Sequence[Value], register_slots: Bases, thread_slot: Value) -> None:
        build = self.ctx.build
        values = list(map(build.to_stored, values))
        width, pointers = self._accesses(register_slots, thread_slot)
        for number, pointer in enumerate(pointers):
            build.store(build.vector(values[number * width : (number + 1) * width]), pointer)

    def load(self, register_slots: Bases, thread_slot: Value) -> list[Value]:
        build = self.ctx.build
        width, pointers = self._accesses(register_slots, thread_slot)
        type = vector_type(stored_type(self.element), width)
        values = [value for pointer in pointers for value in build.elements(build.load(type, pointer))]
        return [build.from_stored(value, self.element) for value in values]

    def _accesses(self, register_slots: Bases, thread_slot: Value) -> tuple[int, list[Value]]:
        """How many consecutive registers move at once, and the pointer of each such access."""
        width = 1
        while register_slots[:1] == (width,) and width * self.element_bytes * 8 < WIDEST_ACCESS_BITS:
            if (possible_bits(thread_slot) | union(register_slots[1:])) & width:
                break
            width, register_slots = width * 2, register_slots[1:]
        return width, [self.pointer(self.ctx.build.xor(thread_slot, slot)) for slot in images(register_slots)]


def scratch_arrays(ctx: Context, op: Operation, slots: int, types: Sequence[ir.Type]) -> list[ScratchArray]:
    """One array for each type. The widest types lie first, which keeps every array aligned."""
    arrays = {}
    address = ctx.scratch(op)
    for number, type in sorted(enumerate(types), key=lambda pair: -bits_of(pair[1])):
        arrays[number] = ScratchArray(ctx, address, type)
        address = ctx.build.add(address, slots * arrays[number].element_bytes)
    return [arrays[number] for number in range(len(types))]
