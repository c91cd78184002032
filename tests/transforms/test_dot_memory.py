"""A dot's operands and result move through memory in wide pieces, with little repacking."""

from collections import Counter

import numpy as np
import pytest
from cases import instruction_names

import amdgl


def pointers(name, type, height, width):
    """`%<name>s` points at each element of a matrix that is stored by rows."""
    square, row, column = (
        f"tensor<{each}xi32>" for each in (f"{height}x{width}", f"1x{width}", f"{height}x1")
    )
    places = f"tensor<{height}x{width}x!tt.ptr<{type}>>"
    return f"""
    %{name}_i = tt.make_range {{end = {height} : i32, start = 0 : i32}} : tensor<{height}xi32>
    %{name}_j = tt.make_range {{end = {width} : i32, start = 0 : i32}} : tensor<{width}xi32>
    %{name}_row = tt.expand_dims %{name}_j {{axis = 0 : i32}} : tensor<{width}xi32> -> {row}
    %{name}_column = tt.expand_dims %{name}_i {{axis = 1 : i32}} : tensor<{height}xi32> -> {column}
    %{name}_pitch = arith.constant dense<{width}> : {column}
    %{name}_starts = arith.muli %{name}_column, %{name}_pitch : {column}
    %{name}_down = tt.broadcast %{name}_starts : {column} -> {square}
    %{name}_across = tt.broadcast %{name}_row : {row} -> {square}
    %{name}_at = arith.addi %{name}_down, %{name}_across : {square}
    %{name}_base = tt.splat %{name} : !tt.ptr<{type}> -> {places}
    %{name}s = tt.addptr %{name}_base, %{name}_at : {places}, {square}"""


HALVES = "!tt.ptr<f16> {tt.divisibility = 16 : i32}"
PRODUCT = f"""
  tt.func public @product(%a: {HALVES}, %b: {HALVES}, %c: {HALVES}) {{
    {pointers("a", "f16", 64, 64)} {pointers("b", "f16", 64, 64)} {pointers("c", "f16", 64, 64)}
    %left = tt.load %as : tensor<64x64x!tt.ptr<f16>>
    %right = tt.load %bs : tensor<64x64x!tt.ptr<f16>>
    %none = arith.constant dense<0.0> : tensor<64x64xf32>
    %sums = tt.dot %left, %right, %none : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %result = arith.truncf %sums : tensor<64x64xf32> to tensor<64x64xf16>
    tt.store %cs, %result : tensor<64x64x!tt.ptr<f16>>
    tt.return
  }}"""


def right_instructions(arch, **options):
    kernel = amdgl.compile(PRODUCT, arch, num_warps=2, **options)
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 64, 64)).astype("f2")
    c = np.zeros_like(a)
    amdgl.simulate(kernel, 1, a, b, c)
    np.testing.assert_array_equal(c, a.astype("f4") @ b)
    return Counter(instruction_names(kernel.asm["amdgcn"]))


def test_an_operand_that_does_not_run_along_k_is_repacked_once():
    words_of_a_thread = 64 * 64 // 2 // 128
    assert right_instructions("gfx942")["v_perm_b32"] == words_of_a_thread


@pytest.mark.parametrize("size", [16, 32])
def test_lanes_swap_words_for_wide_stores_and_lds_transposes(size):
    names = right_instructions("gfx950", matrix_instr_nonkdim=size)
    assert {name for name in names if "_store" in name} == {"buffer_store_dwordx4"}
    assert names["ds_read_b64_tr_b16"]
    assert not names["v_perm_b32"]
