"""One record of options serves every way to compile."""

import re
from pathlib import Path

import numpy as np
import pytest

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.tools.cli import main

THIRDS = Path(__file__).parents[1] / "examples" / "thirds.ttir"


@gluon.jit
def square_less_one(y):
    gl.store(y, gl.load(y) * gl.load(y) - 1.0)


@pytest.mark.parametrize(
    "start",
    [
        lambda **options: amdgl.compile(THIRDS, **options),
        lambda **options: amdgl.compile_to("ttgir", THIRDS, **options),
        lambda **options: amdgl.explain(THIRDS, **options),
        lambda **options: amdgl.sweep(THIRDS, [{}], **options),
    ],
)
def test_a_wrong_option_is_named(start):
    with pytest.raises(amdgl.CompileError, match="no option 'num_warp'; did you mean 'num_warps'"):
        start(arch="gfx950", num_warp=2)
    with pytest.raises(amdgl.CompileError, match="enable_fp_fusion must be True or False, not 'no'"):
        start(arch="gfx950", enable_fp_fusion="no")


def test_the_first_options_may_be_given_by_position():
    assert amdgl.compile(THIRDS, "gfx942", 2).metadata.num_warps == 2
    with pytest.raises(amdgl.CompileError, match="give each once"):
        amdgl.compile(THIRDS, "gfx942", arch="gfx950")


def test_a_launch_rounds_a_product_on_request():
    for is_fused, expected in ((True, 2**-11 + 2**-24), (False, 2**-11)):
        y = np.full(1, 1 + 2**-12, np.float32)
        square_less_one[(1,)](y, enable_fp_fusion=is_fused)
        assert y[0] == expected


def test_a_command_has_a_flag_for_each_option(capsys):
    for flags, is_fused in (([], True), (["--no-enable-fp-fusion"], False)):
        assert main(["compile", __file__, "-s", "*fp32", "--emit", "llvm", *flags]) == 0
        assert ("contract" in capsys.readouterr().out) == is_fused


CHECKED = """import amdgl
kernel: amdgl.Kernel = amdgl.compile("k.ttir", arch="gfx950", enable_fp_fusion=False)
amdgl.compyle("k.ttir")
amdgl.compile("k.ttir", num_warp=4)
amdgl.compile_to("llir", "k.ttir", num_warps="4")
amdgl.explain("k.ttir", stages=2)
amdgl.sweep("k.ttir", [], arhc="gfx950")
amdgl.use_in_triton(fusion=False)
"""


@pytest.mark.thorough
def test_a_type_checker_catches_wrong_names_and_options(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.chdir(THIRDS.parents[1])
    (tmp_path / "user.py").write_text(CHECKED)
    report, _, _ = mypy.run([str(tmp_path / "user.py"), "--follow-imports=silent"])
    assert re.findall(r"user.py:(\d+): error", report) == list("345678"), report
