"""What a user's own code can do with the pipeline, with IR built in Python, and as a plugin."""

import os
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pytest
from cases import CASES, ROOT, import_file
from runlines import amdgl_opt
from xdsl.context import Context
from xdsl.dialects import arith, builtin, cf, func, math, scf
from xdsl.parser import Parser
from xdsl.rewriter import Rewriter

import amdgl
from amdgl.dialects import tt
from amdgl.lowering import context
from amdgl.tools.cli import main

EXAMPLES = ROOT / "examples"
ROUNDTRIP = EXAMPLES / "roundtrip.ttgir"
TTIR = CASES["tl_vector_add"].ttir
THIRDS = (EXAMPLES / "thirds.ttir").read_text()


@pytest.mark.parametrize("name", ["custom_pass", "research_compiler"])
def test_an_example_is_short_and_runs(name, capsys):
    assert len((EXAMPLES / f"{name}.py").read_text().splitlines()) < 100
    import_file(EXAMPLES / f"{name}.py").main()
    assert len(capsys.readouterr().out.splitlines()) > 1


def test_the_examples_pass_runs_from_both_commands(capsys):
    source, plugin = EXAMPLES / "thirds.ttir", ["--plugin", str(EXAMPLES / "custom_pass.py")]
    assert "arith.divf" not in amdgl_opt(THIRDS, *plugin, "-p", "multiply-by-reciprocal")
    for options, divides in ([], True), (plugin, False):
        assert main(["compile", str(source), "--arch", "gfx942", "--emit", "llvm", *options]) == 0
        assert ("fdiv" in capsys.readouterr().out) == divides


def test_edits_give_a_changed_copy():
    default = amdgl.Pipeline()
    at = default.names.index("insert-barriers")
    assert default.insert_before("insert-barriers", "cse").names[at : at + 2] == ["cse", "insert-barriers"]
    assert default.insert_after("insert-barriers", "cse").names[at : at + 2] == ["insert-barriers", "cse"]
    assert default.replace("insert-barriers", "cse").names[at : at + 2] == ["cse", default.names[at + 1]]
    assert "cse" not in default.without("cse").names
    assert default == amdgl.Pipeline()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: amdgl.Pipeline().without("nothing"), "no pass 'nothing'; it has .*insert-barriers"),
        (lambda: amdgl.Pipeline().prepend("late", "cse"), "the stages are optimize, prepare"),
        (lambda: amdgl.Pipeline().insert_after("cse", amdgl.Pass), "an instance of its class"),
        (lambda: amdgl.compile_to("tritongpu-coalesce", ROUNDTRIP), "runs only on TTIR"),
    ],
)
def test_a_wrong_edit_is_refused(attempt, message):
    with pytest.raises(amdgl.CompileError, match=message):
        attempt()


def test_stopping_after_a_pass():
    for name, is_wide in ("convert-triton-to-tritongpu", False), ("tritongpu-coalesce", True):
        text = amdgl.compile_to(name, THIRDS, arch="gfx1250")
        assert "sizePerThread = [1]" in text and ("sizePerThread = [4]" in text) == is_wide
    allocated = amdgl.compile_to("allocate-shared-memory", ROUNDTRIP)
    assert "allocation.offset" in allocated and "num_inst" not in allocated
    assert "num_inst" in amdgl.compile_to("tritonamdgpu-update-async-wait-count", ROUNDTRIP)


@pytest.mark.parametrize(("emit", "stage"), [("ttgir", "ttgir"), ("llvm", "llir")])
def test_an_early_stage_does_not_start_llvm(emit, stage, capsys):
    wanted = amdgl.compile(TTIR, arch="gfx1250").asm[stage]
    with patch("amdgl.codegen.client._server.connection", side_effect=AssertionError):
        assert main(["compile", str(TTIR), "--arch", "gfx1250", "--emit", emit]) == 0
    assert capsys.readouterr().out == wanted


def test_the_command_times_dumps_and_skips_passes(tmp_path, capsys):
    flags = ["--time-passes", "--print-between-passes", "--skip-pass", "insert-barriers"]
    assert main(["compile", str(ROUNDTRIP), "-o", str(tmp_path / "k.hsaco"), *flags]) == 0
    lines, passes = capsys.readouterr().err.splitlines(), amdgl.Pipeline().without("insert-barriers").prepare
    assert [line.split()[-1] for line in lines if " ms  " in line] == [*passes, "lowering", "code-generation"]
    assert [line.split()[-1] for line in lines if "IR Dump" in line] == list(passes)


