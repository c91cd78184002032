"""`pytest --amdgl-arch`, on test files as users have them."""

import os
import subprocess
import sys

import pytest
from cases import ROOT, needs_torch, needs_triton

CONFTEST = """
import torch

assert torch.cuda.is_available()
"""
HAZARDS = """
import pytest, torch, triton, triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@gluon.jit
def unwritten(dst):
    layout: gl.constexpr = gl.BlockedLayout([1], [64], [4], [0])
    tile = gl.allocate_shared_memory(gl.float32, [256], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    gl.store(dst + gl.arange(0, 256, layout), tile.load(layout))

@pytest.mark.amdgl(ignore="uninitialized")
def test_excused():
    unwritten[(1,)](torch.empty(256, device="cuda"))

def test_reported():
    unwritten[(1,)](torch.empty(256, device="cuda"))
"""


def run_pytest(folder, *flags):
    """The plugin is named, so that it need not be installed."""
    command = [sys.executable, "-m", "pytest", "-p", "no:amdgl", "-p", "amdgl.pytest_plugin", *flags]
    settings = {"PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": "", "TRITON_CACHE_DIR": str(folder / "cache")}
    result = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True, text=True)
    return result.stdout + result.stderr


def test_it_loads_nothing_when_it_is_off(tmp_path):
    (tmp_path / "test_off.py").write_text("""
import pytest, sys

@pytest.mark.amdgl(arch="gfx950")
def test_modules():
    heavy = ("amdgl.compiler", "amdgl.runtime", "torch", "triton", "xdsl", "numpy", "llvmlite")
    assert "amdgl.pytest_plugin" in sys.modules
    assert not [name for name in sys.modules if name.startswith(heavy)]
""")
    assert " 1 passed in " in run_pytest(tmp_path, "--strict-markers")


@needs_torch
@needs_triton
@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.thorough)])
def test_a_hazard_fails_its_test_at_the_kernels_line(workers, tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_hazards.py").write_text(HAZARDS)
    (tmp_path / "test_softmax.py").write_text((ROOT / "examples" / "test_softmax.py").read_text())
    output = run_pytest(tmp_path, "--amdgl-arch", "gfx950", "-n", str(workers))
    assert "1 failed, 2 passed" in output and "FAILED test_hazards.py::test_reported" in output
    assert "test_hazards.py:10:" in output and ": uninitialized: " in output


@needs_torch
@needs_triton
def test_an_unknown_gpu_is_a_usage_error(tmp_path):
    assert run_pytest(tmp_path, "--amdgl-arch=gfx1").startswith("ERROR: the target 'gfx1' is not supported")
