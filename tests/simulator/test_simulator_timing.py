"""Microbenchmarks of the cycle model: each is a loop whose cycles follow from one mechanism."""

import json

import numpy as np
import pytest
from machine_code import assembly, run

import amdgl
from amdgl.simulator import sample_profile
from amdgl.targets import GFX942, GFX1250

MFMA = "v_mfma_f32_16x16x16_f16 v[8:11], v[12:13], v[14:15], v[8:11]"
ADD = "v_add_f32 v20, v21, v22"
LOAD = "global_load_dwordx4 v[24:27], v1, s[2:3]"
TURN = 8 + GFX942.timing.taken_branch
"""What the counter, the comparison and the branch add to a trip on gfx9."""


def times(count, *instructions):
    return " ; ".join(instructions * count)


def looped(body, trips=8, before="", arch="gfx942"):
    """v1 is 16 times the lane. The body is line 3."""
    start = "v_and_b32 v1, 63, v0 ; v_lshlrev_b32 v1, 4, v1 ; s_mov_b32 s20, 0"
    add = "s_add_co_i32" if arch == "gfx1250" else "s_add_i32"
    end = f"{add} s20, s20, 1 ; s_cmp_lt_i32 s20, {trips} ; s_cbranch_scc1 again"
    return f"{start} ; {before or 's_nop 0'}\nagain:\n{body}\n{end}"


def profile_of(text, arch="gfx942", **options):
    options = {"shared": 32768, "check": False, "timing": True, **options}
    return run(text, np.zeros(1 << 16, np.uint8), arch=arch, **options).profile


def loop_of(body, before="", arch="gfx942", **options):
    (loop,) = profile_of(looped(body, before=before, arch=arch), arch, **options).loops
    return loop


def stalls_of(loop):
    return next(line.stalls for line in loop.lines if line.location.line == 3)


def test_a_dependent_chain_pays_the_latency_of_each_link():
    independent = loop_of(" ; ".join(f"v_add_f32 v{20 + n}, v2, v3" for n in range(10)), arch="gfx1250")
    chain = loop_of(times(10, "v_add_f32 v20, v20, v3"), arch="gfx1250")
    assert chain.cycles - independent.cycles == 9 * 4
    assert stalls_of(chain) == {"dependency": 36} and chain.bound == "dependency"


def test_matrix_instructions_take_turns_at_their_unit():
    loop = loop_of(times(32, MFMA))
    assert loop.matrix_cycles == 32 * 16 / 4  # One SIMD of the four has a wave.
    assert loop.cycles == 31 * 16 + 4 + TURN


@pytest.mark.parametrize(
    ("beside", "step"),
    [(times(3, ADD), 16), (times(4, ADD), 20), ("v_pk_add_f32 v[20:21], v[22:23], v[22:23]", 20)],
)
def test_vector_instructions_hide_under_a_matrix_instruction_unless_packed(beside, step):
    longer, shorter = (loop_of(times(count, MFMA, beside)).cycles for count in (16, 8))
    assert longer - shorter == pytest.approx(8 * step)


@pytest.mark.parametrize(("stride", "offset", "cycles"), [(0, 0, 16), (1, 0, 32), (2, 0, 64), (0, 4, 256)])
def test_bank_conflicts_and_misalignment_slow_a_read(stride, offset, cycles):
    body = times(32, f"ds_read_b128 v[24:27], v2 offset:{offset}")
    loop = loop_of(f"{body} ; s_barrier", f"v_lshlrev_b32 v2, {stride}, v1", arch="gfx950", warps=4)
    assert loop.cycles == pytest.approx(32 * cycles, rel=0.02) and loop.bound == "LDS"
    assert any("bank conflicts" in advice for advice in loop.advice) == (cycles > 16)


@pytest.mark.parametrize(
    ("address", "lost"), [("v_lshrrev_b32 v2, 2, v1", 0), ("v_lshrrev_b32 v2, 1, v1", 1)]
)
def test_gfx950_serves_all_lanes_of_a_narrow_read_at_once(address, lost):
    text = f"v_lshlrev_b32 v1, 4, v0\n{address}\nds_read_b32 v3, v2"
    assert run(text, np.zeros(1), arch="gfx950", check=False).conflict_cycles == lost


