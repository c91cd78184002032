"""MLIR's `scf` dialect: structured loops and branches. Every block ends in an explicit terminator."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Operation, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import RecursivelySpeculatable, RecursiveMemoryEffect, RegionSuccessor

from amdgl.dialects import kinds
from amdgl.dialects.fields import Argument, Body, Operand, Operands, Results
from amdgl.dialects.op import Op, RegionBranchOp, dialect
from amdgl.dialects.properties import Flag
from amdgl.dialects.traits import EFFECTS_OF_BODY, returns_to


class YieldOp(Op):
    """Hands values to the next iteration, or to the results of the op around it."""

    name = "scf.yield"
    traits = returns_to(lambda: [ForOp, IfOp, WhileOp, ExecuteRegionOp])
    syntax = "attrs {$values : type(values)}"
    values: Operands = Operands()


class ForOp(RegionBranchOp):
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
    def induction_var(self) -> Argument:
        return self.body.block.args[0]

    @property
    def iter_args(self) -> tuple[Argument, ...]:
        """The carried values, as the body sees them."""
        return self.body.block.args[1:]

    @property
    def yield_op(self) -> YieldOp:
        return cast(YieldOp, self.body.block.last_op)

    def yielded_for(self, argument: SSAValue) -> SSAValue:
        """What a carried value is in the next iteration."""
        return self.yield_op.operands[self.iter_args.index(argument)]

    def targets_after(self, left: Region | None) -> Sequence[Region | Operation]:
        return self.body, self

    def successor_inputs(self, successor: RegionSuccessor) -> Sequence[SSAValue]:
        return self.results if successor.region is None else self.iter_args


class IfOp(RegionBranchOp):
    """Runs one of two regions. Without results, the second may have no block."""

    name = "scf.if"
    traits = traits_def(RecursiveMemoryEffect(), RecursivelySpeculatable())
    condition: Operand = Operand(kinds.I1)
    result: Results = Results()
    then_region: Body = Body()
    else_region: Body = Body()

    def targets_after(self, left: Region | None) -> Sequence[Region | Operation]:
        return [self] if left else [region if region.blocks else self for region in self.regions]


class WhileOp(RegionBranchOp):
    """Runs `before`, then, while its `scf.condition` holds, `after` and `before` again."""

    name = "scf.while"
    traits = EFFECTS_OF_BODY
    inits: Operands = Operands()
    result: Results = Results()
    before: Body = Body()
    after: Body = Body()

    def targets_after(self, left: Region | None) -> Sequence[Region | Operation]:
        return [self.after, self] if left is self.before else [self.before]


LOOPS = (ForOp, WhileOp)


class ConditionOp(Op):
    """Hands values to the loop's second region if the condition holds, and to its results if not."""

    name = "scf.condition"
    traits = returns_to(lambda: [WhileOp])
    syntax = "( $condition ) attrs {$args : type(args)}"
    condition: Operand = Operand(kinds.I1)
    args: Operands = Operands()


class ExecuteRegionOp(RegionBranchOp):
    """Runs its region once. A stage of a warp pipeline is one of these."""

    name = "scf.execute_region"
    traits = EFFECTS_OF_BODY
    result: Results = Results()
    region: Body = Body()
    no_inline: Flag = Flag()

    def targets_after(self, left: Region | None) -> Sequence[Region | Operation]:
        return [self] if left else self.regions


DIALECT = dialect("scf", globals())
