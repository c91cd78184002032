"""Refuses at once a module that lowering would unroll into more code than LLVM can take."""

from math import prod

from xdsl.ir import Attribute, Operation

from amdgl.dialects import limits, tt
from amdgl.dialects.queries import error, layout_of, walk
from amdgl.dialects.types import encoding_of, is_tensor, shape_of
from amdgl.layouts.encodings import BlockedEncoding

_CURE = "use smaller blocks, more warps, or a loop"


def _registers(op: Operation, of: Attribute) -> int:
    if not is_tensor(of) or encoding_of(of) is None:
        return 1
    if prod(shape_of(of)) > limits.MAX_TENSOR_ELEMENTS:
        raise error(op, f"a tensor has at most {limits.MAX_TENSOR_ELEMENTS} elements; {_CURE}")
    count, limit = layout_of(of).num_registers, limits.MAX_ELEMENTS_PER_THREAD
    if count > limit:
        raise error(
            op, f"each thread would hold {count} elements of one tensor, but the limit is {limit}; {_CURE}"
        )
    return count


def check_size(module: Operation) -> None:
    """Each op counts once for each of its registers, times K for a dot without matrix cores."""
    total = 0
    registers: dict[int, int] = {}
    for op in walk(module):
        arguments = [argument for region in op.regions for block in region.blocks for argument in block.args]
        cost = 1
        for value in (*op._operands, *op.results, *arguments):
            if id(value.type) not in registers:
                registers[id(value.type)] = _registers(op, value.type)
            cost = max(cost, registers[id(value.type)])
        if type(op) is tt.DotOp and isinstance(encoding_of(op.d.type), BlockedEncoding):
            cost = registers[id(op.d.type)] * shape_of(op.a.type)[-1]
        total += cost
        if total > limits.MAX_UNROLLED_OPERATIONS:
            limit = limits.MAX_UNROLLED_OPERATIONS
            raise error(op, f"by here, the kernel unrolls to more than {limit} operations a thread; {_CURE}")
