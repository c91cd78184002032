"""Verifiers for ops on tensors in registers. Only `ttg.convert_layout` may move elements between threads."""

from math import prod

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Operation

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, arith, tt, ttg
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.queries import layout_of
from amdgl.dialects.types import (
    bit_width,
    element_type,
    encoding_of,
    is_float,
    is_pointer,
    is_tensor,
    shape_of,
)
from amdgl.dialects.verifiers.base import (
    have_layouts,
    parent_of,
    require,
    require_axis,
    require_equal,
    require_in_place,
    require_permutation,
    require_same_element,
    verifier,
)
from amdgl.dialects.verifiers.control import require_block, require_operands
from amdgl.layouts import DistributedLayout, register_mapping
from amdgl.layouts.algebra import Span, flat_index, stride, union
from amdgl.layouts.encodings import BlockedEncoding, is_power_of_two

_ORDERINGS: dict[type, tuple[str, str]] = {
    tt.AtomicLoadOp: ("relaxed", "acquire"),
    tt.AtomicPollOp: ("relaxed", "acquire"),
    tt.AtomicStoreOp: ("relaxed", "release"),
}


def _require_alike(types: list[Attribute]) -> None:
    for other in types[1:]:
        if other is not types[0]:
            require_equal("the shape of each operand and result", shape_of(other), shape_of(types[0]))
            require(
                encoding_of(other) == encoding_of(types[0]), "its operands and results need the same encoding"
            )


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


@verifier
def _check_elementwise(op: ElementwiseOp) -> None:
    types = [value.type for value in (*op._operands, *op.results)]
    if type(op) is arith.SelectOp and not is_tensor(op.condition.type):
        return
    takes_scalars = type(op) in (tt.ExternElementwiseOp, tt.ElementwiseInlineAsmOp)
    if takes_scalars and all(is_tensor(result.type) for result in op.results):
        types = list(filter(is_tensor, types))
    _require_alike(types)


@verifier
def _check_widening(op: arith.ExtSIOp | arith.ExtUIOp | arith.ExtFOp) -> None:
    require(bit_width(op.result.type) > bit_width(op.input.type), "its result must be wider than its operand")


@verifier
def _check_narrowing(op: arith.TruncIOp | arith.TruncFOp) -> None:
    require(
        bit_width(op.result.type) < bit_width(op.input.type), "its result must be narrower than its operand"
    )


@verifier
def _check_index_cast(op: arith.IndexCastOp | arith.IndexCastUIOp) -> None:
    indices = [isinstance(element_type(value.type), IndexType) for value in (op.input, op.result)]
    require(sum(indices) == 1, "either its operand or its result must be an index")


@verifier
def _check_bitcast(op: arith.BitcastOp | tt.BitcastOp) -> None:
    source, result = element_type(op.operands[0].type), element_type(op.result.type)
    require(
        is_pointer(source) == is_pointer(result),
        "between pointers and numbers, use tt.ptr_to_int or tt.int_to_ptr",
    )
    require_equal("the result's width", bit_width(result), bit_width(source))
    if is_pointer(source):
        require_equal("the result's address space", result.address_space, source.address_space)


@verifier
def _check_float_cast(op: tt.FpToFpOp) -> None:
    narrows = bit_width(op.result.type) < bit_width(op.src.type)
    require(op.rounding or not narrows, "to narrow, it needs `rounding = rtne` or `rounding = rtz`")


@verifier
def _check_approximate_division(op: tt.ApproxDivFOp) -> None:
    require(bit_width(op.x.type) == 32, "it divides f32 only")


@verifier
def _check_inline_assembly(op: tt.ElementwiseInlineAsmOp) -> None:
    require(op.packed_element > 0, "packed_element must be at least 1")
    for tensor in filter(is_tensor, op.operand_types):
        require(
            prod(shape_of(tensor)) % op.packed_element == 0,
            "packed_element must divide the number of elements",
        )


@verifier
def _check_print(op: tt.PrintOp) -> None:
    require(len(op.is_signed) >= len(op.args), "isSigned needs an entry for each argument")


@verifier
def _check_atomic(op: tt.AtomicRMWOp | amdg.BufferAtomicRMWOp | ttg.LocalAtomicScatterRMWOp) -> None:
    require(op.atomic_rmw_op != "fadd" or is_float(op.result.type), "fadd adds floats; for integers, use add")


@verifier
def _check_ordering(op: tt.AtomicLoadOp | tt.AtomicPollOp | tt.AtomicStoreOp) -> None:
    require(op.sem in _ORDERINGS[type(op)], f"its ordering must be {' or '.join(_ORDERINGS[type(op)])}")


@verifier
def _check_range(op: tt.MakeRangeOp) -> None:
    require_equal("the result's shape", shape_of(op.result.type), (op.end - op.start,))


@verifier
def _check_unsplat(op: tt.UnsplatOp) -> None:
    require_equal("the number of elements", prod(shape_of(op.src.type)), 1)


