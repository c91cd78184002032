"""Which buffers lie in LDS that something else may have used before."""

from xdsl.ir import Operation

from amdgl.analysis.lds.aliasing import buffer_bytes
from amdgl.analysis.lds.scratch import offsets_of
from amdgl.dialects import tt, ttg

_ALL_BYTES = -1


def first_users(function: Operation) -> set[Operation]:
    """The allocations that a kernel makes once, on bytes that no op before them has had."""
    found: set[Operation] = set()
    if not isinstance(function, tt.FuncOp) or not function.is_public:
        return found
    used = 0  # A bit for each byte.
    for op in function.walk():
        if isinstance(op, ttg.LocalAllocOp):
            taken = sum((1 << buffer_bytes(op.result.type)) - 1 << offset for offset in offsets_of(op))
            if op.parent is function.regions[0].first_block and not used & taken:
                found.add(op)
            used |= taken
        elif isinstance(op, tt.CallOp):
            used = _ALL_BYTES
        elif op is not function and "allocation.offset" in op.attributes:
            used |= _ALL_BYTES << min(offsets_of(op))
    return found
