"""Kernels that read and write the same global memory, and rely on an order that Triton happens to give."""

import numpy as np
import pytest
from generators.trial import assert_launch_gives

import amdgl

ORDERS = ["forward", "reverse"]

UPDATED_ROW = """
tt.func public @kernel(%row: !tt.ptr<i32>, %tile: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %rows = tt.splat %row : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
  %pointers = tt.addptr %rows, %range : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
  ACCESSES
  %line = tt.expand_dims %loaded {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
  %lines = tt.broadcast %line : tensor<1x128xi32> -> tensor<4x128xi32>
  %flat = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %offsets = tt.reshape %flat : tensor<512xi32> -> tensor<4x128xi32>
  %tiles = tt.splat %tile : !tt.ptr<i32> -> tensor<4x128x!tt.ptr<i32>>
  %places = tt.addptr %tiles, %offsets : tensor<4x128x!tt.ptr<i32>>, tensor<4x128xi32>
  tt.store %places, %lines : tensor<4x128x!tt.ptr<i32>>
  tt.return
}"""
LOAD = "%loaded = tt.load %pointers : tensor<128x!tt.ptr<i32>>"
STORE = "tt.store %pointers, %range : tensor<128x!tt.ptr<i32>>"


@pytest.mark.parametrize("loads_first", [True, False])
def test_a_thread_loads_the_element_of_a_row_that_it_stores(loads_first):
    """The row is not loaded again in the tile's layout, in which every wave would read all of it."""
    accesses = f"{LOAD}\n{STORE}" if loads_first else f"{STORE}\n{LOAD}"
    kernel = amdgl.compile(UPDATED_ROW.replace("ACCESSES", accesses), "gfx1250", num_warps=4)
    old, new = np.full(128, -1, np.int32), np.arange(128)
    for order in ORDERS:
        expected = {0: new, 1: np.tile(old if loads_first else new, 4)}
        assert_launch_gives(kernel, (1,), [old.copy(), np.zeros(512, np.int32)], expected, order=order)


SHIFTED_BLOCK = """
tt.func public @kernel(%base: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
  %zero = arith.constant 0 : i32
  %shift = arith.constant 8 : i32
  %side = arith.constant 32 : i32
  %height = arith.constant 48 : i32
  %pitch = arith.constant 32 : i64
  %unit = arith.constant 1 : i64
  %desc = tt.make_tensor_descriptor %base, [%height, %side], [%pitch, %unit] : <i32>, <32x32xi32>
  %block = tt.descriptor_load %desc[%zero, %zero] : !tt.tensordesc<32x32xi32> -> tensor<32x32xi32>
  tt.descriptor_store %desc[%shift, %zero], %block : !tt.tensordesc<32x32xi32>, tensor<32x32xi32>
  %again = tt.descriptor_load %desc[%zero, %zero] : !tt.tensordesc<32x32xi32> -> tensor<32x32xi32>
  tt.descriptor_store %desc[%shift, %zero], %again : !tt.tensordesc<32x32xi32>, tensor<32x32xi32>
  tt.return
}"""


def test_all_waves_finish_a_copy_before_its_global_memory_is_used_again():
    kernel = amdgl.compile(SHIFTED_BLOCK, "gfx1250", num_warps=4)
    start = np.arange(48 * 32, dtype=np.int32).reshape(48, 32)
    wanted = start.copy()
    for _ in range(2):
        wanted[8:40] = wanted[:32].copy()
    for order in ORDERS:
        assert_launch_gives(kernel, (1,), [start.copy()], {0: wanted}, order=order)
