"""Axis analysis: the contiguity, divisibility, constancy and bounds of integers and pointers.

Facts are found on demand and kept, so one analysis serves a pass for as long as the pass leaves the meaning
of existing values alone.
"""

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from amdgl.analysis.axis.info import USUAL_PROGRAMS, USUAL_TILES, AxisInfo
from amdgl.analysis.axis.intervals import ANY, Interval, integer_bits
from amdgl.analysis.axis.promises import with_promises
from amdgl.analysis.axis.transfer import result_info, transfer_function, unknown
from amdgl.analysis.flow import Flow, reachable, solve
from amdgl.dialects import arith, scf, tt
from amdgl.dialects.queries import constant_of
from amdgl.dialects.types import is_tensor

__all__ = ["AxisAnalysis", "AxisInfo"]


class AxisAnalysis:
    """`AxisAnalysis(module)[value]` is the `AxisInfo` of any value of the module."""

    def __init__(self, module: Operation) -> None:
        self._flow = Flow(module)
        self._known: dict[SSAValue, AxisInfo] = {}

    def __getitem__(self, value: SSAValue) -> AxisInfo:
        return self._known.get(value) or solve(value, self._known, self._inputs, self._transfer)

    def _inputs(self, value: SSAValue) -> Sequence[SSAValue]:
        if isinstance(value, OpResult) and transfer_function(value.op):
            return value.op.operands
        loop = _loop_counted_by(value)
        return self._flow.sources(value) if loop is None else loop.operands[:3]

    def _transfer(self, value: SSAValue) -> AxisInfo | None:
        inputs = self._inputs(value)
        facts = [self._known[each] for each in inputs if each in self._known]
        has_all = len(facts) == len(inputs)
        if isinstance(value, OpResult) and transfer_function(value.op):
            info = result_info(value.op, facts) if has_all else None
            if info and self._numbers_a_tile(value.op):
                info = info.within(ANY, Interval(0, USUAL_TILES - 1))
        elif (loop := _loop_counted_by(value)) is not None:
            info = _counter(loop, *facts) if has_all else None
        elif inputs:
            info = self._merge(value, facts).within(ANY) if facts else None
        else:
            info = unknown(value)
        return info and with_promises(value, info)

    def _numbers_a_tile(self, op: Operation) -> bool:
        """Whether the op divides a scalar that is made from a program id by a count of the launch."""
        if not isinstance(op, arith.DivSIOp | arith.RemSIOp) or is_tensor(op.lhs.type):
            return False
        behind = reachable(
            [op.lhs], lambda each: () if isinstance(each.owner, tt.LoadOp) else self._inputs(each)
        )
        return constant_of(op.rhs) is None and any(
            isinstance(each.owner, tt.GetProgramIdOp) for each in behind
        )

    def _merge(self, value: SSAValue, facts: list[AxisInfo]) -> AxisInfo:
        merged = reduce(AxisInfo.join, facts)
        if (before := self._known.get(value)) is None:
            return merged
        bits = integer_bits(value)
        return merged.join(before)._replace(
            bounds=before.bounds.widened(merged.bounds, bits),
            usual_bounds=before.usual_bounds.widened(merged.usual_bounds, bits),
        )


def _loop_counted_by(value: SSAValue) -> scf.ForOp | None:
    if isinstance(value, BlockArgument) and value.index == 0:
        op = value.block.parent_op()
        if isinstance(op, scf.ForOp):
            return op
    return None


def _counter(loop: scf.ForOp, start: AxisInfo, end: AxisInfo, step: AxisInfo) -> AxisInfo:
    """A step is positive, so the body sees the counter from its start to just below its end."""

    def between(first: Interval, last: Interval) -> Interval:
        if loop.unsigned_cmp and min(first.low, last.low) < 0:
            return ANY
        return Interval(first.low, max(last.high - 1, first.low))

    divisor = min(start.common_divisor, step.common_divisor)
    counter = unknown(loop.lower_bound).with_axes([(1, divisor, 1)])
    least = 0 if _is_share_of_program(loop.lower_bound) else ANY.low
    usual = between(start.usual_bounds, end.usual_bounds).meet(Interval(least, USUAL_PROGRAMS - 1))
    return counter.within(between(start.bounds, end.bounds), usual)


def _is_share_of_program(start: SSAValue) -> bool:
    """Whether it is `program_id * trips`, as where programs split a sum among them."""
    factors = start.owner.operands if isinstance(start.owner, arith.MulIOp) else ()
    return any(isinstance(each.owner, tt.GetProgramIdOp) for each in factors)
