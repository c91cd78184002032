"""Loops with matrix instructions get their other work in between, and keep their meaning."""

import re

import numpy as np
import pytest
from archs import EACH_ARCH
from cases import assembly_figure, instruction_names

import amdgl
from amdgl.targets import TARGETS

ALIGNED = "{tt.divisibility = 16 : i32}"
DEPTH, STEPS = 64, 5
LOOP_HEAD = """%total = scf.for %step = %zero to %steps step %one iter_args(%sums = %zeros) -> (!sums) : i32 {
      %next = arith.addi %step, %one : i32
      %start = arith.muli %next, %size : i32
      %a1 = tt.addptr %a, %start : !tt.ptr<f16>, i32
      %b1 = tt.addptr %b, %start : !tt.ptr<f16>, i32"""
READS = """%left = ttg.local_load %as : !buffer -> !left
      %turned = ttg.memdesc_trans %bs {order = array<i32: 1, 0>} : !buffer -> !turned
      %right = ttg.local_load %turned : !turned -> !right"""
DOT = "%more = tt.dot %left, %right, %sums : !left * !right -> !sums"


def through_registers(before_dot="", after_dot=""):
    """A loop with one buffer of LDS for each operand."""
    return f"""%a0 = amdg.buffer_load %a[%offsets] : !tt.ptr<f16> -> !tile
    %b0 = amdg.buffer_load %b[%offsets] : !tt.ptr<f16> -> !tile
    %as = ttg.local_alloc %a0 : (!tile) -> !buffer
    %bs = ttg.local_alloc %b0 : (!tile) -> !buffer
    {LOOP_HEAD}
      %a2 = amdg.buffer_load %a1[%offsets] : !tt.ptr<f16> -> !tile
      %b2 = amdg.buffer_load %b1[%offsets] : !tt.ptr<f16> -> !tile
      {READS}
      {before_dot}
      {DOT}
      {after_dot}
      ttg.local_store %a2, %as : !tile -> !buffer
      ttg.local_store %b2, %bs : !tile -> !buffer
      scf.yield %more : !sums
    }}"""


def with_copies():
    """A loop that starts the next tiles' copies, and then waits for its own."""

    def copy(name, source, slot):
        return f"""%{source}_to = ttg.memdesc_index %{name}_ring[%{slot}] : !ring -> !buffer
        %{source}_copy = amdg.buffer_load_to_local %{source}[%offsets] into %{source}_to
            : !tt.ptr<f16>[!offsets] -> !buffer"""

    return f"""%a_ring = ttg.local_alloc : () -> !ring
    %b_ring = ttg.local_alloc : () -> !ring
    {copy("a", "a", "zero")}
    {copy("b", "b", "zero")}
    %first = ttg.async_commit_group
    {LOOP_HEAD}
      %slot = arith.andi %step, %one : i32
      %other = arith.andi %next, %one : i32
      {copy("a", "a1", "other")}
      {copy("b", "b1", "other")}
      %group = ttg.async_commit_group
      %awaited = ttg.async_wait {{num = 1 : i32}}
      %as = ttg.memdesc_index %a_ring[%slot] : !ring -> !buffer
      %bs = ttg.memdesc_index %b_ring[%slot] : !ring -> !buffer
      {READS}
      {DOT}
      scf.yield %more : !sums
    }}
    %all = ttg.async_wait {{num = 0 : i32}}"""


def gemm(arch, loop, side=128, **options):
    """One square tile, on four waves."""
    target = TARGETS[arch]
    lanes = target.wave_size
    if target.matrix_cores == "mfma":
        matrix = f"amd_mfma<{{version = {target.matrix_version}, warpsPerCTA = [2, 2], "
        matrix += f"instrShape = [16, 16, {32 if target.matrix_version > 3 else 16}], isTransposed = true}}>"
    else:
        matrix = f"amd_wmma<{{version = {target.matrix_version}, ctaLayout = {{warp = [[0, 1], [1, 0]]}}, "
        matrix += f"instrShape = [16, 16, {32 if target.matrix_version > 2 else 16}], isTranspose = true}}>"
    width = 16 if target.matrix_version == 1 else 8
    text = f"""
#rows = #ttg.blocked<{{sizePerThread = [1, 8], threadsPerWarp = [{lanes // 8}, 8],
                       warpsPerCTA = [4, 1], order = [1, 0]}}>
#matrix = #ttg.{matrix}
#shared = #ttg.swizzled_shared<{{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}}>
#turned = #ttg.swizzled_shared<{{vec = 8, perPhase = 1, maxPhase = 8, order = [0, 1]}}>
!tile = tensor<{side}x{DEPTH}xf16, #rows>
!offsets = tensor<{side}x{DEPTH}xi32, #rows>
!buffer = !ttg.memdesc<{side}x{DEPTH}xf16, #shared, #ttg.shared_memory, mutable>
!ring = !ttg.memdesc<2x{side}x{DEPTH}xf16, #shared, #ttg.shared_memory, mutable>
!turned = !ttg.memdesc<{DEPTH}x{side}xf16, #turned, #ttg.shared_memory, mutable>
!left = tensor<{side}x{DEPTH}xf16, #ttg.dot_op<{{opIdx = 0, parent = #matrix, kWidth = {width}}}>>
!right = tensor<{DEPTH}x{side}xf16, #ttg.dot_op<{{opIdx = 1, parent = #matrix, kWidth = {width}}}>>
!sums = tensor<{side}x{side}xf32, #matrix>
!places = tensor<{side}x{side}xi32, #matrix>
module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "hip:{arch}",
                   "ttg.threads-per-warp" = {lanes} : i32}} {{
  tt.func public @k(%a: !tt.ptr<f16> {ALIGNED}, %b: !tt.ptr<f16> {ALIGNED}, %c: !tt.ptr<f32> {ALIGNED},
                    %steps: i32) {{
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %size = arith.constant {side * DEPTH} : i32
    %zeros = arith.constant dense<0.0> : !sums
    {row_major("offsets", side, DEPTH, "#rows")}
    {loop}
    {row_major("places", side, side, "#matrix")}
    amdg.buffer_store %total, %c[%places] : !tt.ptr<f32> -> !sums
    tt.return
  }}
}}"""
    return amdgl.compile(text, **options)


