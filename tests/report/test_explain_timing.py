"""The modelled profile, wherever users meet it."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from cases import CASES, ROOT, import_file

import amdgl
from amdgl.gluon import jit
from amdgl.gluon import language as gl
from amdgl.report.pictures import timeline_picture
from amdgl.targets import GFX950

gemm = import_file(ROOT / "examples/gfx950_gemm.py").gemm
SIGNATURE = {"a": "*fp16:16", "b": "*fp16:16", "c": "*fp32:16", "n": "i32:16", "k": "i32:16"}
OPTIONS = {"signature": SIGNATURE, "constexprs": {"BLOCK": 64}, "arch": "gfx950"}
THIRDS = str(ROOT / "examples/thirds.ttir")


@pytest.fixture(scope="module")
def report():
    return amdgl.explain(gemm, **OPTIONS)


def test_explain_times_a_loop_without_arguments_and_says_what_it_assumed(report):
    (loop,) = report.profile.loops
    assert loop.trips * loop.matrix_cycles == 15 * 64**3 / 2048
    assert "1024 for every integer" in str(report) and f"of {loop.cycles:.0f} cycles" in str(report)
    assert "for the launch" not in str(report) and "unvalidated" not in str(report)
    assert json.loads(report.to_json())["profile"]["loops"][0]["cycles"] == loop.cycles


def test_a_descriptor_is_assumed_with_its_shape_and_strides():
    assert amdgl.explain(CASES["tdm_host_descriptors"].ttgir).profile.workgroup_cycles > 400


def test_explain_times_the_given_launch():
    a, c = np.ones((64, 256), np.float16), np.zeros((64, 64), np.float32)
    report = amdgl.explain(gemm, launch=(1, a, a, c, 64, 256), **OPTIONS)
    assert not c.any() and f"modelled cycles: {report.profile.cycles} for the launch" in str(report)
    counts = amdgl.simulate(amdgl.compile(gemm, **OPTIONS), 1, a, a, c, 64, 256, timing=True)
    assert counts.cycles == report.profile.cycles and (c == 256).all()


def test_the_page_has_a_row_of_the_timeline_for_each_wave(report):
    picture = timeline_picture(report.profile.loops[0].timeline, GFX950, "one trip")
    labels = [text.text for text in ElementTree.fromstring(picture).iter("text")]
    assert sum(label.startswith("SIMD") for label in labels) == 4 * report.profile.resident_workgroups
    assert picture in report.to_html()


@jit
def wait_for(flag):
    while gl.load(flag, volatile=True) == 0:
        pass


def test_a_kernel_that_cannot_run_on_assumed_arguments_is_still_explained():
    report = amdgl.explain(wait_for, signature={"flag": "*i32"})
    assert "give a grid and arguments" in str(report) and report.to_dict()["profile"] is None
    with pytest.raises(amdgl.AmdglError, match="give a grid and arguments"):
        report.to_trace()


def test_a_sweep_ranks_by_cycles_and_puts_failures_last():
    x, configurations = np.ones(1024, np.float32), [{"num_warps": warps} for warps in (32, 1, 4)]
    first, second, failed = amdgl.sweep(THIRDS, configurations, arch="gfx942", launch=lambda _: (1, x))
    assert first.configuration == {"num_warps": 4} and first.cycles < second.cycles
    assert failed.error and (x == 1).all()


def run_command(folder, *words):
    command = [sys.executable, "-m", "amdgl", *words, "--grid", "1", "zeros:fp32:1024"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("command", ["run", "explain"])
def test_the_commands_print_the_profile_and_write_the_trace(command, tmp_path):
    output = run_command(tmp_path, command, THIRDS, "--arch", "gfx1250", "--trace", "trace.json")
    assert "modelled cycles:" in output and "gfx1250 is unvalidated" in output
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
