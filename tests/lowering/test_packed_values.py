"""Tensors of 8 and 16 bits stay packed in words through loops, branches and selects."""

import numpy as np
import pytest
from cases import instruction_names
from elementwise import DTYPES

import amdgl
from amdgl.targets import TARGETS

STEPS = {
    "loop": "%kept = tt.load %row : {pointers}",
    "select": """%new = tt.load %row : {pointers}
      %kept = arith.select %is_odd, %new, %old : {tensor}""",
    "branch": """%kept = scf.if %is_odd -> ({tensor}) {{
        %new = tt.load %row : {pointers}
        scf.yield %new : {tensor}
      }} else {{
        scf.yield %old : {tensor}
      }}""",
    "sum": "%kept = arith.addi %old, %first : {tensor}",
}


def carrying(step, type, arch):
    """Each trip stores the row that the one before it kept."""
    lanes = TARGETS[arch].wave_size
    size = 16 * lanes
    tensor, pointers, indices = (
        f"tensor<{size}x{each}, #layout>" for each in (type, f"!tt.ptr<{type}>", "i32")
    )
    return amdgl.compile(f"""
#layout = #ttg.blocked<{{sizePerThread = [16], threadsPerWarp = [{lanes}], warpsPerCTA = [1], order = [0]}}>
module attributes {{"ttg.num-warps" = 1 : i32, ttg.target = "hip:{arch}",
                   "ttg.threads-per-warp" = {lanes} : i32}} {{
  tt.func public @carry(%in: !tt.ptr<{type}> {{tt.divisibility = 16 : i32}},
                        %out: !tt.ptr<{type}> {{tt.divisibility = 16 : i32}}, %rows: i32) {{
    %one = arith.constant 1 : i32
    %size = arith.constant {size} : i32
    %range = tt.make_range {{end = {size} : i32, start = 0 : i32}} : {indices}
    %ins = tt.splat %in : !tt.ptr<{type}> -> {pointers}
    %outs = tt.splat %out : !tt.ptr<{type}> -> {pointers}
    %top = tt.addptr %ins, %range : {pointers}, {indices}
    %first = tt.load %top : {pointers}
    %last = scf.for %i = %one to %rows step %one iter_args(%old = %first) -> ({tensor}) : i32 {{
      %start = arith.muli %i, %size : i32
      %starts = tt.splat %start : i32 -> {indices}
      %at = arith.addi %starts, %range : {indices}
      %row = tt.addptr %ins, %at : {pointers}, {indices}
      %place = tt.addptr %outs, %at : {pointers}, {indices}
      %is_odd = arith.trunci %i : i32 to i1
      {STEPS[step].format(tensor=tensor, pointers=pointers)}
      tt.store %place, %old : {pointers}
      scf.yield %kept : {tensor}
    }}
    %bottom = tt.addptr %outs, %range : {pointers}, {indices}
    tt.store %bottom, %last : {pointers}
    tt.return
  }}
}}""")


def simulated(kernel, type, arch):
    """The bytes of five rows, and of what was kept of each."""
    width = 16 * TARGETS[arch].wave_size * np.dtype(DTYPES[type]).itemsize
    rows = np.random.default_rng(0).integers(0, 256, (5, width), np.uint8)
    out = np.zeros_like(rows)
    amdgl.simulate(kernel, (1,), rows.view(DTYPES[type]), out.view(DTYPES[type]), len(rows))
    return rows, np.roll(out, -1, axis=0)


@pytest.mark.parametrize(("type", "arch"), [("f8E4M3FN", "gfx950"), ("i8", "gfx1250"), ("bf16", "gfx942")])
@pytest.mark.parametrize("step", ["loop", "select", "branch"])
def test_carried_rows_are_never_taken_apart(step, type, arch):
    kernel = carrying(step, type, arch)
    repacking = ("v_perm", "v_lshrrev", "v_bfe", "v_or_b32_sdwa")
    assert [name for name in instruction_names(kernel.asm["amdgcn"]) if name.startswith(repacking)] == []
    rows, kept = simulated(kernel, type, arch)
    np.testing.assert_array_equal(kept, rows if step == "loop" else rows[[0, 1, 1, 3, 3]])


def test_bytes_that_each_trip_computes_are_not_packed_for_the_next():
    kernel = carrying("sum", "i8", "gfx942")
    assert "phi <4 x i32>" not in kernel.asm["llir"]
    rows, kept = simulated(kernel, "i8", "gfx942")
    np.testing.assert_array_equal(kept, np.arange(1, 6, dtype=np.uint8)[:, None] * rows[0])
