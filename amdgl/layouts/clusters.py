"""The same encoding for a cluster of another size: twice as many workgroups, or a single one."""

from dataclasses import replace
from typing import TypeVar

from amdgl.layouts.encodings import (
    DotOperandEncoding,
    Encoding,
    LinearEncoding,
    PaddedSharedEncoding,
    PartitionedSharedEncoding,
    Points,
    SharedLinearEncoding,
    SliceEncoding,
    extent_of,
    require,
    step,
)

Kind = TypeVar("Kind", bound=Encoding)


def merged(encoding: Kind) -> Kind:
    """For one workgroup that holds what the whole cluster held."""
    match encoding:
        case SliceEncoding() | DotOperandEncoding():
            return replace(encoding, parent=merged(encoding.parent))
        case PartitionedSharedEncoding():
            return replace(encoding, partition_layout=merged(encoding.partition_layout))
        case LinearEncoding():
            return replace(encoding, register=(*encoding.register, *filter(any, encoding.block)), block=())
        case PaddedSharedEncoding() | SharedLinearEncoding():
            return replace(encoding, offset=(*encoding.offset, *filter(any, encoding.block)), block=())
    return replace(encoding, cga_layout=())


def halved(encoding: Kind, dim: int | None) -> Kind:
    """For twice the workgroups, each with half of its share along `dim`; without one, pairs hold the same."""
    match encoding:
        case SliceEncoding(gone, parent):
            return replace(encoding, parent=halved(parent, dim if dim is None else dim + (dim >= gone)))
        case DotOperandEncoding(index, parent):
            # The parent is the accumulator's, which has the dimension that this operand lacks in K's place.
            return replace(encoding, parent=halved(parent, parent.rank - 1 - index if dim is None else dim))
        case PartitionedSharedEncoding():
            return replace(encoding, partition_layout=halved(encoding.partition_layout, dim))
        case LinearEncoding(register, lane, warp, block):
            top = _last_step(register + lane + warp, encoding.rank, dim)
            lane, warp = (
                tuple((0,) * len(top) if each == top else each for each in part) for part in (lane, warp)
            )
            return replace(
                encoding, register=_without(register, top), lane=lane, warp=warp, block=(*block, top)
            )
        case PaddedSharedEncoding() | SharedLinearEncoding():
            top = _last_step(encoding.offset, encoding.rank, dim)
            return replace(encoding, offset=_without(encoding.offset, top), block=(*encoding.block, top))
    finer = (tuple(at << (each == dim) for each, at in enumerate(point)) for point in encoding.cga_layout)
    return replace(encoding, cga_layout=(*finer, tuple(int(each == dim) for each in range(encoding.rank))))


def _last_step(points: Points, rank: int, dim: int | None) -> tuple[int, ...]:
    """The basis that leads from the first half of `dim` to the second."""
    if dim is None:
        return (0,) * rank
    top = step(rank, dim, extent_of(points, rank)[dim] // 2)
    require([each for each in points if each[dim] & top[dim]] == [top], "a swizzle joins the two halves")
    return top


def _without(points: Points, point: tuple[int, ...]) -> Points:
    return tuple(each for each in points if each != point)


def _zeroed(points: Points, point: tuple[int, ...]) -> Points:
    return tuple((0,) * len(point) if each == point else each for each in points)
