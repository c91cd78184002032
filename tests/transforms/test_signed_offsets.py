"""Indices that wrap and offsets that go back, from TTIR to the simulator."""

import re

import numpy as np
import pytest
from archs import EACH_ARCH

import amdgl

ALIGNED = "tt.divisibility = 16 : i32"
SMALL = f"{{{ALIGNED}, tt.pointer_range = 32 : i32}}"
INDICES, POINTERS, VALUES = (f"tensor<1024x{each}>" for each in ("i32", "!tt.ptr<f32>", "f32"))
STORE_RESULT = f"tt.store %ys, %v : {POINTERS}"
RANGE = np.arange(1024)


def over_a_row(body, arch, hints=SMALL):
    """`body` has the pointers `%xs` and `%ys`, the range `%r`, and the number `%n` with its splat `%ns`."""
    text = f"""tt.func @k(%x: !tt.ptr<f32> {hints}, %y: !tt.ptr<f32> {hints}, %n: i32 {{{ALIGNED}}}) {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %pid = tt.get_program_id x : i32
      %r = tt.make_range {{start = 0 : i32, end = 1024 : i32}} : {INDICES}
      %ns = tt.splat %n : i32 -> {INDICES}
      %xs = tt.splat %x : !tt.ptr<f32> -> {POINTERS}
      %y0 = tt.splat %y : !tt.ptr<f32> -> {POINTERS}
      %ys = tt.addptr %y0, %r : {POINTERS}, {INDICES}
      {body}
      tt.return
    }}"""
    return amdgl.compile(text, arch=arch)


def run(kernel, n):
    """The kernel's `%x` points at the middle of the array that is returned first."""
    x, y = np.arange(8192, dtype="f4"), np.zeros(1024, "f4")
    both_ways = np.lib.stride_tricks.as_strided(x[4096:], (2, 4096), (-4 * 4096, 4))
    amdgl.simulate(kernel, 1, both_ways, y, n)
    return x, y


COPY_BY_REMAINDER = f"""
    %starts = tt.splat %start : i32 -> {INDICES}
    %index = arith.addi %starts, %r : {INDICES}
    %size = arith.constant dense<1024> : {INDICES}
    %at = arith.remsi %index, %size : {INDICES}
    %from = tt.addptr %xs, %at : {POINTERS}, {INDICES}
    %v = tt.load %from : {POINTERS}
    {STORE_RESULT}"""
WRAPPING = {
    "product": """%c = arith.constant 3000 : i32
        %d = arith.constant 1048576 : i32
        %sum = arith.addi %pid, %c : i32
        %start = arith.muli %sum, %d : i32""",
    "shift": """%c = arith.constant 31 : i32
        %sum = arith.addi %pid, %one : i32
        %start = arith.shli %sum, %c : i32""",
    "truncation": """%c = arith.constant 2147483648 : i64
        %unit = arith.constant 1 : i64
        %wide = arith.extsi %pid : i32 to i64
        %sum = arith.addi %wide, %unit : i64
        %product = arith.muli %sum, %c : i64
        %start = arith.trunci %product : i64 to i32""",
    "loop": """%c = arith.constant 4194304 : i32
        %start = scf.for %i = %zero to %n step %one iter_args(%sum = %zero) -> (i32) : i32 {
          %next = arith.addi %sum, %c : i32
          scf.yield %next : i32
        }""",
}


@pytest.mark.parametrize("hints", [SMALL, f"{{{ALIGNED}}}"], ids=["small", "any size"])
@pytest.mark.parametrize("cause", WRAPPING)
def test_an_index_that_wraps_has_a_negative_remainder(cause, hints):
    _, y = run(over_a_row(WRAPPING[cause] + COPY_BY_REMAINDER, "gfx950", hints), 512)
    assert (y == 4096 + np.fmod(RANGE - 1024, 1024)).all()


def test_a_program_id_that_overflows_under_a_remainder_traps(monkeypatch):
    """In place of a vast grid, any grid of more than one program counts as unusual."""
    monkeypatch.setattr("amdgl.analysis.axis.transfer.USUAL_PROGRAMS", 1)
    first = "%c = arith.constant 1073741824 : i32\n%start = arith.muli %pid, %c : i32"
    kernel = over_a_row(first + COPY_BY_REMAINDER, "gfx950")
    assert "buffer_load_dwordx4" in kernel.asm["amdgcn"]
    assert (run(kernel, 0)[1] == 4096 + RANGE).all()
    with pytest.raises(amdgl.SimulationError, match="made from a program id or a counter is negative"):
        amdgl.simulate(kernel, 3, np.zeros(1024, "f4"), np.zeros(1024, "f4"), 0, check=False)


