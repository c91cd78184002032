"""The token form of the LDS barrier, from Gluon to the simulator."""

import inspect

import numpy as np
import pytest
from cases import ROOT, import_file, needs_triton
from generators.trial import assert_launch_gives
from peer import read_by_triton

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy, lds_barrier, mbarrier, tdm
from amdgl.simulator.launch import ORDERS

BLOCK = gl.constexpr(512)
WIDE = gl.constexpr(gl.BlockedLayout([4], [32], [4], [0]))
NARROW = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))
"""Gives most elements to another wave than `WIDE` does."""
PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))
SIGNATURE = {"src": "*i32:16", "dst": "*i32:16", "tiles": "i32"}
TILES = 54
"""Each barrier of a ring of three goes through 18 phases, and so twice through its three phase bits."""


def build(kernel, arch="gfx1250", num_ctas=1, **constexprs):
    return amdgl.compile(kernel, arch, 4, num_ctas=num_ctas, signature=SIGNATURE, constexprs=constexprs)


def assert_sums(kernel, tiles=TILES, **options):
    source = np.random.default_rng(0).integers(0, 1 << 20, (max(tiles, 1), 512), dtype=np.int32)
    arguments = [source, np.zeros(512, np.int32), np.int32(tiles)]
    return assert_launch_gives(kernel, (1, 1, 1), arguments, {1: source[:tiles].sum(axis=0)}, **options)


@gluon.jit
def new_barrier():
    bar = gl.allocate_lds_barrier()
    lds_barrier.init(bar)
    return bar


@gluon.jit
def fill(buffer, src, tile, bar, HOW: gl.constexpr):
    if HOW == "store":
        buffer.store(gl.load(src + tile * BLOCK + gl.arange(0, BLOCK, WIDE)))
    elif HOW == "tdm":
        lds_barrier.expect(bar, 1, per_wave=True)
        matrix = tdm.make_tensor_descriptor(src, [(tile + 1) * BLOCK], [1], [BLOCK], PLAIN)
        tdm.async_load(matrix, [tile * BLOCK], buffer, mbarrier=bar)
    else:
        if HOW != "unexpected copy":
            lds_barrier.expect(bar, 1 + (HOW == "too few copies"))
        async_copy.global_to_shared(buffer, src + tile * BLOCK + gl.arange(0, BLOCK, WIDE))
        async_copy.mbarrier_arrive(bar)


@gluon.jit
def double_buffer(src, dst, tiles, HOW: gl.constexpr):
    ring, bar = gl.allocate_shared_memory(gl.int32, [2, BLOCK], PLAIN), new_barrier()
    total = gl.zeros([BLOCK], gl.int32, NARROW)
    fill(ring.index(0), src, 0, bar, HOW)
    token = lds_barrier.arrive(bar)
    for tile in range(tiles):
        lds_barrier.wait(token)
        if tile + 1 < tiles:
            fill(ring.index((tile + 1) % 2), src, tile + 1, bar, HOW)
        values = ring.index(tile % 2).load(NARROW)
        token = lds_barrier.arrive(bar)
        total += values
    lds_barrier.wait(token)
    gl.store(dst + gl.arange(0, BLOCK, NARROW), total)