@verifier
def _check_broadcast(op: tt.BroadcastOp) -> None:
    source, result = op.src.type, op.result.type
    require_same_element(source, result)
    require_equal("the result's rank", len(shape_of(result)), len(shape_of(source)))
    stretches = all(old in (1, new) for old, new in zip(shape_of(source), shape_of(result)))
    require(stretches, "only dimensions of size 1 can grow")
    if have_layouts(source, result):
        require_in_place(layout_of(source), result)


@verifier
def _check_reshape(op: tt.ReshapeOp) -> None:
    source, result = op.src.type, op.result.type
    require_same_element(source, result)
    require_equal("the result's number of elements", prod(shape_of(result)), prod(shape_of(source)))
    if have_layouts(source, result) and not op.allow_reorder:
        require_in_place(layout_of(source).reshape(shape_of(result)), result)


@verifier
def _check_transpose(op: tt.TransOp) -> None:
    source, result = op.src.type, op.result.type
    require_same_element(source, result)
    require_permutation(op.order, source)
    require_equal("the result's shape", shape_of(result), tuple(shape_of(source)[dim] for dim in op.order))
    if have_layouts(source, result):
        require_in_place(layout_of(source).trans(op.order), result)


@verifier
def _check_pairs(op: tt.JoinOp | tt.SplitOp) -> None:
    half, pairs = (
        (op.lhs.type, op.result.type) if isinstance(op, tt.JoinOp) else (op.out_lhs.type, op.src.type)
    )
    require_same_element(half, pairs)
    require_equal("the shape of the pairs", shape_of(pairs), (*shape_of(half), 2))
    if have_layouts(half, pairs):
        require_in_place(layout_of(pairs).split(), half)


@verifier
def _check_cat(op: tt.CatOp) -> None:
    source, result = op.lhs.type, op.result.type
    require_same_element(source, result)
    require_equal("the result's number of elements", prod(shape_of(result)), 2 * prod(shape_of(source)))
    have_layouts(source, result)


@verifier
def _check_conversion(op: ttg.ConvertLayoutOp | amdg.InThreadTransposeOp) -> None:
    require_same_element(op.src.type, op.result.type)
    require_equal("the result's shape", shape_of(op.result.type), shape_of(op.src.type))


@verifier
def _check_forced_shuffle(op: ttg.ConvertLayoutOp) -> None:
    if op.force_warp_shuffle:
        source, result = layout_of(op.src.type), layout_of(op.result.type)
        stays = (source.warp, source.block) == (result.warp, result.block)
        require(stays, "force_warp_shuffle needs every element to stay in its warp")


@verifier
def _check_in_thread_transpose(op: amdg.InThreadTransposeOp) -> None:
    encoding = encoding_of(op.src.type)
    if not isinstance(encoding, BlockedEncoding) or encoding.rank != 2:
        raise CompileError("its operand needs a blocked layout of rank 2")
    require_in_place(layout_of(op.src.type), op.result.type)
    slow = encoding.order[1]
    run = min(encoding.size_per_thread[slow], shape_of(op.src.type)[slow])
    require(
        layout_of(op.result.type).contiguity(slow) >= run,
        f"the result's first registers must run along dimension {slow}",
    )


def _require_tile(tile: DistributedLayout, whole: DistributedLayout, origin: tuple[int, ...]) -> None:
    """Each thread holds its part of the tile at `origin` in the whole."""
    placed = tile.mapped(whole.shape, lambda index: flat_index(whole.shape, tile.coordinates(index)))
    require(
        register_mapping(whole, placed) is not None, "the tile must be made of whole registers of each thread"
    )
    is_held = flat_index(whole.shape, origin) in Span(whole.register)
    require(is_held, f"no register of the first thread holds the element at {list(origin)}")


@verifier
def _check_extract_slice(op: amdg.ExtractSliceOp) -> None:
    source, result = op.source.type, op.result.type
    require_same_element(source, result)
    require_equal("the result's rank", len(shape_of(result)), len(shape_of(source)))
    require_equal("the number of offsets", len(op.static_offsets), len(shape_of(source)))
    for dim, (offset, size, whole) in enumerate(zip(op.static_offsets, shape_of(result), shape_of(source))):
        require(0 <= offset <= whole - size, f"in dimension {dim}, the slice reaches outside its source")
    _require_tile(layout_of(result), layout_of(source), op.static_offsets)


