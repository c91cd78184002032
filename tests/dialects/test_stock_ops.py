"""xDSL's passes and tools, and patterns written for its stock classes, work on amdgl's IR."""

import io
from dataclasses import dataclass

import numpy as np
import pytest
from runlines import amdgl_opt, run_command
from xdsl.context import Context
from xdsl.dialects import arith as stock_arith
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.printer import Printer

import amdgl
from amdgl.dialects import arith, parse, print_module
from amdgl.dialects.queries import constant_of
from amdgl.dialects.stock import adopt_stock_ops, to_stock_ops
from amdgl.plugins import full_context

LOOP = """tt.func @k(%p: !tt.ptr<f32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c4 = arith.constant 4 : i32
  %two = arith.constant dense<2.0> : tensor<64xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<64xf32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %base = tt.splat %p : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %at = tt.addptr %base, %range : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %x = tt.load %at : tensor<64x!tt.ptr<f32>>
  %is_finite = arith.cmpf ogt, %x, %lowest : tensor<64xf32>
  %x_0 = arith.select %is_finite, %x, %two : tensor<64xi1>, tensor<64xf32>
  %sum = scf.for %i = %c0 to %c4 step %c1 iter_args(%a = %x_0) -> (tensor<64xf32>) : i32 {
    %product = arith.mulf %x, %two : tensor<64xf32>
    %next = arith.addf %a, %product : tensor<64xf32>
    scf.yield %next : tensor<64xf32>
  }
  %unused = arith.subi %c4, %c1 : i32
  tt.store %at, %sum : tensor<64x!tt.ptr<f32>>
  tt.return
}
"""


def result_for_three(source, *steps):
    """The loop gives x + 4 * (x * 2)."""
    values = np.full(64, 3, np.float32)
    pipeline = amdgl.Pipeline().prepend("optimize", *steps)
    amdgl.simulate(amdgl.compile(source, arch="gfx950", pipeline=pipeline), (1,), values)
    (value,) = set(values)
    return value


EFFECTS = {
    "licm": lambda text: text.index("arith.mulf") < text.index("scf.for"),
    "scf-for-loop-unroll": lambda text: text.count("arith.addf") == 4,
    "convert-scf-to-cf": lambda text: "cf.cond_br" in text,
    "xdsl-canonicalize": lambda text: "arith.subi" not in text,
}


@pytest.mark.parametrize("name", EFFECTS)
def test_xdsls_passes_do_their_job_by_name(name):
    assert EFFECTS[name](amdgl_opt(LOOP, "-p", name))
    pipeline = amdgl.Pipeline().prepend("optimize", name)
    assert EFFECTS[name](amdgl.compile_to(name, LOOP, arch="gfx950", pipeline=pipeline))
    assert result_for_three(LOOP, name) == 27


PDL = """pdl.pattern : benefit(1) {
  %type = pdl.type
  %x = pdl.operand
  %y = pdl.operand
  %product = pdl.operation "arith.mulf"(%x, %y : !pdl.value, !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %product {
    %quotient = pdl.operation "tt.precise_divf"(%x, %y : !pdl.value, !pdl.value) -> (%type : !pdl.type)
    pdl.replace %product with %quotient
  }
}
"""


def test_pdl_patterns_apply(tmp_path):
    (tmp_path / "divide.mlir").write_text(PDL)
    divided = amdgl_opt(LOOP, "-p", f'apply-pdl{{pdl_file="{tmp_path}/divide.mlir"}}')
    assert result_for_three(divided) == 9
    assert "tt.precise_divf %x, %two" in amdgl_opt(LOOP + PDL, "-p", "apply-pdl")


class StockPattern(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stock_arith.MulfOp, rewriter):
        if constant_of(op.rhs) == 2:
            rewriter.replace(op, stock_arith.AddfOp(op.lhs, op.rhs))


class OwnPattern(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.MulFOp, rewriter):
        rewriter.replace(op, arith.AddFOp(op.lhs, op.rhs))


@dataclass(frozen=True)
class Applies(ModulePass):
    name = "applies"
    pattern: RewritePattern

    def apply(self, ctx, op):
        assert ctx.get_optional_op("tt.load") and ctx.get_optional_op("memref.load")
        PatternRewriteWalker(self.pattern).rewrite_module(op)


@dataclass(frozen=True)
class NamesStockPattern(amdgl.PatternPass):
    name = "names-stock-pattern"

    def patterns(self, module):
        return [StockPattern()]


@pytest.mark.parametrize("step", [Applies(StockPattern()), Applies(OwnPattern()), NamesStockPattern()])
def test_a_pattern_gets_the_classes_that_it_was_written_for(step):
    assert result_for_three(LOOP, step) == 23


def test_a_pass_can_say_which_classes_it_wants():
    class Insists(Applies):
        stock_ops = True

    assert result_for_three(LOOP, Insists(OwnPattern())) == 27


def test_conversion_there_and_back_changes_nothing():
    module = parse(LOOP.replace("%x_0", "%y").replace("scf.for", "scf.for unsigned"))
    before = print_module(module)
    to_stock_ops(module)
    module.verify()
    assert any(isinstance(op, stock_arith.SelectOp) for op in module.walk())
    adopt_stock_ops(module)
    assert print_module(module) == before


def test_the_generic_form_survives_xdsls_printer_and_parser():
    context = full_context(Context())
    to_stock_ops(module := parse(LOOP))
    Printer(generic := io.StringIO(), print_generic_format=True).print_op(module)
    reread = Parser(context, generic.getvalue()).parse_module()
    reread.verify()
    Printer(custom := io.StringIO()).print_op(reread)
    assert "dense<0xFF800000>" in custom.getvalue()
    assert result_for_three(generic.getvalue()) == result_for_three(custom.getvalue()) == 27


@pytest.mark.parametrize(
    "flags",
    ["--shrink", "--syntax-highlight", "-f mlir", "--print-op-generic -t asm", "--verify-diagnostics=x"],
)
def test_amdgl_opt_refuses_what_it_would_ignore(flags):
    assert run_command(["amdgl-opt", *flags.split()], LOOP).status == 2
