"""Gluon kernels, whose authors chose the layouts and the schedule."""

import measured_kernels as measured
import numpy as np
from cases import CASES, import_file
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.gfx1250 import tdm, wmma

from production.attention import SCALE, softmax
from production.build import Launch, builds, normal, product, small_integers, unwritten

TILE, DEPTH = measured.TILE, measured.DEPTH
tdm_attention = import_file(CASES["tdm_flash_attention"].folder / "kernel.py").tdm_flash_attention


@gluon.jit
def fetch(descriptor, ring, step, steps):
    tdm.async_load(descriptor, [0, step * DEPTH], ring.index(step % ring.shape[0]), pred=step < steps)


@gluon.jit
def tdm_gemm(a, b, c, K, BUFFERS: gl.constexpr):
    """Eight waves on gfx1250, with all buffers but one in flight."""
    layout: gl.constexpr = gl.amd.AMDWMMALayout(3, True, [[0, 1], [1, 0], [2, 0]], instr_shape=[16, 16, 32])
    padded: gl.constexpr = gl.PaddedSharedLayout.with_identity_for([[DEPTH, 8]], [TILE, DEPTH], [1, 0])
    a_tiles = tdm.make_tensor_descriptor(a, [TILE, K], [K, 1], [TILE, DEPTH], padded)
    b_tiles = tdm.make_tensor_descriptor(b, [TILE, K], [K, 1], [TILE, DEPTH], padded)
    a_ring = gl.allocate_shared_memory(gl.float16, [BUFFERS, TILE, DEPTH], padded)
    b_ring = gl.allocate_shared_memory(gl.float16, [BUFFERS, TILE, DEPTH], padded)
    acc, steps = gl.zeros((TILE, TILE), gl.float32, layout), K // DEPTH
    for early in gl.static_range(BUFFERS - 1):
        fetch(a_tiles, a_ring, early, steps)
        fetch(b_tiles, b_ring, early, steps)
    for step in range(steps):
        fetch(a_tiles, a_ring, step + BUFFERS - 1, steps)
        fetch(b_tiles, b_ring, step + BUFFERS - 1, steps)
        tdm.async_wait(2 * (BUFFERS - 1))
        left = measured.read_a(a_ring.index(step % BUFFERS), layout)
        acc = wmma(left, measured.read_b(b_ring.index(step % BUFFERS), layout), acc)
    tdm.async_wait(0)
    measured.write(c, acc)


def launch_gemm(rng, steps, arch, **constants):
    """A spare row takes the loads that run ahead of the end of K."""
    K, side = steps * DEPTH.value, TILE.value
    a, b = small_integers(rng, (2, side + 1, K), np.float16)
    return Launch((1, 1), [a, b, unwritten((side, side), np.float16), K], {2: product(a[:side], b[:side])})


def launch_attention(rng, steps, arch, BLOCK_Q, BLOCK_KV, DIM):
    N = steps * BLOCK_KV
    q, k, v = (normal(rng, (rows, DIM), np.float16) for rows in (BLOCK_Q, N, N))
    arguments = [q, k, v, unwritten((BLOCK_Q, DIM), np.float32), BLOCK_Q, N, SCALE * np.log(2)]
    return Launch((1, 1), arguments, {3: product(softmax(product(q, k)), v.T)}, 1e-3)


def gemm(schedule, arch, function, num_warps, options, **constants):
    name = f"gluon gemm, {schedule}"
    return builds(name, [arch], function, launch_gemm, constants, num_warps=num_warps, **options)


BUILDS = [
    *gemm("ping-pong", "gfx942", measured.ping_pong, 8, measured.NO_AGPRS, PER_PHASE=1),
    *gemm("ping-pong", "gfx950", measured.ping_pong_with_copies, 8, measured.NO_AGPRS),
    *gemm("recycled halves", "gfx942", measured.recycled_halves, 4, measured.ALL_AGPRS),
    *gemm("LDS prefetch", "gfx950", measured.double_buffered, 4, {}, PREFETCHES_LDS=1),
    *gemm("TDM", "gfx1250", tdm_gemm, 8, {}, BUFFERS=3),
    *builds(
        "gluon attention 128x64",
        ["gfx1250"],
        tdm_attention,
        launch_attention,
        {"BLOCK_Q": 128, "BLOCK_KV": 64, "DIM": 128},
        num_warps=4,
    ),
]