def tile_from(first):
    """Copies a row that starts at `(first + pid) / n` times 1024, modulo 2048."""
    return f"""%first = arith.constant {first} : i32
        %id = arith.addi %pid, %first : i32
        %tile = arith.divsi %id, %n : i32
        %side = arith.constant 1024 : i32
        %start = arith.muli %tile, %side : i32{COPY_BY_REMAINDER.replace("dense<1024>", "dense<2048>")}"""


def test_a_tile_that_a_program_finds_by_division_has_wide_loads():
    kernel = over_a_row(tile_from(48), "gfx950")
    assert "buffer_load_dwordx4" in kernel.asm["amdgcn"]
    assert (run(kernel, 16)[1] == 4096 + 1024 + RANGE).all()
    assert (run(kernel, -16)[1] == 4096 - 1024 + RANGE).all()
    with pytest.raises(amdgl.SimulationError, match="is negative"):  # The remainders are 0, -2047, -2046...
        run(over_a_row(tile_from(32), "gfx950"), -16)


@pytest.mark.parametrize("arch", EACH_ARCH)
def test_the_page_of_a_tile_is_looked_up_once(arch):
    kernel = over_a_row(
        f"""%side = arith.constant 1024 : i32
        %page_size = arith.constant dense<2048> : {INDICES}
        %none = arith.constant dense<0.0> : {VALUES}
        %first = arith.muli %pid, %n : i32
        %v = scf.for %i = %first to %n step %one iter_args(%sum = %none) -> ({VALUES}) : i32 {{
          %start = arith.muli %i, %side : i32
          %starts = tt.splat %start : i32 -> {INDICES}
          %index = arith.addi %starts, %r : {INDICES}
          %page = arith.divsi %index, %page_size : {INDICES}
          %from = tt.addptr %xs, %page : {POINTERS}, {INDICES}
          %entry = tt.load %from : {POINTERS}
          %next = arith.addf %sum, %entry : {VALUES}
          scf.yield %next : {VALUES}
        }}
        {STORE_RESULT}""",
        arch,
    )
    assert kernel.asm["amdgcn"].count("buffer_load") == 1
    assert (run(kernel, 16)[1] == sum(4096 + trip // 2 for trip in range(16))).all()


BACKWARD = f"""
    %at = arith.addi %ns, %r : {INDICES}
    %there = tt.addptr %xs, %at : {POINTERS}, {INDICES}
    %limit = arith.constant dense<800> : {INDICES}
    %live = arith.cmpi slt, %r, %limit : {INDICES}
    %half = arith.constant dense<0.5> : {VALUES}"""
WRITES = {
    "store": f"tt.store %there, %half, %live : {POINTERS}",
    "atomic": f"""%old = tt.atomic_rmw exch, relaxed, gpu, %there, %half, %live
        : ({POINTERS}, {VALUES}, tensor<1024xi1>) -> {VALUES}""",
}


@pytest.mark.parametrize("arch", EACH_ARCH)
def test_a_buffer_load_reaches_behind_its_base(arch):
    kernel = over_a_row(f"{BACKWARD}\n%v = tt.load %there, %live : {POINTERS}\n{STORE_RESULT}", arch)
    assert "buffer_load" in kernel.asm["amdgcn"]
    assert (run(kernel, -512)[1] == np.where(RANGE < 800, 3584 + RANGE, 0)).all()


@pytest.mark.parametrize("arch", EACH_ARCH)
@pytest.mark.parametrize("write", WRITES)
def test_a_buffer_write_reaches_behind_its_base(arch, write):
    kernel = over_a_row(f"{BACKWARD}\n{WRITES[write]}", arch)
    assert f"buffer_{write}" in kernel.asm["amdgcn"]
    assert np.flatnonzero(run(kernel, -512)[0] == 0.5).tolist() == list(range(3584, 4384))


def gemm(loads):
    """Sums `%a` times itself over `%trips` trips, in which `%p` moves by `%step` from a 64 x 64 tile."""
    square, halves, floats = "64x64x", "tensor<64x64xf16>", "tensor<64x64xf32>"
    pointers, indices = f"tensor<{square}!tt.ptr<f16>>", f"tensor<{square}i32>"
    return f"""tt.func @k(%x: !tt.ptr<f16> {SMALL}, %y: !tt.ptr<f32> {SMALL}, %step: i32 {{{ALIGNED}}},
                          %trips: i32, %first: i32) {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %side = arith.constant 64 : i32
      %pitch = arith.constant 64 : i64
      %unit = arith.constant 1 : i64
      %d = tt.make_tensor_descriptor %x, [%side, %side], [%pitch, %unit] : <f16>, <{square}f16>
      %flat = tt.make_range {{start = 0 : i32, end = 4096 : i32}} : tensor<4096xi32>
      %r = tt.reshape %flat : tensor<4096xi32> -> {indices}
      %line = tt.make_range {{start = 0 : i32, end = 64 : i32}} : tensor<64xi32>
      %row = tt.expand_dims %line {{axis = 0 : i32}} : tensor<64xi32> -> tensor<1x64xi32>
      %columns = tt.broadcast %row : tensor<1x64xi32> -> {indices}
      %xs = tt.splat %x : !tt.ptr<f16> -> {pointers}
      %p0 = tt.addptr %xs, %r : {pointers}, {indices}
      %steps = tt.splat %step : i32 -> {indices}
      %none = arith.constant dense<0.0> : {floats}
      %out:2 = scf.for %i = %zero to %trips step %one iter_args(%p = %p0, %sum = %none)
          -> ({pointers}, {floats}) : i32 {{
        {loads}
        %more = tt.dot %a, %a, %sum : {halves} * {halves} -> {floats}
        %next = tt.addptr %p, %steps : {pointers}, {indices}
        scf.yield %next, %more : {pointers}, {floats}
      }}
      %y0 = tt.splat %y : !tt.ptr<f32> -> tensor<{square}!tt.ptr<f32>>
      %ys = tt.addptr %y0, %r : tensor<{square}!tt.ptr<f32>>, {indices}
      tt.store %ys, %out#1 : tensor<{square}!tt.ptr<f32>>
      tt.return
    }}"""


TILES = np.random.default_rng(0).integers(-3, 4, (4, 64, 64)).astype("f2")


def assert_sums_squares(kernel, x, step, first, tiles):
    y = np.zeros((64, 64), "f4")
    amdgl.simulate(kernel, 1, x, y, step, len(tiles), first)
    assert (y == sum(tile.astype("f4") @ tile for tile in tiles)).all()


@pytest.mark.parametrize("arch", EACH_ARCH)
def test_a_pipelined_loop_walks_backward(arch):
    kernel = amdgl.compile(gemm("%a = tt.load %p : tensor<64x64x!tt.ptr<f16>>"), arch=arch)
    assert arch == "gfx1250" or "buffer_load" in kernel.asm["amdgcn"]
    assert_sums_squares(kernel, TILES[::-1], -4096, 0, TILES)


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
@pytest.mark.parametrize("step", [4096, -4096])
def test_a_constant_step_forward_is_a_scalar_offset(arch, step):
    text = gemm("%a = tt.load %p : tensor<64x64x!tt.ptr<f16>>")
    text = text.replace("tt.splat %x :", "tt.splat %from :").replace(
        "%xs =", "%from = tt.addptr %x, %step : !tt.ptr<f16>, i32\n%xs ="
    )
    kernel = amdgl.compile(text.replace("tt.splat %step : i32 ->", f"arith.constant dense<{step}> :"), arch)
    assert bool(re.search(r"buffer_load.*, s\d+ offen", kernel.asm["amdgcn"])) == (step > 0)
    assert_sums_squares(kernel, TILES[:: np.sign(step)], 0, 0, TILES)


def test_offsets_that_a_loop_advances_are_right_after_it():
    body = f"""%back = arith.constant dense<-3> : {INDICES}
      %at = scf.for %i = %zero to %n step %one iter_args(%now = %r) -> ({INDICES}) : i32 {{
        %far = arith.addi %ns, %now : {INDICES}
        %next = arith.addi %far, %back : {INDICES}
        scf.yield %next : {INDICES}
      }}
      %from = tt.addptr %xs, %at : {POINTERS}, {INDICES}
      %v = tt.load %from : {POINTERS}
      {STORE_RESULT}"""
    kernel = over_a_row(body, "gfx950")
    for trips in (0, 16):
        assert (run(kernel, trips)[1] == 4096 + RANGE + trips * (trips - 3)).all()


@pytest.mark.parametrize("arch", EACH_ARCH)
@pytest.mark.parametrize("is_small", [True, False])
def test_a_pipelined_load_without_other_gives_zeros(arch, is_small):
    text = gemm("""%sixteen = arith.constant 16 : i32
        %cut = arith.muli %i, %sixteen : i32
        %cuts = tt.splat %cut : i32 -> tensor<64x64xi32>
        %live = arith.cmpi sge, %columns, %cuts : tensor<64x64xi32>
        %a = tt.load %p, %live : tensor<64x64x!tt.ptr<f16>>""")
    kernel = amdgl.compile(text if is_small else text.replace(SMALL, f"{{{ALIGNED}}}"), arch=arch)
    tiles = [tile * (np.arange(64) >= 16 * trip) for trip, tile in enumerate(TILES)]
    assert_sums_squares(kernel, TILES, 4096, 0, tiles)


def window(array, row, column, shape):
    """A view of the block at that place, and the zero-padded copy of the array that it is a view of."""
    padded = np.pad(array, 128)
    return padded[128 + row :, 128 + column :][: shape[0], : shape[1]], padded


@pytest.mark.parametrize("arch", ["gfx1250", "gfx950"])
def test_a_pipelined_descriptor_load_crosses_the_first_row_and_column(arch):
    text = gemm("""%at = arith.addi %first, %i : i32
        %a = tt.descriptor_load %d[%at, %at] : !tt.tensordesc<64x64xf16> -> tensor<64x64xf16>""")
    tiles = [window(TILES[0], at, at, (64, 64))[0] for at in range(-2, 2)]
    assert_sums_squares(amdgl.compile(text, arch=arch), TILES[0], 0, -2, tiles)


def through_descriptors(body, block, arch):
    """`%from` and `%to` describe arrays of 40 x 48."""
    text = f"""tt.func @k(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %row: i32, %column: i32) {{
      %rows = arith.constant 40 : i32
      %columns = arith.constant 48 : i32
      %pitch = arith.constant 48 : i64
      %unit = arith.constant 1 : i64
      %from = tt.make_tensor_descriptor %x, [%rows, %columns], [%pitch, %unit] : <f32>, <{block}xf32>
      %to = tt.make_tensor_descriptor %y, [%rows, %columns], [%pitch, %unit] : <f32>, <{block}xf32>
      %ones = arith.constant dense<1.0> : tensor<16x32xf32>
      {body}
      tt.return
    }}"""
    return amdgl.compile(text, arch=arch)


BY_BLOCK = """%v = tt.descriptor_load %from[%row, %column] : !tt.tensordesc<16x32xf32> -> tensor<16x32xf32>
    %w = arith.addf %v, %ones : tensor<16x32xf32>
    tt.descriptor_store %to[%column, %row], %w : !tt.tensordesc<16x32xf32>, tensor<16x32xf32>"""
BY_ROWS = """%r = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
    %rs = tt.splat %row : i32 -> tensor<16xi32>
    %cs = tt.splat %column : i32 -> tensor<16xi32>
    %read = arith.addi %r, %rs : tensor<16xi32>
    %written = arith.addi %r, %cs : tensor<16xi32>
    %v = tt.descriptor_gather %from[%read, %column]
        : (!tt.tensordesc<1x32xf32>, tensor<16xi32>, i32) -> tensor<16x32xf32>
    %w = arith.addf %v, %ones : tensor<16x32xf32>
    tt.descriptor_scatter %to[%written, %row], %w
        : !tt.tensordesc<1x32xf32>, tensor<16xi32>, i32, tensor<16x32xf32>"""


@pytest.mark.parametrize("arch", ["gfx1250", "gfx950"])
@pytest.mark.parametrize(("body", "block"), [(BY_BLOCK, "16x32"), (BY_ROWS, "1x32")], ids=["block", "rows"])
def test_a_descriptor_at_a_negative_offset_moves_what_is_inside(arch, body, block):
    kernel, x = through_descriptors(body, block, arch), np.arange(40 * 48, dtype="f4").reshape(40, 48)
    for row, column in [(-1, 0), (4, -4), (-5, -12), (-40, 4), (30, 20)]:
        y = np.zeros_like(x)
        amdgl.simulate(kernel, 1, x, y, row, column)
        written, expected = window(np.zeros_like(x), column, row, (16, 32))
        written[:] = window(x, row, column, (16, 32))[0] + 1
        assert (y == expected[128:-128, 128:-128]).all()
