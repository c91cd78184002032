"""Ops that rearrange a tensor without moving data between threads. They only rename registers."""

from collections.abc import Sequence

from xdsl.ir import Operation

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, tt
from amdgl.dialects.queries import error, layout_of
from amdgl.layouts import DistributedLayout, register_mapping
from amdgl.layouts.algebra import Span, coordinates, flat_index
from amdgl.lowering.builder.values import Value
from amdgl.lowering.context import Context, lowers


def _crosses_threads(op: Operation) -> CompileError:
    return error(
        op, f"'{op.name}' would move data between threads with these layouts; convert the layout first"
    )


def _renamed(
    op: Operation, values: Sequence[Value], held: DistributedLayout, wanted: DistributedLayout
) -> list[Value]:
    registers = register_mapping(held, wanted)
    if registers is None:
        raise _crosses_threads(op)
    return [values[register] for register in registers]


def _bind_result(ctx: Context, op: Operation, values: Sequence[Value], held: DistributedLayout) -> None:
    ctx[op.results[0]] = _renamed(op, values, held, layout_of(op.results[0].type))


@lowers(tt.SplatOp)
def lower_splat(ctx: Context, op: tt.SplatOp) -> None:
    ctx[op.result] = ctx[op.src] * layout_of(op.result.type).num_registers


@lowers(tt.UnsplatOp)
def lower_unsplat(ctx: Context, op: tt.UnsplatOp) -> None:
    ctx[op.result] = ctx[op.src]


@lowers(tt.BroadcastOp)
def lower_broadcast(ctx: Context, op: tt.BroadcastOp) -> None:
    _bind_result(ctx, op, ctx[op.src], layout_of(op.src.type))


@lowers(tt.ExpandDimsOp)
def lower_expand_dims(ctx: Context, op: tt.ExpandDimsOp) -> None:
    _bind_result(ctx, op, ctx[op.src], layout_of(op.src.type).expand_dims(op.axis))


@lowers(tt.TransOp)
def lower_transpose(ctx: Context, op: tt.TransOp) -> None:
    _bind_result(ctx, op, ctx[op.src], layout_of(op.src.type).trans(op.order))


@lowers(tt.ReshapeOp)
def lower_reshape(ctx: Context, op: tt.ReshapeOp) -> None:
    source, result = layout_of(op.src.type), layout_of(op.result.type)
    zeros = [[basis == 0 for basis in layout.register + layout.thread] for layout in (source, result)]
    if op.allow_reorder and zeros[0] == zeros[1] and source.repeats == result.repeats:
        ctx[op.result] = ctx[op.src]
    else:
        _bind_result(ctx, op, ctx[op.src], source.reshape(result.shape))


@lowers(tt.CatOp)
def lower_cat(ctx: Context, op: tt.CatOp) -> None:
    """Any order will do, so each thread keeps what it has."""
    half, whole = layout_of(op.lhs.type), layout_of(op.result.type)
    if whole.num_registers != 2 * half.num_registers or whole.repeats != half.repeats:
        raise _crosses_threads(op)
    ctx[op.result] = ctx[op.lhs] + ctx[op.rhs]


@lowers(tt.JoinOp)
def lower_join(ctx: Context, op: tt.JoinOp) -> None:
    interleaved = [value for pair in zip(ctx[op.lhs], ctx[op.rhs]) for value in pair]
    _bind_result(ctx, op, interleaved, layout_of(op.lhs.type).join())


@lowers(tt.SplitOp)
def lower_split(ctx: Context, op: tt.SplitOp) -> None:
    interleaved = _renamed(op, ctx[op.src], layout_of(op.src.type), layout_of(op.out_lhs.type).join())
    ctx[op.out_lhs], ctx[op.out_rhs] = interleaved[::2], interleaved[1::2]


def _tile_registers(
    op: Operation, whole: DistributedLayout, tile: DistributedLayout, origin: Sequence[int]
) -> list[int]:
    """For each register of a tile that starts at `origin`, the register of the whole with that element."""

    def placed(index: int) -> int:
        return flat_index(whole.shape, [start + step for start, step in zip(origin, tile.coordinates(index))])

    registers = Span(whole.register)
    for index in tile.register_indices:
        threads = tuple(placed(index) ^ placed(index ^ basis) for basis in tile.thread)
        if threads != whole.thread or placed(index) not in registers:
            raise _crosses_threads(op)
    return [registers.preimage(placed(index)) for index in tile.register_indices]


@lowers(amdg.ExtractSliceOp)
def lower_extract_slice(ctx: Context, op: amdg.ExtractSliceOp) -> None:
    registers = _tile_registers(op, layout_of(op.source.type), layout_of(op.result.type), op.static_offsets)
    ctx[op.result] = [ctx[op.source][register] for register in registers]


@lowers(amdg.ConcatOp)
def lower_concat(ctx: Context, op: amdg.ConcatOp) -> None:
    """The sources fill the result in row-major order."""
    whole, tile = layout_of(op.result.type), layout_of(op.sources[0].type)
    tiles = tuple(size // part for size, part in zip(whole.shape, tile.shape))
    values: dict[int, Value] = {}
    for number, source in enumerate(op.sources):
        origin = [place * size for place, size in zip(coordinates(tiles, number), tile.shape)]
        values.update(zip(_tile_registers(op, whole, tile, origin), ctx[source]))
    if len(values) != whole.num_registers:
        raise _crosses_threads(op)
    ctx[op.result] = [values[register] for register in range(whole.num_registers)]
