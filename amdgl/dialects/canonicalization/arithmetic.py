"""Algebraic identities that span more than one op."""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.dialects import arith
from amdgl.dialects.folding import equals, integer_of, number_of
from amdgl.dialects.rewriting import canonicalization
from amdgl.dialects.types import bit_width

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}

Associative = arith.MulIOp | arith.AndIOp | arith.OrIOp | arith.XOrIOp
Extension = arith.ExtSIOp | arith.ExtUIOp


@canonicalization
class CancelOperand(RewritePattern):
    """`x - x`, and `(x + y) - y`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.SubIOp | arith.XOrIOp, rewriter: PatternRewriter, /) -> None:
        inner, inverse = op.lhs.owner, arith.AddIOp if isinstance(op, arith.SubIOp) else arith.XOrIOp
        if op.lhs is op.rhs:
            rewriter.replace(op, arith.ConstantOp(0, op.result.type))
        elif isinstance(inner, inverse) and op.rhs in inner.operands:
            rewriter.replace(op, [], [inner.lhs if inner.rhs is op.rhs else inner.rhs])


@canonicalization
class CancelSubtraction(RewritePattern):
    """`(x - y) + y`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.AddIOp, rewriter: PatternRewriter, /) -> None:
        for difference, added in (op.operands, op.operands[::-1]):
            if isinstance(inner := difference.owner, arith.SubIOp) and inner.rhs is added:
                rewriter.replace(op, [], [inner.lhs])
                return


@canonicalization
class MergeOffsets(RewritePattern):
    """`(x + 3) - 1` is `x + 2`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.AddIOp | arith.SubIOp, rewriter: PatternRewriter, /) -> None:
        if not isinstance(inner := op.lhs.owner, arith.AddIOp | arith.SubIOp):
            return
        if (first := integer_of(inner.rhs)) is not None and (second := integer_of(op.rhs)) is not None:
            total = op.algebra.compute(inner.algebra.compute(0, first), second)
            offset = rewriter.insert(arith.ConstantOp(total, op.result.type))
            rewriter.replace(op, arith.AddIOp(inner.lhs, offset))


@canonicalization
class MergeConstants(RewritePattern):
    """`(x * 3) * 2` is `x * (3 * 2)`, which then folds."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Associative, rewriter: PatternRewriter, /) -> None:
        inner, same = op.lhs.owner, type(op)
        if isinstance(inner, same) and None not in (number_of(op.rhs), number_of(inner.rhs)):
            rewriter.replace(op, same(inner.lhs, rewriter.insert(same(inner.rhs, op.rhs))))


@canonicalization
class NegateComparison(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.XOrIOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(test := op.lhs.owner, arith.CmpIOp) and number_of(op.rhs):
            predicate = test.sign + _NEGATED[test.relation]
            rewriter.replace(op, arith.CmpIOp(predicate, test.lhs, test.rhs, attributes=test.attributes))


@canonicalization
class SimplifyComparison(RewritePattern):
    """A constant goes to the right, and a widened bit that is compared with zero is that bit."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.CmpIOp, rewriter: PatternRewriter, /) -> None:
        if number_of(op.lhs) is not None and number_of(op.rhs) is None:
            rewriter.replace(op, arith.CmpIOp(op.sign + _MIRRORED[op.relation], op.rhs, op.lhs))
        elif (
            isinstance(widened := op.lhs.owner, Extension)
            and widened.input.type == op.result.type
            and op.relation == "ne"
            and equals(op.rhs, 0)
        ):
            rewriter.replace(op, [], [widened.input])


@canonicalization
class SwapNegatedSelect(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.SelectOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(negation := op.condition.owner, arith.XOrIOp) and number_of(negation.rhs):
            rewriter.replace(op, arith.SelectOp(negation.lhs, op.false_value, op.true_value))


@canonicalization
class MergeIntegerCasts(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Extension | arith.TruncIOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(inner := op.input.owner, type(op)):
            rewriter.replace(op, type(op)(inner.input, op.result.type))
        elif isinstance(op, arith.TruncIOp) and isinstance(inner, Extension):
            if inner.input.type == op.result.type:
                rewriter.replace(op, [], [inner.input])
                return
            cast = type(inner) if bit_width(inner.input.type) < bit_width(op.result.type) else arith.TruncIOp
            rewriter.replace(op, cast(inner.input, op.result.type))
