"""Sums a stream of tiles through a ring of LDS buffers. Two barriers a slot say when it is full and empty."""

import numpy as np

from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy, mbarrier

BLOCK, SLOTS = gl.constexpr(512), gl.constexpr(2)
LAYOUT = gl.constexpr(gl.BlockedLayout([4], [32], [4], [0]))


@gluon.aggregate
class Ring:
    tiles: gl.shared_memory_descriptor
    full: gl.shared_memory_descriptor
    empty: gl.shared_memory_descriptor

    @gluon.jit
    def fill(self, step, pointers):
        slot = step % SLOTS
        mbarrier.wait(self.empty.index(slot), (step // SLOTS + 1) % 2)  # Passes at once on the first lap.
        async_copy.global_to_shared(self.tiles.index(slot), pointers + step * BLOCK)
        async_copy.mbarrier_arrive(self.full.index(slot))

    @gluon.jit
    def take(self, step):
        slot = step % SLOTS
        mbarrier.wait(self.full.index(slot), step // SLOTS % 2)
        tile = self.tiles.index(slot).load(LAYOUT)
        mbarrier.arrive(self.empty.index(slot))
        return tile


@gluon.jit
def new_barriers():
    barriers = gl.allocate_shared_memory(gl.int64, [SLOTS, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(SLOTS):
        mbarrier.init(barriers.index(slot), count=32 * gl.num_warps())
    return barriers


@gluon.jit
def sum_tiles(src, out, steps):
    tiles = gl.allocate_shared_memory(gl.int32, [SLOTS, BLOCK], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    ring = Ring(tiles, new_barriers(), new_barriers())
    offsets = gl.arange(0, BLOCK, LAYOUT)
    total = gl.zeros([BLOCK], gl.int32, LAYOUT)
    ring.fill(0, src + offsets)
    for step in range(steps):
        if step + 1 < steps:
            ring.fill(step + 1, src + offsets)
        total += ring.take(step)
    gl.store(out + offsets, total)


if __name__ == "__main__":
    src, out = np.random.default_rng(0).integers(100, size=(7, 512), dtype=np.int32), np.zeros(512, np.int32)
    sum_tiles[(1,)](src, out, len(src))
    print("equal:", np.array_equal(out, src.sum(0)))
