"""Where each element of a tile lies in LDS.

The element at offset o of partition p in workgroup b has the flat index that is the XOR of the bases
that the bits of o, p and b select. Padding is not linear: it is applied to the offset afterwards, and
it adds up over offsets that share no bit, which is what lets an address be a base plus an immediate.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from math import prod
from typing import NamedTuple

from amdgl.layouts.algebra import Bases, Shape, Span, coordinates, flat_index, identity, log2, union
from amdgl.layouts.distributed import DistributedLayout
from amdgl.layouts.encodings import require, step
from amdgl.notebook import Drawable


class Place(NamedTuple):
    offset: int
    """In elements, before padding."""
    partition: int
    block: int


@dataclass(frozen=True)
class SharedLayout(Drawable):
    """One stage of an allocation, seen through a window that a subslice may have made smaller."""

    shape: Shape
    """The allocated tile, in which the bases are flat indices."""
    offset: Bases
    block: Bases = ()
    partition: Bases = ()
    padding: tuple[tuple[int, int], ...] = ()
    """Pairs of interval and amount, in elements."""
    view_shape: Shape = ()
    """The window's shape; by default the whole tile."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "view_shape", self.view_shape or self.shape)

    @property
    def num_partitions(self) -> int:
        return 1 << len(self.partition)

    def padded(self, offset: int) -> int:
        """Where an offset lies once padding is inserted."""
        return offset + sum(offset // interval * amount for interval, amount in self.padding)

    @property
    def stage_stride(self) -> int:
        """Elements from one stage of a multi-buffer to the next, within a partition."""
        return self.padded(1 << len(self.offset))

    def footprint(self, stages: int = 1) -> int:
        """Elements that each partition of an allocation takes. No padding follows the last."""
        return (stages - 1) * self.stage_stride + self.padded((1 << len(self.offset)) - 1) + 1

    @cached_property
    def _inverse(self) -> Span:
        return Span(self.offset + self.partition + self.block)

    def place_of(self, point: Sequence[int]) -> Place:
        """Where the element with these coordinates in the allocated tile lies. Linear in the point."""
        position = self._inverse.preimage(flat_index(self.shape, point))
        rest, offset = divmod(position, 1 << len(self.offset))
        block, partition = divmod(rest, self.num_partitions)
        return Place(offset, partition, block)

    def place(self, index: int) -> Place:
        """Where the element with this flat index in the window lies, relative (by XOR) to its first."""
        return self.place_of(coordinates(self.view_shape, index))

    def can_cut(self, dim: int, size: int) -> bool:
        """Whether the window can be cut into parts of this size along `dim`, and its swizzle stay whole."""
        bits = range(log2(size), log2(self.view_shape[dim]))
        return all(
            self.place_of(step(len(self.shape), dim, 1 << bit)).offset.bit_count() <= 1 for bit in bits
        )

    def offsets(self, indices: Iterable[int]) -> Bases:
        """The offset of each flat index in the window; bases of a distributed layout give offset bases."""
        return tuple(self.place(index).offset for index in indices)

    def local_positions(self, indices: Iterable[int], workgroups: Bases = ()) -> Bases:
        """The position of each flat index in the window: its offset, with its partition in the bits above.

        Each is sought in the workgroup whose block basis `workgroups` gives; by default in the first.
        """
        if self.view_shape != self.shape:
            indices = (flat_index(self.shape, coordinates(self.view_shape, index)) for index in indices)
        size = self.num_partitions << len(self.offset)
        pairs = zip_longest(indices, workgroups, fillvalue=0)
        positions = tuple(self._inverse.preimage(index ^ workgroup) for index, workgroup in pairs)
        require(
            union(positions) < size,
            "a workgroup cannot reach the LDS of another; give the tensor and the buffer the same CGALayout",
        )
        return positions

    def positions(self, layout: DistributedLayout) -> DistributedLayout:
        """`layout`, with each element renamed to its position in its own workgroup's LDS."""
        if layout.shape != self.view_shape:
            return replace(self, view_shape=layout.shape).positions(layout)
        register, lane, warp = map(self.local_positions, (layout.register, layout.lane, layout.warp))
        block = self.local_positions(layout.block, self.block)
        return DistributedLayout((self.num_partitions << len(self.offset),), register, lane, warp, block)

    @cached_property
    def view_bits(self) -> int:
        """The offset bits in which elements of the window differ."""
        return union(self.offsets(identity(log2(prod(self.view_shape)))))

    @cached_property
    def origin_bits(self) -> int:
        """The bits of `view_bits` that the window's first element may have set, wherever the window is.

        They are zero unless a subslice cuts through a swizzle.
        """
        if self.view_shape == self.shape:
            return 0
        moves = (
            index
            for index in identity(log2(prod(self.shape)))
            if any(at >= size for at, size in zip(coordinates(self.shape, index), self.view_shape))
        )
        return self.view_bits & union(self.place_of(coordinates(self.shape, move)).offset for move in moves)

    @cached_property
    def order(self) -> Shape:
        """The dimensions from fastest to slowest in memory."""
        dims = list(reversed(range(len(self.shape))))
        points = [coordinates(self.shape, basis) for basis in self.offset]
        return tuple(dict.fromkeys([dim for point in points for dim in dims if point[dim]] + dims))

    def trans(self, order: Sequence[int]) -> "SharedLayout":
        """The same memory, in which dimension i is our dimension `order[i]`."""

        def permute(values: Sequence[int]) -> Shape:
            return tuple(values[dim] for dim in order)

        shape = permute(self.shape)
        offset, block, partition = (
            tuple(flat_index(shape, permute(coordinates(self.shape, basis))) for basis in bases)
            for bases in (self.offset, self.block, self.partition)
        )
        return SharedLayout(shape, offset, block, partition, self.padding, permute(self.view_shape))

    def reshape(self, shape: Shape) -> "SharedLayout":
        """The same memory under another shape."""
        require(self.view_shape == self.shape, "cannot reshape a subslice; reshape first, then slice")
        require(prod(shape) == prod(self.shape), f"cannot reshape {list(self.shape)} to {list(shape)}")
        return replace(self, shape=shape, view_shape=shape)
