"""A program's global accesses take effect in source order, at the price of no needless barrier."""

import re

import numpy as np
import pytest
from generators.trial import assert_launch_gives

import amdgl
from amdgl import gluon
from amdgl.dialects import print_module
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy, mbarrier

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
def test_a_row_that_is_stored_and_broadcast(loads_first):
    """In the tile's layout, every wave reads all of the row."""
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


ROW = gl.BlockedLayout([4], [32], [4], [0])
WIDE_ROW = gl.BlockedLayout([4], [64], [2], [0])
FLAT = gl.SwizzledSharedLayout(1, 1, 1, [0])
POINTERS = {"x": "*i32:16", "y": "*i32:16"}


def barriers(function, arch="gfx1250", signature=None, **options):
    """How often the machine code has the waves meet."""
    signature = POINTERS | {"n": "i32"} | (signature or {})
    layout = {"L": ROW if arch == "gfx1250" else WIDE_ROW}
    warps = 4 if arch == "gfx1250" else 2
    kernel = amdgl.compile(function, arch, warps, signature=signature, constexprs=layout, **options)
    return len(re.findall(r"s_barrier(_wait)?\b", kernel.asm["amdgcn"]))


@gluon.jit
def add(x, y, n, L: gl.constexpr):
    at = gl.program_id(0) * 512 + gl.arange(0, 512, L)
    gl.store(y + at, gl.load(x + at, at < n) + gl.load(y + at, at < n), at < n)


@gluon.jit
def add_by_strides(x, y, n, L: gl.constexpr):
    for start in range(gl.program_id(0) * 512, n, gl.num_programs(0) * 512):
        at = start + gl.arange(0, 512, L)
        gl.store(y + at, gl.load(x + at, at < n) + gl.load(y + at, at < n), at < n)


@gluon.jit
def add_by_pointers(x, y, n, L: gl.constexpr):
    sources, targets = x + gl.arange(0, 512, L), y + gl.arange(0, 512, L)
    for _ in range(n):
        gl.store(targets, gl.load(sources) + 1)
        sources += 512
        targets += 512


@gluon.jit
def add_rows(x, y, n, L: gl.constexpr):
    columns = gl.arange(0, 512, L)
    for row in range(8):
        gl.store(y + row * n + columns, gl.load(x + row * n + columns, columns < n) + 1, columns < n)


@gluon.jit
def count(x, y, n, L: gl.constexpr):
    for trip in range(n):
        gl.atomic_add(y + (gl.arange(0, 512, L) + trip) % 7, 1, sem="relaxed")


@pytest.mark.parametrize("arch", ["gfx1250", "gfx942"])
@pytest.mark.parametrize("function", [add, add_by_strides, add_by_pointers, add_rows, count], ids=repr)
def test_no_barrier_where_waves_keep_to_their_own_bytes(function, arch):
    assert barriers(function, arch) == 0


@gluon.jit
def reverse(x, y, n, L: gl.constexpr):
    at = gl.arange(0, 512, L)
    gl.store(y + 511 - at, gl.load(x + at))


def test_the_promise_removes_the_barrier():
    assert barriers(reverse) == 1
    assert barriers(reverse, noalias=True) == 0
    assert barriers(reverse, signature={"x": "*i32:16:noalias"}) == 0
    assert barriers(add, signature={"x": "*i32:overlaps"}) == 1


@pytest.mark.parametrize("order", ORDERS)
def test_a_launch_promises_what_is_true(order):
    x, y = np.arange(1024, dtype=np.int32).reshape(2, 512)
    apart = reverse[(1,)](x, y, 0, ROW, order=order)
    assert "s_barrier" not in apart.asm["amdgcn"]
    reverse[(1,)](x, x, 0, ROW, order=order)
    assert x.tolist() == y.tolist() == list(range(511, -1, -1))
    with pytest.raises(amdgl.SimulationError, match="'x' was compiled as noalias, but overlaps argument 'y'"):
        amdgl.simulate(apart, 1, x, x, 0)


@pytest.mark.parametrize("order", ORDERS)
def test_a_launch_sees_views_that_are_shifted(order):
    x = np.arange(640, dtype=np.int32)
    wanted = np.concatenate([x[:128], x[:512] + x[128:]])
    add[(1,)](x[:512], x[128:], 512, ROW, order=order)
    np.testing.assert_array_equal(x, wanted)


