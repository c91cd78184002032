import numpy as np

from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy


@gluon.jit
def roundtrip(src, dst, BLOCK: gl.constexpr):
    """Copy global -> LDS -> global, without passing through registers."""
    offsets = gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, gl.BlockedLayout([4], [32], [4], [0]))
    tile = gl.allocate_shared_memory(gl.float32, [BLOCK], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    async_copy.global_to_shared(tile, src + offsets)
    async_copy.commit_group()
    async_copy.wait_group(0)
    async_copy.shared_to_global(dst + offsets, tile)
    async_copy.commit_group()
    async_copy.wait_group(0)


if __name__ == "__main__":
    src, dst = np.arange(2048, dtype=np.float32), np.zeros(2048, np.float32)
    roundtrip[(4,)](src, dst, BLOCK=512, arch="gfx1250")
    print("equal:", np.array_equal(src, dst))
