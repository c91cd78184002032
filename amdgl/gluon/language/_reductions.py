"""Operations across a tensor's elements, and those that apply a scalar function of the kernel's."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from amdgl.diagnostics import CompileError
from amdgl.dialects import tt
from amdgl.gluon.builder import emit, inside, require
from amdgl.gluon.language import _types as types
from amdgl.gluon.language._arithmetic import add, binary, compare, divide, maximum, minimum, mul, sub, where
from amdgl.gluon.language._casts import as_type, cast
from amdgl.gluon.language._layouts import DistributedLayout, sliced
from amdgl.gluon.language._math import exp
from amdgl.gluon.language._memory import as_mask
from amdgl.gluon.language._shapes import axis_of, expand_dims, indices_along, ravel
from amdgl.gluon.language._tensor import (
    TensorLike,
    aligned,
    as_block,
    handle_of,
    method,
    result_of,
    splat,
    tensor,
    to_tensor,
)
from amdgl.gluon.language._types import distributed_type, float32, int32, integer_type
from amdgl.gluon.language._values import Tuple, builtin

_Several = TensorLike | tuple[TensorLike, ...] | list[TensorLike]


def _several(value: _Several) -> list[TensorLike]:
    return list(value) if isinstance(value, tuple | list) else [value]


def _scalar_block(elements: Sequence[types.dtype]) -> tuple[Block, list[tensor]]:
    block = Block(arg_types=[each.to_ir() for each in elements])
    return block, [tensor(*each) for each in zip(block.args, elements)]


def _combiner(
    inputs: list[tensor], combine: Callable[..., _Several], terminator: Callable[[list[SSAValue]], Operation]
) -> Block:
    elements = [each.dtype for each in inputs]
    block, arguments = _scalar_block(elements * 2)
    with inside(block):
        results = _several(combine(*arguments))
        require(len(results) == len(inputs), f"the combining function must return {len(inputs)} values")
        emit(terminator([as_type(*each).handle for each in zip(results, elements)]))
    return block


def _inputs(input: _Several) -> list[tensor]:
    return aligned(*(as_block(each, "the input") for each in _several(input)))


def _like_input(input: _Several, results: list[tensor]) -> Any:
    return Tuple(results) if isinstance(input, tuple | list) else results[0]


@method
def reduce(
    input: _Several, axis: int | None, combine_fn: Callable[..., _Several], keep_dims: bool = False
) -> Any:
    """Combine the elements along an axis, or all of them. A tuple of tensors is reduced together."""
    inputs = _inputs(input)
    shape, layout = inputs[0].shape, inputs[0].type.layout
    if axis is None:
        inputs, dim = [ravel(each) for each in inputs], 0
    else:
        dim = axis_of(axis, len(shape))
    op = emit(
        tt.ReduceOp([each.handle for each in inputs], dim, _combiner(inputs, combine_fn, tt.ReduceReturnOp))
    )

    def finish(handle: SSAValue, element: types.dtype) -> tensor:
        if axis is None or len(shape) == 1:
            return splat(tensor(handle, element), [1] * len(shape) * keep_dims, layout)
        result = tensor(
            handle, distributed_type(element, shape[:dim] + shape[dim + 1 :], sliced(layout, dim))
        )
        return expand_dims(result, dim) if keep_dims else result

    return _like_input(input, [finish(handle, each.dtype) for handle, each in zip(op.results, inputs)])


@method
def associative_scan(
    input: _Several, axis: int, combine_fn: Callable[..., _Several], reverse: bool = False
) -> Any:
    """Each element combined with all before it along the axis, or with `reverse` all after it."""
    inputs = _inputs(input)
    dim, body = axis_of(axis, len(inputs[0].shape)), _combiner(inputs, combine_fn, tt.ScanReturnOp)
    op = emit(tt.ScanOp([each.handle for each in inputs], dim, bool(reverse), body))
    return _like_input(input, [tensor(handle, each.type) for handle, each in zip(op.results, inputs)])


@builtin
def map_elementwise(scalar_fn: Callable[..., _Several], *args: TensorLike, pack: int = 1) -> Any:
    """Apply a function of scalars, which may branch, to `pack` elements of each tensor at a time."""
    inputs = aligned(*map(to_tensor, args))
    require(inputs and inputs[0].shape, "map_elementwise needs a tensor")
    block, arguments = _scalar_block([each.dtype for each in inputs for _ in range(pack)])
    with inside(block):
        returned = scalar_fn(*arguments)
        scalars = [to_tensor(each) for each in _several(returned)]
        emit(tt.MapElementwiseReturnOp([each.handle for each in scalars]))
    results = [inputs[0].type.with_element_ty(each.dtype) for each in scalars[::pack]]
    op = emit(
        tt.MapElementwiseOp([each.handle for each in inputs], pack, [each.to_ir() for each in results], block)
    )
    return _like_input(returned, [tensor(*each) for each in zip(op.results, results)])


def _accumulated(input: tensor, dtype: types.dtype | None) -> tensor:
    """Integers add up in at least 32 bits."""
    element = as_block(input, "the input").dtype
    if dtype is None and element.is_int() and element.int_bitwidth < 32:
        dtype = integer_type(32, element.is_int_signed())
    return cast(input, dtype or element)


@method
def sum(
    input: tensor, axis: int | None = None, keep_dims: bool = False, dtype: types.dtype | None = None
) -> tensor:
    """The sum along an axis, or of all elements."""
    return reduce(_accumulated(input, dtype), axis, add, keep_dims)


@method
def cumsum(input: tensor, axis: int = 0, reverse: bool = False, dtype: types.dtype | None = None) -> tensor:
    """The running sum along an axis."""
    return associative_scan(_accumulated(input, dtype), axis, add, reverse)


@method
def cumprod(input: tensor, axis: int = 0, reverse: bool = False, dtype: types.dtype | None = None) -> tensor:
    """The running product along an axis."""
    return associative_scan(_accumulated(input, dtype), axis, mul, reverse)


@method
def xor_sum(input: tensor, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """The exclusive or along an axis, or of all elements."""
    return reduce(input, axis, lambda left, right: binary("^", left, right), keep_dims)


@method
def reduce_or(input: tensor, axis: int | None, keep_dims: bool = False) -> tensor:
    """The bitwise or along an axis."""
    return reduce(input, axis, lambda left, right: binary("|", left, right), keep_dims)


def _extreme(is_largest: bool, input: tensor, axis: int | None, with_indices: bool, keep_dims: bool) -> Any:
    element = as_block(input, "the input").dtype
    if not with_indices:
        wide = element if element.primitive_bitwidth >= 32 else float32 if element.is_floating() else int32
        return reduce(cast(input, wide), axis, maximum if is_largest else minimum, keep_dims)
    if axis is None:
        raise CompileError("the indices of a minimum or maximum need an axis")

    def better(value: tensor, index: tensor, rival: tensor, rival_index: tensor) -> tuple[tensor, tensor]:
        wins_tie = binary("&", compare("eq", value, rival), compare("lt", index, rival_index))
        wins = binary("|", compare("gt" if is_largest else "lt", value, rival), wins_tie)
        return where(wins, value, rival), where(wins, index, rival_index)

    return reduce((input, indices_along(input, axis)), axis, better, keep_dims)


@method
def max(
    input: tensor,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The largest element, in at least 32 bits; or that element and the first index that has it."""
    return _extreme(True, input, axis, return_indices, keep_dims)