def test_the_barrier_waits_for_loads_and_stores_and_is_explained():
    options = {"signature": POINTERS | {"n": "i32"}, "constexprs": {"L": ROW}}
    code = amdgl.compile(reverse, **options).asm["amdgcn"]
    between = code[code.index("global_load") : code.index("s_barrier_signal")]
    assert "s_wait_loadcnt" in between
    assert "s_wait_storecnt" in between
    text = " ".join(str(amdgl.explain(reverse, **options)).split())
    assert re.search(r"between the global read .* and the global write .* promise that with noalias", text)


@gluon.jit
def normalize(x, y, n, L: gl.constexpr):
    at = gl.arange(0, 512, L)
    values = gl.load(x + at)
    gl.store(y + 511 - at, values - gl.max(values, 0))


@pytest.mark.parametrize("arch", ["gfx1250", "gfx942"])
def test_the_barrier_of_a_reduction_is_reused(arch):
    assert barriers(normalize, arch) == barriers(normalize, arch, noalias=True) == 1


@gluon.jit
def fill_then_sum(x, y, n, L: gl.constexpr):
    at = gl.arange(0, 512, L)
    gl.store(x + at, at)
    total = at * 0
    for trip in range(n):
        total += gl.load(x + (at + trip) % 512)
    gl.store(y + at, total)


def test_a_barrier_stands_before_a_loop_that_does_not_need_it():
    kernel = fill_then_sum[(1,)](np.zeros(512, np.int32), y := np.zeros(512, np.int32), 512, ROW)
    assert (y == 511 * 256).all()
    options = {"signature": POINTERS | {"n": "i32"}, "constexprs": {"L": ROW}, "noalias": True}
    seen = []
    watch = amdgl.Pipeline().observed_by(lambda name, module, _: seen.append(print_module(module)))
    amdgl.compile(fill_then_sum, pipeline=watch, **options)
    assert kernel.asm["amdgcn"].count("s_barrier_signal") == 1
    assert re.findall(r"ttg.barrier|scf.for", seen[-1]) == ["ttg.barrier", "scf.for"]


@gluon.jit
def copy_reversed(x, y, n, L: gl.constexpr):
    at, tile = gl.arange(0, 512, L), gl.allocate_shared_memory(gl.int32, [512], FLAT)
    async_copy.global_to_shared(tile, x + at)
    async_copy.commit_group()
    async_copy.wait_group(0)
    gl.store(y + 511 - at, tile.load(L))


@gluon.jit(noinline=True)
def reverse_row(row):
    at = gl.arange(0, 512, ROW)
    gl.store(row + 511 - at, gl.load(row + at))


@gluon.jit
def reverse_in_calls(x, y, n, L: gl.constexpr):
    for _ in range(n):
        reverse_row(x)


@gluon.jit
def idle(x):
    pass


@gluon.jit
def reverse_in_a_partition(x):
    reverse(x, x, 0, ROW)


@gluon.jit
def reverse_round_partitions(x, y, n, L: gl.constexpr):
    reverse(x, y, n, L)
    gl.warp_specialize([(idle, (x,)), (reverse_in_a_partition, (x,))], [4])
    reverse(x, y, n, L)


@gluon.jit
def reverse_through_a_table(x, y, n, L: gl.constexpr):
    at = gl.arange(0, 512, L)
    values = gl.load(x + at)
    gl.store(y + values, at)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "function", [copy_reversed, reverse_in_calls, reverse_round_partitions, reverse_through_a_table], ids=repr
)
def test_in_place(function, order):
    x = np.roll(np.arange(512, dtype=np.int32), 200)
    wanted = np.argsort(x) if function is reverse_through_a_table else x[::-1].copy()
    function[(1,)](x, x, 3, ROW, order=order)
    np.testing.assert_array_equal(x, wanted)


@pytest.mark.parametrize("order", ORDERS)
def test_the_workgroups_of_a_cluster_meet(order):
    x = np.arange(512, dtype=np.int32)
    halves = gl.BlockedLayout([2], [32], [4], [0], cga_layout=[[1]])
    reverse[(1,)](x, x, 0, halves, num_ctas=2, order=order)
    assert x.tolist() == list(range(511, -1, -1))


