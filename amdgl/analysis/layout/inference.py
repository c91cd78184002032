"""The encodings with which an op that rearranges a tensor only renames registers, in both directions."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation

from amdgl.dialects import tt, ttg
from amdgl.dialects.types import shape_of
from amdgl.layouts import DistributedLayout, distributed_layout
from amdgl.layouts.algebra import Shape, flat_index, stride, union
from amdgl.layouts.encodings import BlockedEncoding, DistributedEncoding, SliceEncoding

REARRANGING = (
    tt.ExpandDimsOp,
    tt.BroadcastOp,
    tt.TransOp,
    tt.ReshapeOp,
    tt.JoinOp,
    tt.SplitOp,
    ttg.Fp4ToFpOp,
)


def is_view(op: Operation) -> bool:
    """Whether the op rearranges elements without repeating any."""
    return isinstance(op, REARRANGING) and not isinstance(op, tt.ExpandDimsOp | tt.BroadcastOp)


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
    shape = shape_of(op.operands[0].type) if op.operands else ()
    match op:
        case tt.ReduceOp():
            return SliceEncoding(op.axis, operand) if len(shape) > 1 else None
        case tt.ExpandDimsOp():
            return operand.parent if isinstance(operand, SliceEncoding) and operand.dim == op.axis else None
        case tt.TransOp():
            return _transposed(operand, shape, op.order)
        case tt.ReshapeOp():
            return _reshaped(operand, shape, shape_of(op.result.type))
        case tt.JoinOp():
            return _joined(operand, shape)
        case tt.SplitOp():
            return _split(operand, shape)
        case ttg.Fp4ToFpOp():
            return _with_pairs(distributed_layout(operand, shape), op.axis).to_encoding()
    return operand


def operand_encoding(op: Operation, result: DistributedEncoding) -> DistributedEncoding | None:
    """The encoding of the op's operands, given its results'. None if the op cannot give that one."""
    shape = shape_of(op.results[0].type) if op.results else ()
    match op:
        case tt.ReduceOp():
            return result.parent if isinstance(result, SliceEncoding) and result.dim == op.axis else None
        case tt.ExpandDimsOp():
            return SliceEncoding(op.axis, result)
        case tt.TransOp():
            return _transposed(result, shape, [op.order.index(dim) for dim in range(len(shape))])
        case tt.ReshapeOp():
            return _reshaped(result, shape, shape_of(op.src.type))
        case tt.JoinOp():
            return _split(result, shape)
        case tt.SplitOp():
            return _joined(result, shape)
        case ttg.Fp4ToFpOp():
            packed = _without_pairs(distributed_layout(result, shape), op.axis)
            return packed.to_encoding() if packed else None
    return result


def _transposed(encoding: DistributedEncoding, shape: Shape, order: Sequence[int]) -> DistributedEncoding:
    if not isinstance(encoding, BlockedEncoding):
        return distributed_layout(encoding, shape).trans(order).to_encoding()

    def permuted(sizes: Shape) -> Shape:
        return tuple(sizes[dim] for dim in order)

    sizes = map(permuted, (encoding.size_per_thread, encoding.threads_per_warp, encoding.warps_per_cta))
    fastest_first = tuple(list(order).index(dim) for dim in encoding.order)
    arguments: list[Any] = [*sizes, fastest_first, tuple(map(permuted, encoding.cga_layout))]
    return BlockedEncoding(*arguments)


def _reshaped(encoding: DistributedEncoding, shape: Shape, new_shape: Shape) -> DistributedEncoding:
    if shape == new_shape:
        return encoding
    return distributed_layout(encoding, shape).reshape(new_shape).to_encoding()


def _joined(encoding: DistributedEncoding, shape: Shape) -> DistributedEncoding:
    return distributed_layout(encoding, shape).join().to_encoding()


def _split(encoding: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
    layout = distributed_layout(encoding, shape)
    return layout.split().to_encoding() if _holds_pairs(layout, len(shape) - 1) else None


def _holds_pairs(layout: DistributedLayout, axis: int) -> bool:
    step = stride(layout.shape, axis)
    return step in layout.register and not union(layout.thread) & step


def _rescaled(layout: DistributedLayout, axis: int, times: int, parts: int) -> DistributedLayout:
    def scaled(point: Sequence[int]) -> Shape:
        return tuple(at * times // parts if dim == axis else at for dim, at in enumerate(point))

    shape = scaled(layout.shape)
    return layout.mapped(shape, lambda index: flat_index(shape, scaled(layout.coordinates(index))))


def _with_pairs(layout: DistributedLayout, axis: int) -> DistributedLayout:
    """Each element becomes two neighbours along `axis`, in one thread."""
    spread = _rescaled(layout, axis, 2, 1)
    register = (stride(spread.shape, axis), *spread.register)
    return DistributedLayout(spread.shape, register, spread.lane, spread.warp, spread.block)


def _without_pairs(layout: DistributedLayout, axis: int) -> DistributedLayout | None:
    return _rescaled(layout, axis, 1, 2) if _holds_pairs(layout, axis) else None
