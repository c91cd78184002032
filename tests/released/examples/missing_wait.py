"""A kernel with a bug: it reads a tile before the copy into it has landed. The simulator says so."""

import numpy as np

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy


@gluon.jit
def double(src, dst, BLOCK: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0])
    offsets = gl.arange(0, BLOCK, layout)
    tile = gl.allocate_shared_memory(gl.float32, [BLOCK], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    async_copy.global_to_shared(tile, src + offsets)
    async_copy.commit_group()
    async_copy.wait_group(1)  # The bug: this lets one group stay in flight, and there is only one.
    gl.store(dst + offsets, 2 * tile.load(layout))


if __name__ == "__main__":
    try:
        double[(1,)](np.ones(512, np.float32), np.zeros(512, np.float32), BLOCK=512)
    except amdgl.HazardError as hazard:
        print(hazard)
