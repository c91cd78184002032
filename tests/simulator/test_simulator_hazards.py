"""The hazard check, on hand-written assembly. Each fault has a twin that is right and must pass."""

import pickle

import numpy as np
import pytest
from machine_code import run

import amdgl
from amdgl.simulator import ORDERS

# v1 is a dword for each thread, v2 that of the same lane in the other wave, and s4 the wave's number.
SETUP = "v_lshlrev_b32 v1, 2, v0 ; v_xor_b32 v2, 128, v1 ; s_bfe_u32 s4, ttmp8, 0x50019"
BARRIER = "s_barrier_signal -1 ; s_barrier_wait -1"
DRAIN = "s_wait_dscnt 0"
COPY_IN = "global_load_async_to_lds_b32 v1, v1, s[2:3]"
COPY_OUT = "global_store_async_from_lds_b32 v1, v1, s[2:3]"
STORE = "global_store_b32 v1, v3, s[2:3]"
CELL = "v_mov_b32 v8, 512"
POLL = (
    ".Lpoll: ; s_sleep 1 ; ds_load_b32 v9, v8 ; s_wait_dscnt 0 ; v_cmp_gt_u32 vcc_lo, 0x20000000, v9 ; "
    "s_cbranch_vccnz .Lpoll"
)
ARRIVE = "v_mov_b64 v[4:5], 1 ; ds_atomic_barrier_arrive_rtn_b64 v[6:7], v8, v[4:5]"
TDM_LOAD = (  # Of 16 bytes, with the multicast mask in M0.
    "s_mov_b64 s[8:9], 1 ; s_mov_b32 s10, s2 ; s_or_b32 s11, s3, 0x80000000 ; s_mov_b32 s12, m0 ; "
    "s_mov_b32 s13, 0x100000 ; s_mov_b32 s14, 0 ; s_mov_b32 s15, 0x100000 ; s_mov_b64 s[16:17], 0 ; "
    "s_mov_b64 s[18:19], 0 ; tensor_load_to_lds s[8:11], s[12:19]"
)


def mbarrier(count):
    state = f"v_mov_b32 v4, {count - 1} ; v_mov_b32 v5, v4"
    return f"{CELL} ; {state} ; ds_store_b64 v8, v[4:5] ; {DRAIN} ; {BARRIER}"


def launch(*lines, warps=2, **options):
    """Line 1 is the setup, so `lines` start at k.py:2."""
    data = np.arange(256, dtype=np.uint32)
    run("\n".join([SETUP, *lines]), data, warps=warps, **options)
    return data


def report(kind, *lines, **options):
    """The hazard must show in every order of waves. Give its text in the forward one."""
    for order in reversed(ORDERS):
        with pytest.raises(amdgl.HazardError) as caught:
            launch(*lines, order=order, **options)
        assert caught.value.kind == kind
    return str(caught.value)


def passes(*lines, **options):
    results = [launch(*lines, order=order, **options).tolist() for order in ORDERS]
    assert results[0] == results[1] == results[2]
    return results[0]


def test_report_names_both_lines_the_bytes_and_the_wait():
    text = report("race", COPY_IN, "s_wait_asynccnt 1", "ds_load_b32 v3, v1")
    assert text.startswith(
        "k.py:4:0: race: wave 0 reads LDS bytes 0..127 while the async copy of k.py:2 is in flight; "
        "the wait at k.py:3 leaves it pending"
    )
    passes(COPY_IN, "s_wait_asynccnt 0", "ds_load_b32 v3, v1")


def test_a_wait_covers_one_wave():
    """Pitfall 8."""
    read = f"ds_load_b32 v3, v2 ; {DRAIN} ; {STORE}"
    report("race", COPY_IN, "s_wait_asynccnt 0", read)
    assert "k.py:2 (wave 1) is in flight" in report("race", COPY_IN, BARRIER, "s_wait_asynccnt 0", read)
    assert passes(COPY_IN, "s_wait_asynccnt 0", BARRIER, read)[:64] == [*range(32, 64), *range(32)]


def test_a_barrier_does_not_finish_lds_accesses():
    """Pitfall 10."""
    report("race", "ds_store_b32 v1, v0", BARRIER, "ds_load_b32 v3, v2")
    passes("ds_store_b32 v1, v0", DRAIN, BARRIER, "ds_load_b32 v3, v2")


def test_a_refill_needs_a_barrier_after_the_reads():
    """Pitfall 9."""
    fill = f"{COPY_IN} ; s_wait_asynccnt 0 ; {BARRIER} ; ds_load_b32 v3, v2 ; {DRAIN}"
    assert "a barrier must lie between them" in report("race", fill, COPY_IN)
    passes(fill, BARRIER, COPY_IN)


