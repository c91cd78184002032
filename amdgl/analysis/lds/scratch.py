"""How much LDS an op borrows while it runs.

Scratch holds nothing before the op or after it. The allocator places it, the barrier pass keeps it apart from
the accesses of other ops, and the op's lowering emits only the barriers between its own writes and reads.
"""

import importlib
from functools import cache

from xdsl.ir import Operation

from amdgl.dialects.queries import attribute_of, error
from amdgl.dialects.traits import Scratch, trait_of


def scratch_size(op: Operation) -> int:
    _import_plans()
    return trait.size(op) if (trait := trait_of(op, Scratch)) else 0


def scratch_has_barrier(op: Operation) -> bool:
    """Whether the op has scratch, always passes a barrier after its last write, and then only reads."""
    trait = trait_of(op, Scratch) if scratch_size(op) else None
    return trait is not None and trait.has_barrier(op)


def offsets_of(buffer: Operation) -> tuple[int, ...]:
    """The address of each partition of an allocation, or of an op's scratch."""
    if "allocation.offset" not in buffer.attributes:
        raise error(buffer, f"'{buffer.name}' has no LDS yet; run allocate-shared-memory first")
    offsets = attribute_of(buffer, "allocation.offset")
    return (offsets,) if isinstance(offsets, int) else tuple(offsets)


@cache
def _import_plans() -> None:
    """Each attaches `Scratch` to the ops that it plans."""
    for plan in ("atomic", "convert", "gather", "histogram", "reduce", "scan", "warp_specialize"):
        importlib.import_module(f"amdgl.analysis.plans.{plan}")
