"""Seeded random encodings and layouts."""

from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import identity, log2
from amdgl.layouts.encodings import (
    BlockedEncoding,
    DotOperandEncoding,
    MfmaEncoding,
    PaddedSharedEncoding,
    RotatingSharedEncoding,
    SliceEncoding,
    SwizzledSharedEncoding,
    WmmaEncoding,
    step,
)


def random_shape(rng, rank, bits):
    """A shape of `2 ** bits` elements."""
    shape = [1] * rank
    for _ in range(bits):
        shape[rng.randrange(rank)] *= 2
    return tuple(shape)


def random_order(rng, rank):
    return tuple(rng.sample(range(rank), rank))


def random_tiling(rng, rank, bits, repeats=0.0):
    """Bases that count whole tiles, some of which may be zero."""
    extent, points = [1] * rank, []
    for _ in range(bits):
        dim = rng.randrange(rank)
        points.append(step(rank, dim, 0 if rng.random() < repeats else extent[dim]))
        extent[dim] *= 2 if any(points[-1]) else 1
    return tuple(points)


def random_blocked(rng, rank, lanes, warps, cga=()):
    sizes = (random_shape(rng, rank, bits) for bits in (rng.randrange(5), log2(lanes), log2(warps)))
    return BlockedEncoding(*sizes, random_order(rng, rank), cga)


def random_matrix(rng, rank, lanes, warps, cga=()):
    transposed = rng.random() < 0.5
    if lanes == 64:
        tile = rng.choice([(32, 32, 8), (16, 16, 16), (4, 64, 64), (64, 4, 64)])
        tiles = (1,) * (rank - 2) + random_shape(rng, 2, rng.randrange(2))
        bits = rng.choice([32, 64]) if tile[0] == 16 else 32
        return MfmaEncoding(
            3, random_shape(rng, rank, log2(warps)), tile, transposed or tile[0] == 64, cga, tiles, bits
        )
    steps = list(random_tiling(rng, rank, log2(warps) + rng.randrange(2)))
    rng.shuffle(steps)
    tile = rng.choice([(16, 16, 32), (16, 16, 64), (16, 16, 128), (32, 16, 128)])
    return WmmaEncoding(
        3, tuple(steps[: log2(warps)]), tuple(steps[log2(warps) :]), transposed, tile, rank, cga
    )


def random_distributed(rng, rank, lanes, warps, ctas=1):
    """A blocked, slice, matrix or dot operand encoding."""
    kind = rng.choice(["blocked", "slice"] + ["matrix", "operand"] * (rank in (2, 3)))
    if kind == "slice" and rank < 4:
        return SliceEncoding(rng.randrange(rank + 1), random_distributed(rng, rank + 1, lanes, warps, ctas))
    arguments = rng, rank, lanes, warps, random_tiling(rng, rank, log2(ctas), repeats=0.3)
    if kind == "operand" and rng.random() < 0.2:
        return DotOperandEncoding(rng.randrange(2), random_blocked(*arguments))
    if kind == "operand":
        return DotOperandEncoding(rng.randrange(2), random_matrix(*arguments), rng.choice([4, 8, 16]))
    return random_matrix(*arguments) if kind == "matrix" else random_blocked(*arguments)


def random_swizzled(rng, rank, ctas=1, kind=SwizzledSharedEncoding):
    sizes = (1 << rng.randrange(limit) for limit in (5, 3, 5))
    return kind(*sizes, random_order(rng, rank), random_tiling(rng, rank, log2(ctas), repeats=0.3))


def random_shared(rng, shape):
    """A swizzled, rotating or padded encoding for one workgroup."""
    if rng.random() < 0.6:
        return random_swizzled(
            rng, len(shape), kind=rng.choice([SwizzledSharedEncoding, RotatingSharedEncoding])
        )
    intervals = tuple(rng.sample([4, 16, 32, 64, 256], rng.randint(1, 2)))
    paddings = tuple(min(rng.choice([1, 2, 4, 8, 16]), interval // 2) for interval in intervals)
    return PaddedSharedEncoding.identity(intervals, paddings, random_order(rng, len(shape)), shape)


def random_layout(rng, shape, lanes, warps, repeats=0.15):
    """Any dealing of the index bits to registers, lanes and warps."""
    bits = list(identity(sum(map(log2, shape))))
    rng.shuffle(bits)
    thread = [bits.pop() if bits and rng.random() > repeats else 0 for _ in range(log2(lanes * warps))]
    return DistributedLayout(shape, tuple(bits), tuple(thread[: log2(lanes)]), tuple(thread[log2(lanes) :]))


def rearranged(rng, layout, swaps, with_warps=False):
    """A layout in which a few bases have traded places."""
    bases = list(layout.register + layout.lane + layout.warp)
    movable = len(bases) if with_warps else len(bases) - len(layout.warp)
    for _ in range(swaps):
        first, second = rng.sample(range(movable), 2)
        bases[first], bases[second] = bases[second], bases[first]
    lane_start, warp_start = len(layout.register), len(bases) - len(layout.warp)
    parts = bases[:lane_start], bases[lane_start:warp_start], bases[warp_start:]
    return DistributedLayout(layout.shape, *map(tuple, parts))
