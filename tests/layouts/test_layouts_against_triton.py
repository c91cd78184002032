"""Encodings convert to the same bases as in Triton 3.9."""

import random

import pytest
from cases import needs_triton
from random_layouts import random_distributed, random_layout, random_shape, random_swizzled

from amdgl.layouts import distributed_layout, encodings, shared_layout, shared_linear_encoding

pytestmark = needs_triton


@pytest.fixture(scope="module")
def builder():
    from triton._C.libtriton import gluon_ir, ir

    context = ir.context()
    ir.load_dialects(context)
    yield gluon_ir.GluonOpBuilder(context)


def to_triton(builder, encoding):
    match encoding:
        case encodings.BlockedEncoding(sizes, threads, warps, order, cga):
            return builder.get_blocked_layout(sizes, threads, warps, order, cga)
        case encodings.SliceEncoding(dim, parent):
            return builder.get_slice_layout(dim, to_triton(builder, parent))
        case encodings.DotOperandEncoding(index, parent, width):
            return builder.get_dot_operand_layout(index, to_triton(builder, parent), width)
        case encodings.WmmaEncoding(version, warp, register, transposed, tile, rank, cga):
            return builder.get_amd_wmma_layout(version, transposed, warp, register, cga, tile, rank)
        case encodings.MfmaEncoding(version, warps, tile, transposed, cga, tiles, bits):
            return builder.get_amd_mfma_layout(version, warps, tile, transposed, cga, tiles, bits)
        case encodings.LinearEncoding(register, lane, warp, block, rank):
            shape = encodings.extent_of(register + lane + warp + block, rank)
            return builder.get_distributed_linear_layout(register, lane, warp, block, shape)
        case encodings.SwizzledSharedEncoding(vec, per_phase, max_phase, order, cga):
            return builder.get_swizzled_shared_layout(vec, per_phase, max_phase, order, cga)


def points(bases):
    return tuple(map(tuple, bases))


def test_distributed_encodings(builder):
    rng = random.Random(1)
    for _ in range(2000):
        rank, lanes, warps = rng.randint(1, 3), rng.choice([32, 64]), rng.choice([1, 4, 8])
        shape = random_shape(rng, rank, rng.randrange(17))
        if rng.random() < 0.1:
            encoding = random_layout(rng, random_shape(rng, rank, 9), lanes, warps).to_encoding()
        else:
            encoding = random_distributed(
                rng, rank, lanes, warps, rng.choice([1, 2, 4]) if lanes == 32 else 1
            )
        theirs = builder.to_linear_layout(to_triton(builder, encoding), shape)
        expected = [filter(any, theirs.reg_bases), theirs.lane_bases, theirs.warp_bases, theirs.block_bases]
        ours = distributed_layout(encoding, shape).to_encoding()
        assert [ours.register, ours.lane, ours.warp, ours.block] == list(map(points, expected)), (
            encoding,
            shape,
        )


def test_swizzled_encodings(builder):
    rng = random.Random(2)
    for _ in range(500):
        rank = rng.randint(1, 4)
        shape, encoding = (
            random_shape(rng, rank, rng.randrange(3, 15)),
            random_swizzled(rng, rank, rng.choice([1, 4])),
        )
        theirs = builder.to_linear_layout(to_triton(builder, encoding), shape)
        ours = shared_linear_encoding(shared_layout(encoding, shape))
        assert (ours.offset, ours.block) == (points(theirs.offset_bases), points(theirs.block_bases)), (
            encoding,
            shape,
        )
