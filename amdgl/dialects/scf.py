"""MLIR's `scf` dialect: structured loops and branches. Every block ends in an explicit terminator."""

from typing import Any

from xdsl.ir import BlockArgument

from amdgl.dialects import kinds
from amdgl.dialects.fields import Body, Flag, Operand, Operands, Results
from amdgl.dialects.op import EFFECTS_OF_BODY, TERMINATOR, Op, dialect


class YieldOp(Op):
    """Hands values to the next iteration, or to the results of the op around it."""

    name = "scf.yield"
    traits = TERMINATOR
    parents = ("scf.for", "scf.if", "scf.while", "scf.execute_region")
    syntax = "attrs {$values : type(values)}"
    values = Operands()


class ForOp(Op):
    """Counts from the lower bound up to the upper. The block takes the counter, then the carried values."""

    name = "scf.for"
    traits = EFFECTS_OF_BODY
    lower_bound = Operand(kinds.INTEGER)
    upper_bound = Operand(like=lambda op: op.lower_bound.type)
    step = Operand(like=lambda op: op.lower_bound.type)
    init_args = Operands()
    body = Body()
    result = Results(like=lambda op: [value.type for value in op.init_args])
    unsigned_cmp = Flag("unsignedCmp")

    @property
    def induction_var(self) -> BlockArgument[Any]:
        return self.body.block.args[0]

    @property
    def iter_args(self) -> tuple[BlockArgument[Any], ...]:
        """The carried values, as the body sees them."""
        return self.body.block.args[1:]

    @property
    def yield_op(self) -> YieldOp:
        last: Any = self.body.block.last_op
        return last


class IfOp(Op):
    """Runs one of two regions. Without results, the second may have no block."""

    name = "scf.if"
    traits = EFFECTS_OF_BODY
    condition = Operand(kinds.I1)
    result = Results()
    then_region = Body()
    else_region = Body()


class WhileOp(Op):
    """Runs `before`, then, while its `scf.condition` holds, `after` and `before` again."""

    name = "scf.while"
    traits = EFFECTS_OF_BODY
    inits = Operands()
    result = Results()
    before = Body()
    after = Body()


LOOPS = (ForOp, WhileOp)
STRUCTURED = (*LOOPS, IfOp)
"""The ops that carry values through their regions."""


class ConditionOp(Op):
    """Hands values to the loop's second region if the condition holds, and to its results if not."""

    name = "scf.condition"
    traits = TERMINATOR
    parents = ("scf.while",)
    syntax = "( $condition ) attrs {$args : type(args)}"
    condition = Operand(kinds.I1)
    args = Operands()


class ExecuteRegionOp(Op):
    """Runs its region once. A stage of a warp pipeline is one of these."""

    name = "scf.execute_region"
    traits = EFFECTS_OF_BODY
    result = Results()
    region = Body()
    no_inline = Flag()


DIALECT = dialect("scf", globals())
