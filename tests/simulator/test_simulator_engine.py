"""Threads, chosen programs, traces, Ctrl-C and the cache of compiled code."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import ROOT, Case, assert_right
from machine_code import run

import amdgl
from amdgl.simulator import scheduler

PROGRAMS = 48
# Enough work that the launch starts more threads. v1 is a dword for each thread of the grid.
BUSY = (
    "v_lshl_add_u32 v1, ttmp9, 5, v0 ; v_lshlrev_b32 v1, 2, v1 ; v_cvt_f32_u32 v3, v1 ; s_mov_b32 s8, 0 ; "
    ".Lbusy: ; v_fma_f32 v3, v3, 0.5, v3 ; v_sqrt_f32 v3, v3 ; v_cvt_f32_u32 v4, v1 ; v_add_f32 v3, v3, v4 ; "
    "s_add_co_u32 s8, s8, 1 ; s_cmp_lt_u32 s8, 700 ; s_cbranch_scc1 .Lbusy"
)
STORE = "global_store_b32 v1, v3, s[2:3]"
LATE = "s_cmp_lt_u32 ttmp9, 30 ; s_cbranch_scc1 .Lend"


def outcome(ending, **options):
    data = np.zeros(32 * PROGRAMS, np.float32)
    try:
        return run(f"{BUSY}\n{ending}", data, grid=PROGRAMS, **options), data.tobytes()
    except amdgl.AmdglError as error:
        assert not data.any()
        return str(error)


@pytest.mark.parametrize(
    ("ending", "options", "problem"),
    [
        (STORE, {}, None),
        (STORE, {"order": "random", "seed": 5}, None),
        ("v_and_b32 v1, 127, v1 ; global_atomic_add_f32 v1, v3, s[2:3]", {"order": "reverse"}, None),
        (f"{STORE} ; {LATE} ; v_and_b32 v1, 127, v1 ; {STORE} ; .Lend:", {"check": False}, None),
        (f"{STORE} ; {LATE} ; global_load_b32 v3, v1, s[2:3] offset:-128 ; .Lend:", {}, "race"),
        (f"{STORE} ; {LATE} ; global_load_b32 v3, v1, s[2:3] offset:128 ; .Lend:", {}, "race"),
        (f"{STORE} ; {LATE} ; {STORE} offset:8192 ; .Lend:", {}, "out-of-bounds"),
        (f"{LATE} ; .Lspin: ; s_branch .Lspin ; .Lend:", {}, "deadlock"),
    ],
)
def test_threads_give_the_outcome_of_one(ending, options, problem, monkeypatch):
    alone, threads, work = outcome(ending, workers=1, **options), set(), scheduler._Attempt._work
    monkeypatch.setattr(scheduler._Attempt, "_work", lambda *both: threads.add(both[1].worker) or work(*both))
    assert outcome(ending, workers=3, **options) == alone
    assert len(threads) > 1
    assert f": {problem}: " in alone if problem else not isinstance(alone, str)


def test_launches_run_side_by_side():
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(outcome, [STORE] * 3)) == [outcome(STORE)] * 3


def test_progress_counts_each_program_once():
    seen = []
    outcome(STORE, workers=2, progress=lambda *both: seen.append(both))
    assert seen == [(finished + 1, PROGRAMS) for finished in range(PROGRAMS)]


def run_script(script, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests" / "support")])}
    subprocess.run([sys.executable, "-c", script, *arguments], env=environment, check=True, timeout=300)


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_ends_a_launch(workers):
    """In a new process, where no other test's finalizer or signal handler can swallow the interrupt."""
    script = f"""if True:
        import _thread, signal, threading, pytest, amdgl
        from machine_code import run
        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = ".Lloop: ; s_add_co_u32 s8, s8, 1 ; s_branch .Lloop"
        with pytest.raises(amdgl.SimulationError, match="still running"):
            run(endless, limit=100)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, _thread.interrupt_main).start()
            run(endless, grid=4, limit=10**15, workers={workers})"""
    run_script(script)


def test_chosen_programs():
    data = np.zeros(8, np.uint32)
    body = (
        "s_lshl2_add_u32 s8, ttmp7, ttmp9 ; v_mov_b32 v1, s8 ; global_store_b32 v1, v1, s[2:3] scale_offset"
    )
    counts = run(body, data, grid=(4, 2), programs=[2, (3, 1), (2, 0, 0)])
    assert (data.tolist(), counts.instructions) == ([0, 0, 2, 0, 0, 0, 0, 7], 8)
    with pytest.raises(amdgl.SimulationError, match=r"the grid \(4, 2, 1\) has no program 4"):
        run(body, data, grid=(4, 2), programs=[4])


def test_a_mapped_array_lies_at_its_host_address():
    target = np.zeros(32, np.uint32)
    table = np.array([target.ctypes.data], np.uint64)
    body = "s_load_b64 s[8:9], s[2:3], 0 ; s_wait_kmcnt 0 ; global_store_b32 v0, v0, s[8:9] scale_offset"
    with pytest.raises(amdgl.HazardError, match="near no array"):
        run(body, table)
    run(body, table, mapped=[target])
    assert target.tolist() == list(range(32))


def test_a_trace_has_instructions_and_addresses():
    body = "v_lshlrev_b32 v1, 2, v0 ; s_mov_b32 exec_lo, 6 ; ds_store_b32 v1, v0"
    body += " ; global_load_b32 v3, v1, s[2:3]"
    traces = run(body, np.zeros(64, np.uint32), grid=2, warps=2, trace=True).traces
    assert [(each.program[0], each.wave) for each in traces] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    last = traces[-1]
    assert [each.text for each in last.instructions] == [*body.split(" ; "), "s_endpgm"]
    (store,), (load,) = last.accesses[2], last.accesses[3]
    assert (*store[:3], store.lanes.tolist(), store.addresses.tolist()) == (
        "lds",
        True,
        4,
        [1, 2],
        [132, 136],
    )
    assert (*load[:3], np.diff(load.addresses).tolist()) == ("global", False, 4, [4])


def test_simulating_does_not_run_llvm_again(monkeypatch):
    case = Case("noinline_row_checksums")
    kernel = amdgl.compile(case.ttgir)
    with monkeypatch.context() as patch:
        patch.setattr("amdgl.codegen.machine_code.call", None)
        counts = assert_right(case, kernel)
    assert counts == assert_right(case, amdgl.load_kernel(kernel.asm["amdgcn"], metadata=kernel.metadata))


def test_a_second_process_compiles_nothing():
    script = """if True:
        import sys, numpy as np, machine_code
        from amdgl.simulator.native import loader
        if sys.argv[1] == "warm":
            loader._compile = None
        assert machine_code.compute("v_add_f32 v10, v2, v2", np.float32(2), dtype=np.float32)[0] == 4"""
    for state in ("cold", "warm"):
        run_script(script, state)
