"""Triton's encodings, as plain values.

An encoding is a recipe with Triton's own fields; together with a shape it gives a layout. An encoding
that exists is well formed: each checks itself when it is made, and raises `LayoutError`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from amdgl.diagnostics import CompileError
from amdgl.layouts.algebra import Shape, Span, flat_index, log2
from amdgl.notebook import Drawable

Points: TypeAlias = tuple[tuple[int, ...], ...]
"""Bases as Triton writes them: the coordinates that each bit of an index contributes."""


class LayoutError(CompileError):
    """An encoding is malformed, or does not suit a shape. The caller adds the location."""


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def extent_of(points: Points, rank: int) -> Shape:
    """The smallest power-of-two shape that holds all the points."""
    return tuple(1 << max((point[dim] for point in points), default=0).bit_length() for dim in range(rank))


def require(condition: bool, message: str) -> None:
    if not condition:
        raise LayoutError(message)


def require_powers_of_two(name: str, values: Sequence[int]) -> None:
    if not all(map(is_power_of_two, values)):
        raise LayoutError(f"every element of {name} must be a power of two, but it is {list(values)}")


def _check_sizes(name: str, sizes: Shape, rank: int) -> None:
    require(len(sizes) == rank, f"{name} must have {rank} elements, one a dimension, but has {len(sizes)}")
    require_powers_of_two(name, sizes)


def _check_order(order: Shape) -> None:
    require(len(order) > 0, "order must name at least one dimension")
    is_permutation = sorted(order) == list(range(len(order)))
    require(is_permutation, f"order must be a permutation of 0..{len(order) - 1}, but it is {list(order)}")


def _check_points(name: str, points: Points, rank: int) -> None:
    for point in points:
        if len(point) != rank or min(point, default=0) < 0:
            raise LayoutError(f"each {name} basis must be {rank} coordinates from 0 up, not {list(point)}")


def _check_steps(name: str, points: Points, rank: int) -> None:
    """Each basis is zero or one bit of one coordinate."""
    _check_points(name, points, rank)
    for point in points:
        if sum(coordinate.bit_count() for coordinate in point) > 1:
            raise LayoutError(
                f"each {name} basis must move in at most one dimension, by a power of two, not {list(point)}"
            )


def _check_cover(name: str, points: Points, rank: int, may_overlap: bool = False) -> None:
    """The bases reach every element of their extent, and unless they may overlap, in one way only."""
    extent = extent_of(points, rank)
    indices = [flat_index(extent, point) for point in points if any(point)]
    reached = Span(indices).dimension
    require(reached == sum(map(log2, extent)), f"the bases of {name} must be surjective: they leave gaps")
    require(may_overlap or reached == len(indices), f"the non-zero bases of {name} must be independent")


def _check_cga(cga_layout: Points, rank: int) -> None:
    _check_steps("CGALayout", cga_layout, rank)
    _check_cover("CGALayout", cga_layout, rank, may_overlap=True)


@dataclass(frozen=True)
class BlockedEncoding(Drawable):
    """Each thread holds a small box; lanes, then warps, tile the tensor, `order[0]` fastest."""

    size_per_thread: Shape
    threads_per_warp: Shape
    warps_per_cta: Shape
    order: Shape
    cga_layout: Points = ()
    """The tile of the tensor that each bit of the workgroup's number in its cluster selects."""

    def __post_init__(self) -> None:
        _check_order(self.order)
        _check_sizes("sizePerThread", self.size_per_thread, self.rank)
        _check_sizes("threadsPerWarp", self.threads_per_warp, self.rank)
        _check_sizes("warpsPerCTA", self.warps_per_cta, self.rank)
        _check_cga(self.cga_layout, self.rank)

    @property
    def rank(self) -> int:
        return len(self.order)


@dataclass(frozen=True)
class SliceEncoding(Drawable):
    """The parent with dimension `dim` squeezed out: what a reduction leaves and `expand_dims` takes."""

    dim: int
    parent: "DistributedEncoding"

    def __post_init__(self) -> None:
        require(isinstance(self.parent, DistributedEncoding), "a slice's parent must be a distributed layout")
        require(self.parent.rank > 1, "a slice's parent must have a rank of at least 2")
        require(0 <= self.dim <= self.rank, f"a slice's dim must be in 0..{self.rank}, but it is {self.dim}")

    @property
    def rank(self) -> int:
        return self.parent.rank - 1


@dataclass(frozen=True)
class LinearEncoding(Drawable):
    """Explicit bases, each one bit of one coordinate."""

    register: Points
    lane: Points
    warp: Points
    block: Points
    rank: int

    def __post_init__(self) -> None:
        points = self.register + self.lane + self.warp + self.block
        _check_steps("linear layout", points, self.rank)
        _check_cover("a linear layout", points, self.rank)


