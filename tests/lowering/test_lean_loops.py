"""Loops and reductions spend no instruction that they can do without."""

from collections import Counter

import numpy as np
import pytest
from archs import DEFAULT_ARCHS
from cases import instruction_names
from ml_dtypes import bfloat16

import amdgl
from amdgl.targets import TARGETS

ALIGNED = "{tt.divisibility = 16 : i32}"


def row_types(size, *elements):
    return (f"tensor<{size}x{each}, #layout>" for each in elements)


def one_wave(arch, per_lane, body, result="f32"):
    """`body` turns the row `%x`, of which each lane has a run, into the row `%y`. It may use `%n`."""
    lanes = TARGETS[arch].wave_size
    size = per_lane * lanes
    floats, indices, outs = row_types(size, "f32", "i32", f"!tt.ptr<{result}>")
    return amdgl.compile(f"""
#layout = #ttg.blocked<{{sizePerThread = [{per_lane}], threadsPerWarp = [{lanes}],
                         warpsPerCTA = [1], order = [0]}}>
#shared = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>
module attributes {{"ttg.num-warps" = 1 : i32, ttg.target = "hip:{arch}",
                   "ttg.threads-per-warp" = {lanes} : i32}} {{
  tt.func public @k(%in: !tt.ptr<f32> {ALIGNED}, %out: !tt.ptr<{result}> {ALIGNED}, %n: i32) {{
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %range = tt.make_range {{end = {size} : i32, start = 0 : i32}} : {indices}
    %x = amdg.buffer_load %in[%range] : !tt.ptr<f32> -> {floats}
    {body.replace("ROW", floats).replace("SIZE", str(size))}
    %outs = tt.splat %out : !tt.ptr<{result}> -> {outs}
    %to = tt.addptr %outs, %range : {outs}, {indices}
    tt.store %to, %y : {outs}
    tt.return
  }}
}}""")


def run(kernel, size, n=0, dtype="f4"):
    x, y = np.random.default_rng(0).permutation(size).astype("f4"), np.zeros(size, dtype)
    amdgl.simulate(kernel, 1, x, y, n)
    return x, y


def count(kernel, *prefixes):
    names = Counter(instruction_names(kernel.asm["amdgcn"]))
    return sum(times for name, times in names.items() if name.startswith(prefixes))


def reduction(op):
    return f"""%total = "tt.reduce"(%x) <{{axis = 0 : i32}}> ({{
      ^bb0(%a: f32, %b: f32):
        %c = {op} %a, %b : f32
        tt.reduce.return %c : f32
      }}) : (ROW) -> f32
      %y = tt.splat %total : f32 -> ROW"""


@pytest.mark.parametrize("arch", DEFAULT_ARCHS)
@pytest.mark.parametrize(
    ("op", "reference", "names"),
    [("arith.maxnumf", np.max, ("v_max", "v_dual_max")), ("arith.addf", np.sum, ("v_pk_add_f", "v_add_f"))],
)
def test_an_instruction_of_a_reduction_takes_two_elements(arch, op, reference, names):
    short, long = (one_wave(arch, per_lane, reduction(op)) for per_lane in (8, 32))
    x, y = run(long, 32 * TARGETS[arch].wave_size)
    assert (y == reference(x)).all()
    assert count(long, *names) - count(short, *names) == (32 - 8) // 2


def through_ring(stages, wraps_at):
    """Each trip doubles the row on its way through the next buffer of a ring."""
    buffer = "!ttg.memdesc<SIZExf32, #shared, #ttg.shared_memory, mutable>"
    ring = buffer.replace("SIZE", f"{stages}xSIZE")
    return f"""%ring = ttg.local_alloc : () -> {ring}
      %count = arith.constant {wraps_at} : i32
      %last = arith.constant {stages - wraps_at} : i32
      %y, %end = scf.for %i = %zero to %n step %one iter_args(%row = %x, %slot = %zero) -> (ROW, i32) : i32 {{
        %place = arith.addi %slot, %last : i32
        %buffer = ttg.memdesc_index %ring[%place] : {ring} -> {buffer}
        ttg.local_store %row, %buffer : ROW -> {buffer}
        %back = ttg.local_load %buffer : {buffer} -> ROW
        %twice = arith.addf %back, %back : ROW
        %after = arith.addi %slot, %one : i32
        %fits = arith.cmpi slt, %after, %count : i32
        %next = arith.select %fits, %after, %zero : i32
        scf.yield %twice, %next : ROW, i32
      }}"""


def test_a_ring_of_one_buffer_has_no_slot():
    kernel = one_wave("gfx942", 4, through_ring(1, 1))
    assert count(kernel, "s_cselect") == 0
    x, y = run(kernel, 256, 3)
    assert (y == 8 * x).all()


@pytest.mark.parametrize("arch", ["gfx950", "gfx1250"])
def test_accesses_beyond_64_kib_of_lds_share_an_address(arch):
    near, far = (one_wave(arch, 32, through_ring(stages, 2)) for stages in (2, 19))
    assert far.metadata.shared > 72 * 1024
    assert count(far, "v_add", "v_dual_add") <= count(near, "v_add", "v_dual_add") + 1
    x, y = run(far, 32 * TARGETS[arch].wave_size, 3)
    assert (y == 8 * x).all()


