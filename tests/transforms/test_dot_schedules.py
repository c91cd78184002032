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
    ("arch", "chosen"), [("gfx942", "ping-pong"), pytest.param("gfx950", "prefetch", marks=thorough)]
)
def test_a_product_that_is_scaled_before_it_is_added(arch, chosen):
    """With copies a ping-pong would have to put off the last piece, and zeros cannot stand in for that."""
    assert f"is {chosen}" in schedule_of(gemm(arch, "ping-pong", is_scaled=True))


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
    "changes", [{"dot_schedule": "none"}, {"store": "pointers"}, {"num_stages": 1}, {"shape": (16, 16, 32)}]
)
def test_loops_that_are_left_alone(changes):
    assert "sched.barrier" not in ttgir_of(gemm("gfx950", "auto", **changes))
