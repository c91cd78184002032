"""Programs written for the first release still run, and the files that it stored still open.

`examples`, `manual` (the code blocks of its pages) and `stored` are frozen copies. Never update them.
"""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import needs_objdump

import amdgl
from amdgl.runtime.kernel import Metadata

HERE = Path(__file__).parent
STORED = HERE / "stored"
PRINTS = {
    "barrier_ring": "equal: True",
    "custom_pass": "with the pass: ",
    "gfx950_gemm": "equal: True",
    "missing_wait": "missing_wait.py:19:33: race:",
    "research_compiler": "gfx942: 3000 elements match NumPy",
    "roundtrip": "equal: True",
    "tdm_gemm": "equal: True",
    "token_barriers": "summed 60 tiles",
}


@pytest.mark.parametrize("example", sorted(HERE.glob("examples/*.py")), ids=lambda path: path.stem)
def test_a_released_example_runs(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert PRINTS[example.stem] in capsys.readouterr().out


@pytest.mark.parametrize("page", sorted(HERE.glob("manual/*.md")), ids=lambda path: path.stem)
def test_the_code_of_a_released_page_runs(page, tmp_path):
    shutil.copytree(HERE / "examples", tmp_path / "examples")
    shutil.copy(HERE / "examples/roundtrip.ttgir", tmp_path / "kernel.ttgir")
    # In a process of its own, since a page imports modules by bare names.
    command = [sys.executable, HERE / "replay.py", page]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_names_that_the_manual_gives_in_prose_are_there():
    from amdgl.analysis.transfer_plan import Transfer, plan_copy, plan_transfer
    from amdgl.codegen import generate
    from amdgl.dialects.syntax.interop import stock_dialect
    from amdgl.gluon.amd.gfx1250 import TensorDescriptor

    assert all(map(callable, (Transfer, plan_copy, plan_transfer, generate, TensorDescriptor)))
    assert stock_dialect("ttg").name == "ttg"


def assert_copies(kernel):
    source, copy = np.arange(2048, dtype=np.float32), np.zeros(2048, np.float32)
    amdgl.simulate(kernel, (2,), source, copy)
    assert (copy == source).all()


@pytest.mark.parametrize("form", ["generic", "prepared"])
def test_printed_ir_compiles(form):
    assert_copies(amdgl.compile(STORED / f"roundtrip.{form}.ttgir"))


def test_optimized_ir_compiles():
    values = np.full(1024, 6, np.float32)
    amdgl.simulate(amdgl.compile(STORED / "thirds.ttgir"), (1,), values)
    assert (values == 2).all()


@needs_objdump
def test_a_code_object_loads_with_its_metadata():
    kernel = amdgl.load_kernel(STORED / "roundtrip.hsaco")
    assert [each.name for each in kernel.metadata.parameters] == ["src", "dst"]
    assert_copies(kernel)


def test_metadata_opens_whole():
    text = (STORED / "roundtrip.json").read_text()
    assert_holds(json.loads(Metadata.from_json(text).to_json()), json.loads(text), values=True)


def test_a_reader_of_explains_json_finds_every_key_that_it_had():
    stored = json.loads((STORED / "roundtrip.explain.json").read_text())
    report = json.loads(amdgl.explain(HERE / "examples/roundtrip.ttgir").to_json())
    assert report["format_version"] == stored["format_version"]
    notes = {note["kind"]: note for note in report["notes"]}
    report["notes"] = [notes[note["kind"]] for note in stored["notes"]]
    assert_holds(report, stored, values=False)


def assert_holds(new, old, values):
    """`new` has all the keys of `old`, with the same types or even the same values."""
    assert type(new) is type(old)
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key], values)
    elif isinstance(old, list):
        for pair in zip(new, old, strict=values):
            assert_holds(*pair, values)
    elif values:
        assert new == old
