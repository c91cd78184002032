"""MLIR's `scf` dialect: structured loops and branches. Every block ends in an explicit terminator."""

from typing import Any, cast

from xdsl.ir import BlockArgument

from amdgl.dialects import kinds
from amdgl.dialects.fields import (
    Body,
    Operand,
    Operands,
    Results,
)
from amdgl.dialects.op import Op, dialect
from amdgl.dialects.properties import (
    Flag,
)
from amdgl.dialects.traits import (
    EFFECTS_OF_BODY,
    returns_to,
)


class YieldOp(Op):
    """Hands values to the next iteration, or to the results of the op around it."""

    name = "scf.yield"
    traits = returns_to(lambda: [ForOp, IfOp, WhileOp, ExecuteRegionOp])
    syntax = "attrs {$values : type(values)}"
    values: Operands = Operands()


class ForOp(Op):
    """Counts from the lower bound up to the upper. The block takes the counter, then the carried values."""

    name = "scf.for"
    traits = EFFECTS_OF_BODY
    lower_bound: Operand = Operand(kinds.INTEGER)
    upper_bound: Operand = Operand(like=lambda op: op.lower_bound.type)
    step: Operand = Operand(like=lambda op: op.lower_bound.type)
    init_args: Operands = Operands()
    body: Body = Body()
    result: Results = Results(like=lambda op: [value.type for value in op.init_args])
    unsigned_cmp: Flag = Flag("unsignedCmp")

    @property
    def induction_var(self) -> BlockArgument[Any]:
        return self.body.block.args[0]

    @property
    def iter_args(self) -> tuple[BlockArgument[Any], ...]:
        """The carried values, as the body sees them."""
        return self.body.block.args[1:]

    @property
    def yield_op(self) -> YieldOp:
        return cast(YieldOp, self.body.block.last_op)


class IfOp(Op):
    """Runs one of two regions. Without results, the second may have no block."""

    name = "scf.if"
    traits = EFFECTS_OF_BODY
    condition: Operand = Operand(kinds.I1)
    result: Results = Results()
    then_region: Body = Body()
    else_region: Body = Body()


class WhileOp(Op):
    """Runs `before`, then, while its `scf.condition` holds, `after` and `before` again."""

    name = "scf.while"
    traits = EFFECTS_OF_BODY
    inits: Operands = Operands()
    result: Results = Results()
    before: Body = Body()
    after: Body = Body()


LOOPS = (ForOp, WhileOp)
STRUCTURED = (*LOOPS, IfOp)
"""The ops that carry values through their regions."""


class ConditionOp(Op):
    """Hands values to the loop's second region if the condition holds, and to its results if not."""

    name = "scf.condition"
    traits = returns_to(lambda: [WhileOp])
    syntax = "( $condition ) attrs {$args : type(args)}"
    condition: Operand = Operand(kinds.I1)
    args: Operands = Operands()


class ExecuteRegionOp(Op):
    """Runs its region once. A stage of a warp pipeline is one of these."""

    name = "scf.execute_region"
    traits = EFFECTS_OF_BODY
    result: Results = Results()
    region: Body = Body()
    no_inline: Flag = Flag()


DIALECT = dialect("scf", globals())
