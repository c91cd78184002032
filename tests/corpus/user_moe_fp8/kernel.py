import triton
import triton.language as tl


@triton.jit
def user_moe_fp8(
    x, weights, tokens, experts, scales, out, k, BLOCK_M: tl.constexpr, N: tl.constexpr, BLOCK_K: tl.constexpr
):
    """An expert's GEMM on gathered rows of fp8, with a scale for each block of K, and an early return."""
    token = tl.load(tokens + tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))
    expert = tl.load(experts + tl.program_id(0)).to(tl.int64)
    if expert < 0:
        return
    cols, depth = tl.arange(0, N), tl.arange(0, BLOCK_K)
    rows = x + (token // 2)[:, None] * k + depth[None, :]
    columns = weights + (expert * N + cols)[None, :] * k + depth[:, None]
    acc = tl.zeros((BLOCK_M, N), tl.float32)
    for block in range(tl.cdiv(k, BLOCK_K)):
        acc += tl.dot(tl.load(rows, token[:, None] >= 0, 0.0), tl.load(columns)) * tl.load(scales + block)
        rows += BLOCK_K
        columns += BLOCK_K
    tl.store(out + token[:, None] * N + cols[None, :], acc, token[:, None] >= 0)