@gluon.jit
def produce(x, ready):
    at = gl.arange(0, 512, ROW)
    gl.store(x + at, at)
    mbarrier.arrive(ready, count=1)


@gluon.jit
def consume(x, y, ready):
    mbarrier.wait(ready, 0)
    at = gl.arange(0, 512, ROW)
    gl.store(y + at, gl.load(x + 511 - at))


@gluon.jit
def hand_over(x, y):
    ready = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(ready, 128)
    gl.warp_specialize([(produce, (x, ready)), (consume, (x, y, ready))], [4])


def test_a_partition_finishes_its_stores_before_it_arrives():
    kernel = hand_over[(1,)](np.zeros(512, np.int32), y := np.zeros(512, np.int32))
    assert y.tolist() == list(range(511, -1, -1))
    before_arrival = kernel.asm["llir"].partition("barrier.arrive")[0]
    assert "s.wait.storecnt" in before_arrival.rpartition("store <")[2]


ROWS = """
tt.func public @kernel(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, %trips: i32, %step: i32) {
  %zero = arith.constant 0 : i32
  %width = arith.constant 256 : i32
  %shift = arith.constant SHIFT : i32
  %columns = tt.make_range {end = 256 : i32, start = 0 : i32} : tensor<256xi32>
  scf.for %row = %zero to %trips step %step : i32 {
    %start = arith.muli %row, %width : i32
    %source = tt.addptr %x, %start : !tt.ptr<i32>, i32
    %sources = tt.splat %source : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
    %from = tt.addptr %sources, %columns : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
    %old = tt.load %from : tensor<256x!tt.ptr<i32>>
    %new = arith.addi %old, %columns : tensor<256xi32>
    %shifted = arith.addi %start, %shift : i32
    %target = tt.addptr TARGET, %shifted : !tt.ptr<i32>, i32
    %targets = tt.splat %target : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
    %to = tt.addptr %targets, %columns : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
    tt.store %to, %new : tensor<256x!tt.ptr<i32>>
  } {tt.num_stages = 3 : i32}
  tt.return
}"""


@pytest.mark.parametrize(
    ("target", "shift", "noalias", "is_pipelined"),
    [("%x", 0, False, True), ("%x", 512, True, False), ("%y", 256, False, False), ("%y", 256, True, True)],
)
def test_a_load_runs_early_only_past_stores_that_it_does_not_read(target, shift, noalias, is_pipelined):
    source = ROWS.replace("TARGET", target).replace("SHIFT", str(shift))
    kernel = amdgl.compile(source, "gfx950", noalias=noalias)
    assert kernel.asm["ttgir"].count("amdg.buffer_load") == (3 if is_pipelined else 1)

    x = np.zeros((8, 256), np.int32)
    y = x.copy() if noalias else x
    wanted = x.copy()
    for row in range(5):
        wanted[row + shift // 256] = (x if noalias and target == "%y" else wanted)[row] + np.arange(256)
    assert_launch_gives(kernel, 1, [x, y, 5, 1], {int(target == "%y"): wanted})


FLAGGED_TILES = """
tt.func public @kernel(%tiles: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %flag: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %size = arith.constant 256 : i32
  %unit = arith.constant 1 : i64
  %tile = tt.make_range {end = 256 : i32, start = 0 : i32} : tensor<256xi32>
  %desc = tt.make_tensor_descriptor %tiles, [%n], [%unit] : <i32>, <256xi32>
  scf.for %at = %zero to %n step %size : i32 {
    tt.descriptor_store %desc[%at], %tile : !tt.tensordesc<256xi32>, tensor<256xi32>
    %old = tt.atomic_rmw add, release, gpu, %flag, %size : (!tt.ptr<i32>, i32) -> i32
  }
  tt.return
}"""


def test_a_descriptor_store_is_awaited_before_a_release():
    code = amdgl.compile(FLAGGED_TILES, "gfx1250", noalias=True).asm["amdgcn"]
    steps = re.findall(r"tensor_store|s_wait_tensorcnt 0x0|s_barrier_wait|_atomic_add", code)
    assert steps[-4:] == ["tensor_store", "s_wait_tensorcnt 0x0", "s_barrier_wait", "_atomic_add"]
