"""Races in global memory, and stale bytes in LDS. Each fault has a twin that passes."""

import numpy as np
import pytest
from machine_code import run

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy
from amdgl.simulator import ORDERS

# v1 is a dword for each thread, and v2 that of the same lane in the other wave. The flag is argument 2.
SETUP = "v_lshlrev_b32 v1, 2, v0 ; v_xor_b32 v2, 128, v1 ; v_mov_b32 v8, 0 ; v_mov_b32 v9, 1"
BARRIER = "s_barrier_signal -1 ; s_barrier_wait -1"
LOAD = "global_load_b32 v3, v1, s[2:3] ; s_wait_loadcnt 0"
STORE = "global_store_b32 v1, v3, s[2:3]"
INCREMENT = f"{LOAD} ; v_add_nc_u32 v3, 1, v3 ; {STORE}"
RELEASE, ACQUIRE = "global_wb scope:SCOPE_DEV", "global_inv scope:SCOPE_DEV"
ADD = "global_atomic_add_u32 v1, v9, s[2:3] scope:SCOPE_DEV"
SIZES = (64, 4096)
"""Of the array, in dwords. A large one starts with a coarser shadow."""


def launch(*lines, size=64, grid=3, warps=1, **options):
    data = np.zeros(size, np.uint32)
    run("\n".join([SETUP, *lines]), data, np.zeros(1, np.uint32), grid=grid, warps=warps, **options)
    return data[:64].tolist()


def report(*lines, **options):
    for size in SIZES:
        for order in reversed(ORDERS):
            with pytest.raises(amdgl.HazardError) as caught:
                launch(*lines, size=size, order=order, **options)
            assert caught.value.kind == "race"
    return str(caught.value)


def passes(*lines, **options):
    first, *rest = (launch(*lines, size=size, order=order, **options) for size in SIZES for order in ORDERS)
    assert all(result == first for result in rest)
    return first


def locked(body, acquire=ACQUIRE, release=RELEASE):
    take = (
        "s_mov_b32 exec_lo, 1 ; .Lspin: ; global_atomic_swap_b32 v4, v8, v9, s[4:5] th:TH_ATOMIC_RETURN ; "
        "s_wait_loadcnt 0 ; v_cmp_ne_u32 vcc_lo, 0, v4 ; s_cbranch_vccnz .Lspin ; s_mov_b32 exec_lo, -1"
    )
    return take, acquire, body, release, "global_atomic_swap_b32 v8, v8, s[4:5]"


def test_split_k_needs_atomics():
    assert report(INCREMENT).startswith(
        "k.py:2:0: race: wave 0 reads bytes 0..127 of argument 1 with nothing to order it against the global "
        "store of k.py:2 in program (0, 0, 0); a release and an acquire must lie between them"
    )
    assert passes(ADD)[0] == 3
    report(ADD, LOAD)


def test_a_lock_needs_both_fences_at_the_scope_of_the_device():
    assert passes(*locked(INCREMENT))[0] == 3
    report(*locked(INCREMENT, acquire="s_nop 0"))
    report(*locked(INCREMENT, release="s_nop 0"))
    report(*locked(INCREMENT, acquire="global_inv scope:SCOPE_SE"))
    report(*locked(LOAD, release=f"{RELEASE} ; v_add_nc_u32 v3, 1, v3 ; {STORE}"))


def test_a_release_covers_a_copy_only_after_its_wait():
    copy = (
        f"{LOAD} ; v_add_nc_u32 v3, 1, v3 ; ds_store_b32 v1, v3 ; s_wait_dscnt 0 ; "
        "global_store_async_from_lds_b32 v1, v1, s[2:3]"
    )
    assert "the async store of k.py:4 in program" in report(*locked(copy))
    assert passes(*locked(f"{copy} ; s_wait_asynccnt 0"))[0] == 3


def test_the_last_program_may_read_what_all_have_released():
    def reduction(release):
        return (
            "v_mov_b32 v5, ttmp9 ; v_add_nc_u32 v3, 1, v5 ; global_store_b32 v5, v3, s[2:3] scale_offset",
            f"{release} ; s_mov_b32 exec_lo, 1",
            "global_atomic_add_u32 v4, v8, v9, s[4:5] th:TH_ATOMIC_RETURN",
            f"s_wait_loadcnt 0 ; {ACQUIRE} ; v_cmp_ne_u32 vcc_lo, 31, v4 ; s_cbranch_vccnz .Lend",
            f"s_mov_b32 exec_lo, -1 ; {LOAD} ; {STORE} offset:128 ; .Lend:",
        )

    assert passes(*reduction(RELEASE), grid=32)[32:] == list(range(1, 33))
    report(*reduction(f"s_cmp_eq_u32 ttmp9, 7 ; s_cbranch_scc1 .Lskip ; {RELEASE} ; .Lskip:"), grid=32)


