"""A matrix product on gfx950. Buffer loads go straight into LDS, one step ahead of the MFMAs."""

import numpy as np

from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.cdna4 import async_copy, buffer_store, mfma


@gluon.jit
def tile_offsets(stride, ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    rows, columns = (
        gl.arange(0, ROWS, gl.SliceLayout(1, layout)),
        gl.arange(0, COLUMNS, gl.SliceLayout(0, layout)),
    )
    return rows[:, None] * stride + columns[None, :]


@gluon.jit
def fetch(rings, bases, offsets, slot):
    for side in gl.static_range(2):
        async_copy.buffer_load_to_shared(rings[side].index(slot), bases[side], offsets)
    async_copy.commit_group()


@gluon.jit
def multiply(rings, slot, total):
    lhs = rings[0].index(slot).load(gl.DotOperandLayout(0, total.type.layout, 8))
    rhs = rings[1].index(slot).permute([1, 0]).load(gl.DotOperandLayout(1, total.type.layout, 8))
    return mfma(lhs, rhs, total)


@gluon.jit
def gemm(a, b, c, n, k, BLOCK: gl.constexpr):
    """c = a @ b.T, for sizes that are multiples of BLOCK."""
    mma: gl.constexpr = gl.amd.AMDMFMALayout(4, [16, 16, 32], True, [2, 2])
    shared: gl.constexpr = gl.SwizzledSharedLayout(8, 2, 8, [1, 0])
    rings = [gl.allocate_shared_memory(gl.float16, [2, BLOCK, BLOCK], shared) for _ in "ab"]
    row, column = gl.program_id(0) * BLOCK, gl.program_id(1) * BLOCK
    bases = a + row * k, b + column * k
    offsets = tile_offsets(k, BLOCK, BLOCK, gl.BlockedLayout([1, 8], [8, 8], [4, 1], [1, 0]))

    fetch(rings, bases, offsets, 0)
    total = gl.zeros([BLOCK, BLOCK], gl.float32, mma)
    last = k // BLOCK - 1
    for step in range(last):
        fetch(rings, bases, offsets + (step + 1) * BLOCK, (step + 1) % 2)
        async_copy.wait_group(1)
        total = multiply(rings, step % 2, total)
    async_copy.wait_group(0)
    total = multiply(rings, last % 2, total)
    buffer_store(total, c + row * n + column, tile_offsets(n, BLOCK, BLOCK, mma))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, (rows, 192)).astype(np.float16) for rows in (128, 64))
    c = np.zeros((128, 64), np.float32)
    gemm[(2, 1)](a, b, c, 64, 192, BLOCK=64, arch="gfx950")
    print("equal:", np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T))
