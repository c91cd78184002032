from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def user_lds_counting(
    keys,
    weights,
    counts,
    heaviest,
    totals,
    shares,
    WAVE: gl.constexpr,
    COUNT: gl.constexpr,
    BINS: gl.constexpr,
):
    """Masked atomics on LDS tables, which are then read whole and gathered from."""
    layout: gl.constexpr = gl.BlockedLayout([2], [WAVE], [2], [0])
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    index, bins = gl.arange(0, COUNT, layout), gl.arange(0, BINS, layout)
    key, weight = gl.load(keys + index), gl.load(weights + index)
    count_table = gl.allocate_shared_memory(gl.int32, [BINS], plain, gl.zeros([BINS], gl.int32, layout))
    max_table = gl.allocate_shared_memory(gl.int64, [BINS], plain, gl.full([BINS], -99, gl.int64, layout))
    sum_table = gl.allocate_shared_memory(gl.float32, [BINS], plain, gl.zeros([BINS], gl.float32, layout))
    count_table.atomic_scatter_add(gl.full_like(key, 1), key, 0, key >= 0)
    max_table.atomic_scatter_max(weight.to(gl.int64), key, 0, key >= 0)
    sum_table.atomic_scatter_add(weight, key, 0, key >= 0)
    before = count_table.atomic_scatter_add(bins, bins, 0, bins % 2 == 0)
    gl.store(counts + bins, count_table.load(layout) + gl.where(bins % 2 == 0, before, 0))
    gl.store(heaviest + bins, max_table.load(layout))
    gl.store(totals + bins, sum_table.load(layout))
    gl.store(shares + index, sum_table.gather(gl.maximum(key, 0), 0))
