"""lit runs the FileCheck suite and a user's own, and `amdgl update-checks` writes their CHECK lines."""

import subprocess
import sys
from pathlib import Path

import pytest
from cases import ROOT
from runlines import run_file

from amdgl.tools.cli import main

TWICE = """tt.func @{}(%x: i32) -> (i32, i32) {{
  %a = arith.muli %x, %x : i32
  %b = arith.muli %x, %x : i32
  tt.return %a, %b : i32, i32
}}
"""


def lit(*arguments):
    command = [Path(sys.executable).with_name("lit"), "-v", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def written(folder, text):
    path = folder / "a $test.mlir"
    path.write_text(text)
    return path


def test_lit_runs_a_file_of_the_suite():
    assert "Passed: 1" in lit(ROOT / "filecheck_tests" / "transforms" / "cse.mlir").stdout


@pytest.mark.thorough
def test_lit_runs_the_whole_suite():
    done = lit(ROOT / "filecheck_tests")
    assert done.returncode == 0, done.stdout


def test_a_users_suite_runs_a_pass_of_their_own(tmp_path):
    (tmp_path / "lit.cfg.py").write_text("from amdgl.tools.lit import configure\nconfigure(config)\n")
    plugin, kernel = ROOT / "examples" / "custom_pass.py", (ROOT / "examples" / "thirds.ttir").read_text()
    for name, op in (("right", "mulf"), ("wrong", "divf")):
        run = f"// RUN: triton-opt %s --plugin {plugin} -p multiply-by-reciprocal | FileCheck %s"
        (tmp_path / f"{name}.mlir").write_text(f"{run}\n// CHECK: arith.{op} %values\n{kernel}")
    report = lit(tmp_path).stdout
    assert "PASS: <unnamed> :: right.mlir" in report and "FAIL: <unnamed> :: wrong.mlir" in report


def test_checks_are_written_for_each_chunk_and_prefix_and_then_stay(tmp_path):
    head = """// RUN: amdgl-opt %s --split-input-file -p cse | filecheck %s
// RUN: amdgl-opt %s --split-input-file \\
// RUN:   | FileCheck %s --check-prefix=BEFORE
// A comment stays.
// CHECK-NEXT: stale
"""
    path = written(tmp_path, head + TWICE.format("f") + "// -----\n" + TWICE.format("g"))
    assert main(["update-checks", str(path)]) == 0
    text = path.read_text()
    assert "stale" not in text and "// A comment stays." in text
    for chunk in text.split("// -----"):
        assert (
            "// CHECK-NEXT:     tt.return %a, %a" in chunk and "// BEFORE-NEXT:     tt.return %a, %b" in chunk
        )
    run_file(path)
    assert main(["update-checks", str(path)]) == 0 and path.read_text() == text


def test_checks_of_layouts_and_errors_hold(tmp_path):
    layout = (
        "#ttg.linear<{register = [], lane = [[1], [2], [4], [8], [16]], warp = [[32], [64]], block = []}>"
    )
    texts = [
        f"// RUN: amdgl-opt %s | filecheck %s\ntt.func @f(%x: tensor<128xf32, {layout}>) {{ tt.return }}\n",
        "// RUN: not amdgl-opt %s 2>&1 | filecheck %s\ntt.nonsense\n",
    ]
    for text, wanted in zip(texts, ["lane = {{\\[\\[}}1]", "// CHECK: {{.*}}: error"]):
        path = written(tmp_path, text)
        assert main(["update-checks", str(path)]) == 0 and wanted in path.read_text()
        run_file(path)


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("", "has no RUN line"),
        ("// RUN: amdgl-opt %s -p nonsense | filecheck %s\n", ":1:1: error: this RUN line fails"),
        (
            "// RUN: amdgl-opt %s | filecheck %s\n// RUN: amdgl-opt %s -p cse | filecheck %s\n",
            "its own --check",
        ),
    ],
)
def test_a_file_that_cannot_be_updated_is_left_alone(head, message, tmp_path, capsys):
    path = written(tmp_path, text := head + "// CHECK: old\n" + TWICE.format("f"))
    assert main(["update-checks", str(path)]) == 1
    assert message in capsys.readouterr().err and path.read_text() == text
