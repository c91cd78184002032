"""A kernel with no matrix instruction."""

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16

from production.build import ALL, Launch, builds, normal, unwritten

EPSILON = 1e-6


@triton.jit
def rms_norm(x, weight, out, rows, N, epsilon, BLOCK: tl.constexpr):
    """Persistent: each program takes many rows."""
    col = tl.arange(0, BLOCK)
    gain = tl.load(weight + col, col < N, 0.0).to(tl.float32)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(x + row * N + col, col < N, 0.0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(values * values) / N + epsilon)
        tl.store(out + row * N + col, (values * scale * gain).to(tl.bfloat16), col < N)


def launch_rms_norm(rng, steps, arch, BLOCK):
    N = BLOCK * 7 // 8
    x, weight = normal(rng, (steps, N), bfloat16), normal(rng, N, bfloat16)
    values = x.astype(np.float32)
    expected = values / np.sqrt((values**2).mean(1, keepdims=True) + EPSILON) * weight.astype(np.float32)
    return Launch((1, 1), [x, weight, unwritten(x.shape, bfloat16), steps, N, EPSILON], {2: expected}, 8e-3)


BUILDS = builds("rms norm 8192", ALL, rms_norm, launch_rms_norm, {"BLOCK": 8192}, num_warps=8)
