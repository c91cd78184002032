import triton
import triton.language as tl


@triton.jit
def user_sort_top_k(src, ordered, flipped, top, ROWS: tl.constexpr, COLS: tl.constexpr):
    """Bitonic networks, which Triton builds from reductions over tensors of high rank."""
    rows = tl.arange(0, ROWS)[:, None]
    offsets = rows * COLS + tl.arange(0, COLS)[None, :]
    values = tl.load(src + offsets)
    tl.store(ordered + offsets, tl.sort(values, 1))
    tl.store(flipped + offsets, tl.flip(values, 1))
    tl.store(top + rows * 4 + tl.arange(0, 4)[None, :], tl.topk(values, 4))
