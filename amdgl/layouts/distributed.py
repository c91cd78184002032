"""Which register of which thread holds each element of a tensor.

Register r of lane l in warp w of workgroup b holds the element whose flat index is the XOR of the bases
that the bits of r, l, w and b select. No register basis is zero, so a thread keeps no repeats; a zero
lane, warp or block basis means that those threads hold the same elements.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from amdgl.layouts.algebra import (
    Bases,
    Shape,
    Span,
    apply,
    coordinates,
    dim_mask,
    flat_index,
    images,
    log2,
    set_bits,
    stride,
    union,
)
from amdgl.layouts.encodings import GenericLinearEncoding, LinearEncoding, require
from amdgl.notebook import Drawable


@dataclass(frozen=True)
class DistributedLayout(Drawable):
    shape: Shape
    register: Bases
    lane: Bases
    warp: Bases
    block: Bases = ()
    had_repeated_registers: bool = field(default=False, init=False, compare=False, repr=False)
    """Triton keeps repeated registers, so to its verifier this layout is not its own `to_encoding()`."""

    def __post_init__(self) -> None:
        if 0 in self.register:
            object.__setattr__(self, "register", tuple(filter(None, self.register)))
            object.__setattr__(self, "had_repeated_registers", True)

    @property
    def num_registers(self) -> int:
        return 1 << len(self.register)

    @property
    def thread(self) -> Bases:
        """The bases of a thread's number in its cluster: lane bits, then warp bits, then block bits."""
        return self.lane + self.warp + self.block

    @cached_property
    def register_indices(self) -> tuple[int, ...]:
        """The flat index that each register of thread 0 holds. Other threads XOR in their own part."""
        return tuple(images(self.register))

    def index(self, register: int = 0, lane: int = 0, warp: int = 0, block: int = 0) -> int:
        """The flat index of the element that one register of one thread holds."""
        within_warp = apply(self.register, register) ^ apply(self.lane, lane)
        return within_warp ^ apply(self.warp, warp) ^ apply(self.block, block)

    def coordinates(self, index: int) -> tuple[int, ...]:
        return coordinates(self.shape, index)

    def along(self, bases: Sequence[int], dim: int) -> Bases:
        """Coordinate `dim` of each basis: the linear map that gives that coordinate alone."""
        unit = stride(self.shape, dim)
        return tuple(basis // unit % self.shape[dim] for basis in bases)

    @cached_property
    def repeats(self) -> tuple[int, int, int]:
        """Masks of the lane, warp and block bits that bring no new elements.

        The threads that have none of these bits set hold the whole tensor, and no two the same element.
        """
        span = Span(self.register)
        lane, warp, block = (
            sum(1 << bit for bit, basis in enumerate(bases) if not span.add(basis))
            for bases in (self.lane, self.warp, self.block)
        )
        return lane, warp, block

    @cached_property
    def order(self) -> Shape:
        """The dimensions in the order in which registers, then lanes, then warps first move along them."""
        dims = list(reversed(range(len(self.shape))))
        bases = self.register + self.thread
        moved = [dim for basis in bases for dim in dims if basis & dim_mask(self.shape, dim)]
        return tuple(dict.fromkeys(moved + dims))

    def contiguity(self, dim: int) -> int:
        """The largest n such that each n consecutive registers hold an aligned run along `dim`, in order."""
        unit, bases = stride(self.shape, dim), self.register + self.thread
        bits = 0
        while bits < min(len(self.register), log2(self.shape[dim])):
            if bases[bits] != unit << bits or union(bases[bits + 1 :]) & unit << bits:
                break
            bits += 1
        return 1 << bits

    def with_run_first(self, dim: int) -> "DistributedLayout":
        """The same threads and elements, with registers renumbered for the most contiguity along `dim`."""
        steps = set_bits(dim_mask(self.shape, dim))
        run = [step for step in steps if step in self.register]
        return replace(self, register=(*run, *(basis for basis in self.register if basis not in run)))

    def registers_holding(self, register_bases: Sequence[int]) -> tuple[int, ...] | None:
        """For each XOR of `register_bases` in turn, the register that holds it; None if one is not held."""
        span = Span(self.register)
        if not all(basis in span for basis in register_bases):
            return None
        return tuple(images(map(span.preimage, register_bases)))

    def mapped(self, shape: Shape, move: Callable[[int], int]) -> "DistributedLayout":
        """The layout in `shape` whose bases are ours after `move`, a linear map of flat indices."""
        inputs = (self.register, self.lane, self.warp, self.block)
        return DistributedLayout(shape, *(tuple(map(move, bases)) for bases in inputs))

    def reshape(self, shape: Shape) -> "DistributedLayout":
        require(prod(shape) == prod(self.shape), f"cannot reshape {list(self.shape)} to {list(shape)}")
        return replace(self, shape=shape)

    def expand_dims(self, axis: int) -> "DistributedLayout":
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def trans(self, order: Sequence[int]) -> "DistributedLayout":
        """Dimension i of the result is our dimension `order[i]`. Registers keep their numbers."""
        shape = tuple(self.shape[dim] for dim in order)

        def move(index: int) -> int:
            point = self.coordinates(index)
            return flat_index(shape, [point[dim] for dim in order])

        return self.mapped(shape, move)

    def crop(self, shape: Shape) -> "DistributedLayout":
        """The layout of a smaller `shape` in which each element's coordinates wrap around."""
        return self.mapped(shape, lambda index: _wrap(self.shape, shape, index))

    def slice(self, dim: int) -> "DistributedLayout":
        """Squeeze out a dimension, as a reduction does: threads that differ only along it repeat."""
        before, after = self.shape[:dim], self.shape[dim + 1 :]
        return self.crop((*before, 1, *after)).reshape(before + after)

    def broadcast(self, shape: Shape) -> "DistributedLayout":
        """Stretch dimensions of size 1 to `shape`, with new registers that follow ours."""
        moved = self.mapped(shape, lambda index: flat_index(shape, self.coordinates(index)))
        new = union(dim_mask(shape, dim) for dim, size in enumerate(self.shape) if size == 1)
        added = set_bits(new)
        return replace(moved, register=moved.register + added)

    def join(self) -> "DistributedLayout":
        """Add a last dimension of size 2. Registers 2r and 2r + 1 are register r of the two operands."""
        moved = self.mapped((*self.shape, 2), lambda index: index << 1)
        return replace(moved, register=(1, *moved.register))

    def split(self) -> "DistributedLayout":
        """The layout of either half along the last dimension, which each thread must hold whole."""
        is_held = self.shape[-1] == 2 and 1 in self.register and not union(self.thread) & 1
        require(is_held, "to split a tensor, its last dimension must have size 2 and lie in registers")
        return self.slice(len(self.shape) - 1)

    def to_encoding(self) -> LinearEncoding:
        inputs = (self.register, self.lane, self.warp, self.block)
        register, lane, warp, block = (tuple(map(self.coordinates, bases)) for bases in inputs)
        is_plain = sum(basis.bit_count() for basis in self.register + self.thread) == log2(prod(self.shape))
        kind = LinearEncoding if is_plain else GenericLinearEncoding
        return kind(register, lane, warp, block, len(self.shape))


def register_mapping(source: DistributedLayout, result: DistributedLayout) -> tuple[int, ...] | None:
    """For each register of `result`, the register of `source` in the same thread that holds its element.

    None if the layouts differ in more than their registers. `source` may have size 1 in dimensions where
    `result` does not, as in a broadcast.
    """
    registers, threads = result.register, result.thread
    if source.shape != result.shape:
        registers = tuple(_wrap(result.shape, source.shape, basis) for basis in registers)
        threads = tuple(_wrap(result.shape, source.shape, basis) for basis in threads)
    return source.registers_holding(registers) if source.thread == threads else None


def _wrap(shape: Shape, smaller: Shape, index: int) -> int:
    point = coordinates(shape, index)
    return flat_index(smaller, [coordinate % size for coordinate, size in zip(point, smaller)])
