import triton
import triton.language as tl


@triton.jit
def user_grouped_gemm(pool, table, out, groups, BLOCK: tl.constexpr):
    """Products of different sizes. Pointers are made from integers, and a while loop deals out the tiles."""
    tile, first_tile = tl.program_id(0), 0
    lanes = tl.arange(0, BLOCK)
    for group in range(groups):
        rows, k = tl.load(table + 4 * group).to(tl.int32), tl.load(table + 4 * group + 1).to(tl.int32)
        a = (pool.to(tl.int64) + tl.load(table + 4 * group + 2)).to(tl.pointer_type(tl.float16))
        b = (pool.to(tl.int64) + tl.load(table + 4 * group + 3)).to(tl.pointer_type(tl.float16))
        while tile < first_tile + rows // BLOCK:
            a_tile = a + ((tile - first_tile) * BLOCK + lanes)[:, None] * k + lanes[None, :]
            b_tile = b + lanes[:, None] * BLOCK + lanes[None, :]
            acc = tl.zeros((BLOCK, BLOCK), tl.float32)
            for _ in range(k // BLOCK):
                tl.multiple_of(a_tile, [16, 16])
                acc += tl.dot(tl.load(a_tile), tl.load(b_tile))
                a_tile += BLOCK
                b_tile += BLOCK * BLOCK
            tl.store(out + (tile * BLOCK + lanes)[:, None] * BLOCK + lanes[None, :], acc)
            tile += tl.num_programs(0)
        first_tile += rows // BLOCK