def test_a_load_is_exposed_by_an_early_wait_and_hidden_by_a_late_one():
    work, wait = times(32, MFMA), "s_waitcnt vmcnt(0)"
    exposed, hidden = loop_of(f"{LOAD} ; {wait} ; {work}"), loop_of(f"{LOAD} ; {work} ; {wait}")
    assert hidden.cycles == loop_of(work).cycles + 8 and "memory wait" not in stalls_of(hidden)
    assert stalls_of(exposed)["memory wait"] == GFX942.timing.memory_latency + 16 - 4
    assert exposed.bound == "memory wait" and "further ahead" in exposed.advice[0]


def test_a_wait_lets_younger_loads_stay_in_flight():
    assert (
        loop_of(f"{LOAD} ; s_waitcnt vmcnt(1)").cycles < 0.6 * loop_of(f"{LOAD} ; s_waitcnt vmcnt(0)").cycles
    )


def test_scattered_lanes_keep_the_cache_busy():
    body = times(16, LOAD.replace("v1", "v2"))
    dense, scattered = (loop_of(body, f"v_lshlrev_b32 v2, {shift}, v1", warps=4) for shift in (0, 3))
    assert (dense.cycles, scattered.cycles) == pytest.approx((64 * 16, 64 * 128), rel=0.1)
    assert scattered.bound == "L1 cache"


def test_two_waves_of_a_simd_share_its_matrix_unit_and_hide_each_others_loads():
    body = f"{LOAD} ; s_waitcnt vmcnt(0) ; {times(8, MFMA)}"
    one, two = loop_of(body, warps=4), loop_of(body, warps=8)
    assert two.matrix_share == pytest.approx(2 * one.matrix_share, rel=0.05)
    one, two = (loop_of(f"{times(32, MFMA)} ; s_barrier", warps=warps) for warps in (4, 8))
    assert two.cycles == pytest.approx(2 * one.cycles, rel=0.05) and two.bound == "matrix unit"


def test_workgroups_that_fit_share_a_compute_unit():
    text = looped(f"{LOAD} ; s_waitcnt vmcnt(0) ; {times(8, MFMA)}")
    alone, sharing = (
        profile_of(text, warps=4, grid=2, compute_units=1, shared=shared) for shared in (65536, 32768)
    )
    assert (alone.resident_workgroups, sharing.resident_workgroups) == (1, 2)
    assert alone.cycles == 2 * alone.workgroup_cycles and sharing.cycles < 0.6 * alone.cycles


def test_a_loop_is_timed_while_all_workgroups_are_in_it():
    """The younger workgroup gets only the older one's gaps, and so makes most of its trips alone."""
    text = looped(f"{times(32, MFMA)} ; {times(3, 's_nop 15')} ; s_barrier")
    alone, sharing = (
        profile_of(text, warps=4, grid=2, compute_units=1, shared=shared).loops[0]
        for shared in (65536, 32768)
    )
    assert alone.matrix_share < 0.75 and sharing.matrix_share > 0.9


@pytest.mark.parametrize(("priority", "first"), [(0, 0), (1, 4)])
def test_the_older_wave_goes_first_unless_the_other_has_priority(priority, first):
    raised = f"v_readfirstlane_b32 s21, v0 ; s_cmp_lt_u32 s21, 256 ; s_cbranch_scc1 go ; s_setprio {priority}"
    timeline = profile_of(f"{raised}\ngo:\ns_barrier ; {times(8, MFMA)}", warps=8).timeline
    ends = {span.wave: span.end for span in timeline if span.wave in (0, 4)}
    assert min(ends, key=ends.get) == first


@pytest.mark.parametrize(
    ("arch", "barrier"), [("gfx942", "s_barrier"), ("gfx1250", "s_barrier_signal -1 ; s_barrier_wait -1")]
)
def test_a_barrier_holds_all_waves_for_the_slowest(arch, barrier):
    detour = f"s_cmp_eq_u32 s21, 0 ; s_cbranch_scc1 met ; {times(100, ADD)} ; met: ; {barrier}"
    loop = loop_of(detour, "v_readfirstlane_b32 s21, v0", arch=arch, warps=2)
    waits = [
        span for span in loop.timeline if span.wave == 0 and span.is_stall and span.activity == "barrier"
    ]
    assert loop.cycles > 100 * amdgl.targets.TARGETS[arch].timing.issue_cycles
    assert waits[0].end - waits[0].start > 0.5 * loop.cycles


