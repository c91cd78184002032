"""The `amdgl-opt` command, the conformance scorer, and what passes share."""

import conformance
import pytest
from cases import SHARED, needs_shared
from runlines import amdgl_opt, run_command, run_file
from xdsl.pattern_rewriter import RewritePattern

from amdgl.diagnostics import CompileError
from amdgl.dialects import arith, parse
from amdgl.dialects.queries import error, location_of
from amdgl.transforms.base import rewrite

GOOD = """tt.func @good(%p: !tt.ptr<i32>, %n: i32) {
  %a = arith.addi %n, %n : i32
  %b = arith.addi %n, %n : i32
  %c = arith.muli %a, %b : i32
  tt.store %p, %c : !tt.ptr<i32>
  tt.return
}
"""
BAD = """tt.func @bad(%x: f32) {
  // COMMENT
  %a = arith.addi %x, %x : f32
  tt.return
}
"""


@pytest.mark.parametrize("flags", [["-p", "cse"], ["--cse"], ["-cse"], ["-split-input-file", "-cse", "-"]])
def test_passes_are_named_in_either_style(flags):
    assert amdgl_opt(GOOD, *flags).count("arith.addi") == 1


@pytest.mark.parametrize(
    "flags", [["--arch", "GFX950"], ["--cse=gfx-arch=gfx950"], ["-p", "cse{arch-generation-name=gfx950}"]]
)
def test_a_target_option_overrides_the_modules(flags):
    module = f'module attributes {{ttg.target = "hip:gfx942"}} {{ {GOOD} }}'
    assert 'ttg.target = "hip:gfx950"' in amdgl_opt(module, *flags)


def test_tritons_lowering_flag_gives_llvm_ir():
    flags = ["--allocate-shared-memory", "--convert-triton-amdgpu-to-llvm=gfx-arch=gfx1250", "--cse"]
    assert amdgl_opt(GOOD, *flags) == amdgl_opt(GOOD, "--arch", "gfx1250", "-t", "llvm")


@pytest.mark.parametrize(
    "flags", [["--no-such-pass"], ["--cse=bogus=1"], ["-p", "cse{"], ["-t", "ptx"], ["-t", "{"]]
)
def test_bad_usage_has_status_2(flags):
    assert run_command(["amdgl-opt", *flags], GOOD).status == 2


def test_an_error_in_one_chunk_is_located_in_the_file_and_writes_nothing(tmp_path):
    output = tmp_path / "out.mlir"
    outcome = run_command(["amdgl-opt", "--split-input-file", "-o", output], f"{GOOD}// -----\n{BAD}")
    assert (outcome.status, output.exists()) == (1, False)
    assert outcome.errors.startswith("<stdin>:11:8: error: arith.addi: 'lhs' must be an integer")


@pytest.mark.parametrize(
    ("comment", "status"),
    [
        ("expected-error @below {{must be an integer}}", 0),
        ("expected-error-re @+1 {{must be {{an?}} integer}}", 0),
        ("expected-error @+1 {{must be a float}}", 1),
        ("expected-error @above {{must be an integer}}", 1),
        ("nothing is expected", 1),
    ],
)
def test_verify_diagnostics_compares_line_and_text(comment, status):
    assert (
        run_command(["amdgl-opt", "--verify-diagnostics"], BAD.replace("COMMENT", comment)).status == status
    )


def test_an_expected_error_that_does_not_come_fails():
    assert run_command(["amdgl-opt", "--verify-diagnostics"], GOOD + "// expected-error {{x}}").status == 1


def test_a_failing_check_line_fails_its_file(tmp_path):
    (tmp_path / "t.mlir").write_text(f"// RUN: amdgl-opt %s | filecheck %s\n// CHECK: arith.subi\n{GOOD}")
    with pytest.raises(AssertionError, match="Couldn't match"):
        run_file(tmp_path / "t.mlir")


class MultiplyToAdd(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, arith.MulIOp):
            rewriter.replace(op, arith.AddIOp(op.lhs, op.rhs))


class Refuse(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        raise error(op, "no")


def test_a_rewrite_keeps_locations():
    module = parse(GOOD)
    assert rewrite(module, MultiplyToAdd())
    assert [location_of(op).line for op in module.walk() if isinstance(op, arith.AddIOp)] == [2, 3, 4]


def test_a_patterns_error_reaches_the_caller_as_it_is():
    with pytest.raises(CompileError) as refusal:
        rewrite(parse(GOOD), Refuse())
    assert (refusal.value.message, getattr(refusal.value, "__notes__", [])) == ("no", [])


def test_conformance_counts_failures(tmp_path, capsys):
    expecting = BAD.replace("COMMENT", "expected-error @below {{any wording}}")
    (tmp_path / "t.mlir").write_text("// -----\n".join([GOOD, expecting, BAD]))
    rows = ["file chunk expect arch", "t.mlir 0 lower gfx1250", "t.mlir 1 reject -", "t.mlir 2 reject -"]
    (tmp_path / "index.tsv").write_text("\n".join(rows).replace(" ", "\t"))
    assert conformance.main([str(tmp_path)]) == 1
    scores = [line.partition(" chunks")[0] for line in capsys.readouterr().out.splitlines()[-3:]]
    assert scores == ["parse: 1 of 1", "lower: 1 of 1", "reject: 1 of 2"]


@needs_shared
def test_tritons_test_files_are_read_or_refused_as_expected():
    assert conformance.main([str(SHARED / "upstream"), "--only", "parse", "--only", "reject"]) == 0


def test_only_expected_lets_other_errors_pass_but_not_missing_ones():
    command = ["amdgl-opt", "--verify-diagnostics=only-expected"]
    assert run_command(command, BAD).status == 0
    assert run_command(command, GOOD + "// expected-error {{x}}").status == 1