@dataclass(frozen=True)
class ReplaceDivision(amdgl.Pass):
    name = "replace-division"
    make: object

    def run(self, module):
        (division,) = (op for op in module.walk() if op.name == "arith.divf")
        new = self.make(*division.operands)
        new.location = division.location
        Rewriter.replace_op(division, new)


def thirds(make=None):
    pipeline = amdgl.Pipeline().prepend("prepare", *[ReplaceDivision(make)] * bool(make))
    kernel, data = amdgl.compile(THIRDS, arch="gfx942", pipeline=pipeline), np.ones(1024, np.float32)
    amdgl.simulate(kernel, (1,), data)
    return set(data.tolist())


def test_a_users_pass_may_make_stock_ops():
    assert thirds(arith.SubfOp) == {-2}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (arith.AddiOp, "<input>:8:.*after the pass 'replace-division': arith.addi: 'lhs' must be an integer"),
        (lambda left, right: 1 / 0, r"the pass 'replace-division' failed \(ZeroDivisionError"),
    ],
)
def test_a_fault_of_a_users_pass_is_laid_at_its_door(make, message):
    with pytest.raises(amdgl.CompileError, match=message):
        thirds(make)


def test_fusion_can_be_turned_off():
    text = THIRDS.replace(
        "%thirds = arith.divf %values, %three",
        "%product = arith.mulf %values, %values : tensor<1024xf32>\n%thirds = arith.subf %product, %three",
    )
    start = np.linspace(1.7, 1.8, 1024, dtype=np.float32)
    for fuses, wanted in (True, np.float32(np.float64(start) ** 2 - 3)), (False, start * start - 3):
        data = start.copy()
        amdgl.simulate(amdgl.compile(text, arch="gfx942", enable_fp_fusion=fuses), (1,), data)
        assert (data == wanted).all()


STOCK = """
func.func private @root(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %negative = arith.cmpf olt, %x, %zero : f32
  cf.cond_br %negative, ^done(%zero : f32), ^done(%x : f32)
^done(%clamped: f32):
  %root = math.sqrt %clamped : f32
  func.return %root : f32
}
func.func @kernel(%out: !tt.ptr<f32>, %n: i32) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %none = arith.constant 0 : i32
  %count = arith.index_cast %n : i32 to index
  %sum = scf.for %i = %zero to %count step %one iter_args(%partial = %none) -> (i32) {
    %term = arith.index_cast %i : index to i32
    %next = arith.addi %partial, %term overflow<nsw> : i32
    scf.yield %next : i32
  }
  %float = arith.sitofp %sum : i32 to f32
  %root = func.call @root(%float) : (f32) -> f32
  %halves = arith.constant dense<0.5> : tensor<64xf32>
  %roots = tt.splat %root : f32 -> tensor<64xf32>
  %values = arith.mulf %roots, %halves fastmath<fast> : tensor<64xf32>
  %offsets = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %base = tt.splat %out : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %pointers = tt.addptr %base, %offsets : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %positive = arith.cmpi sgt, %n, %none : i32
  scf.if %positive {
    tt.store %pointers, %values : tensor<64x!tt.ptr<f32>>
  }
  func.return
}
"""


def test_a_module_of_stock_ops_compiles_and_is_left_unchanged():
    stock = Context()
    for dialect in (builtin.Builtin, arith.Arith, cf.Cf, func.Func, math.Math, scf.Scf, tt.DIALECT):
        stock.load_dialect(dialect)
    module, out = Parser(stock, STOCK).parse_module(), np.zeros(64, np.float32)
    before = list(module.walk())
    amdgl.simulate(amdgl.compile(module, arch="gfx1250"), (1,), out, 9)
    assert (out == 3).all()
    assert list(module.walk()) == before


def test_a_users_lowering_replaces_ours():
    with patch.dict(context._LOWERINGS):

        @amdgl.lowers(amdgl.dialects.arith.DivFOp)
        def lower_to_divisor(ctx, op):
            ctx[op.result] = ctx[op.rhs]

        assert thirds() == {3}