def test_async_loads_and_stores_retire_in_separate_orders():
    """Pitfall 7a."""
    ready = f"ds_store_b32 v1, v0 offset:256 ; {DRAIN}"
    report("race", ready, COPY_IN, f"{COPY_OUT} offset:256", "s_wait_asynccnt 1", "ds_load_b32 v3, v1")
    passes(COPY_IN, f"{COPY_IN} offset:256", "s_wait_asynccnt 1", "ds_load_b32 v3, v1")


def test_a_copy_does_not_follow_the_waves_own_lds_store():
    report("race", "ds_store_b32 v1, v0", COPY_OUT)
    passes("ds_store_b32 v1, v0", DRAIN, COPY_OUT)


def test_global_bytes_under_a_copy():
    copy = f"ds_store_b32 v1, v2 ; {DRAIN} ; {COPY_OUT}"
    assert "bytes 0..127 of argument 1" in report("race", copy, "global_load_b32 v3, v1, s[2:3]")
    passes(copy, "s_wait_asynccnt 0", "global_load_b32 v3, v1, s[2:3]")
    report("race", COPY_IN, "v_not_b32 v3, v0", STORE)


@pytest.mark.parametrize(
    ("load", "use", "wait"),
    [
        ("global_load_b32 v3, v1, s[2:3]", "v_mov_b32 v4, v3", "s_wait_loadcnt 0"),
        ("global_load_b32 v3, v1, s[2:3]", "v_mov_b32 v3, 0", "s_wait_loadcnt_dscnt 0"),
        ("ds_bpermute_b32 v3, v1, v0", "v_mov_b32 v4, v3", DRAIN),
        (
            "s_load_b32 s5, s[2:3], 0 ; s_load_b32 s6, s[2:3], 4 ; s_wait_kmcnt 1",
            "s_not_b32 s7, s5",
            "s_wait_kmcnt 0",
        ),
    ],
)
def test_registers_in_flight(load, use, wait):
    assert "the load of k.py:2" in report("race", load, use)
    passes(load, wait, use)


def test_waves_may_store_the_same_value():
    lane = "v_and_b32 v4, 31, v0 ; v_lshlrev_b32 v5, 2, v4"
    assert (
        passes(lane, "ds_store_b32 v5, v4", f"ds_load_b32 v3, v5 ; {DRAIN} ; {STORE}")[:64]
        == [*range(32)] * 2
    )
    report("race", lane, "ds_store_b32 v5, v0")


def test_waves_may_repeat_a_store_in_which_lanes_disagree():
    """The lanes of a reduction do, where the combiner's rounding depends on the order of its operands."""
    lane = "v_and_b32 v4, 31, v0 ; v_mov_b32 v5, 0"
    assert passes(lane, "ds_store_b32 v5, v4", f"ds_load_b32 v3, v5 ; {DRAIN} ; {STORE}")[:64] == [31] * 64
    report("race", lane, "ds_store_b32 v5, v0")


def test_waves_may_share_a_halfword_but_not_a_byte():
    interleaved = "v_and_b32 v5, 31, v0 ; v_lshl_add_u32 v5, v5, 1, s4"
    passes(interleaved, "ds_store_b8 v5, v0")
    assert "LDS byte" in report("race", interleaved, "ds_store_b8 v5, v0", "ds_load_u16 v3, v5")


def test_a_race_with_an_access_long_ago():
    many_loads = (
        "v_mov_b32 v5, 0 ; s_mov_b32 s5, 0 ; .Lagain: ; ds_load_u8 v3, v5 offset:512 ; "
        "v_add_nc_u32 v5, 1, v5 ; s_add_co_i32 s5, s5, 1 ; s_cmp_lt_u32 s5, 1100 ; s_cbranch_scc1 .Lagain"
    )
    late_store = "s_cmp_eq_u32 s4, 0 ; s_cbranch_scc1 .Lend ; ds_store_b32 v2, v0 ; .Lend:"
    with pytest.raises(amdgl.HazardError, match=r"the LDS load of k\.py:2"):
        launch("ds_load_b32 v4, v1", many_loads, late_store, shared=2048)


