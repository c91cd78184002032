"""Passes edit the IR only in patterns, and tell the rewriter. Their filecheck tests supply the IR."""

from dataclasses import dataclass

import pytest
from cases import ROOT
from runlines import amdgl_opt, run_file
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from amdgl.dialects import arith, parse, tt
from amdgl.transforms import PASSES, all_passes
from amdgl.transforms.base import FirstMatch, rewrite_each

KERNEL = """tt.func public @k(%p: !tt.ptr<i32>, %x: i32) {
  %y = arith.addi %x, %x : i32
  tt.store %p, %y : !tt.ptr<i32>
  tt.return
}"""
CALL_BY_WORKERS = """module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250"} {
tt.func private @f() attributes {noinline = true} { tt.return }
tt.func public @k() {
  ttg.warp_specialize() default { ttg.warp_yield }
  partition0() num_warps(4) { tt.call @f() : () -> ()  ttg.warp_return } : () -> ()
  tt.return
}}"""
MANY_WAITS = "tt.func @k() {\n" + "ttg.async_wait {num = 0 : i32}\n" * 40 + "tt.return }"


def snapshot(module):
    """Everything but a module's own attributes, where passes record their totals."""
    return {
        op: (
            op.parent,
            op.prev_op,
            tuple(op.operands),
            op.result_types,
            [block.arg_types for region in op.regions for block in region.blocks],
            {**op.properties, **op.attributes},
        )
        for op in module.walk()
        if not isinstance(op, ModuleOp)
    }


class Audit:
    def __init__(self, monkeypatch):
        self.faults, self.active, self.told = set(), set(), set()
        self.step = None
        for cls in all_passes().values():
            self.wrap(monkeypatch, cls, "apply", self.apply)
        self.wrap(monkeypatch, FirstMatch, "match_and_rewrite", self.match)
        for event in ("insertion", "removal"):
            self.wrap(monkeypatch, PatternRewriter, f"handle_operation_{event}", self.hear)

    @staticmethod
    def wrap(monkeypatch, cls, name, wrapper):
        original = getattr(cls, name)
        monkeypatch.setattr(cls, name, lambda *arguments: wrapper(original, *arguments))

    def require(self, condition, fault):
        if not condition:
            self.faults.add(f"{self.step.name} {fault}")

    def apply(self, original, step, context, module):
        self.step, self.module, self.state = step, module, snapshot(module)
        original(step, context, module)
        self.require(snapshot(module) == self.state, "edits outside a pattern")

    def hear(self, original, rewriter, op):
        self.told.update(op.walk())
        original(rewriter, op)

    def match(self, original, driver, op, rewriter):
        before, self.told = snapshot(self.module), set()
        self.require(before == self.state, "edits outside a pattern")
        original(driver, op, rewriter)
        self.state = snapshot(self.module)
        if self.state != before:
            self.active.add(self.step.name)
            is_told = rewriter.has_done_action and self.state.keys() ^ before.keys() <= self.told
            self.require(is_told, "edits behind the rewriter's back")
            is_whole = isinstance(op, ModuleOp | tt.FuncOp)
            self.require(
                not is_whole or self.state.keys() <= before.keys(), "builds ops in a pattern on a function"
            )


def test_every_pass_edits_through_patterns(monkeypatch):
    audit = Audit(monkeypatch)
    for path in sorted((ROOT / "filecheck_tests/transforms").glob("*.mlir")):
        run_file(path)
    amdgl_opt(KERNEL, "-p", "amdgl-promise-noalias{noalias=true}")
    amdgl_opt(CALL_BY_WORKERS, "-p", "amdgl-inline-for-warp-groups")
    amdgl_opt(MANY_WAITS, "-p", "amdgl-split-scheduling-regions")
    assert audit.faults == set()
    assert audit.active == PASSES.keys()


def add_constant(module, insert):
    insert(arith.ConstantOp(0, i32), InsertPoint.at_start(module.ops.first.body.block))


@dataclass
class AddConstant(RewritePattern):
    module: ModuleOp
    is_told: bool

    def match_and_rewrite(self, op, rewriter):
        add_constant(self.module, rewriter.insert if self.is_told else Rewriter.insert_op)


@pytest.mark.parametrize(
    ("run", "fault"),
    [
        (lambda module: add_constant(module, Rewriter.insert_op), "outside a pattern"),
        (lambda module: rewrite_each(list(module.walk())[-1:], AddConstant(module, False)), "behind"),
        (lambda module: rewrite_each([module.ops.first], AddConstant(module, True)), "on a function"),
    ],
)
def test_the_audit_finds_an_edit_by_hand(run, fault, monkeypatch):
    audit, step = Audit(monkeypatch), all_passes()["cse"]()
    monkeypatch.setattr(type(step), "run", staticmethod(run))
    step.apply(None, parse(KERNEL))
    (found,) = audit.faults
    assert fault in found
