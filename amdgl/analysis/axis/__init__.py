"""Axis analysis: the contiguity, divisibility and constancy of integers and pointers.

Facts are found on demand and kept, so one analysis serves a pass for as long as the pass leaves the meaning
of existing values alone. Hints (`tt.contiguity`, `tt.divisibility`, `tt.constancy`) and `llvm.intr.assume`
are the author's promises: they add to what is proved.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import gcd
from typing import Any

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from amdgl.analysis.axis.info import INDEX, AxisInfo, power_of_two_in
from amdgl.analysis.axis.transfer import INDEX_BITS, apply_rule, integer_bits, rule_for, sizes_of, unknown
from amdgl.analysis.flow import Flow, reachable, solve
from amdgl.dialects import arith, tt
from amdgl.dialects.queries import attribute_of, constant_of

__all__ = ["AxisAnalysis", "AxisInfo"]

_HINTS = ("contiguity", "divisibility", "constancy")

_PRODUCTS = (arith.MulIOp, arith.ShLIOp)

_SIGNED_LOWER_BOUNDS = {(0, "sgt"): -1, (0, "sge"): 0, (1, "slt"): -1, (1, "sle"): 0}
"""(operand, predicate of `arith.cmpi`) to the least other operand that proves this one non-negative."""


class AxisAnalysis:
    """`AxisAnalysis(module)[value]` is the `AxisInfo` of any value of the module."""

    def __init__(self, module: Operation) -> None:
        self._flow = Flow(module)
        self._known: dict[SSAValue, AxisInfo] = {}

    def __getitem__(self, value: SSAValue) -> AxisInfo:
        return self._known.get(value) or solve(value, self._known, self._inputs, self._transfer)

    def _inputs(self, value: SSAValue) -> Sequence[SSAValue]:
        if (loop := _loop_counted_by(value)) is not None:
            return loop.operands[0], loop.operands[2]
        if isinstance(value, OpResult) and rule_for(value.op):
            return value.op.operands
        return self._flow.sources(value)

    def _transfer(self, value: SSAValue) -> AxisInfo | None:
        inputs = self._inputs(value)
        facts = [self._known[each] for each in inputs if each in self._known]
        op = value.op if isinstance(value, OpResult) and rule_for(value.op) else None
        loop = _loop_counted_by(value)
        if op is not None or loop is not None:
            if len(facts) < len(inputs):
                return None
            return _with_promises(value, apply_rule(op, facts) if op else _counter(loop, *facts))
        if not inputs:
            return _with_promises(value, unknown(value))
        return _with_promises(value, self._merge(value, facts)) if facts else None

    def _merge(self, value: SSAValue, facts: list[AxisInfo]) -> AxisInfo:
        merged = reduce(AxisInfo.join, facts)
        if (before := self._known.get(value)) is None:
            return merged
        merged = merged.join(before)
        if merged.ceiling is None or before.ceiling == merged.ceiling != INDEX:
            return merged
        # It grows round a loop. A counter is an index; a product soon wraps.
        is_index = integer_bits(value) >= INDEX_BITS and not self._is_multiple_of_itself(value)
        return replace(merged, ceiling=INDEX if is_index else None)

    def _is_multiple_of_itself(self, value: SSAValue) -> bool:
        products = [each for each in reachable([value], self._inputs) if isinstance(each.owner, _PRODUCTS)]
        return value in reachable(products, self._inputs)


def _loop_counted_by(value: SSAValue) -> Operation | None:
    if isinstance(value, BlockArgument) and value.index == 0:
        op = value.block.parent_op()
        if op is not None and op.name == "scf.for":
            return op
    return None


def _counter(loop: Any, start: AxisInfo, step: AxisInfo) -> AxisInfo:
    divisor = min(start.common_divisor, step.common_divisor)
    return AxisInfo(
        (1,), (divisor,), (1,), ceiling=None if start.ceiling is None or loop.unsigned_cmp else INDEX
    )


def _hint(value: SSAValue, name: str) -> Any:
    if isinstance(value, OpResult):
        return attribute_of(value.op, name) if len(value.op.results) == 1 else None
    assert isinstance(value, BlockArgument)
    function = value.block.parent_op()
    if isinstance(function, tt.FuncOp) and value.block is function.body.first_block:
        return function.argument_attribute(value.index, name)
    return None


def _with_promises(value: SSAValue, info: AxisInfo) -> AxisInfo:
    if info.ceiling is None and _is_assumed_non_negative(value):
        info = replace(info, ceiling=INDEX)
    for figure in _HINTS:
        if (hint := _hint(value, f"tt.{figure}")) is None:
            continue
        sizes = sizes_of(value)
        hinted = hint if isinstance(hint, tuple | list) else [hint] * len(sizes)
        if len(hinted) != len(sizes) or not all(isinstance(number, int) and number > 0 for number in hinted):
            continue
        if figure != "divisibility":
            hinted = list(map(gcd, hinted, sizes))
        raised: Any = tuple(map(max, getattr(info, figure), map(power_of_two_in, hinted)))
        info = replace(info, **{figure: raised})
    return info


def _is_assumed_non_negative(value: SSAValue) -> bool:
    """Whether an assumption in the value's own block, which runs whenever the value exists, says so."""
    block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
    for use in value.uses:
        compare = use.operation
        if not isinstance(compare, arith.CmpIOp) or compare.parent is not block:
            continue
        least = _SIGNED_LOWER_BOUNDS.get((use.index, compare.predicate))
        bound = constant_of(compare.operands[1 - use.index])
        users = (each.operation for each in compare.results[0].uses)
        assumed = any(user.name == "llvm.intr.assume" and user.parent is block for user in users)
        if assumed and least is not None and bound is not None and bound >= least:
            return True
    return False
