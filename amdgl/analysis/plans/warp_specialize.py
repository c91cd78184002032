"""What the default warps leave in LDS for the workers of a `ttg.warp_specialize`.

Workers idle while the default warps run the rest of the kernel, so they know only constants and the kernel's
arguments. Every other capture goes through the op's scratch.
"""

from xdsl.ir import Operation, SSAValue

from amdgl.dialects import arith, ttg
from amdgl.dialects.queries import error, is_argument, ops_in, shared_layout_of
from amdgl.dialects.traits import Scratch, attach
from amdgl.dialects.types import TOKEN, MemDescType, TensorDescType, bit_width, is_tensor

WORD_BYTES = 4


def specializations(function: Operation) -> list[ttg.WarpSpecializeOp]:
    return ops_in(function, ttg.WarpSpecializeOp)


def needs_dispatch(function: Operation) -> bool:
    """Whether workers must be told which op is next. Those in the entry block run once each, in order."""
    return any(op.parent is not function.regions[0].first_block for op in specializations(function))


def is_known_to_workers(value: SSAValue) -> bool:
    return is_argument(value) or isinstance(value.owner, arith.ConstantOp | ttg.LocalAllocOp)


def _words(op: Operation, value: SSAValue) -> int:
    if is_tensor(value.type):
        raise error(op, "a partition cannot capture a tensor; pass it through shared memory")
    if is_known_to_workers(value) or value.type == TOKEN:
        return 0
    if isinstance(value.type, MemDescType):
        return shared_layout_of(value.type).num_partitions + 1
    if isinstance(value.type, TensorDescType):
        return 1 + 3 * len(value.type.shape)  # A flag, a size for each dimension, and an address or a stride.
    return max(bit_width(value.type) // 32, 1)


def _capture_bytes(op: ttg.WarpSpecializeOp) -> int:
    return WORD_BYTES * max(sum(_words(op, value) for value in op.explicit_captures), 1)


# Its barriers stand round its regions, which the barrier pass walks for itself.
attach(Scratch(_capture_bytes), ttg.WarpSpecializeOp)