@method
def min(
    input: tensor,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The smallest element, in at least 32 bits; or that element and the first index that has it."""
    return _extreme(False, input, axis, return_indices, keep_dims)


@method
def argmax(input: tensor, axis: int, tie_break_left: bool = True, keep_dims: bool = False) -> tensor:
    """The first index of the largest element."""
    return _extreme(True, input, axis, True, keep_dims)[1]


@method
def argmin(input: tensor, axis: int, tie_break_left: bool = True, keep_dims: bool = False) -> tensor:
    """The first index of the smallest element."""
    return _extreme(False, input, axis, True, keep_dims)[1]


@method
def softmax(
    x: tensor, dim: int | None = None, *, keep_dims: bool | None = None, ieee_rounding: bool = False
) -> tensor:
    """The exponentials, scaled to sum to 1 along `dim`, by default the first."""
    powers = exp(sub(x, max(x, dim or 0, keep_dims=True)))
    return divide(powers, sum(powers, dim or 0, keep_dims=True))


@method
def gather(src: tensor, index: tensor, axis: int) -> tensor:
    """The elements that `index` picks along an axis, in the layout of `index`."""
    dim = axis_of(axis, len(as_block(src, "the source").shape))
    type = as_block(index, "the index").type.with_element_ty(src.dtype)
    return result_of(tt.GatherOp(src.handle, index.handle, dim), type)


@method
def flip(x: tensor, dim: int | None = None) -> tensor:
    """The elements in reverse along `dim`, by default the last."""
    dim = -1 if dim is None else dim
    return gather(x, binary("-", x.shape[dim] - 1, indices_along(x, dim)), dim)


@method
def histogram(
    input: tensor, num_bins: int, mask: TensorLike | None = None, layout: DistributedLayout | None = None
) -> tensor:
    """How often each of 0 to `num_bins` - 1 occurs where the mask is true."""
    if layout is None:
        raise CompileError("histogram needs a layout for its result")
    input, mask = aligned(as_block(input, "the input"), as_mask(mask))
    type = distributed_type(int32, [num_bins], layout)
    return result_of(tt.HistogramOp(input.handle, type.to_ir(), handle_of(mask)), type)