def test_a_carried_exponential_is_chopped_without_a_test_for_nan():
    (halves,) = row_types(256, "bf16")
    body = f"""%tiny = arith.constant dense<-0.0078125> : ROW
      %scaled = arith.mulf %x, %tiny : ROW
      %first = math.exp2 %scaled : ROW
      %none = arith.constant dense<0.0> : {halves}
      %p, %y = scf.for %i = %zero to %n step %one iter_args(%power = %first, %old = %none)
          -> (ROW, {halves}) : i32 {{
        %chopped = tt.fp_to_fp %power, rounding = rtz : ROW -> {halves}
        %next = math.exp2 %power : ROW
        scf.yield %next, %chopped : ROW, {halves}
      }}"""
    kernel = one_wave("gfx950", 4, body, "bf16")
    assert count(kernel, "v_cmp_o", "v_cmp_u") == 0
    x, y = run(kernel, 256, 2, "u2")
    np.testing.assert_allclose((y.astype("u4") << 16).view("f4"), np.exp2(np.exp2(-x / 128)), rtol=2**-7)


@pytest.mark.parametrize("arch", DEFAULT_ARCHS)
def test_a_mask_takes_one_subtraction_for_all_its_elements(arch):
    (indices,) = row_types("SIZE", "i32")
    body = f"""%limits = tt.splat %n : i32 -> {indices}
      %live = arith.cmpi slt, %range, %limits : {indices}
      %none = arith.constant dense<-1.0> : ROW
      %y = arith.select %live, %x, %none : {indices.replace("i32", "i1")}, ROW"""
    kernel, size = one_wave(arch, 16, body), 16 * TARGETS[arch].wave_size
    assert count(kernel, "v_or", "v_add", "v_dual_add", "v_dual_bitop", "v_sub") <= 4
    for limit in (-(2**31), -1, 0, 37, size - 1, 2**31 - 1):
        x, y = run(kernel, size, limit)
        assert (y == np.where(np.arange(size) < limit, x, -1)).all()


def test_strided_offsets_share_one_product():
    (indices,) = row_types("SIZE", "i32")
    body = f"""%strides = tt.splat %n : i32 -> {indices}
      %at = arith.muli %range, %strides : {indices}
      %y = amdg.buffer_load %in[%at] : !tt.ptr<f32> -> ROW"""
    kernel = one_wave("gfx950", 8, body)
    assert count(kernel, "v_mul", "v_mad") == 1
    x, y = np.arange(3 * 512, dtype="f4"), np.zeros(512, "f4")
    amdgl.simulate(kernel, 1, x, y, 3)
    assert (y == x[::3]).all()


def test_rounding_to_bf16_in_software_takes_four_instructions_and_half_a_permute():
    (halves,) = row_types(1024, "bf16")
    kernel = one_wave("gfx942", 16, f"%y = arith.truncf %x : ROW to {halves}", "bf16")
    assert count(kernel, "v_") <= 16 * 4.5 + 4
    x, y = run(kernel, 1024, dtype=bfloat16)
    assert (y == x.astype(bfloat16)).all()


def test_a_slot_that_is_a_remainder_costs_one_addition():
    ring = through_ring(3, 3).replace("arith.addi %slot, %last", "arith.remsi %i, %count")
    kernel = one_wave("gfx1250", 4, ring)
    assert count(kernel, "v_sub") == 0
    x, y = run(kernel, 128, 5)
    assert (y == 32 * x).all()


def test_words_that_lds_gives_out_of_order_are_carried_whole():
    (halves,), offsets = row_types(1024, "bf16"), [[1 << bit] for bit in (0, 1, 3, 2, 4, 5, 6, 7, 8, 9)]
    layout = f"#ttg.shared_linear<{{offset = {offsets}}}, alignment = 16>"
    buffer = f"!ttg.memdesc<1024xbf16, {layout}, #ttg.shared_memory, mutable>"
    body = f"""%none = arith.constant dense<0.0> : {halves}
      %first = arith.truncf %x : ROW to {halves}
      %from = ttg.local_alloc %first : ({halves}) -> {buffer}
      %copy = ttg.local_alloc : () -> {buffer}
      %last = scf.for %i = %zero to %n step %one iter_args(%old = %none) -> ({halves}) : i32 {{
        ttg.local_store %old, %copy : {halves} -> {buffer}
        %new = ttg.local_load %from : {buffer} -> {halves}
        scf.yield %new : {halves}
      }}
      %y = ttg.local_load %copy : {buffer} -> {halves}"""
    kernel = one_wave("gfx942", 16, body, "bf16")
    assert "phi bfloat" not in kernel.asm["llir"]
    x, y = run(kernel, 1024, 2, bfloat16)
    assert (y == x.astype(bfloat16)).all()
