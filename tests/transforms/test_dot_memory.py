"""A dot's operands and result move through memory in wide pieces, with little repacking."""

from collections import Counter

import numpy as np
import pytest
from cases import instruction_names
from ml_dtypes import float8_e4m3fn

import amdgl
from amdgl.analysis.lds.bank_conflicts import Use, choose_shared_layout, plan_uses
from amdgl.layouts import distributed_layout
from amdgl.layouts.encodings import BlockedEncoding, DotOperandEncoding, MfmaEncoding
from amdgl.targets import TARGETS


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


SHUFFLED, UNSHUFFLE = (2, 4, 16, 2, 2), (0, 4, 2, 3, 1)


def scales(name):
    """`%<name>_scales`, from memory in which a word has two steps of K for each of two tiles."""
    stored, ordered = "tensor<2x4x16x2x2xi8>", "tensor<2x2x16x2x4xi8>"
    return f"""{pointers(name, "i8", 2, 256)}
    %{name}_rows = tt.load %{name}s : tensor<2x256x!tt.ptr<i8>>
    %{name}_stored = tt.reshape %{name}_rows : tensor<2x256xi8> -> {stored}
    %{name}_ordered = tt.trans %{name}_stored {{order = array<i32: 0, 4, 2, 3, 1>}} : {stored} -> {ordered}
    %{name}_scales = tt.reshape %{name}_ordered : {ordered} -> tensor<64x8xi8>"""


def test_a_warp_takes_both_tiles_whose_scales_share_a_word():
    aligned, fp8 = "{tt.divisibility = 16 : i32}", "f8E4M3FN"
    kernel = amdgl.compile(
        f"""tt.func public @scaled(%a: !tt.ptr<{fp8}> {aligned}, %b: !tt.ptr<{fp8}> {aligned},
            %p: !tt.ptr<i8> {aligned}, %q: !tt.ptr<i8> {aligned}, %c: !tt.ptr<f32> {aligned}) {{
          {pointers("a", fp8, 64, 256)} {pointers("b", fp8, 256, 64)} {pointers("c", "f32", 64, 64)}
          {scales("p")} {scales("q")}
          %left = tt.load %as : tensor<64x256x!tt.ptr<{fp8}>>
          %right = tt.load %bs : tensor<256x64x!tt.ptr<{fp8}>>
          %none = arith.constant dense<0.0> : tensor<64x64xf32>
          %sums = tt.dot_scaled %left scale %p_scales, %right scale %q_scales, %none lhs = e4m3 rhs = e4m3
              {{fastMath = false}} : tensor<64x256x{fp8}>, tensor<64x8xi8>
              * tensor<256x64x{fp8}>, tensor<64x8xi8> -> tensor<64x64xf32>
          tt.store %cs, %sums : tensor<64x64x!tt.ptr<f32>>
          tt.return
        }}""",
        "gfx950",
        matrix_instr_nonkdim=16,
    )
    assert "tilesPerWarp = [2, 2]" in kernel.asm["ttgir"]
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(float8_e4m3fn) for shape in ((64, 256), (256, 64)))
    p, q = rng.integers(126, 129, (2, *SHUFFLED), "u1")
    c = np.zeros((64, 64), "f4")
    amdgl.simulate(kernel, 1, a, b, p, q, c)
    left, right = (2.0 ** (each.transpose(UNSHUFFLE).reshape(64, 8).repeat(32, 1) - 127.0) for each in (p, q))
    np.testing.assert_array_equal(c, (a.astype("f4") * left) @ (b.astype("f4") * right.T))


def test_an_lds_store_takes_words_in_the_order_in_which_they_were_loaded():
    """Writer and reader also share rows, which would fill a wide store only after moves."""
    shape, target = (256, 64), TARGETS["gfx942"]
    loaded = BlockedEncoding((1, 8), (8, 8), (8, 1), (1, 0))
    operand = DotOperandEncoding(0, MfmaEncoding(3, (4, 2), (16, 16, 16), True), 4)
    uses = [Use(distributed_layout(each, shape), is_load=each is operand) for each in (loaded, operand)]
    store, _ = plan_uses(uses, choose_shared_layout(uses, 16, target), 16, target)
    assert store.registers()[0] == list(range(len(store.registers()[0])))
