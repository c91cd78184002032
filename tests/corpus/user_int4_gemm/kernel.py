import triton
import triton.language as tl


@triton.jit
def user_int4_gemm(a, packed, zeros, scales, c, k, M: tl.constexpr, N: tl.constexpr, BLOCK_K: tl.constexpr):
    """Weights are 4 bits, eight to a word along K; zero points are two to a byte along N."""
    rows, cols = tl.arange(0, M), tl.arange(0, N)
    acc = tl.zeros((M, N), tl.float32)
    for group in range(k // BLOCK_K):
        depth = group * BLOCK_K + tl.arange(0, BLOCK_K)
        words = tl.load(packed + (depth // 8)[:, None] * N + cols[None, :])
        pairs = tl.load(zeros + group * (N // 2) + tl.arange(0, N // 2))
        levels = (words >> (depth % 8 * 4)[:, None] & 15) - tl.interleave(pairs & 15, pairs >> 4)[None, :]
        weights = levels.to(tl.float16) * tl.load(scales + group * N + cols)[None, :]
        acc = tl.dot(tl.load(a + rows[:, None] * k + depth[None, :]), weights, acc)
    tl.store(c + rows[:, None] * N + cols[None, :], acc)
