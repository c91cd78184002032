"""Matrix products. Both operands are contiguous along K, as activations and weights are."""

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e4m3fnuz

from production.build import ALL, CDNA, Launch, builds, product, small_integers, unwritten

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


@triton.jit
def gemm(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tl.assume(N > 0)
    tl.assume(K > 0)
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    col = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    k = tl.arange(0, BK)
    a_tile, b_tile = a + row * K + k[None, :], b + col * K + k[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(K // BK):
        acc = tl.dot(tl.load(a_tile), tl.load(b_tile), acc)
        a_tile += BK
        b_tile += BK
    tl.store(c + row * N + col, acc.to(tl.float16))


def launch_gemm(rng, steps, arch, BM, BN, BK, dtype=np.float16):
    a, b = (small_integers(rng, (rows, steps * BK), dtype) for rows in (BM, BN))
    c = unwritten((BM, BN), np.float16)
    return Launch((1, 1), [a, b, c, BN, steps * BK], {2: product(a, b)})


def fp8_of(arch):
    return float8_e4m3fnuz if arch == "gfx942" else float8_e4m3fn


def launch_fp8_gemm(rng, steps, arch, **tiles):
    return launch_gemm(rng, steps, arch, **tiles, dtype=fp8_of(arch))


@triton.jit
def grouped_tile(M, N, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr):
    """Programs go down a band of rows before they go across, to share tiles in the L2 cache."""
    in_band = GROUP * tl.cdiv(N, BN)
    first = tl.program_id(0) // in_band * GROUP
    height = min(tl.cdiv(M, BM) - first, GROUP)
    place = tl.program_id(0) % in_band
    return first + place % height, place // height


@triton.jit
def masked_gemm(a, b, c, M, N, K, a_stride, b_stride, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Of any shape."""
    tile_row, tile_col = grouped_tile(M, N, BM, BN, 4)
    tl.assume(tile_row >= 0)
    tl.assume(tile_col >= 0)
    tl.assume(a_stride > 0)
    tl.assume(b_stride > 0)
    row, col, k = tile_row * BM + tl.arange(0, BM), tile_col * BN + tl.arange(0, BN), tl.arange(0, BK)
    a_tile = a + (row % M)[:, None] * a_stride + k[None, :]
    b_tile = b + (col % N)[None, :] * b_stride + k[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        inside = k < K - step * BK
        acc = tl.dot(tl.load(a_tile, inside[None, :], 0.0), tl.load(b_tile, inside[:, None], 0.0), acc)
        a_tile += BK
        b_tile += BK
    inside = (row[:, None] < M) & (col[None, :] < N)
    tl.store(c + row[:, None] * N + col[None, :], acc.to(tl.bfloat16), inside)


def launch_masked_gemm(rng, steps, arch, BM, BN, BK):
    M, N, K = BM + 16, BN, steps * BK - 16
    a, b = (small_integers(rng, (rows, K), bfloat16) for rows in (M, N))
    return Launch((2, 1), [a, b, unwritten((M, N), bfloat16), M, N, K, K, K], {2: product(a, b)})


@triton.jit
def block_scaled_gemm(
    a, b, c, a_scales, b_scales, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """Each step of K has an f32 scale for each row of A, and one for each 128 columns of B."""
    tl.assume(N > 0)
    tl.assume(K > 0)
    row, col = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    k, steps = tl.arange(0, BK), K // BK
    a_tile, b_tile = a + row[:, None] * K + k[None, :], b + col[None, :] * K + k[:, None]
    a_scale, b_scale = a_scales + row * steps, b_scales + col // 128 * steps
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(steps):
        partial = tl.dot(tl.load(a_tile), tl.load(b_tile))
        acc += partial * tl.load(a_scale + step)[:, None] * tl.load(b_scale + step)[None, :]
        a_tile += BK
        b_tile += BK
    tl.store(c + row[:, None] * N + col[None, :], acc.to(tl.bfloat16))


def launch_block_scaled_gemm(rng, steps, arch, BM, BN, BK):
    a, b = (small_integers(rng, (rows, steps * BK), fp8_of(arch)) for rows in (BM, BN))
    a_scales, b_scales = (rng.integers(1, 5, (rows, steps)).astype(np.float32) for rows in (BM, BN // 128))
    scaled_a = a.astype(np.float32) * a_scales.repeat(BK, 1)
    scaled_b = b.astype(np.float32) * b_scales.repeat(BK, 1).repeat(128, 0)
    arguments = [a, b, unwritten((BM, BN), bfloat16), a_scales, b_scales, BN, steps * BK]
    return Launch((1, 1), arguments, {2: product(scaled_a, scaled_b)})


@triton.jit
def mxfp4_gemm(
    a,
    b,
    c,
    a_scales,
    b_scales,
    N,
    K,
    stride,
    scale_stride,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """A byte holds two elements, and 32 elements share a power of two."""
    tl.assume(stride > 0)
    tl.assume(scale_stride > 0)
    row, col = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    pair, group = tl.arange(0, BK // 2), tl.arange(0, BK // 32)
    a_tile, b_tile = a + row[:, None] * stride + pair[None, :], b + col[None, :] * stride + pair[:, None]
    a_scale = a_scales + row[:, None] * scale_stride + group[None, :]
    b_scale = b_scales + col[:, None] * scale_stride + group[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(K // BK):
        left_scale, right_scale = tl.load(a_scale), tl.load(b_scale)
        acc = tl.dot_scaled(tl.load(a_tile), left_scale, "e2m1", tl.load(b_tile), right_scale, "e2m1", acc)
        a_tile += BK // 2
        b_tile += BK // 2
        a_scale += BK // 32
        b_scale += BK // 32
    tl.store(c + row[:, None] * N + col[None, :], acc.to(tl.bfloat16))


def from_mxfp4(pairs, scales):
    elements = E2M1[np.stack([pairs & 15, pairs >> 4], axis=2).reshape(len(pairs), -1)]
    return elements * np.exp2(scales.astype(np.float32) - 127).repeat(32, 1)


def launch_mxfp4_gemm(rng, steps, arch, BM, BN, BK):
    K = steps * BK
    a, b = (rng.integers(0, 256, (rows, K // 2), np.uint8) for rows in (BM, BN))
    a_scales, b_scales = (rng.integers(126, 129, (rows, K // 32), np.uint8) for rows in (BM, BN))
    arguments = [a, b, unwritten((BM, BN), bfloat16), a_scales, b_scales, BN, K, K // 2, K // 32]
    return Launch((1, 1), arguments, {2: product(from_mxfp4(a, a_scales), from_mxfp4(b, b_scales))})


@triton.jit
def moe(
    x, weights, out, gates, slots, experts, routed, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """Each token goes to two experts. `slots` lists those pairs by expert, padded to whole tiles."""
    slot = tl.load(slots + tl.program_id(0) * BM + tl.arange(0, BM)).to(tl.int64)
    expert = tl.load(experts + tl.program_id(0)).to(tl.int64)
    is_real = slot[:, None] < routed
    col, k = tl.program_id(1) * BN + tl.arange(0, BN), tl.arange(0, BK)
    x_tile = x + (slot // 2)[:, None] * K + k[None, :]
    w_tile = weights + expert * N * K + col[None, :] * K + k[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(K // BK):
        acc = tl.dot(tl.load(x_tile, is_real, 0.0), tl.load(w_tile), acc)
        x_tile += BK
        w_tile += BK
    acc *= tl.load(gates + slot[:, None], is_real, 0.0)
    tl.store(out + slot[:, None] * N + col[None, :], acc.to(tl.bfloat16), is_real)


def launch_moe(rng, steps, arch, BM, BN, BK):
    K, routed = steps * BK, 2 * BM - 6
    x, weights = (small_integers(rng, shape, bfloat16) for shape in ((routed // 2, K), (2, BN, K)))
    gates = rng.integers(1, 4, routed).astype(np.float32)
    slots, experts = np.int32([*rng.permutation(routed), *[routed] * 6]), np.int32([1, 0])
    expected = np.zeros((routed, BN), np.float32)
    for expert, own in zip(experts, np.split(slots[:routed], [BM])):
        expected[own] = product(x[own // 2], weights[expert]) * gates[own, None]
    arguments = [x, weights, unwritten((routed, BN), bfloat16), gates, slots, experts, routed, BN, K]
    return Launch((2, 1), arguments, {2: expected})


def tiled(name, archs, function, launcher, tiles, **options):
    name = f"{name} {'x'.join(map(str, tiles))}"
    return builds(name, archs, function, launcher, dict(zip(("BM", "BN", "BK"), tiles)), **options)


TUNED = {"num_stages": 2, "matrix_instr_nonkdim": 16}
BUILDS = [
    *tiled("gemm", ALL, gemm, launch_gemm, (256, 256, 64), num_warps=8, num_stages=2),
    *tiled("gemm", ALL, gemm, launch_gemm, (128, 128, 64), num_warps=4, num_stages=2),
    *tiled("gemm", ["gfx950"], gemm, launch_gemm, (256, 256, 32), num_warps=8, num_stages=3),
    *tiled("masked gemm", CDNA, masked_gemm, launch_masked_gemm, (128, 256, 64), num_warps=8, **TUNED),
    *tiled("fp8 gemm", CDNA, gemm, launch_fp8_gemm, (256, 256, 128), num_warps=8, **TUNED),
    *tiled(
        "fp8 block-scaled gemm",
        CDNA,
        block_scaled_gemm,
        launch_block_scaled_gemm,
        (128, 128, 128),
        num_warps=4,
        waves_per_eu=2,
        **TUNED,
    ),
    *tiled("mxfp4 gemm", ALL[1:], mxfp4_gemm, launch_mxfp4_gemm, (128, 256, 256), num_warps=8, **TUNED),
    *tiled("moe", CDNA, moe, launch_moe, (64, 128, 128), num_warps=4, **TUNED),
]
