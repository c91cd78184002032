import triton
import triton.language as tl


@triton.jit
def user_tiny_tiles(
    src, permuted, sums, tickets, counters, best, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr
):
    """A 3-D tile far smaller than a wave: most threads hold copies, which must not repeat an atomic."""
    program = tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)
    flat = program * A * B * C + tl.arange(0, A * B * C)
    tile = tl.load(src + tl.reshape(flat, (A, B, C)))
    tl.store(permuted + flat, tl.ravel(tl.permute(tl.cumsum(tile, 0), (2, 0, 1))))
    tl.atomic_add(sums + tl.arange(0, A)[:, None] * B + tl.arange(0, B)[None, :], tl.sum(tile, 2))
    tl.store(tickets + flat, tl.atomic_add(counters + flat, 1))
    tl.store(best + program + tl.arange(0, 1), tl.argmin(tl.ravel(tile), 0, keep_dims=True))