@dataclass(frozen=True)
class GenericLinearEncoding(LinearEncoding):
    """Explicit bases that may overlap; a warp basis may move in several dimensions."""

    def __post_init__(self) -> None:
        points = self.register + self.lane + self.warp + self.block
        _check_points("linear layout", points, self.rank)
        _check_cover("a linear layout", points, self.rank, may_overlap=True)


@dataclass(frozen=True)
class WmmaEncoding(Drawable):
    """The accumulator of WMMA instructions. `register` and `warp` are `ctaLayout`, and count whole tiles."""

    version: int
    warp: Points
    register: Points = ()
    is_transposed: bool = False
    instr_shape: Shape = (16, 16, 16)
    rank: int = 2
    cga_layout: Points = ()

    def __post_init__(self) -> None:
        require(1 <= self.version <= 3, "WMMA version must be in the [1, 3] range")
        require(self.rank in (2, 3), f"a WMMA layout has rank 2 or 3, not {self.rank}")
        _check_sizes("instrShape", self.instr_shape, 3)
        require(
            self.instr_shape[:2] in ((16, 16), (32, 16)), "a WMMA instrShape starts with 16, 16 or 32, 16"
        )
        _check_points("ctaLayout", self.register + self.warp, self.rank)
        _check_cover("ctaLayout", self.register + self.warp, self.rank, may_overlap=True)
        _check_cga(self.cga_layout, self.rank)


MFMA_TILES = ((32, 32), (16, 16), (64, 4), (4, 64))


@dataclass(frozen=True)
class MfmaEncoding(Drawable):
    """The accumulator of MFMA instructions. An empty `tiles_per_warp` becomes all ones."""

    version: int
    warps_per_cta: Shape
    instr_shape: Shape
    is_transposed: bool = False
    cga_layout: Points = ()
    tiles_per_warp: Shape = ()
    element_bit_width: int = 32

    def __post_init__(self) -> None:
        object.__setattr__(self, "tiles_per_warp", self.tiles_per_warp or (1,) * self.rank)
        require(0 <= self.version <= 4, "MFMA version must be in the [0, 4] range")
        require(self.rank in (2, 3), f"an MFMA layout has rank 2 or 3, not {self.rank}")
        _check_sizes("warpsPerCTA", self.warps_per_cta, self.rank)
        _check_sizes("tilesPerWarp", self.tiles_per_warp, self.rank)
        _check_sizes("instrShape", self.instr_shape, 3)
        require(
            self.instr_shape[:2] in MFMA_TILES, "an MFMA instrShape is 32x32, 16x16, 64x4 or 4x64, then K"
        )
        require(self.element_bit_width in (32, 64), "elementBitWidth must be 32 or 64")
        _check_cga(self.cga_layout, self.rank)

    @property
    def rank(self) -> int:
        return len(self.warps_per_cta)


@dataclass(frozen=True)
class DotOperandEncoding(Drawable):
    """Operand A (`op_idx` 0) or B (1) of a dot whose result has the parent encoding."""

    op_idx: int
    parent: "DistributedEncoding"
    k_width: int = 0
    """How many consecutive elements along K a lane holds; 0 where the parent is blocked."""

    def __post_init__(self) -> None:
        require(self.op_idx in (0, 1), "a dot operand's opIdx must be 0 or 1")
        if isinstance(self.parent, BlockedEncoding):
            require(self.k_width == 0, "a dot operand with a blocked parent takes no kWidth")
            require(self.rank >= 2, "a dot operand's parent must have a rank of at least 2")
        elif isinstance(self.parent, WmmaEncoding | MfmaEncoding):
            require(is_power_of_two(self.k_width), "a matrix-core operand needs a kWidth, a power of two")
        else:
            raise LayoutError("a dot operand's parent must be a blocked, WMMA or MFMA layout")

    @property
    def rank(self) -> int:
        return self.parent.rank


@dataclass(frozen=True)
class SwizzledSharedEncoding(Drawable):
    """Dense rows; row r has its groups of `vec` elements XORed with `r // per_phase % max_phase`."""

    vec: int
    per_phase: int
    max_phase: int
    order: Shape
    cga_layout: Points = ()

    def __post_init__(self) -> None:
        _check_order(self.order)
        require_powers_of_two("vec, perPhase and maxPhase", (self.vec, self.per_phase, self.max_phase))
        _check_cga(self.cga_layout, self.rank)

    @property
    def rank(self) -> int:
        return len(self.order)


@dataclass(frozen=True)
class RotatingSharedEncoding(SwizzledSharedEncoding):
    """A swizzle whose phases are XORed again with the number of their block of rows."""


