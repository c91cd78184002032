"""A ring whose last copy is never awaited, followed by a buffer that fits only in the ring's place."""

import numpy as np
import pytest

from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy, tdm

SIZE = gl.constexpr(128)
DENSE = gl.SwizzledSharedLayout(1, 1, 1, [0])
ROW = gl.BlockedLayout([1], [32], [4], [0])


@gluon.jit
def total(src, dst, count, BY_TDM: gl.constexpr, STAGES: gl.constexpr):
    offsets, sums = gl.arange(0, SIZE, ROW), gl.zeros([SIZE], gl.int32, ROW)
    whole = tdm.make_tensor_descriptor(src, [count * SIZE], [1], [SIZE], DENSE)
    ring = gl.allocate_shared_memory(gl.int32, [STAGES, SIZE], DENSE)
    for step in range(count + 1):
        if BY_TDM:
            tdm.async_load(whole, [step * SIZE], ring.index(step % 2), pred=(step < count).to(gl.int32))
            tdm.async_wait(1)
        else:
            async_copy.global_to_shared(ring.index(step % 2), src + step % count * SIZE + offsets)
            async_copy.commit_group()
            async_copy.wait_group(1)
        if step > 0:
            sums += ring.index((step + 1) % 2).load(ROW)
    result = gl.allocate_shared_memory(gl.int32, [STAGES, SIZE], DENSE).index(count % 2)
    result.store(sums)
    gl.store(dst + offsets, result.load(ROW))


@pytest.mark.parametrize("by_tdm", [True, False])
@pytest.mark.parametrize(("stages", "buffers"), [(2, 2), (512, 1)])
def test_the_copy_is_awaited_only_if_memory_is_short(by_tdm, stages, buffers):
    rows, out = np.arange(3 * 128, dtype=np.int32).reshape(3, 128), np.zeros(128, np.int32)
    kernel = total[(1,)](rows, out, 3, by_tdm, stages)
    assert (out == rows.sum(0)).all()
    assert kernel.metadata.shared == buffers * stages * 512
