"""Hand-overs between the two halves of a warp pipeline."""

import numpy as np
import pytest

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd import warp_pipeline_stage
from amdgl.gluon.language.amd.gfx1250 import tdm

TILES = 6


@gluon.jit
def sum_tiles(src, dst, tiles, HINT: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([4, 1], [8, 4], [1, 8], [0, 1])
    shared: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    desc = tdm.make_tensor_descriptor(src, [32 * tiles, 32], [32, 1], [32, 32], shared)
    ring = gl.allocate_shared_memory(gl.int32, [3, 32, 32], shared)
    tdm.async_load(desc, [0, 0], ring.index(0), warp_used_hint=HINT)
    total, tile = gl.zeros([32, 32], gl.int32, layout), gl.zeros([32, 32], gl.int32, layout)
    for step in range(tiles):
        with warp_pipeline_stage("add"):
            total += tile
        tdm.async_wait(0)
        with warp_pipeline_stage("move"):
            tile = ring.index(step % 3).load(layout)
            tdm.async_load(desc, [32 * (step + 1), 0], ring.index((step + 1) % 3), warp_used_hint=HINT)
    tdm.async_wait(0)
    rows, columns = gl.arange(0, 32, gl.SliceLayout(1, layout)), gl.arange(0, 32, gl.SliceLayout(0, layout))
    gl.store(dst + rows[:, None] * 32 + columns[None, :], total + tile)


def barriers_of_a_right_run(hint, order):
    src, dst = np.arange(TILES * 1024, dtype=np.int32), np.zeros(1024, np.int32)
    signature = {"src": "*i32:16", "dst": "*i32:16", "tiles": "i32"}
    kernel = amdgl.compile(sum_tiles, signature=signature, constexprs={"HINT": hint}, num_warps=8)
    counts = amdgl.simulate(kernel, 1, src, dst, TILES, order=order)
    np.testing.assert_array_equal(dst, src.reshape(TILES, -1).sum(0))
    return counts.barriers


@pytest.mark.parametrize("order", ["forward", "reverse"])
def test_a_copy_by_the_leading_warps_needs_one_barrier_and_any_other_two(order):
    leading, trailing, both = (barriers_of_a_right_run(hint, order) for hint in (0x0F, 0xF0, 0x33))
    assert trailing == both == leading + 8 * TILES