@gluon.jit
def indexed_ring(src, dst, tiles, HOW: gl.constexpr):
    ring = gl.allocate_shared_memory(gl.int32, [3, BLOCK], PLAIN)
    bars = gl.allocate_shared_memory(gl.int64, [3, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(3):
        lds_barrier.init(bars.index(stage))
    for stage in gl.static_range(2):
        if stage < tiles:
            fill(ring.index(stage), src, stage, bars.index(stage), HOW)
    total, token = gl.zeros([BLOCK], gl.int32, NARROW), lds_barrier.arrive(bars.index(0))
    for tile in range(tiles):
        lds_barrier.wait(token)
        if tile + 2 < tiles:
            fill(ring.index((tile + 2) % 3), src, tile + 2, bars.index((tile + 2) % 3), HOW)
        total += ring.index(tile % 3).load(NARROW)
        token = lds_barrier.arrive(bars.index((tile + 1) % 3))
    gl.store(dst + gl.arange(0, BLOCK, NARROW), total)


@gluon.jit
def either_barrier(src, dst, tiles):
    """The token comes out of a branch, in a while loop, and counts twice on one side."""
    buffer, total = gl.allocate_shared_memory(gl.int32, [BLOCK], PLAIN), gl.zeros([BLOCK], gl.int32, NARROW)
    single, double, tile = new_barrier(), gl.allocate_lds_barrier(), 0
    lds_barrier.init(double, count=2 * 128)
    free = lds_barrier.arrive(single)
    while tile < tiles:
        lds_barrier.wait(free)
        fill(buffer, src, tile, single, "store")
        if tile % 3 == 0:  # noqa: SIM108
            full = lds_barrier.arrive(single)
        else:
            full = lds_barrier.arrive(double, count=2)
        lds_barrier.wait(full)
        total += buffer.load(NARROW)
        free = lds_barrier.arrive(single)
        tile += 1
    gl.store(dst + gl.arange(0, BLOCK, NARROW), total)


@gluon.jit
def produce(ring, src, tiles, bar):
    layout: gl.constexpr = gl.BlockedLayout([4], [32], [2], [0])
    for tile in range(tiles):
        lds_barrier.expect(bar, 1)
        async_copy.global_to_shared(ring.index(tile % 2), src + tile * BLOCK + gl.arange(0, BLOCK, layout))
        async_copy.mbarrier_arrive(bar)
        lds_barrier.wait(lds_barrier.arrive(bar))


@gluon.jit
def consume(ring, dst, tiles, bar):
    total = gl.zeros([BLOCK], gl.int32, NARROW)
    for tile in range(tiles):
        lds_barrier.wait(lds_barrier.arrive(bar))
        total += ring.index(tile % 2).load(NARROW)
    gl.store(dst + gl.arange(0, BLOCK, NARROW), total)


@gluon.jit
def across_partitions(src, dst, tiles):
    ring, bar = gl.allocate_shared_memory(gl.int32, [2, BLOCK], PLAIN), new_barrier()
    gl.warp_specialize([(consume, (ring, dst, tiles, bar)), (produce, (ring, src, tiles, bar))], [2])


RIGHT = {
    **{f"double buffer, {how}": (double_buffer, {"HOW": how}) for how in ("store", "copy", "tdm")},
    **{f"indexed ring, {how}": (indexed_ring, {"HOW": how}) for how in ("copy", "tdm")},
    "either barrier": (either_barrier, {}),
    "across partitions": (across_partitions, {}),
    "example": (import_file(ROOT / "examples" / "token_barriers.py").sum_tiles, {"BLOCK": 512}),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_in_every_order_with_no_s_barrier_in_the_loop(name):
    function, constexprs = RIGHT[name]
    kernel = build(function, **constexprs)
    without_loop = assert_sums(kernel, tiles=0).barriers
    for order in ORDERS:
        assert assert_sums(kernel, order=order).barriers == without_loop


def test_each_workgroup_of_a_cluster_has_its_own_barrier():
    @gluon.jit
    def kernel(src, dst, tiles):
        bar = new_barrier()
        for _ in range(tiles):
            lds_barrier.wait(lds_barrier.arrive(bar))
        gl.store(dst, tiles)

    output = np.zeros(1, np.int32)
    amdgl.simulate(build(kernel, num_ctas=2), 1, output.copy(), output, 20)
    assert output == 20


def test_the_memory_of_an_invalidated_barrier_is_reused():
    @gluon.jit
    def kernel(src, dst, tiles):
        bar = new_barrier()
        lds_barrier.wait(lds_barrier.arrive(bar))
        lds_barrier.invalidate(bar)
        buffer = gl.allocate_shared_memory(gl.int32, [BLOCK], PLAIN)
        fill(buffer, src, 0, bar, "store")
        gl.store(dst + gl.arange(0, BLOCK, NARROW), buffer.load(NARROW))

    compiled = build(kernel)
    assert compiled.metadata.shared == 512 * 4
    for order in ORDERS:
        assert_sums(compiled, tiles=1, order=order)


def test_expect_is_no_arrival():
    """Were it taken for one, the store would seem handed over by the wait, and get no barrier."""

    @gluon.jit
    def kernel(src, dst, tiles):
        buffer, bar = gl.allocate_shared_memory(gl.int32, [BLOCK], PLAIN), new_barrier()
        token = lds_barrier.arrive(bar)
        lds_barrier.wait(token)
        fill(buffer, src, 0, bar, "store")
        lds_barrier.expect(bar, 1)
        lds_barrier.wait(token)
        gl.store(dst + gl.arange(0, BLOCK, NARROW), buffer.load(NARROW))

    assert_sums(build(kernel), tiles=1)


@needs_triton
def test_triton_reads_the_rewritten_tokens(tmp_path):
    printed = read_by_triton(build(either_barrier).asm["ttgir"], tmp_path)
    assert printed.count("amdg.wait_barrier") == 2


@gluon.jit
def never_initialized(src, dst, tiles):
    bar = gl.allocate_lds_barrier()
    async_copy.mbarrier_arrive(bar)  # fault: before it is initialized


@gluon.jit
def invalidated_too_early(src, dst, tiles):
    bar = new_barrier()
    token = lds_barrier.arrive(bar)
    lds_barrier.invalidate(bar)
    lds_barrier.wait(token)  # fault: after it was invalidated


@gluon.jit
def never_awaited(src, dst, tiles):
    bar = new_barrier()
    for _ in range(tiles):
        lds_barrier.arrive(bar)  # fault: has not been awaited


@gluon.jit
def expects_too_late(src, dst, tiles):
    bar = new_barrier()
    token = lds_barrier.arrive(bar)
    lds_barrier.expect(bar, 1)  # fault: has not been awaited
    lds_barrier.wait(token)


@gluon.jit
def keeps_the_first_token(src, dst, tiles):
    bar = new_barrier()
    token = lds_barrier.arrive(bar)
    for _ in range(tiles):
        lds_barrier.wait(token)  # fault: has not been awaited
        lds_barrier.arrive(bar)


@gluon.jit
def awaits_the_barrier(src, dst, tiles):
    lds_barrier.wait(new_barrier())  # fault: the token that arrive


@gluon.jit
def arrives_at_a_buffer(src, dst, tiles):
    lds_barrier.arrive(gl.allocate_shared_memory(gl.int32, [BLOCK], PLAIN))  # fault: barrier


@gluon.jit
def counts_at_run_time(src, dst, tiles):
    lds_barrier.expect(new_barrier(), tiles)  # fault: compile


@pytest.mark.parametrize(
    "kernel",
    [
        never_initialized,
        invalidated_too_early,
        never_awaited,
        expects_too_late,
        keeps_the_first_token,
        awaits_the_barrier,
        arrives_at_a_buffer,
        counts_at_run_time,
    ],
    ids=lambda kernel: kernel.fn.__name__,
)
def test_certain_misuse_is_refused_at_its_line(kernel):
    lines, first = inspect.getsourcelines(kernel.fn)
    number, line = next(each for each in enumerate(lines, first) if "# fault: " in each[1])
    with pytest.raises(amdgl.CompileError) as raised:
        build(kernel)
    assert raised.value.location.line == number
    assert line.partition("# fault: ")[2].strip() in raised.value.message


def test_what_is_wrong_on_some_paths_only_is_not_refused():
    @gluon.jit
    def kernel(src, dst, tiles):
        bar = new_barrier()
        for tile in range(tiles):
            token = lds_barrier.arrive(bar)
            if tile % 2 == 0:
                lds_barrier.wait(token)
            if tile % 2 == 1:
                lds_barrier.wait(token)
            if tile == tiles - 1:
                lds_barrier.invalidate(bar)
        for _ in range(1):
            lds_barrier.arrive(new_barrier())
        gl.store(dst, tiles)

    output = np.zeros(1, np.int32)
    amdgl.simulate(build(kernel), 1, output.copy(), output, 5)
    assert output == 5


@gluon.jit
def skips_a_wait(src, dst, tiles, HOW: gl.constexpr):
    ring, bar = gl.allocate_shared_memory(gl.int32, [2, BLOCK], PLAIN), new_barrier()
    total = gl.zeros([BLOCK], gl.int32, NARROW)
    for tile in range(tiles):
        fill(ring.index(tile % 2), src, tile, bar, HOW)
        token = lds_barrier.arrive(bar)
        if tile != 5:
            lds_barrier.wait(token)
        total += ring.index(tile % 2).load(NARROW)
    gl.store(dst + gl.arange(0, BLOCK, NARROW), total)


@pytest.mark.parametrize(
    ("function", "how", "kinds"),
    [
        (double_buffer, "too few copies", ["deadlock"]),
        (double_buffer, "unexpected copy", ["race", "deadlock"]),
        (skips_a_wait, "copy", ["race"]),
    ],
)
def test_other_misuse_is_reported_by_the_simulator(function, how, kinds):
    kernel = build(function, HOW=how)
    for order in ORDERS:
        with pytest.raises(amdgl.HazardError) as raised:
            assert_sums(kernel, order=order)
        assert raised.value.kind in kinds


def test_a_target_without_them_is_refused():
    with pytest.raises(amdgl.CompileError, match="gfx950 has no barriers in LDS"):
        build(never_awaited, "gfx950")
