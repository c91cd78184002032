import triton
import triton.language as tl


@triton.jit
def merge(mean_a, m2_a, count_a, mean_b, m2_b, count_b):
    delta, count = mean_b - mean_a, count_a + count_b
    share = tl.where(count == 0, 0.0, count_b.to(tl.float64) / count)
    return mean_a + delta * share, m2_a + m2_b + delta * delta * count_a * share, count


@triton.jit
def user_welford_f64(src, means, deviations, length, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Mean and standard deviation in one pass, by a reduction over three tensors of two types."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    mean = tl.zeros((ROWS, BLOCK), tl.float64)
    m2 = tl.zeros((ROWS, BLOCK), tl.float64)
    count = tl.zeros((ROWS, BLOCK), tl.int16)
    for start in range(0, length, BLOCK):
        cols = start + tl.arange(0, BLOCK)[None, :]
        values = tl.load(src + rows[:, None] * length + cols, cols < length, 0.0)
        mean, m2, count = merge(mean, m2, count, values, 0.0, (cols < length).to(tl.int16))
    row_mean, row_m2, row_count = tl.reduce((mean, m2, count), 1, merge)
    tl.store(means + rows, row_mean)
    tl.store(deviations + rows, tl.sqrt(row_m2 / row_count))
