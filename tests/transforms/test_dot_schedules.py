"""Loops whose dots are cut into steps, in the simulator for 0 to 5 trips."""

import re
from dataclasses import replace

import numpy as np
import pytest
from generators.loops import Loop, Operand
from generators.trial import assert_launch_gives

import amdgl
from amdgl.analysis.dot_loop import Cut
from amdgl.analysis.plans import dot_steps

thorough = pytest.mark.thorough
MASKED = Operand("carried", live_columns=16, other=3)
ALONG_K = Operand(is_transposed=True)


def gemm(arch, schedule, **changes):
    warps = 8 if schedule == "ping-pong" else 2
    loop = Loop(
        arch, Operand("carried"), ALONG_K, num_warps=warps, shape=(128, 64, 64), dot_schedule=schedule
    )
    return replace(loop, matrix_instr_nonkdim=16, **changes)


def schedule_of(loop):
    """What the remark says, once the kernel has proved right and free of hazards."""
    trial = loop.trial(np.random.default_rng(0))
    kernel = amdgl.compile(trial.source, **trial.options)
    assert_launch_gives(kernel, trial.grid, trial.arguments, trial.expected)
    assert amdgl.check(kernel) == []
    return " ".join(each.message for each in kernel.remarks if each.is_routine)


def ttgir_of(loop):
    trial = loop.trial(np.random.default_rng(0))
    return amdgl.compile_to("ttgir", trial.source, **trial.options)


@pytest.mark.parametrize("schedule", ["prefetch", "ping-pong"])
@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_each_schedule_through_registers_and_with_copies(arch, schedule):
    assert f"is {schedule}" in schedule_of(gemm(arch, schedule, a=MASKED, initial=3))


@thorough
@pytest.mark.parametrize("cut", [Cut(2, 1, 1), Cut(1, 1, 2), Cut(2, 2, 1), Cut(1, 2, 2)], ids=str)
@pytest.mark.parametrize("schedule", ["prefetch", "ping-pong"])
@pytest.mark.parametrize(("arch", "stages"), [("gfx942", 2), ("gfx950", 3)])
def test_each_cut(arch, stages, schedule, cut, monkeypatch):
    monkeypatch.setattr(dot_steps, "_CUTS", [cut])
    said = schedule_of(gemm(arch, schedule, num_stages=stages))
    assert re.findall(r"2 along (\w)", said) == [name for name, count in zip("MNK", cut) if count == 2]


@pytest.mark.parametrize(
    ("arch", "warps", "shape", "chosen"),
    [
        ("gfx942", 8, (256, 256, 64), "ping-pong"),
        ("gfx950", 8, (256, 256, 64), "ping-pong"),
        ("gfx950", 8, (64, 256, 64), "prefetch"),
        ("gfx950", 4, (128, 128, 64), "prefetch"),
    ],
)
def test_ping_pong_is_chosen_where_the_dots_outlast_the_accesses(arch, warps, shape, chosen):
    ttgir = ttgir_of(gemm(arch, "auto", num_warps=warps, shape=shape))
    assert ("warp_pipeline" if chosen == "ping-pong" else "sched.barrier") in ttgir


@pytest.mark.parametrize(("stages", "first"), [(2, "buffer_load_to_local"), (3, "async_wait")])
def test_copies_start_before_the_wait_where_memory_would_idle(stages, first):
    loop = gemm("gfx950", "prefetch", num_warps=4, shape=(64, 128, 128), num_stages=stages)
    assert re.search("buffer_load_to_local|async_wait", ttgir_of(loop).partition("scf.for")[2])[0] == first


@thorough
def test_copies_that_start_before_the_wait():
    assert "is prefetch" in schedule_of(gemm("gfx950", "prefetch", num_warps=4, shape=(64, 128, 128)))


@pytest.mark.parametrize("stages", [3, pytest.param(4, marks=thorough)])
def test_a_chain_of_dots_is_staggered(stages):
    loop = gemm("gfx950", "ping-pong", shape=(128, 32, 64), num_stages=stages, is_chained=True)
    assert "is ping-pong" in schedule_of(loop)
    trial = loop.trial(np.random.default_rng(0))
    prepared = amdgl.compile_to("insert-barriers", trial.source, **trial.options)
    body = re.search(r"scf\.for.*?\n    }", prepared, re.DOTALL)[0]
    assert len(re.findall(r"ttg\.barrier|rocdl\.s\.barrier", body)) == 2


def test_a_row_of_scales_is_loaded_a_trip_early():
    loop = gemm("gfx950", "auto", num_warps=4, shape=(32, 32, 32), is_scaled=True)
    assert not schedule_of(loop)
    assert re.search(r"buffer_load %.*<32xf32", ttgir_of(loop).partition("scf.for")[0])


def test_a_schedule_that_is_asked_for_in_vain_gets_a_remark():
    trial = gemm("gfx950", "prefetch", shape=(16, 16, 32), num_stages=1).trial(np.random.default_rng(0))
    (said,) = amdgl.compile(trial.source, **trial.options).remarks
    assert "dot_schedule has no effect" in said.message and not said.is_routine


def test_without_a_trip_a_sum_keeps_the_sign_of_its_zero():
    trial = gemm("gfx950", "prefetch", shape=(32, 16, 64), initial=-0.0).trial(np.random.default_rng(0))
    trial.check()
    assert np.signbit(trial.arguments[min(trial.expected)][0]).all()


@pytest.mark.parametrize("arch", ["gfx942", pytest.param("gfx950", marks=thorough)])
def test_the_interpreter_agrees(arch):
    loop = gemm(arch, "ping-pong")
    trial = loop.trial(np.random.default_rng(0))
    assert_launch_gives(ttgir_of(loop), trial.grid, trial.arguments, trial.expected, launch=amdgl.interpret)


@pytest.mark.parametrize(
    "changes",
    [
        {"dot_schedule": "none"},
        {"store": "pointers"},
        {"num_stages": 1},
        {"shape": (16, 16, 32)},
        {"is_chained": True, "num_warps": 8},
    ],
)
def test_loops_that_are_left_alone(changes):
    assert not re.search("sched.barrier|warp_pipeline", ttgir_of(gemm("gfx950", "auto", **changes)))
