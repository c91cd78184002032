"""Ops are IRDL operations: xDSL builds, verifies and questions them, and a type checker checks their use."""

import re
import subprocess
import sys
from importlib.util import find_spec

import pytest
from cases import ROOT
from xdsl.dialects.builtin import IntegerAttr, f32, i1, i32
from xdsl.ir import Block, Dialect
from xdsl.irdl import IRDLOperation, traits_def
from xdsl.traits import (
    CallableOpInterface,
    Commutative,
    ConstantLike,
    RegionBranchPoint,
    SymbolTable,
    is_side_effect_free,
)
from xdsl.utils.exceptions import VerifyException

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, arith, parse, scf, tt, ttg
from amdgl.dialects.fields import Operand, Result
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.registry import OPS
from amdgl.dialects.traits import WRITES
from amdgl.dialects.types import BarrierTokenType, MemDescType, PointerType
from amdgl.plugins import context_with

POINTER, BIT, NUMBER = Block(arg_types=[PointerType(f32), i1, f32]).args


def test_every_op_has_an_irdl_definition():
    for name, cls in OPS.items():
        assert issubclass(cls, IRDLOperation) and cls.get_irdl_definition().name == name


def test_dialects_list_their_types_and_attributes():
    assert PointerType in tt.DIALECT.attributes and BarrierTokenType in amdg.DIALECT.attributes
    assert {MemDescType.name, "ttg.blocked"} <= {each.name for each in ttg.DIALECT.attributes}


def test_xdsls_builder_and_verifier_work():
    load = tt.LoadOp.build(operands=[POINTER, None, None], result_types=[f32])
    load.verify()
    load.mask = BIT
    assert load.is_structurally_equivalent(tt.LoadOp(POINTER, BIT))
    with pytest.raises(VerifyException, match="must be a pointer"):
        tt.LoadOp.build(operands=[NUMBER, None, None], result_types=[f32]).verify()


def test_a_constructor_names_a_missing_operand():
    with pytest.raises(TypeError, match=r"tt\.store needs 'value'"):
        tt.StoreOp(POINTER)


def test_traits_add_up_but_effects_replace():
    class Swap(ElementwiseOp):
        name = "test.swap"
        traits = traits_def(Commutative())

    class LoggedSwap(Swap):
        name = "test.logged_swap"
        traits = WRITES

    assert is_side_effect_free(Swap())
    assert LoggedSwap.has_trait(Commutative) and not LoggedSwap().is_pure


def test_an_ops_own_verifier_runs_at_its_line():
    class HalveOp(ElementwiseOp):
        name = "test.halve"
        syntax = "$src attrs : type(src)"
        src = Operand()
        result = Result(like=lambda op: op.src.type)

        def verify_(self):
            super().verify_()
            if self.src.type != f32:
                raise VerifyException("it takes an f32")

    text = "tt.func @k(%x: TYPE) {\n  %y = test.halve %x : TYPE\n  tt.return\n}"
    context = context_with([Dialect("test", [HalveOp])])
    parse(text.replace("TYPE", "f32"), "k.mlir", context)
    with pytest.raises(CompileError, match=r"k\.mlir:2:.*test\.halve: it takes an f32"):
        parse(text.replace("TYPE", "i32"), "k.mlir", context)


def test_ops_answer_through_xdsls_interfaces():
    module = parse("""tt.func @k(%n: i32) {
      %one = arith.constant 1 : i32
      %sum = scf.for %i = %one to %n step %one iter_args(%x = %n) -> (i32) : i32 { scf.yield %x : i32 }
      tt.return
    }""")
    function = SymbolTable.lookup_symbol(module, "k")
    assert function.get_trait(CallableOpInterface).get_argument_types(function) == (i32,)
    loop = next(op for op in module.walk() if isinstance(op, scf.ForOp))
    assert ConstantLike.get_constant_value(loop.step) == IntegerAttr(1, i32)
    again, out = loop.successor_regions(RegionBranchPoint(loop.yield_op))
    assert (loop.successor_inputs(again), loop.successor_inputs(out)) == (loop.iter_args, loop.results)
    assert arith.MulFOp.has_trait(Commutative) and not arith.SubFOp.has_trait(Commutative)


CHECKED = """from xdsl.ir import SSAValue
from amdgl.dialects import arith, tt
from amdgl.dialects.types import encoding_of
from amdgl.layouts.encodings import BlockedEncoding

def use(x: SSAValue) -> None:
    tt.AtomicRMWOp("add", x, arith.AddIOp(x, x), sem="relaxed", scope="gpu", attributes={"a": 1})
    tt.AddPtrOp(x)  # call-arg
    tt.AtomicRMWOp("add", x, x, scope="gpu")  # call-arg
    tt.LoadOp(x, maks=x)  # call-arg
    tt.LoadOp(x, is_volatile="yes")  # arg-type
    tt.LoadOp(x).mask.type  # union-attr
    BlockedEncoding((1,), (32,), (4,), ordre=(0,))  # call-arg
    if encoding := encoding_of(x.type):
        encoding.rank
        encoding.size_per_thred  # union-attr
"""


@pytest.mark.skipif(not find_spec("mypy"), reason="needs mypy")
def test_a_type_checker_catches_misuse(tmp_path):
    (tmp_path / "misuse.py").write_text(CHECKED)
    command = [sys.executable, "-m", "mypy", tmp_path / "misuse.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    found = set(re.findall(r"misuse\.py:(\d+): error: .*\[([\w-]+)\]$", report, re.MULTILINE))
    lines = enumerate(CHECKED.splitlines(), 1)
    assert found == {(str(number), line.partition("# ")[2]) for number, line in lines if "#" in line}, report
