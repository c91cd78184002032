"""Making tensors and changing their shapes. No element changes its thread, so a result's layout follows."""

from collections.abc import Iterator, Sequence
from math import prod

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from amdgl import layouts
from amdgl.analysis.layout.inference import result_encoding
from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, tt, ttg
from amdgl.dialects.types import shape_of, tensor_type
from amdgl.gluon.builder import require
from amdgl.gluon.language import _types as types
from amdgl.gluon.language._casts import as_type
from amdgl.gluon.language._layouts import AutoLayout, DistributedLayout, SliceLayout, sliced, spelled
from amdgl.gluon.language._tensor import (
    TensorLike,
    aligned,
    as_block,
    constant,
    converted,
    is_number,
    method,
    result_of,
    splat,
    stretched,
    tensor,
    to_tensor,
)
from amdgl.gluon.language._types import distributed_type, int32, whole_numbers
from amdgl.gluon.language._values import Tuple, builtin
from amdgl.layouts import distributed_layout
from amdgl.layouts.algebra import log2
from amdgl.layouts.encodings import BlockedEncoding, DistributedEncoding, SliceEncoding


def axis_of(axis: object, rank: int) -> int:
    """An axis that may count from the end, as one that counts from the start."""
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise CompileError(
            f"the axis must be a compile-time integer from {-rank} to {rank - 1}, not {axis!r}"
        )
    return axis % rank


def _listed(values: tuple[int | Sequence[int], ...], what: str) -> Tuple:
    """Integers that are given one by one, or as one sequence."""
    is_packed = len(values) == 1 and isinstance(values[0], tuple | list)
    return whole_numbers(values[0] if is_packed else values, what)


def permutation(dims: Sequence[int], rank: int) -> Tuple:
    order = whole_numbers(dims, "the dimensions")
    require(sorted(order) == list(range(rank)), f"{list(order)} is not an order of {rank} dimensions")
    return order


@builtin
def arange(start: int, end: int, layout: DistributedLayout | None = None) -> tensor:
    """The int32 values from `start` up to `end`, which is left out. Their number is a power of two."""
    start, end = whole_numbers((start, end), "the bounds of arange")
    require(
        int32.get_int_min_value() <= start < end <= int32.get_int_max_value(),
        "arange needs start < end, in int32",
    )
    type = distributed_type(int32, [end - start], layout or AutoLayout())
    return result_of(tt.MakeRangeOp(start, end, type.to_ir()), type)


@builtin
def full(
    shape: Sequence[int], value: TensorLike, dtype: types.dtype, layout: DistributedLayout | None = None
) -> tensor:
    """A tensor with one value in every element."""
    require(isinstance(dtype, types.dtype), f"expected a dtype, such as gl.float32, but got {dtype!r}")
    scalar = constant(value, dtype) if is_number(value) else as_type(item(value), dtype)
    return splat(scalar, whole_numbers(shape, "the sizes of a shape"), layout or AutoLayout())


@builtin
def zeros(shape: Sequence[int], dtype: types.dtype, layout: DistributedLayout | None = None) -> tensor:
    """A tensor of zeros."""
    return full(shape, 0, dtype, layout)


@builtin
def full_like(
    input: tensor,
    value: TensorLike,
    shape: Sequence[int] | None = None,
    dtype: types.dtype | None = None,
    layout: DistributedLayout | None = None,
) -> tensor:
    """Like `full`, taking from `input` whatever is not given."""
    layout = layout or getattr(input.type, "layout", None)
    return full(input.shape if shape is None else shape, value, dtype or input.dtype, layout)


@builtin
def zeros_like(
    input: tensor,
    shape: Sequence[int] | None = None,
    dtype: types.dtype | None = None,
    layout: DistributedLayout | None = None,
) -> tensor:
    """Like `zeros`, taking from `input` whatever is not given."""
    return full_like(input, 0, shape, dtype, layout)


def indices_along(value: tensor, axis: int) -> tensor:
    """Each element's own coordinate along an axis."""
    dim, layout = axis_of(axis, len(value.shape)), value.type.layout
    others = [each for each in range(len(value.shape)) if each != dim]
    for other in reversed(others):
        layout = sliced(layout, other)
    return stretched(expand_dims(arange(0, value.shape[dim], layout), others), value.shape)


@method
def item(input: TensorLike) -> tensor:
    """The only element of a tensor."""
    value = to_tensor(input)
    require(value.numel == 1, f"expected a single value, but got {value}")
    return result_of(tt.UnsplatOp(value.handle), value.dtype) if value.shape else value


