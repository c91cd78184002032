"""`amdgl.sweep` on threads, processes and Dask."""

import io
import multiprocessing
import os
import pickle
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from cases import CASES, assert_right

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl

CASE = CASES["tl_vector_add"]
CONFIGURATIONS = [{"num_warps": 2}, {"num_warps": 3}, {"num_warps": 4, "arch": "gfx942"}, {"warps": 1}]


def instructions(kernel, configuration):
    return assert_right(CASE, kernel).instructions


@contextmanager
def dask_executor():
    distributed = pytest.importorskip("distributed", reason="needs dask[distributed]")
    # Without these two addresses, the scheduler and the worker would serve HTTP on every interface.
    addresses = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **addresses) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client.get_executor()


def processes():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("executor", [ThreadPoolExecutor, processes, dask_executor])
def test_a_failure_ends_only_its_own_configuration(executor):
    source, reports = amdgl.parse(CASE.ttir.read_text()), []
    with executor() as pool:
        options = {"measure": instructions, "progress": lambda *report: reports.append(report)}
        outcomes = amdgl.sweep(source, CONFIGURATIONS, pool, arch="gfx1250", **options)
    two, three, four, misspelled = pickle.loads(pickle.dumps(outcomes))
    assert [each.configuration for each in outcomes] == CONFIGURATIONS
    assert reports == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert (two.kernel.metadata.num_warps, two.error, four.kernel.metadata.arch) == (2, None, "gfx942")
    assert two.value == instructions(two.kernel, {})
    assert isinstance(three.error, amdgl.CompileError) and "power of two" in three.error.message
    assert "no option 'warps'" in misspelled.error.message


def test_a_hazard_keeps_its_kernel_and_its_place():
    case = next(each for each in CASES.values() if each.get("HAZARD") == "race")
    (outcome,) = amdgl.sweep(case.ttgir, [{}], measure=lambda kernel, _: assert_right(case, kernel))
    copy = pickle.loads(pickle.dumps(outcome))
    assert (copy.error.kind, copy.error.location) == ("race", outcome.error.location)
    assert copy.kernel.metadata.name == case.name


@gluon.jit
def fill(out, VALUE: gl.constexpr, SIZE: gl.constexpr):
    gl.store(out + gl.arange(0, SIZE, gl.BlockedLayout([1], [32], [4], [0])), VALUE)


def total(kernel, configuration):
    amdgl.simulate(kernel, (1,), out := np.zeros(256, np.int32))
    return out.sum()


def test_gluon_functions_reach_a_worker_whether_or_not_it_can_import_them():
    @gluon.jit
    def local(out, VALUE: gl.constexpr, SIZE: gl.constexpr):
        fill(out, VALUE, SIZE)

    options = {"signature": {"out": "*i32"}, "constexprs": {"VALUE": 3}, "measure": total, "debug": True}
    with processes() as pool:
        for function in fill, local:
            bad, good = amdgl.sweep(
                function, [{"constexprs": {"SIZE": size}} for size in (100, 128)], pool, **options
            )
            assert (good.value, good.error, good.kernel.remarks) == (3 * 128, None, ())
            assert bad.error.location.file.endswith("test_sweeps.py")


def die(kernel, configuration):
    os._exit(1)


def test_a_worker_that_dies_is_an_error_of_its_configuration():
    with processes() as pool:
        for _ in range(2):  # The second time, the pool is broken from the start.
            (outcome,) = amdgl.sweep(CASE.ttgir, [{}], pool, measure=die)
            assert isinstance(outcome.error, BrokenExecutor)


def test_a_terminal_gets_a_bar_that_is_wiped_at_the_end(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    amdgl.sweep(CASE.ttgir, [{}, {}])
    *drawn, wiped, rest = terminal.getvalue().split("\r")
    assert "of 2 configurations are done |" in drawn[-1] and wiped.isspace() and not rest
