"""Sums a stream of tiles through a ring of three buffers, each guarded by a barrier in LDS.

The loop has no s_barrier and no phase arithmetic. One token says both that the next tile has landed and that
every wave has finished with the previous one, whose buffer can then be filled again.
"""

import numpy as np

from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy, lds_barrier


@gluon.jit
def prefetch(ring, barrier, pointers, tile, tiles):
    if tile < tiles:
        lds_barrier.expect(barrier, 1)
        async_copy.global_to_shared(ring.index(tile % 3), pointers + tile * pointers.shape[0])
        async_copy.mbarrier_arrive(barrier)


@gluon.jit
def sum_tiles(src, dst, tiles, BLOCK: gl.constexpr):
    # The layouts differ, so each wave reads what other waves have copied.
    copy_layout: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0])
    sum_layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    ring = gl.allocate_shared_memory(gl.int32, [3, BLOCK], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    current, following, spare = (
        gl.allocate_lds_barrier(),
        gl.allocate_lds_barrier(),
        gl.allocate_lds_barrier(),
    )
    lds_barrier.init(current)
    lds_barrier.init(following)
    lds_barrier.init(spare)

    pointers = src + gl.arange(0, BLOCK, copy_layout)
    prefetch(ring, current, pointers, 0, tiles)
    prefetch(ring, following, pointers, 1, tiles)
    token = lds_barrier.arrive(current)
    total = gl.zeros([BLOCK], gl.int32, sum_layout)
    for tile in range(tiles):
        lds_barrier.wait(token)
        prefetch(ring, spare, pointers, tile + 2, tiles)
        values = ring.index(tile % 3).load(sum_layout)
        token = lds_barrier.arrive(following)
        total += values
        current, following, spare = following, spare, current
    gl.store(dst + gl.arange(0, BLOCK, sum_layout), total)


if __name__ == "__main__":
    tiles = np.random.default_rng(0).integers(0, 1000, (60, 512), dtype=np.int32)
    total = np.zeros(512, np.int32)
    sum_tiles[(1,)](tiles, total, len(tiles), BLOCK=512, arch="gfx1250", num_warps=4)
    np.testing.assert_array_equal(total, tiles.sum(axis=0))
    print(f"summed {len(tiles)} tiles")