@builtin
def broadcast(input: TensorLike, other: TensorLike) -> Tuple:
    """Both tensors in their common shape."""
    return Tuple(aligned(to_tensor(input), to_tensor(other)))


@method
def broadcast_to(input: TensorLike, *shape: int | Sequence[int]) -> tensor:
    """The tensor, repeated along its dimensions of size 1."""
    value, sizes = to_tensor(input), _listed(shape, "the sizes of a shape")
    return stretched(value, sizes) if value.shape else splat(value, sizes, AutoLayout())


@method
def expand_dims(input: TensorLike, axis: int | Sequence[int]) -> tensor:
    """Insert a dimension of size 1 at an axis, or at several. The layout must be a `SliceLayout` of it."""
    value, axes = to_tensor(input), _listed((axis,), "the axes")
    dims = sorted({axis_of(each, len(value.shape) + len(axes)) for each in axes})
    require(len(dims) == len(axes), f"the axes {list(axes)} name a dimension twice")
    if not value.shape:
        return splat(value, [1] * len(dims), AutoLayout())
    for dim in dims:
        layout = value.type.layout
        if layout.encoding and not (isinstance(layout, SliceLayout) and layout.dim == dim):
            raise CompileError(
                f"to gain dimension {dim}, a tensor needs SliceLayout({dim}, parent), not {layout}"
            )
        shape = (*value.shape[:dim], 1, *value.shape[dim:])
        type = distributed_type(value.dtype, shape, layout.parent if layout.encoding else layout)
        value = converted(tt.ExpandDimsOp, value, type, axis=dim)
    return value


@method
def __getitem__(self: tensor, slices: slice | tuple[slice | None, ...] | None) -> tensor:
    parts = slices if isinstance(slices, tuple) else (slices,)
    whole = [each for each in parts if each is not None]
    is_plain = all(isinstance(each, slice) and each.start is each.stop is each.step is None for each in whole)
    require(is_plain, "a tensor takes only `:` and `None` as indices; see gl.gather and gl.amd.slice")
    require(len(whole) <= len(self.shape), f"too many indices for {self}")
    return expand_dims(self, [dim for dim, each in enumerate(parts) if each is None])


def _spellings(
    op: Operation, source: DistributedEncoding, result: layouts.DistributedLayout
) -> Iterator[DistributedEncoding]:
    """Encodings that may say the same as `result`'s explicit bases, and that a kernel would expect to see."""
    if isinstance(op, tt.JoinOp) and isinstance(source, SliceEncoding):
        yield source.parent
    if isinstance(op, tt.TransOp) or not isinstance(source, BlockedEncoding) or source.cga_layout:
        return
    dims, is_join = range(len(result.shape)), isinstance(op, tt.JoinOp)
    box = result.register[: log2(prod(source.size_per_thread)) + is_join]
    for order in [(source.rank, *source.order)] if is_join else [tuple(reversed(dims)), result.order]:
        sizes = [[1] * len(dims) for _ in range(3)]
        for counts, bases in zip(sizes, (box, result.lane, result.warp)):
            for basis in bases:
                counts[next((dim for dim in dims if result.coordinates(basis)[dim]), order[-1])] *= 2
        per_thread, per_warp, per_workgroup = map(tuple, sizes)
        yield BlockedEncoding(per_thread, per_warp, per_workgroup, order)


def _result_encoding(op: Operation, source: DistributedLayout) -> DistributedEncoding:
    encoding = result_encoding(op, source.encoding)
    if encoding is None:
        raise CompileError(f"{op.name} cannot take a tensor in {source}; use convert_layout")
    return encoding


def _rearranged(op: Operation, source: tensor) -> tensor:
    """The result of an op that was built without an encoding."""
    layout, shape = source.type.layout, shape_of(op.results[0].type)
    if layout.encoding:
        encoding = _result_encoding(op, layout)
        exact = distributed_layout(encoding, shape)
        plainer = (each for each in _spellings(op, layout.encoding, exact) if each.rank == len(shape))
        layout = spelled(
            next((each for each in plainer if distributed_layout(each, shape) == exact), encoding)
        )
    type = distributed_type(source.dtype, shape, layout)
    Rewriter.replace_value_with_new_type(op.results[0], type.to_ir())
    return result_of(op, type)


