"""An op's folds and patterns are xDSL's traits, so each canonicalizer serves the other's ops."""

import pytest
from runlines import amdgl_opt
from xdsl import irdl
from xdsl.dialects import arith as stock_arith
from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.interfaces import HasCanonicalizationPatternsInterface, HasFolderInterface
from xdsl.ir import Dialect
from xdsl.pattern_rewriter import RewritePattern, op_type_rewrite_pattern
from xdsl.traits import Commutative, ConstantLike, Pure

from amdgl.dialects import arith, parse, tt, verify
from amdgl.dialects.fields import Operand, Result
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.queries import constant_of
from amdgl.dialects.rewriting import canonicalization
from amdgl.plugins import context_with
from amdgl.transforms.canonicalize import canonicalize


@irdl.irdl_op_definition
class SevenOp(irdl.IRDLOperation, HasFolderInterface):
    name = "mine.seven"
    result = irdl.result_def(i32)
    traits = irdl.traits_def(Pure(), ConstantLike())

    def fold(self):
        return [IntegerAttr(7, i32)]


class MultiplyBySelf(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        with pytest.deprecated_call():  # Many patterns still find their op in this way.
            rewriter.replace_matched_op(stock_arith.MuliOp(op.input, op.input))


@irdl.irdl_op_definition
class SquareOp(irdl.IRDLOperation, HasCanonicalizationPatternsInterface):
    name = "mine.square"
    input = irdl.operand_def(i32)
    result = irdl.result_def(i32)
    traits = irdl.traits_def(Pure())

    @classmethod
    def get_canonicalization_patterns(cls):
        return (MultiplyBySelf(),)


class DistanceOp(ElementwiseOp, HasFolderInterface):
    name = "mine.distance"
    traits = irdl.traits_def(Commutative())
    lhs = Operand()
    rhs = Operand()
    result = Result()

    def fold(self):
        left, right = map(constant_of, self.operands)
        return None if None in (left, right) else [IntegerAttr(abs(left - right), i32)]


@canonicalization
class DistanceFromSelf(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: DistanceOp, rewriter):
        if op.lhs is op.rhs:
            rewriter.replace(op, arith.ConstantOp(0, i32))


def stored(body):
    """What `%y` is after amdgl's canonicalizer."""
    text = f"""tt.func @k(%p: !tt.ptr<i32>, %x: i32) {{
      %three = arith.constant 3 : i32
      %seven = "mine.seven"() : () -> i32
      {body}
      tt.store %p, %y : !tt.ptr<i32>
      tt.return
    }}"""
    module = parse(text, context=context_with([Dialect("mine", [SevenOp, SquareOp, DistanceOp])]))
    canonicalize(module)
    verify(module)
    return next(op.value for op in module.walk() if isinstance(op, tt.StoreOp))


@pytest.mark.parametrize(
    ("body", "number"),
    [
        ("%y = arith.addi %seven, %three : i32", 10),
        ('%y = "mine.distance"(%three, %seven) : (i32, i32) -> i32', 4),
        ('%y = "mine.distance"(%x, %x) : (i32, i32) -> i32', 0),
        ('%z = arith.addi %seven, %three : i32  %y = "mine.square"(%z) : (i32) -> i32', 100),
    ],
)
def test_a_users_op_folds_by_what_it_declares(body, number):
    value = stored(body)
    assert (type(value.owner), constant_of(value)) == (arith.ConstantOp, number)


def test_a_users_commutative_op_gets_its_constant_on_the_right():
    op = stored('%y = "mine.distance"(%seven, %x) : (i32, i32) -> i32').owner
    assert list(map(constant_of, op.operands)) == [None, 7]


def test_xdsls_canonicalizer_applies_our_folds_and_patterns():
    text = """tt.func @k(%p: tensor<4x8x!tt.ptr<i32>>, %x: tensor<4x8xi32>) {
      %zero = arith.constant 0 : i32
      %true = arith.constant true
      %zeros = tt.splat %zero : i32 -> tensor<4x8xi32>
      %mask = tt.splat %true : i1 -> tensor<4x8xi1>
      %at = tt.addptr %p, %zeros : tensor<4x8x!tt.ptr<i32>>, tensor<4x8xi32>
      %there = tt.trans %x {order = array<i32: 1, 0>} : tensor<4x8xi32> -> tensor<8x4xi32>
      %back = tt.trans %there {order = array<i32: 1, 0>} : tensor<8x4xi32> -> tensor<4x8xi32>
      tt.store %at, %back, %mask : tensor<4x8x!tt.ptr<i32>>
      tt.store %at, %zeros : tensor<4x8x!tt.ptr<i32>>
      tt.return
    }"""
    (function,) = parse(amdgl_opt(text, "-p", "xdsl-canonicalize")).ops
    zeros, first, second, _ = function.body.ops
    assert (type(zeros), constant_of(zeros.result)) == (arith.ConstantOp, 0)
    assert tuple(first.operands) == function.args
    assert tuple(second.operands) == (function.args[0], zeros.result)
