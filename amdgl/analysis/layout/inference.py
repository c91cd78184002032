"""The encodings with which an op that rearranges a tensor only renames registers, in both directions."""

from collections.abc import Sequence

from xdsl.ir import Operation

from amdgl.dialects.op import InfersLayouts, RearrangingOp
from amdgl.dialects.types import shape_of
from amdgl.layouts import distributed_layout
from amdgl.layouts.algebra import Shape
from amdgl.layouts.encodings import BlockedEncoding, DistributedEncoding


def is_view(op: Operation) -> bool:
    """Whether the op rearranges elements without repeating any."""
    return isinstance(op, RearrangingOp) and not op.widens


def spelled_for_triton(op: Operation, result: DistributedEncoding) -> DistributedEncoding:
    """The same layout of the op's result, in a form that Triton finds to match `operand_encoding`."""
    if not is_view(op):
        return result
    layout = distributed_layout(result, shape_of(op.results[0].type))
    return layout.to_encoding() if layout.had_repeated_registers else result


def blocked_encoding(
    shape: Shape, lanes: int, warps: int, order: Sequence[int] | None = None, run: int = 1
) -> BlockedEncoding:
    """A thread holds `run` elements along `order[0]`; lanes, then warps, use up the dimensions in order."""
    order = tuple(reversed(range(len(shape))) if order is None else order)
    per_thread, per_warp, per_workgroup = ([1] * len(shape) for _ in range(3))
    per_thread[order[0]] = run
    for dim in order:
        threads = lanes * warps if dim == order[-1] else max(shape[dim] // per_thread[dim], 1)
        per_warp[dim] = min(threads, lanes)
        per_workgroup[dim] = min(threads // per_warp[dim], warps)
        lanes //= per_warp[dim]
        warps //= per_workgroup[dim]
    return BlockedEncoding(tuple(per_thread), tuple(per_warp), tuple(per_workgroup), order)


def result_encoding(op: Operation, operand: DistributedEncoding) -> DistributedEncoding | None:
    """The encoding of the op's results, given its operands'. None if the op cannot take that one."""
    if not isinstance(op, InfersLayouts):
        return operand
    return op.result_encoding(operand, shape_of(op.operands[0].type))


def operand_encoding(op: Operation, result: DistributedEncoding) -> DistributedEncoding | None:
    """The encoding of the op's operands, given its results'. None if the op cannot give that one."""
    if not isinstance(op, InfersLayouts):
        return result
    return op.operand_encoding(result, shape_of(op.results[0].type))
