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


def gemm(arch, side=128, warps=4, before_dot="", after_dot="", **options):
    """A square tile, whose operands go through registers and one buffer of LDS each."""
    target = TARGETS[arch]
    lanes, grid = target.wave_size, [2, 2] if warps == 4 else [1, 1]
    if target.matrix_cores == "mfma":
        matrix = f"amd_mfma<{{version = {target.matrix_version}, warpsPerCTA = {grid}, "
        matrix += f"instrShape = [16, 16, {32 if target.matrix_version > 3 else 16}], isTransposed = true}}>"
    else:
        bases = [[0, 1], [1, 0]] if warps == 4 else []
        matrix = f"amd_wmma<{{version = {target.matrix_version}, ctaLayout = {{warp = {bases}}}, "
        matrix += f"instrShape = [16, 16, {32 if target.matrix_version > 2 else 16}], isTranspose = true}}>"
    width = 16 if target.matrix_version == 1 else 8
    text = f"""
#rows = #ttg.blocked<{{sizePerThread = [1, 8], threadsPerWarp = [{lanes // 8}, 8],
                       warpsPerCTA = [{warps}, 1], order = [1, 0]}}>
#matrix = #ttg.{matrix}
#shared = #ttg.swizzled_shared<{{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}}>
#turned = #ttg.swizzled_shared<{{vec = 8, perPhase = 1, maxPhase = 8, order = [0, 1]}}>
!tile = tensor<{side}x{DEPTH}xf16, #rows>
!offsets = tensor<{side}x{DEPTH}xi32, #rows>
!buffer = !ttg.memdesc<{side}x{DEPTH}xf16, #shared, #ttg.shared_memory, mutable>
!turned = !ttg.memdesc<{DEPTH}x{side}xf16, #turned, #ttg.shared_memory, mutable>
!left = tensor<{side}x{DEPTH}xf16, #ttg.dot_op<{{opIdx = 0, parent = #matrix, kWidth = {width}}}>>
!right = tensor<{DEPTH}x{side}xf16, #ttg.dot_op<{{opIdx = 1, parent = #matrix, kWidth = {width}}}>>
!sums = tensor<{side}x{side}xf32, #matrix>
!places = tensor<{side}x{side}xi32, #matrix>
module attributes {{"ttg.num-warps" = {warps} : i32, ttg.target = "hip:{arch}",
                   "ttg.threads-per-warp" = {lanes} : i32}} {{
  tt.func public @k(%a: !tt.ptr<f16> {ALIGNED}, %b: !tt.ptr<f16> {ALIGNED}, %c: !tt.ptr<f32> {ALIGNED},
                    %steps: i32) {{
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %size = arith.constant {side * DEPTH} : i32
    %zeros = arith.constant dense<0.0> : !sums
    {row_major("offsets", side, DEPTH, "#rows")}
    %a0 = amdg.buffer_load %a[%offsets] : !tt.ptr<f16> -> !tile
    %b0 = amdg.buffer_load %b[%offsets] : !tt.ptr<f16> -> !tile
    %as = ttg.local_alloc %a0 : (!tile) -> !buffer
    %bs = ttg.local_alloc %b0 : (!tile) -> !buffer
    %turned = ttg.memdesc_trans %bs {{order = array<i32: 1, 0>}} : !buffer -> !turned
    %total = scf.for %step = %zero to %steps step %one iter_args(%sums = %zeros) -> (!sums) : i32 {{
      %next = arith.addi %step, %one : i32
      %start = arith.muli %next, %size : i32
      %a1 = tt.addptr %a, %start : !tt.ptr<f16>, i32
      %b1 = tt.addptr %b, %start : !tt.ptr<f16>, i32
      %a2 = amdg.buffer_load %a1[%offsets] : !tt.ptr<f16> -> !tile
      %b2 = amdg.buffer_load %b1[%offsets] : !tt.ptr<f16> -> !tile
      %left = ttg.local_load %as : !buffer -> !left
      %right = ttg.local_load %turned : !turned -> !right
      {before_dot}
      %more = tt.dot %left, %right, %sums : !left * !right -> !sums
      {after_dot}
      ttg.local_store %a2, %as : !tile -> !buffer
      ttg.local_store %b2, %bs : !tile -> !buffer
      scf.yield %more : !sums
    }}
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
    kernel = gemm(arch)
    checked_loop(kernel)
    letters = loop_letters(kernel)
    hidden = "rgw" if TARGETS[arch].matrix_cores == "mfma" else "rg"  # WMMAs can end before the loads do.
    assert all(re.search(f"M.*{access}.*M", letters) for access in hidden)
    # Reads lie between the two barriers and writes after both. A later store may rely on the last one.
    assert re.fullmatch(r"[Mgc]*\|[Mgrc]*\|[Mwc]*", letters)


def test_interleaving_takes_fewer_modelled_cycles_and_can_be_turned_off():
    left_to_llvm = gemm("gfx942", interleave=False)
    assert "sched.barrier" not in left_to_llvm.asm["llir"]
    assert checked_loop(gemm("gfx942")).cycles < 0.9 * checked_loop(left_to_llvm).cycles


def test_nothing_crosses_an_authors_barrier():
    fence = "rocdl.sched.barrier none"
    assert re.fullmatch(r"[g|r]+M+[|w]+", loop_letters(gemm("gfx942", 64, before_dot=fence, after_dot=fence)))


def test_a_block_with_an_authors_pattern_is_left_to_llvm():
    kernel = gemm("gfx942", 64, after_dot="rocdl.iglp.opt 0")
    assert "sched.barrier" not in kernel.asm["llir"]


def test_a_priority_rises_after_the_first_instruction_of_its_dot():
    kernel = gemm("gfx942", 64, before_dot="rocdl.s.setprio 1", after_dot="rocdl.s.setprio 0")
    assert re.findall("M+", loop_letters(kernel)) == ["M", "M" * 15]


def test_reads_run_ahead_only_as_far_as_the_waves_registers_allow():
    kernel = gemm("gfx950", waves_per_eu=4)
    assert assembly_figure(kernel.asm["amdgcn"], "vgpr_count") <= 128
    assert "c" not in loop_letters(kernel)


def test_accumulators_that_fill_the_agprs_stay_there():
    kernel = gemm("gfx950", side=256)
    assert "c" not in loop_letters(kernel)
    assert checked_loop(kernel, 256).matrix_share > 0.8
