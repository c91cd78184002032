"""From an encoding and a shape to a layout.

Every encoding describes a first tile, smallest steps first. More registers then repeat the tile until it
covers a workgroup's share of the tensor, and steps that leave that share become zero, so that a small
tensor is held several times.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from operator import lt

from amdgl.layouts.algebra import Bases, Shape, coordinates, flat_index, log2, stride
from amdgl.layouts.distributed import DistributedLayout
from amdgl.layouts.encodings import (
    BlockedEncoding,
    DistributedEncoding,
    DotOperandEncoding,
    LayoutError,
    LinearEncoding,
    MfmaEncoding,
    PaddedSharedEncoding,
    PartitionedSharedEncoding,
    Points,
    RotatingSharedEncoding,
    SharedEncoding,
    SharedLinearEncoding,
    SliceEncoding,
    SwizzledSharedEncoding,
    WmmaEncoding,
    extent_of,
    require,
    require_powers_of_two,
    split_across_ctas,
    step,
)
from amdgl.layouts.shared import SharedLayout

MFMA_LANES = 64
WMMA_SIDE = 16


class _Tile:
    """A tile under construction: each new basis steps just past what the tile covers so far."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.extent = [1] * rank
        self.register: list[tuple[int, ...]] = []
        self.lane: list[tuple[int, ...]] = []
        self.warp: list[tuple[int, ...]] = []

    def grow(self, dim: int, factor: int) -> Points:
        """Make the tile `factor` times as long in `dim`, and return the steps that do it."""
        steps = tuple(step(self.rank, dim, self.extent[dim] << bit) for bit in range(log2(factor)))
        self.extent[dim] <<= len(steps)
        return steps

    def grow_to(self, dim: int, size: int) -> Points:
        return self.grow(dim, size // self.extent[dim])

    def stay(self, factor: int) -> Points:
        """Steps by which `factor` threads hold the same elements."""
        return ((0,) * self.rank,) * log2(factor)

    def arrange(self, register: Points, warp: Points) -> None:
        """Lay out copies of the tile by bases that count whole tiles."""
        for steps, points in ((self.register, register), (self.warp, warp)):
            steps += [tuple(count * side for count, side in zip(point, self.extent)) for point in points]
        self.extent = [
            side * count for side, count in zip(self.extent, extent_of(register + warp, self.rank))
        ]

    def cover(self, shape: Shape, order: Iterable[int], cga_layout: Points) -> DistributedLayout:
        share, block = split_across_ctas(shape, cga_layout)
        for dim in order:
            self.register += self.grow_to(dim, share[dim])
        register, lane, warp = (
            _flatten(steps, share, shape) for steps in (self.register, self.lane, self.warp)
        )
        return DistributedLayout(shape, register, lane, warp, _flatten(block, shape, shape))


def _flatten(points: Iterable[tuple[int, ...]], limit: Shape, shape: Shape) -> Bases:
    """Flat indices in `shape`. A coordinate at or past its limit becomes zero."""
    return tuple(
        flat_index(shape, [at if at < size else 0 for at, size in zip(point, limit)]) for point in points
    )


def _row_major(rank: int) -> Shape:
    return tuple(reversed(range(rank)))


def _blocked(encoding: BlockedEncoding, shape: Shape) -> DistributedLayout:
    tile = _Tile(encoding.rank)
    for dim in encoding.order:
        tile.register += tile.grow(dim, encoding.size_per_thread[dim])
        tile.lane += tile.grow(dim, encoding.threads_per_warp[dim])
        tile.warp += tile.grow(dim, encoding.warps_per_cta[dim])
    return tile.cover(shape, encoding.order, encoding.cga_layout)


def _linear(encoding: LinearEncoding, shape: Shape) -> DistributedLayout:
    tile = _Tile(encoding.rank)
    tile.extent = list(
        extent_of(encoding.register + encoding.lane + encoding.warp + encoding.block, tile.rank)
    )
    moved = [next(dim for dim, at in enumerate(point) if at) for point in encoding.register if any(point)]
    repeats = [point for dim in (*moved, *_row_major(tile.rank)) for point in tile.grow_to(dim, shape[dim])]
    inputs = ((*encoding.register, *repeats), encoding.lane, encoding.warp, encoding.block)
    return DistributedLayout(shape, *(_flatten(points, shape, shape) for points in inputs))


def _wmma(encoding: WmmaEncoding, shape: Shape) -> DistributedLayout:
    tile = _Tile(encoding.rank)
    row, column = tile.rank - 2, tile.rank - 1
    in_lane, across_lanes = (column, row) if encoding.is_transposed else (row, column)
    tile.lane += tile.grow(across_lanes, WMMA_SIDE)
    # The two halves of a wave alternate rows in version 1, and take eight rows each after that.
    tile.register += tile.grow(in_lane, 1 if encoding.version == 1 else 8)
    tile.lane += tile.grow(in_lane, 2)
    tile.register += tile.grow_to(in_lane, encoding.instr_shape[0])
    tile.arrange(encoding.register, encoding.warp)
    return tile.cover(shape, _row_major(tile.rank), encoding.cga_layout)


def _mfma(encoding: MfmaEncoding, shape: Shape) -> DistributedLayout:
    tile = _Tile(encoding.rank)
    row, column = tile.rank - 2, tile.rank - 1
    sides = dict(zip((row, column), encoding.instr_shape))
    require(sides[row] != 64 or encoding.is_transposed, "a 64x4 MFMA layout must be transposed")
    in_lane, across_lanes = (column, row) if encoding.is_transposed else (row, column)
    tile.register += tile.grow(in_lane, 1 if encoding.element_bit_width == 64 else 4)
    tile.lane += tile.grow(across_lanes, sides[across_lanes])
    tile.lane += tile.grow(in_lane, MFMA_LANES // sides[across_lanes])
    tile.register += tile.grow_to(in_lane, sides[in_lane])
    for dim in _row_major(tile.rank):
        tile.register += tile.grow(dim, encoding.tiles_per_warp[dim] if dim in sides else 1)
        tile.warp += tile.grow(dim, encoding.warps_per_cta[dim])
        tile.register += tile.grow_to(dim, shape[dim])
    return tile.cover(shape, (), encoding.cga_layout)


def _without(points: Points, dim: int) -> Points:
    return tuple((*point[:dim], 0, *point[dim + 1 :]) for point in points)


def _dot_operand(encoding: DotOperandEncoding, shape: Shape) -> DistributedLayout:
    """The parent's arrangement of rows (for A) or columns (for B), with all of K in each warp."""
    parent, tile = encoding.parent, _Tile(encoding.rank)
    assert isinstance(parent, BlockedEncoding | WmmaEncoding | MfmaEncoding)
    other_dim = tile.rank - 2 + encoding.op_idx
    k_dim = tile.rank - 1 - encoding.op_idx
    cga_layout = _without(parent.cga_layout, k_dim)
    if isinstance(parent, BlockedEncoding):
        sizes = (*parent.size_per_thread[:k_dim], shape[k_dim], *parent.size_per_thread[k_dim + 1 :])
        return _blocked(replace(parent, size_per_thread=sizes, cga_layout=cga_layout), shape)
    tile.register += tile.grow(k_dim, encoding.k_width)
    if isinstance(parent, WmmaEncoding):
        tile.lane += tile.grow(other_dim, WMMA_SIDE)
        tile.lane += tile.stay(2) if parent.version == 1 else tile.grow(k_dim, 2)
        tile.register += tile.grow(k_dim, parent.instr_shape[2] // (2 * encoding.k_width))
        tile.register += tile.grow_to(other_dim, parent.instr_shape[encoding.op_idx ^ parent.is_transposed])
        tile.arrange(_without(parent.register, k_dim), _without(parent.warp, k_dim))
    else:
        side = parent.instr_shape[encoding.op_idx]
        tile.lane += tile.grow(other_dim, side) + tile.grow(k_dim, MFMA_LANES // side)
        tile.register += tile.grow_to(k_dim, shape[k_dim])
        tile.register += tile.grow(other_dim, parent.tiles_per_warp[other_dim])
        for dim in _row_major(tile.rank):
            tile.warp += tile.grow(dim, parent.warps_per_cta[dim])
    return tile.cover(shape, (k_dim, other_dim, *range(tile.rank - 2)), cga_layout)


@lru_cache(maxsize=4096)
def distributed_layout(encoding: DistributedEncoding, shape: Shape) -> DistributedLayout:
    require(
        isinstance(encoding, DistributedEncoding), "a tensor needs a distributed layout, not a shared one"
    )
    if encoding.rank != len(shape):
        raise LayoutError(f"the layout has rank {encoding.rank}, but the tensor has rank {len(shape)}")
    require_powers_of_two("a tensor's shape", shape)
    match encoding:
        case BlockedEncoding():
            return _blocked(encoding, shape)
        case SliceEncoding(dim, parent):
            return distributed_layout(parent, (*shape[:dim], 1, *shape[dim:])).reshape(shape)
        case LinearEncoding():
            return _linear(encoding, shape)
        case WmmaEncoding():
            return _wmma(encoding, shape)
        case MfmaEncoding():
            return _mfma(encoding, shape)
        case DotOperandEncoding():
            return _dot_operand(encoding, shape)


def _swizzled(encoding: SwizzledSharedEncoding, shape: Shape) -> SharedLayout:
    share, block = split_across_ctas(shape, encoding.cga_layout)
    column = encoding.order[0]

    def swizzle(row: int) -> int:
        turn, phase = divmod(row // encoding.per_phase, encoding.max_phase)
        if isinstance(encoding, RotatingSharedEncoding):
            phase ^= turn % encoding.max_phase
        return encoding.vec * phase % share[column] * stride(shape, column)

    offset = tuple(
        stride(shape, dim) << bit ^ (swizzle(1 << bit) if position == 1 else 0)
        for position, dim in enumerate(encoding.order)
        for bit in range(log2(share[dim]))
    )
    return SharedLayout(shape, offset, _flatten(block, shape, shape))


def _explicit(encoding: PaddedSharedEncoding | SharedLinearEncoding, shape: Shape) -> SharedLayout:
    extent = extent_of(encoding.offset + encoding.block, encoding.rank)
    require(
        extent == shape, f"the shared layout is for shape {list(extent)}, but the buffer is {list(shape)}"
    )
    pairs = zip(encoding.intervals, encoding.paddings) if isinstance(encoding, PaddedSharedEncoding) else ()
    offset, block = (_flatten(points, shape, shape) for points in (encoding.offset, encoding.block))
    return SharedLayout(shape, offset, block, padding=tuple(pairs))


def _for_piece(inner: SharedEncoding, shape: Shape, piece: Shape) -> SharedEncoding:
    """Explicit bases may be written for the whole buffer. A piece takes those that stay within it."""
    if not isinstance(inner, PaddedSharedEncoding | SharedLinearEncoding):
        return inner
    if extent_of(inner.offset + inner.block, inner.rank) != shape:
        return inner
    return replace(inner, offset=tuple(point for point in inner.offset if all(map(lt, point, piece))))


def _partitioned(encoding: PartitionedSharedEncoding, shape: Shape) -> SharedLayout:
    dim, pieces = encoding.partition_dim, encoding.num_partitions * encoding.num_groups
    require(pieces <= shape[dim], f"cannot cut dimension {dim}, of size {shape[dim]}, into {pieces} pieces")
    piece_shape = (*shape[:dim], shape[dim] // pieces, *shape[dim + 1 :])
    piece = shared_layout(_for_piece(encoding.partition_layout, shape, piece_shape), piece_shape)
    offset, block = (
        tuple(flat_index(shape, coordinates(piece_shape, basis)) for basis in bases)
        for bases in (piece.offset, piece.block)
    )
    steps = tuple(stride(shape, dim) * piece_shape[dim] << bit for bit in range(log2(pieces)))
    partition_bits = log2(encoding.num_partitions)
    return SharedLayout(shape, offset + steps[partition_bits:], block, steps[:partition_bits], piece.padding)


@lru_cache(maxsize=4096)
def shared_layout(encoding: SharedEncoding, shape: Shape, alloc_shape: Shape = ()) -> SharedLayout:
    """The layout of a memdesc. A leading dimension that the encoding lacks counts stages, and is dropped."""
    require(isinstance(encoding, SharedEncoding), "a memdesc needs a shared layout, not a distributed one")
    if len(shape) - encoding.rank not in (0, 1):
        raise LayoutError(
            f"the layout has rank {encoding.rank}; it must be the buffer's rank, {len(shape)}, or one less"
        )
    view, tile = shape[-encoding.rank :], (alloc_shape or shape)[-encoding.rank :]
    require_powers_of_two("a buffer's shape", view)
    require_powers_of_two("a buffer's alloc shape", tile)
    fits = len(view) == len(tile) and all(size <= limit for size, limit in zip(view, tile))
    require(
        fits, f"the shape {list(shape)} must be less than or equal to the alloc shape {list(alloc_shape)}"
    )
    if isinstance(encoding, SwizzledSharedEncoding):
        layout = _swizzled(encoding, tile)
    elif isinstance(encoding, PartitionedSharedEncoding):
        layout = _partitioned(encoding, tile)
    else:
        layout = _explicit(encoding, tile)
    return replace(layout, view_shape=view)


def shared_linear_encoding(layout: SharedLayout) -> SharedLinearEncoding | PaddedSharedEncoding:
    """An encoding with explicit bases for a layout that has one partition."""
    require(not layout.partition, "a partitioned layout has no encoding with explicit bases")
    offset, block = (
        tuple(coordinates(layout.shape, basis) for basis in bases) for bases in (layout.offset, layout.block)
    )
    if not layout.padding:
        return SharedLinearEncoding(offset, block, len(layout.shape))
    intervals, paddings = zip(*layout.padding)
    return PaddedSharedEncoding(intervals, paddings, offset, block, len(layout.shape))