PLUGIN = """
from dataclasses import dataclass
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.rewriter import Rewriter
from xdsl.universe import Universe
import amdgl

@irdl_op_definition
class SumOp(IRDLOperation):
    name = "toy.sum"
    left, right, result = operand_def(), operand_def(), result_def()

@amdgl.lowers(SumOp)
def lower_sum(ctx, op):
    ctx[op.result] = map(ctx.build.fadd, ctx[op.left], ctx[op.right])

@dataclass(frozen=True)
class DivisionsToSums(amdgl.Pass):
    name = "toy-sums"

    def run(self, module):
        for op in [op for op in module.walk() if op.name == "arith.divf"]:
            Rewriter.replace_op(op, SumOp(operands=op.operands, result_types=op.result_types))

TOY = Dialect("toy", [SumOp])
UNIVERSE = Universe(all_dialects={"toy": lambda: TOY}, all_passes={"toy-sums": lambda: DivisionsToSums})
"""
USER = """
import sys, numpy, amdgl
from amdgl.tools.opt import main
with_pass = amdgl.Pipeline().prepend("optimize", "toy-sums")
for source, pipeline in ("sums.ttir", None), ("k.ttir", with_pass):
    data = numpy.ones(1024, numpy.float32)
    amdgl.simulate(amdgl.compile(source, arch="gfx950", pipeline=pipeline), (1,), data)
    assert (data == 4).all()
sys.exit(main(["k.ttir", "-p", "toy-sums"]))
"""
TENSOR = "tensor<1024xf32>"
SUMS = THIRDS.replace(
    "arith.divf %values, %three : ", f'"toy.sum"(%values, %three) : ({TENSOR}, {TENSOR}) -> '
)


def run_with_package(folder, name, entry, *arguments):
    """Run Python in a folder that holds the record of an installed package with one universe."""
    (record := folder / f"{name}-1.dist-info").mkdir(exist_ok=True)
    (record / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[xdsl.universe]\n{name} = {entry}\n")
    (folder / "k.ttir").write_text(THIRDS)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_an_installed_package_adds_a_dialect_a_pass_and_a_lowering(tmp_path):
    (tmp_path / "toy_plugin.py").write_text(PLUGIN)
    (tmp_path / "sums.ttir").write_text(SUMS)
    assert '"toy.sum"' in run_with_package(tmp_path, "toy", "toy_plugin:UNIVERSE", "-c", USER)


def test_a_dialect_is_given_by_option_or_in_the_pipeline(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "toy_by_option.py").write_text(PLUGIN)
    assert '"toy.sum"' in amdgl_opt(SUMS, "--plugin", "toy_by_option")
    with pytest.raises(amdgl.CompileError, match=r"does not know the op 'toy\.sum'"):
        amdgl.compile(SUMS, arch="gfx950")
    pipeline = amdgl.Pipeline().with_dialects(sys.modules["toy_by_option"].TOY)
    assert "fadd" in amdgl.compile_to("llir", SUMS, arch="gfx950", pipeline=pipeline)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("broken.py", "1 / 0", "ZeroDivisionError"),
        ("json.py", "", "rename"),
        ("absent.py", None, "No such file"),
    ],
)
def test_a_plugin_that_does_not_load_is_one_error(name, text, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    if text is not None:
        (tmp_path / name).write_text(text)
    assert main(["compile", str(ROUNDTRIP), "--emit", "ttgir", "--plugin", str(tmp_path / name)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_xdsl_opt_gains_our_dialects_and_passes_and_keeps_its_own(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ((name, entry),) = project["entry-points"]["xdsl.universe"].items()

    def xdsl_opt(file, text, passes):
        (tmp_path / file).write_text(text)
        return run_with_package(tmp_path, name, entry, "-m", "xdsl.tools.xdsl_opt", file, "-p", passes)

    assert "tt.store" in xdsl_opt("k.mlir", STOCK, "cse,canonicalize")
    laid_out = xdsl_opt(
        "dump.ttir",
        TTIR.read_text(),
        'amdgl-cse,convert-triton-to-tritongpu{target="gfx942"},tritongpu-coalesce',
    )
    assert "#ttg.blocked" in laid_out
    amdgl.compile(laid_out)