@dataclass(frozen=True)
class PaddedSharedEncoding(Drawable):
    """Explicit offset bases, with `paddings[i]` unused elements after every `intervals[i]`."""

    intervals: Shape
    paddings: Shape
    offset: Points
    block: Points
    rank: int

    def __post_init__(self) -> None:
        require(len(self.intervals) == len(self.paddings), "each interval needs one padding")
        require(len(self.intervals) > 0, "a padded layout must have at least one interval-padding pair")
        require_powers_of_two("the intervals", self.intervals)
        require_powers_of_two("the paddings", self.paddings)
        require(len(set(self.intervals)) == len(self.intervals), "interval values cannot have duplicates")
        _check_steps("offset", self.offset + self.block, self.rank)
        require(all(map(any, self.offset)), "a padded layout cannot have a zero offset basis")
        require(len(set(self.offset)) == len(self.offset), "a padded layout cannot repeat an offset basis")
        _check_cover("a padded layout", self.offset + self.block, self.rank, may_overlap=True)

    @staticmethod
    def identity(
        intervals: Shape, paddings: Shape, order: Shape, shape: Shape, cga_layout: Points = ()
    ) -> "PaddedSharedEncoding":
        """The short form, `{order = ..., shape = ...}`: each workgroup's tile lies densely in `order`."""
        rank = len(order)
        _check_order(order)
        _check_sizes("shape", shape, rank)
        _check_cga(cga_layout, rank)
        tile, block = split_across_ctas(shape, cga_layout)
        offset = tuple(step(rank, dim, 1 << bit) for dim in order for bit in range(log2(tile[dim])))
        return PaddedSharedEncoding(intervals, paddings, offset, block, rank)

    @property
    def shape(self) -> Shape:
        return extent_of(self.offset + self.block, self.rank)

    @property
    def order(self) -> Shape:
        """The dimensions from fastest to slowest; those of size 1 come last."""
        moved = [point.index(max(point)) for point in self.offset]
        return tuple(dict.fromkeys([*moved, *reversed(range(self.rank))]))

    @property
    def cga_layout(self) -> Points:
        return _in_tiles(self.block, extent_of(self.offset, self.rank))

    @property
    def has_short_form(self) -> bool:
        """Whether `order` and `shape` say all, as they do for a dense layout in a single workgroup."""
        return self == self.identity(self.intervals, self.paddings, self.order, self.shape)


@dataclass(frozen=True)
class SharedLinearEncoding(Drawable):
    """Explicit offset bases: any swizzle."""

    offset: Points
    block: Points
    rank: int
    alignment: int = 16

    def __post_init__(self) -> None:
        require(is_power_of_two(self.alignment), "alignment must be a positive power of two")
        _check_points("offset", self.offset + self.block, self.rank)
        _check_cover("a shared linear layout", self.offset + self.block, self.rank)

    @property
    def cga_layout(self) -> Points:
        return _in_tiles(self.block, extent_of(self.offset, self.rank))


@dataclass(frozen=True)
class PartitionedSharedEncoding(Drawable):
    """The tensor is cut along `partition_dim` into pieces, dealt in turn to separate LDS buffers."""

    num_partitions: int
    num_groups: int
    partition_dim: int
    partition_layout: "SharedEncoding"

    def __post_init__(self) -> None:
        require_powers_of_two("numPartitions and numGroups", (self.num_partitions, self.num_groups))
        inner = self.partition_layout
        is_plain = isinstance(inner, SharedEncoding) and not isinstance(inner, PartitionedSharedEncoding)
        require(is_plain, "partitionLayout must be a shared layout that is not itself partitioned")
        require(0 <= self.partition_dim < self.rank, f"partitionDim must be in 0..{self.rank - 1}")

    @property
    def rank(self) -> int:
        return self.partition_layout.rank

    @property
    def cga_layout(self) -> Points:
        return self.partition_layout.cga_layout


DistributedEncoding: TypeAlias = (
    BlockedEncoding | SliceEncoding | LinearEncoding | WmmaEncoding | MfmaEncoding | DotOperandEncoding
)
SharedEncoding: TypeAlias = (
    SwizzledSharedEncoding | PaddedSharedEncoding | SharedLinearEncoding | PartitionedSharedEncoding
)
Encoding: TypeAlias = DistributedEncoding | SharedEncoding


def step(rank: int, dim: int, distance: int) -> tuple[int, ...]:
    """The point `distance` along dimension `dim`."""
    return tuple(distance if each == dim else 0 for each in range(rank))


def split_across_ctas(shape: Shape, cga_layout: Points) -> tuple[Shape, Points]:
    """One workgroup's tile of `shape`, and the block bases in elements. Surplus workgroups repeat."""
    tile = tuple(max(1, size // parts) for size, parts in zip(shape, extent_of(cga_layout, len(shape))))
    block = tuple(
        tuple(count * side % size for count, side, size in zip(point, tile, shape)) for point in cga_layout
    )
    return tile, block


def _in_tiles(block: Points, tile: Shape) -> Points:
    return tuple(tuple(coordinate // side for coordinate, side in zip(point, tile)) for point in block)
