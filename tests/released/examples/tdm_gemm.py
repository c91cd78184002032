"""A matrix product on gfx1250. The tensor data mover fetches the next tiles while WMMA multiplies these."""

import numpy as np

from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.amd.gfx1250 import TensorDescriptor
from amdgl.gluon.language.amd.gfx1250 import tdm, wmma


@gluon.jit
def gemm(a, b, c):
    """c = a @ b, for descriptors of any shape: the mover fills the edges with zeros, and clips the result."""
    mma: gl.constexpr = gl.amd.AMDWMMALayout(3, True, [[0, 1], [1, 0]], instr_shape=[16, 16, 32])
    depth: gl.constexpr = a.block_shape[1]
    a_ring = gl.allocate_shared_memory(a.dtype, [2, *a.block_shape], a.layout)
    b_ring = gl.allocate_shared_memory(b.dtype, [2, *b.block_shape], b.layout)
    row, column = gl.program_id(0) * c.block_shape[0], gl.program_id(1) * c.block_shape[1]
    steps = gl.cdiv(a.shape[1], depth)

    tdm.async_load(a, [row, 0], a_ring.index(0))
    tdm.async_load(b, [0, column], b_ring.index(0))
    total = gl.zeros(c.block_shape, gl.float32, mma)
    for step in range(steps):
        ahead = step + 1
        tdm.async_load(a, [row, ahead * depth], a_ring.index(ahead % 2), pred=ahead < steps)
        tdm.async_load(b, [ahead * depth, column], b_ring.index(ahead % 2), pred=ahead < steps)
        tdm.async_wait(2)
        lhs = a_ring.index(step % 2).load(gl.DotOperandLayout(0, mma, 8))
        rhs = b_ring.index(step % 2).load(gl.DotOperandLayout(1, mma, 8))
        total = wmma(lhs, rhs, total)
    tdm.async_wait(0)

    tdm.async_store(c, [row, column], gl.allocate_shared_memory(c.dtype, c.block_shape, c.layout, total))
    tdm.async_wait(0)


def padded(array, block):
    """Padding after each row keeps the lanes that read a column in different banks."""
    layout = gl.PaddedSharedLayout.with_identity_for([[block[1], 8]], block, [1, 0])
    return TensorDescriptor.from_tensor(array, block, layout)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype(np.float16) for shape in ((100, 80), (80, 72)))
    c = np.zeros((100, 72), np.float32)
    c_tiles = TensorDescriptor.from_tensor(c, [64, 64], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
    gemm[(2, 2)](padded(a, [64, 32]), padded(b, [32, 64]), c_tiles, arch="gfx1250")
    print("equal:", np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32)))