def test_a_poll_waits_for_the_arrival_however_long_the_simulator_spun():
    text = f"""
        v_mov_b32 v1, 0 ; v_mov_b64 v[2:3], 0 ; v_readfirstlane_b32 s21, v0 ; ds_store_b64 v1, v[2:3]
        s_wait_dscnt 0 ; s_barrier_signal -1 ; s_barrier_wait -1 ; s_cmp_eq_u32 s21, 0 ; s_cbranch_scc1 poll
        {times(20, "global_load_b32 v4, v1, s[2:3]", "s_wait_loadcnt 0", "s_sleep 1")}
        s_mov_b32 exec_lo, 1 ; v_mov_b32 v2, 1 ; ds_atomic_barrier_arrive_rtn_b64 v[2:3], v1, v[2:3]
        s_endpgm
        poll:
        ds_load_b32 v5, v1 ; s_wait_dscnt 0 ; v_readfirstlane_b32 s22, v5 ; s_sleep 1
        s_cmp_eq_u32 s22, 0 ; s_cbranch_scc1 poll
        {times(1000, ADD)}
    """
    profile = profile_of(text, "gfx1250", warps=2)
    assert profile.cycles == pytest.approx(20 * GFX1250.timing.memory_latency + 1000, rel=0.08)
    assert not profile.loops and "unvalidated" in str(profile)


def test_an_mbarrier_that_is_made_anew_has_new_phases():
    arrive = "v_mov_b32 v4, 1 ; ds_atomic_barrier_arrive_rtn_b64 v[4:5], v1, v[4:5]"
    body = f"ds_store_b64 v1, v[2:3] ; {arrive} ; ds_load_b32 v6, v1 ; s_wait_dscnt 0"
    loop = loop_of(body, "s_mov_b32 exec_lo, 1 ; v_mov_b64 v[2:3], 0", arch="gfx1250")
    assert loop.trips == 8 and loop.cycles > GFX1250.timing.lds_latency


def test_spills_and_moves_in_a_loop_are_marked():
    moves = times(12, "v_perm_b32 v20, v21, v22, v23")
    spills, moved = loop_of(f"scratch_store_dword off, v20, off offset:4 ; {moves}").advice
    assert spills.startswith("1 spills") and moved.startswith("12 register moves a trip, most at line 3")


def test_the_trips_that_are_left_out_count():
    short, long = (profile_of(looped(times(8, MFMA), trips)) for trips in (10, 500))
    assert long.loops[0].trips == 500 and long.loops[0].cycles == short.loops[0].cycles
    assert long.cycles - short.cycles == 490 * short.loops[0].cycles


def test_an_outer_loop_includes_the_inner_one():
    inner = looped(times(8, MFMA), 40)
    end = "s_add_i32 s30, s30, 1 ; s_cmp_lt_i32 s30, 30 ; s_cbranch_scc1 outer"
    text = f"s_mov_b32 s30, 0\nouter:\n{inner}\n{end}"
    profile = profile_of(text)
    outer, nested = profile.loops
    assert (outer.trips, nested.trips) == (30, 1200)
    assert outer.cycles == pytest.approx(40 * nested.cycles, rel=0.01)
    assert profile.cycles == pytest.approx(30 * outer.cycles, rel=0.01)


def test_a_few_programs_stand_for_the_grid():
    text, grid = looped(times(8, MFMA)), 3 * GFX942.timing.compute_units
    whole, sampled = (profile_of(text, grid=grid, shared=65536, programs=each) for each in (None, [5]))
    assert whole.cycles == sampled.cycles == 3 * whole.workgroup_cycles


def test_sampling_leaves_the_arrays_alone():
    text = assembly("v_lshlrev_b32 v1, 2, v0\nglobal_store_dword v1, v1, s[2:3]", "gfx942")
    array = np.zeros(64, np.uint32)
    assert sample_profile(amdgl.load_kernel(text, num_warps=1), 9, array).cycles > 400 and not array.any()
    assert sample_profile(amdgl.load_kernel(text, num_warps=1), 0, array).cycles == 0


def test_cycles_need_timing():
    with pytest.raises(amdgl.SimulationError, match="timing=True"):
        _ = run("s_nop 0", np.zeros(1)).cycles


def test_the_trace_has_a_thread_for_each_wave_and_its_slices_do_not_overlap():
    profile = profile_of(looped(f"{LOAD} ; s_waitcnt vmcnt(0) ; {MFMA} ; s_barrier"), warps=8)
    slices = [event for event in json.loads(profile.to_trace())["traceEvents"] if event["ph"] == "X"]
    ends = {}
    for event in slices:
        assert event["ts"] >= ends.get(event["tid"], 0) and event["dur"] > 0
        ends[event["tid"]] = event["ts"] + event["dur"]
    assert len(ends) == 2 * 8 and {"matrix", "memory wait"} <= {event["name"] for event in slices}