@method
def reshape(input: tensor, *shape: int | Sequence[int], can_reorder: bool = False) -> tensor:
    """The same elements, in row-major order, in another shape."""
    sizes = _listed(shape, "the sizes of a shape")
    require(prod(sizes) == input.numel, f"cannot reshape {input} to {list(sizes)}")
    if not sizes or not input.shape:
        return splat(item(input), sizes, AutoLayout())
    if sizes == input.shape:
        return input
    type = types.block_type(input.dtype, sizes)
    return _rearranged(tt.ReshapeOp(input.handle, tensor_type(type.shape, input.dtype.to_ir())), input)


@method
def ravel(x: tensor, can_reorder: bool = False) -> tensor:
    """The elements in one dimension."""
    return reshape(x, x.numel)


@method
def permute(input: tensor, *dims: int | Sequence[int]) -> tensor:
    """Dimension i of the result is dimension `dims[i]` of the input."""
    order = permutation(_listed(dims, "the dimensions"), len(input.shape))
    if order == sorted(order):
        return input
    type = tensor_type([input.shape[dim] for dim in order], input.dtype.to_ir())
    return _rearranged(tt.TransOp(input.handle, order, type), input)


@method
def trans(input: tensor, *dims: int | Sequence[int]) -> tensor:
    """Like `permute`; without dimensions, it swaps the last two."""
    last = len(input.shape) - 1
    return permute(input, *(dims or (*range(last - 1), last, last - 1)))


tensor.T = property(trans)  # type: ignore[attr-defined]


@builtin
def join(a: TensorLike, b: TensorLike) -> tensor:
    """Pair two tensors along a new last dimension of size 2."""
    a, b = aligned(to_tensor(a), to_tensor(b))
    require(as_block(a, "what is joined").dtype == b.dtype, f"cannot join {a.dtype} and {b.dtype}; cast one")
    return _rearranged(tt.JoinOp(a.handle, b.handle, tensor_type((*a.shape, 2), a.dtype.to_ir())), a)


@builtin
def cat(input: tensor, other: tensor, can_reorder: bool = False, dim: int = 0) -> tensor:
    """One tensor after the other along a dimension. Both have one shape."""
    require(input.shape == other.shape, f"cannot concatenate {input} and {other}; the shapes must match")
    rank = len(input.shape)
    dim = axis_of(dim, rank)
    halves = permute(join(input, other), *range(dim), rank, *range(dim, rank))
    return reshape(halves, *input.shape[:dim], 2 * input.shape[dim], *input.shape[dim + 1 :])


@method
def split(a: tensor) -> Tuple:
    """The two halves along a last dimension of size 2, which each thread must hold whole."""
    require(as_block(a, "what is split").shape[-1] == 2, f"to split {a}, its last dimension must have size 2")
    if len(a.shape) == 1:
        return Tuple(map(item, split(reshape(a, 1, 2))))
    type = distributed_type(a.dtype, a.shape[:-1], sliced(a.type.layout, len(a.shape) - 1))
    first = result_of(op := tt.SplitOp(a.handle, type.to_ir()), type)
    return Tuple((first, tensor(op.out_rhs, type)))


def unpacked_fp4_type(src: tensor, elem_type: types.dtype, axis: int) -> tuple[distributed_type, int]:
    """The type with two elements for each byte along the axis, and that axis counted from the start."""
    dim, layout = axis_of(axis, len(as_block(src, "the source").shape)), src.type.layout
    shape = [size * (2 if each == dim else 1) for each, size in enumerate(src.shape)]
    if layout.encoding:
        probe = ttg.Fp4ToFpOp(src.handle, dim, tensor_type(shape, elem_type.to_ir()))
        layout = spelled(_result_encoding(probe, layout))
        probe.erase()
    return distributed_type(elem_type, shape, layout), dim


@builtin
def fp4_to_fp(src: tensor, elem_type: types.dtype, axis: int) -> tensor:
    """Unpack two e2m1 floats from each byte along an axis, the low half first."""
    type, dim = unpacked_fp4_type(src, elem_type, axis)
    return converted(ttg.Fp4ToFpOp, src, type, axis=dim)


@builtin
def extract_slice(source: tensor, shape: Sequence[int], offsets: Sequence[int]) -> tensor:
    """The box of that shape at the offsets. It must be made of whole registers of each thread."""
    type = distributed_type(as_block(source, "the source").dtype, shape, source.type.layout)
    return converted(amdg.ExtractSliceOp, source, type, static_offsets=whole_numbers(offsets, "the offsets"))