@verifier
def _check_concat(op: amdg.ConcatOp) -> None:
    require(len(set(op.operand_types)) == 1, "it needs sources, all of one type")
    tile, result = op.sources[0].type, op.result.type
    require_same_element(tile, result)
    require_equal("the result's rank", len(shape_of(result)), len(shape_of(tile)))
    require_equal(
        "the number of sources",
        len(op.sources),
        prod(whole // size for whole, size in zip(shape_of(result), shape_of(tile))),
    )
    _require_tile(layout_of(tile), layout_of(result), (0,) * len(shape_of(tile)))


def _require_packed(packed: Attribute, unpacked: Attribute, axis: int) -> None:
    """Two elements along the axis share a byte, and lie in consecutive registers."""
    require_axis(axis, packed)
    require_equal(
        "the unpacked shape", shape_of(unpacked), _resized(shape_of(packed), axis, 2 * shape_of(packed)[axis])
    )
    if have_layouts(packed, unpacked):
        wide, shape = layout_of(unpacked), shape_of(packed)
        low_bit = stride(wide.shape, axis)
        is_paired = wide.register[:1] == (low_bit,) and not union(wide.thread) & low_bit
        require(is_paired, "the two halves of a byte must lie in a thread's first two registers")
        require_in_place(_shrunk(wide, shape), packed)


def _shrunk(layout: DistributedLayout, shape: tuple[int, ...]) -> DistributedLayout:
    """The layout of a tensor that has one element for each box of neighbours."""
    factors = [old // new for old, new in zip(layout.shape, shape)]
    return layout.mapped(
        shape,
        lambda index: flat_index(
            shape, [at // factor for at, factor in zip(layout.coordinates(index), factors)]
        ),
    )


def _require_scales(scale: Attribute, values: Attribute, axis: int) -> None:
    """Each scale serves a run of values along the axis, and lies in the same thread."""
    require_axis(axis, values)
    require_equal("the scale's rank", len(shape_of(scale)), len(shape_of(values)))
    count = min(shape_of(scale)[axis], shape_of(values)[axis])
    require_equal("the scale's shape", shape_of(scale), _resized(shape_of(values), axis, count))
    if have_layouts(scale, values):
        is_held = register_mapping(layout_of(scale), _shrunk(layout_of(values), shape_of(scale))) is not None
        require(is_held, "each thread must hold the scales of its own elements; convert the scale's layout")


@verifier
def _check_unpacking(op: ttg.Fp4ToFpOp) -> None:
    _require_packed(op.src.type, op.result.type, op.axis)


@verifier
def _check_scaled_unpacking(op: amdg.ScaledUpcastFp4Op) -> None:
    values, axis = op.output.type, op.axis
    _require_scales(op.scale.type, values, axis)
    _require_packed(op.input.type, values, axis)
    run = shape_of(values)[axis] // shape_of(op.scale.type)[axis]
    if run > 1 and encoding_of(values):
        layout = layout_of(values)
        first_eight = layout.register[:3]
        shares = len(first_eight) == 3 and not union(first_eight) & ~(stride(layout.shape, axis) * (run - 1))
        require(shares, "each 8 consecutive registers of the result must share one scale")


@verifier
def _check_scaled_downcast(op: amdg.ScaledDowncastFp4Op | amdg.ScaledDowncastFp8Op) -> None:
    _require_scales(op.scale.type, op.input.type, op.axis)
    if isinstance(op, amdg.ScaledDowncastFp4Op):
        _require_packed(op.output.type, op.input.type, op.axis)
    else:
        _require_alike([op.input.type, op.output.type])


@verifier
def _check_combination(op: tt.ReduceOp | tt.ScanOp) -> None:
    require(op.srcs, "it needs at least one operand")
    _require_alike(list(op.operand_types))
    require_axis(op.axis, op.srcs[0].type)
    require_block(op.combine_op, [element_type(each) for each in op.operand_types] * 2)


@verifier
def _check_combined(op: tt.ReduceReturnOp | tt.ScanReturnOp) -> None:
    require_operands(op, [element_type(each) for each in parent_of(op, Operation).operand_types])


@verifier
def _check_map(op: tt.MapElementwiseOp) -> None:
    require(op.srcs, "it needs at least one operand")
    require(
        is_power_of_two(op.pack) and op.pack <= prod(shape_of(op.srcs[0].type)),
        "pack must be a power of two, at most the number of elements",
    )
    _require_alike([*op.operand_types, *op.result_types])
    require_block(
        op.scalar_op,
        [element_type(each) for each in op.operand_types for _ in range(op.pack)],
        is_single=False,
    )
    require(not any(isinstance(each, tt.StoreOp) for each in op.walk()), "its region cannot store")


@verifier
def _check_mapped(op: tt.MapElementwiseReturnOp) -> None:
    parent = parent_of(op, tt.MapElementwiseOp)
    require_operands(op, [element_type(each) for each in parent.result_types for _ in range(parent.pack)])


@verifier
def _check_histogram(op: tt.HistogramOp) -> None:
    require_equal("the result's rank", len(shape_of(op.result.type)), 1)
    have_layouts(op.src.type, op.result.type)


@verifier
def _check_gather(op: tt.GatherOp) -> None:
    source, indices = shape_of(op.src.type), shape_of(op.indices.type)
    require_axis(op.axis, op.src.type)
    require_equal("the rank of the indices", len(indices), len(source))
    require_equal("the shape of the indices", indices, _resized(source, op.axis, indices[op.axis]))
    have_layouts(op.src.type, op.indices.type)
