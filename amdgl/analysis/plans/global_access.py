"""How a load, store or atomic groups a thread's registers into vectors."""

from dataclasses import dataclass, replace

from xdsl.ir import Operation

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.global_memory.effects import accesses_of
from amdgl.analysis.plans.vector_width import VectorWidth, vector_width
from amdgl.dialects.queries import layout_of
from amdgl.dialects.types import is_tensor, pointee_bytes


@dataclass(frozen=True)
class GlobalAccess:
    width: VectorWidth
    vectors: list[tuple[int, ...]]
    """The registers of each vector, in the order of their addresses."""


def plan_global_access(axis: AxisAnalysis, op: Operation, max_bits: int = 128) -> GlobalAccess:
    """For an op with one elementwise access. Vectors run along the best dimension."""
    (access,) = accesses_of(op)
    addresses, mask = (access.offsets or access.address).type, access.mask
    if not is_tensor(addresses):
        return GlobalAccess(VectorWidth(1, pointee_bytes(addresses), 0, "layout"), [(0,)])
    layout = layout_of(addresses)
    orders = dict.fromkeys([layout, *map(layout.with_run_first, range(len(layout.shape)))])
    widths = {
        order: vector_width(axis, order, access.address, access.offsets, mask, max_bits) for order in orders
    }
    # Triton's passes record here a width that they proved before they split the pointers.
    first = widths[layout]
    run = layout.contiguity(first.dimension)
    promised = min(getattr(op, "contiguity", 1), run, max_bits // 8 // first.element_bytes)
    if mask is not None:
        promised = min(promised, axis[mask].constancy[first.dimension])
    if promised > first.elements:
        widths[layout] = replace(first, elements=1 << promised.bit_length() - 1)
    best = max(widths, key=lambda order: widths[order].elements)
    registers, length = layout.registers_holding(best.register), widths[best].elements
    assert registers is not None
    return GlobalAccess(
        widths[best], [registers[at : at + length] for at in range(0, len(registers), length)]
    )