def row_major(name, rows, columns, layout):
    """Defines `%name` of type `!name`, the index of each element."""
    lines = []
    for dim, (size, shape) in enumerate(((rows, f"{rows}x1"), (columns, f"1x{columns}"))):
        line = f"tensor<{size}xi32, #ttg.slice<{{dim = {1 - dim}, parent = {layout}}}>>"
        flat = f"tensor<{shape}xi32, {layout}>"
        lines += [
            f"%{name}_r{dim} = tt.make_range {{start = 0 : i32, end = {size} : i32}} : {line}",
            f"%{name}_e{dim} = tt.expand_dims %{name}_r{dim} {{axis = {1 - dim} : i32}} : {line} -> {flat}",
            f"%{name}_{dim} = tt.broadcast %{name}_e{dim} : {flat} -> !{name}",
        ]
    lines += [
        f"%{name}_stride = arith.constant dense<{columns}> : !{name}",
        f"%{name}_starts = arith.muli %{name}_0, %{name}_stride : !{name}",
        f"%{name} = arith.addi %{name}_starts, %{name}_1 : !{name}",
    ]
    return "\n".join(lines)


def checked_loop(kernel, side=128):
    a, b = np.random.default_rng(0).integers(-2, 3, (2, STEPS + 1, side, DEPTH)).astype("f2")
    c = np.zeros((side, side), "f4")
    counts = amdgl.simulate(kernel, 1, a, b, c, STEPS, timing=True)
    np.testing.assert_array_equal(c, np.einsum("smk,snk->mn", a[:-1].astype("f4"), b[:-1].astype("f4")))
    assert not amdgl.check(kernel)
    return counts.profile.loops[0]


LETTERS = {
    "v_mfma|v_wmma": "M",
    "ds_read|ds_load": "r",
    "ds_write|ds_store": "w",
    "buffer_load": "g",
    "s_barrier(?!_signal)": "|",
    "s_setprio": "^",
    "v_accvgpr|v_mov|scratch": "c",
}


def loop_letters(kernel):
    """The loop's instructions of the kinds above."""
    assembly = kernel.asm["amdgcn"]
    body = re.search(r"(?ms)^(\.LBB\w+):(.*?)s_cbranch\w+ \1$", assembly)[2]
    names = instruction_names(body)
    return "".join(letter for name in names for kind, letter in LETTERS.items() if re.match(kind, name))


@pytest.mark.parametrize("arch", EACH_ARCH)
def test_accesses_stand_among_the_matrix_instructions(arch):
    kernel = gemm(arch, through_registers())
    checked_loop(kernel)
    letters = loop_letters(kernel)
    hidden = "rgw" if TARGETS[arch].matrix_cores == "mfma" else "rg"  # WMMAs can end before the loads do.
    assert all(re.search(f"M.*{access}.*M", letters) for access in hidden)
    # Reads lie between the two barriers and writes after both. A later store may rely on the last one.
    assert re.fullmatch(r"[Mgc]*\|[Mgrc]*\|[Mwc]*", letters)


def test_interleaving_takes_fewer_modelled_cycles_and_can_be_turned_off():
    left_to_llvm = gemm("gfx942", through_registers(), interleave=False)
    assert "sched.barrier" not in left_to_llvm.asm["llir"]
    assert checked_loop(gemm("gfx942", through_registers())).cycles < 0.9 * checked_loop(left_to_llvm).cycles


def test_nothing_crosses_an_authors_barrier():
    fence = "rocdl.sched.barrier none"
    assert re.fullmatch(r"[g|r]+M+[|w]+", loop_letters(gemm("gfx942", through_registers(fence, fence), 64)))


def test_a_block_with_an_authors_pattern_is_left_to_llvm():
    kernel = gemm("gfx942", through_registers(after_dot="rocdl.iglp.opt 0"), 64)
    assert "sched.barrier" not in kernel.asm["llir"]


def test_a_priority_rises_after_the_first_instruction_of_its_dot():
    kernel = gemm("gfx942", through_registers("rocdl.s.setprio 1", "rocdl.s.setprio 0"), 64)
    assert re.findall("M+", loop_letters(kernel)) == ["M", "M" * 15]


def test_reads_run_ahead_only_as_far_as_the_waves_registers_allow():
    kernel = gemm("gfx950", through_registers(), waves_per_eu=4)
    assert assembly_figure(kernel.asm["amdgcn"], "vgpr_count") <= 128
    assert "c" not in loop_letters(kernel)


def test_a_large_tile_keeps_its_sums_in_agprs_and_its_copies_among_the_products():
    kernel = gemm("gfx950", with_copies(), 256)
    assert "c" not in loop_letters(kernel)
    assert loop_letters(kernel).partition("M")[2].count("g") >= 12
    assert checked_loop(kernel, 256).matrix_share > 0.8


def test_copies_start_before_the_wait_where_there_is_little_to_compute():
    kernel = gemm("gfx950", with_copies(), 64)
    assert re.match(r"\|gggg\|", loop_letters(kernel))
    checked_loop(kernel, 64)