def test_accesses_that_bypass_the_caches_need_no_fence():
    """As in Stream-K with `.wt` stores and `.cv` loads."""

    def hand_over(scope):
        return (
            "s_cmp_eq_u32 ttmp9, 0 ; s_cbranch_scc1 .Lspin",
            f"global_store_b32 v1, v0, s[2:3] {scope}",
            "global_store_b32 v8, v9, s[4:5] scope:SCOPE_SYS ; s_endpgm",
            ".Lspin: ; global_load_b32 v4, v8, s[4:5] scope:SCOPE_SYS ; s_wait_loadcnt 0",
            "v_cmp_eq_u32 vcc_lo, 0, v4 ; s_cbranch_vccnz .Lspin",
            f"global_load_b32 v3, v1, s[2:3] {scope} ; s_wait_loadcnt 0 ; {STORE} offset:128",
        )

    assert passes(*hand_over("scope:SCOPE_SYS"), grid=2)[32:] == list(range(32))
    report(*hand_over(""), grid=2)


def test_waves_need_a_barrier():
    swap = "global_store_b32 v1, v0, s[2:3]", "global_load_b32 v3, v2, s[2:3]"
    assert "(wave 0); a barrier must lie between them" in report(*swap, grid=1, warps=2)
    passes(swap[0], BARRIER, swap[1], grid=1, warps=2)
    report(swap[1], swap[0], grid=1, warps=2)


def test_stores_of_one_value_are_no_race():
    same = "v_and_b32 v3, 31, v0 ; v_lshlrev_b32 v1, 2, v3"
    assert passes(same, STORE, "s_sleep 1", LOAD, warps=2)[:32] == list(range(32))
    report(same, "v_mov_b32 v3, ttmp9", STORE)
    report(same, "v_mov_b32 v3, v0", STORE, grid=1, warps=2)


def test_an_array_that_is_only_written_may_be_written_twice():
    assert (
        passes("global_store_b32 v1, v0, s[2:3]", "global_store_b32 v1, v9, s[2:3]", grid=1)[:32] == [1] * 32
    )


def test_programs_may_share_a_dword_but_not_a_byte():
    own_byte = "v_add_nc_u32 v1, ttmp9, v1 ; global_store_b8 v1, v9, s[2:3]"
    assert passes(own_byte)[0] == 0x010101
    report(own_byte, "global_load_u16 v3, v1, s[2:3]")


def test_a_loop_of_swaps_may_start_with_an_ordinary_load():
    swap = "v_add_nc_u32 v2, 1, v3 ; global_atomic_cmpswap_b32 v1, v[2:3], s[2:3]"
    assert passes(LOAD, swap)[0] == 3
    report(swap, LOAD)


def test_each_kind_can_be_ignored():
    assert launch(INCREMENT, ignore=["global-race"])[0] == 3
    in_flight = "global_load_b32 v3, v1, s[2:3] ; v_mov_b32 v4, v3"
    report(in_flight, ignore=["global-race"])
    launch(in_flight, INCREMENT, ignore=["race"])
    launch(f"ds_load_b32 v3, v1 ; s_wait_dscnt 0 ; {STORE}", grid=1, ignore=["uninitialized"])
    beyond = "global_store_b32 v1, v9, s[2:3] offset:192"
    assert launch(beyond, ignore=["out-of-bounds"])[47:] == [0] + [1] * 16
    with pytest.raises(amdgl.SimulationError, match="cannot ignore 'deadlock'"):
        launch(ignore=["deadlock"])


BLOCKED, SHARED = gl.BlockedLayout([4], [32], [4], [0]), gl.SwizzledSharedLayout(1, 1, 1, [0])


@gluon.jit
def second_buffer(out, WRITES: gl.constexpr):
    index = gl.arange(0, 512, BLOCKED)
    first = gl.allocate_shared_memory(gl.int32, [512], SHARED, index).load(BLOCKED)
    second = gl.allocate_shared_memory(gl.int32, [512], SHARED)
    if WRITES:
        second.store(first)
    gl.store(out + index, first + second.load(BLOCKED))


def test_a_new_buffer_does_not_inherit_the_bytes_of_an_old_one():
    out = np.zeros(512, np.int32)
    for order in ORDERS:
        second_buffer[(1,)](out, True, order=order)
        assert out.tolist() == list(range(0, 1024, 2))
        with pytest.raises(amdgl.HazardError, match="uninitialized"):
            second_buffer[(1,)](out, False, order=order)


@gluon.jit
def sum_of_tiles(source, out, count, SELECTS: gl.constexpr):
    index = gl.arange(0, 512, BLOCKED)
    tile, total = gl.allocate_shared_memory(gl.int32, [512], SHARED), gl.zeros([512], gl.int32, BLOCKED)
    for start in range(0, count, 512):
        inside = start + index < count
        async_copy.global_to_shared(tile, source + start + index, mask=inside)
        async_copy.commit_group()
        async_copy.wait_group(0)
        values = tile.load(BLOCKED)
        total += gl.where(inside, values, 0) if SELECTS else values
    gl.store(out + index, total)


def test_a_masked_copy_does_not_inherit_the_previous_tile():
    source, out = np.ones(1040, np.int32), np.zeros(512, np.int32)
    for order in ORDERS:
        sum_of_tiles[(1,)](source, out, 1040, True, order=order)
        assert out.sum() == 1040
        with pytest.raises(amdgl.HazardError, match="uninitialized"):
            sum_of_tiles[(1,)](source, out, 1040, False, order=order)
