"""What a kernel's author adds to the proofs: hints, and `llvm.intr.assume`.

A hint is read as the least that it can mean. `tt.divisibility` speaks of the start of each run that the
author sees. Unless `tt.contiguity` names that run, it may be longer than any that is proved.
"""

from math import gcd

from xdsl.ir import Operation, OpResult, SSAValue

from amdgl.analysis.axis.info import AxisInfo, power_of_two_in
from amdgl.analysis.axis.intervals import ANY, Interval
from amdgl.analysis.axis.transfer import sizes_of
from amdgl.dialects import arith, llvm
from amdgl.dialects.queries import argument_attribute, attribute_of, constant_of

_MIRRORED = {"slt": "sgt", "sle": "sge", "sgt": "slt", "sge": "sle"}


def with_promises(value: SSAValue, info: AxisInfo) -> AxisInfo:
    if not isinstance(value, OpResult) or value.op.attributes:
        info = _with_hints(value, info).within(ANY)
    assumed = _assumed_bounds(value)
    return info if assumed is ANY else info.within(assumed)


def _with_hints(value: SSAValue, info: AxisInfo) -> AxisInfo:
    sizes = sizes_of(value)
    if hint := _hint(value, "tt.constancy"):
        info = info._replace(constancy=tuple(map(max, info.constancy, map(gcd, hint, sizes))))
    if runs := _hint(value, "tt.contiguity"):
        contiguity = tuple(map(max, info.contiguity, map(gcd, runs, sizes)))
        info = info._replace(contiguity=contiguity, longest_run=max(contiguity))
    if hint := _hint(value, "tt.divisibility"):
        divisors = [
            divisor if runs and runs[dimension] > 1 else _at_proved_runs(info, dimension, divisor)
            for dimension, divisor in enumerate(hint)
        ]
        info = info._replace(divisibility=tuple(map(max, info.divisibility, divisors)))
    return info


def _at_proved_runs(info: AxisInfo, dimension: int, divisor: int) -> int:
    """What divides the start of each proved run, if `divisor` divides the start of each of the author's."""
    if any(info.contiguity[other] > 1 for other in info.dimensions if other != dimension):
        return min(divisor, info.step)  # Neighbours across this dimension differ by one step.
    run = info.contiguity[dimension]
    return divisor if run >= info.longest_run else min(divisor, run * info.step)


def _hint(value: SSAValue, name: str) -> list[int] | None:
    """A power of two for each dimension."""
    if isinstance(value, OpResult):
        hint = attribute_of(value.op, name) if len(value.op.results) == 1 else None
    else:
        hint = argument_attribute(value, name)
    if hint is None:
        return None
    rank = len(sizes_of(value))
    numbers = hint if isinstance(hint, tuple | list) else [hint] * rank
    if len(numbers) != rank or not all(isinstance(number, int) and number > 0 for number in numbers):
        return None
    return list(map(power_of_two_in, numbers))


def _assumed_bounds(value: SSAValue) -> Interval:
    """From assumptions in the value's own block, which run whenever the value exists."""
    bounds = ANY
    for use in value.uses:
        compare = use.operation
        if not isinstance(compare, arith.CmpIOp) or compare.predicate not in _MIRRORED:
            continue
        limit = constant_of(compare.operands[1 - use.index])
        users = (each.operation for each in compare.result.uses)
        block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
        is_assumed = any(isinstance(user, llvm.AssumeOp) and user.parent is block for user in users)
        if not is_assumed or not isinstance(limit, int):
            continue
        predicate = _MIRRORED[compare.predicate] if use.index else compare.predicate
        is_strict = predicate.endswith("t")
        if predicate.startswith("sg"):
            bounds = bounds.meet(Interval(limit + is_strict, ANY.high))
        else:
            bounds = bounds.meet(Interval(ANY.low, limit - is_strict))
    return bounds
