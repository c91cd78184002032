import triton
import triton.language as tl


@triton.jit
def user_persistent_gemm(a, b, c, m, n, k, BLOCK: tl.constexpr, BLOCK_K: tl.constexpr):
    """Each program takes several tiles in swizzled order. Rows and columns wrap, so only K is masked."""
    tl.assume(m > 0)
    tl.assume(n > 0)
    tl.assume(k > 0)
    tiles_m, tiles_n = tl.cdiv(m, BLOCK), tl.cdiv(n, BLOCK)
    for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True):
        tile_m, tile_n = tl.swizzle2d(tile // tiles_n, tile % tiles_n, tiles_m, tiles_n, 2)
        rows, cols = tile_m * BLOCK + tl.arange(0, BLOCK), tile_n * BLOCK + tl.arange(0, BLOCK)
        acc = tl.zeros((BLOCK, BLOCK), tl.float32)
        for start in range(0, k, BLOCK_K):
            depth = start + tl.arange(0, BLOCK_K)
            lhs = tl.load(a + (rows % m)[:, None] * k + depth[None, :], depth[None, :] < k, 0.0)
            rhs = tl.load(b + depth[:, None] * n + (cols % n)[None, :], depth[:, None] < k, 0.0)
            acc = tl.dot(lhs, rhs, acc)
        tl.store(c + rows[:, None] * n + cols[None, :], acc, (rows < m)[:, None] & (cols < n)[None, :])