def test_skipped_bytes_are_uninitialized_unless_written_before():
    """A masked copy leaves its bytes alone. Pitfall 16."""
    masked = "v_cmp_gt_u32 vcc_lo, 16, v0 ; v_cndmask_b32 v5, 0x7fffffff, v1, vcc_lo"
    copy = f"{masked} ; global_load_async_to_lds_b32 v5, v1, s[2:3] ; s_wait_asynccnt 0"
    use = f"ds_load_b32 v3, v1 ; {DRAIN} ; {STORE}"
    assert "LDS bytes 64..127" in report("uninitialized", copy, use, warps=1)
    assert passes(f"ds_store_b32 v1, v1 ; {DRAIN}", copy, use, warps=1)[15:17] == [15, 64]


@pytest.mark.parametrize(
    "load", ["cluster_load_b32 v3, v1, s[2:3]", "cluster_load_async_to_lds_b32 v1, v1, s[2:3]", TDM_LOAD]
)
def test_a_multicast_mask_has_its_own_workgroup_and_no_stranger(load):
    def run_with_mask(mask):
        run(f"{SETUP} ; s_mov_b32 m0, {mask}\n{load}", np.zeros(256, np.uint32), ctas=2)

    run_with_mask(0)
    run_with_mask(0b11)
    with pytest.raises(amdgl.SimulationError, match=r"(?s)k.py:2.*mask 0x1, which omits.*workgroup 1"):
        run_with_mask(0b1)
    with pytest.raises(amdgl.SimulationError, match=r"(?s)mask 0x7, .* exceeds the cluster.*workgroup 0"):
        run_with_mask(0b111)


def test_atomics_race_only_with_plain_accesses():
    clear = f"v_mov_b32 v8, 0 ; ds_store_b32 v8, v8 ; {DRAIN} ; {BARRIER}"
    read = f"ds_load_b32 v3, v8 ; {DRAIN} ; {STORE}"
    assert passes(clear, "ds_add_u32 v8, v0", DRAIN, BARRIER, read)[0] == sum(range(64))
    report("race", clear, "ds_add_u32 v8, v0", DRAIN, read)


def test_an_mbarrier_orders_what_comes_before_its_arrivals():
    read = f"ds_load_b32 v3, v2 ; {DRAIN} ; {STORE}"
    assert passes(mbarrier(64), "ds_store_b32 v1, v0", ARRIVE, POLL, read)[0] == 32
    assert passes(mbarrier(64), COPY_IN, "ds_atomic_async_barrier_arrive_b64 v8", POLL, read)[0] == 32
    report("race", mbarrier(64), ARRIVE, "ds_store_b32 v1, v0", POLL, read)
    report("race", mbarrier(64), COPY_IN, ARRIVE, POLL, read)


def test_a_poll_learns_only_the_earliest_phase_that_satisfies_it():
    """With too low a count one wave alone ends a phase, even if all happen to arrive before any polls."""
    read = "v_and_b32 v2, 127, v1 ; ds_load_b32 v3, v2 offset:128"
    report("race", mbarrier(32), "ds_store_b32 v1, v0", ARRIVE, POLL, read, warps=3)


def test_atomics_may_raise_an_mbarriers_count():
    expect = "v_mov_b32 v4, 1 ; ds_add_u32 v8, v4"
    assert passes(mbarrier(64), expect, ARRIVE, ARRIVE, POLL, f"v_lshrrev_b32 v3, 29, v9 ; {STORE}")[0] == 7


def test_a_count_that_is_never_met():
    """Pitfall 13."""
    text = report("deadlock", mbarrier(65), ARRIVE, POLL)
    assert text.startswith("k.py:4:")
    assert "mbarrier at LDS byte 512, whose phase 0 lacks 1 of 65 arrivals" in text


def test_a_named_barrier_counts_its_own_waves():
    def meet(waves):
        return f"s_mov_b32 m0, {waves << 16 | 1} ; s_barrier_join m0 ; s_barrier_signal m0 ; s_barrier_wait 1"

    only_two = "s_cmp_eq_u32 s4, 2 ; s_cbranch_scc1 .Lend"
    passes(only_two, "ds_store_b32 v1, v0", DRAIN, meet(2), "ds_load_b32 v3, v2", ".Lend:", warps=3)
    assert "2 of its 3 signals" in report("deadlock", only_two, meet(3), ".Lend:", warps=3)


def test_a_program_can_wait_for_a_later_one():
    lines = [
        "v_mov_b32 v1, 0 ; s_cmp_eq_u32 ttmp9, 2 ; s_cbranch_scc1 .Lset",
        ".Lspin: ; global_load_b32 v3, v1, s[2:3] scope:SCOPE_DEV ; s_wait_loadcnt 0",
        "v_cmp_eq_u32 vcc_lo, 0, v3 ; s_cbranch_vccnz .Lspin ; s_endpgm",
        f".Lset: ; v_mov_b32 v3, 9 ; {STORE} scope:SCOPE_DEV",
    ]
    assert passes(*lines, grid=3, warps=1)[0] == 9
    report("deadlock", *lines, grid=2, warps=1)


