"""How much LDS an op borrows while it runs.

Scratch holds nothing before the op or after it. The allocator places it, the barrier pass keeps it apart from
the accesses of other ops, and the op's lowering emits only the barriers between its own writes and reads.
"""

import importlib
from functools import cache, singledispatch

from xdsl.ir import Operation

from amdgl.dialects.queries import attribute_of, error


@singledispatch
def scratch_bytes(op: Operation) -> int:
    """The op's scratch size. A plan module registers its ops here; read it through `scratch_size`."""
    return 0


@singledispatch
def scratch_has_barrier(op: Operation) -> bool:
    """Whether an op with scratch always passes a barrier after its last write, and then only reads."""
    return True


def scratch_size(op: Operation) -> int:
    """`scratch_bytes`, with every plan module's registrations loaded."""
    _import_plans()
    return scratch_bytes(op)


def offsets_of(buffer: Operation) -> tuple[int, ...]:
    """The address of each partition of an allocation, or of an op's scratch."""
    if "allocation.offset" not in buffer.attributes:
        raise error(buffer, f"'{buffer.name}' has no LDS yet; run allocate-shared-memory first")
    offsets = attribute_of(buffer, "allocation.offset")
    return (offsets,) if isinstance(offsets, int) else tuple(offsets)


@cache
def _import_plans() -> None:
    for plan in ("atomic", "convert", "gather", "histogram", "reduce", "scan", "warp_specialize"):
        importlib.import_module(f"amdgl.analysis.plans.{plan}")