def test_bounds():
    assert "bytes 1024..1027 of argument 1" in report("out-of-bounds", f"{STORE} offset:900", warps=1)
    report("out-of-bounds", "global_load_b32 v3, v1, s[2:3] offset:-4")
    report("out-of-bounds", "ds_store_b32 v1, v0 offset:900")
    report("out-of-bounds", "scratch_store_b32 off, v0, off offset:64")
    masked = "v_mov_b32 v4, 0x7fffffff"
    passes(
        masked,
        "ds_store_b32 v4, v0",
        "global_load_async_to_lds_b32 v4, v4, s[2:3]",
        "global_prefetch_b8 v4, s[2:3]",
    )
    report("out-of-bounds", masked, "global_store_async_from_lds_b32 v1, v4, s[2:3]")


UNWRITTEN = f"ds_load_b32 v4, v1 ; {DRAIN}"


@pytest.mark.parametrize(
    ("use", "effect"),
    [
        (f"v_max_num_f32 v3, 1.0, v4 ; {STORE}", "a stored result"),
        (f"v_mul_f32 v3, 0, v4 ; {STORE}", "a stored result"),
        (f"ds_store_b32 v1, v4 offset:256 ; {DRAIN} ; {COPY_OUT} offset:256", "a stored result"),
        (
            f"scratch_store_b32 off, v4, off ; scratch_load_b32 v3, off, off ; s_wait_loadcnt 0 ; {STORE}",
            "a stored result",
        ),
        ("v_and_b32 v4, 4, v4 ; global_load_b32 v3, v4, s[2:3]", "an address"),
        ("v_readfirstlane_b32 s5, v4 ; s_cmp_eq_u32 s5, 0 ; s_cbranch_scc1 .Lend ; .Lend:", "a branch"),
        ("v_cmpx_lt_i32 0, v4", "a branch"),
    ],
)
def test_unwritten_bytes_that_matter(use, effect):
    """Pitfall 16."""
    text = report("uninitialized", UNWRITTEN, use)
    assert text.startswith("k.py:2:")
    assert f"affects {effect} at k.py:3" in text


@pytest.mark.parametrize(
    ("use", "value"),
    [
        (f"s_mov_b32 vcc_lo, 0 ; v_cndmask_b32 v3, 7, v4, vcc_lo ; {STORE}", 7),
        (f"v_perm_b32 v3, v4, 7, 0x0c0c0c00 ; {STORE}", 7),
        ("v_lshl_or_b32 v3, v4, 16, 7 ; global_store_b16 v1, v3, s[2:3]", 7),
        ("s_mov_b32 exec_lo, 2 ; v_mov_b32 v4, 7 ; global_store_b32 v1, v4, s[2:3]", 7),
        (
            "s_mov_b64 s[8:9], s[2:3] ; s_mov_b64 s[10:11], 0 ; buffer_store_b32 v4, v1, s[8:11], null offen",
            1,
        ),
    ],
)
def test_unwritten_bytes_that_are_masked_later(use, value):
    assert passes(UNWRITTEN, use)[1] == value


def test_direct_to_lds_loads_share_the_counter_of_all_vector_memory():
    """Pitfall 7."""

    def ring(count):
        body = f"""v_lshlrev_b32 v1, 2, v0 ; s_mov_b32 m0, 0 ; global_load_lds_dword v1, s[2:3]
        global_store_dword v1, v0, s[2:3] offset:512 ; s_waitcnt vmcnt({count}) ; ds_read_b32 v3, v1"""
        run(body, np.arange(256, dtype=np.uint32), arch="gfx942")

    ring(1)
    with pytest.raises(amdgl.HazardError, match=r"direct-to-LDS load of k\.py:1 is in flight"):
        ring(2)


def test_a_hazard_leaves_the_arrays_alone_and_pickles():
    data = np.zeros(64, np.uint32)
    body = f"{SETUP} ; v_mov_b32 v3, 1 ; {STORE} ; ds_store_b32 v1, v0 ; ds_load_b32 v3, v2"
    with pytest.raises(amdgl.HazardError) as caught:
        run(body, data, warps=2)
    assert not data.any()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    run(body, data, warps=2, check=False)
    assert data.all()
