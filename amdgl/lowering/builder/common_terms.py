"""Splits the offsets of a thread's accesses into what all of them have, and what each adds to that.

In a loop it is mostly the first that changes, so an offset then takes one addition a trip. The arithmetic
wraps at 32 bits, where sums and products regroup freely.
"""

from collections.abc import Sequence

from amdgl.lowering.builder.integers import IntegerBuilder
from amdgl.lowering.builder.values import I32, Value, bits_of

_DEEPEST = 12


def split_common(build: IntegerBuilder, values: Sequence[Value], depth: int = 0) -> tuple[Value, list[Value]]:
    """An i32, and for each value another, whose sum has the value's low bits."""
    zero = build.i32(0)
    bases, constants = zip(*map(build.split, values))
    if len(set(bases)) == 1:
        common, rests = build.trunc(bases[0], I32), [zero] * len(values)
    else:
        parts = _split_operands(build, bases, depth + 1) if depth < _DEEPEST else None
        is_found = parts is not None and parts[0] is not zero
        common, rests = parts if parts and is_found else (zero, [build.trunc(each, I32) for each in bases])
    return common, list(map(build.add, rests, constants))


def _split_operands(
    build: IntegerBuilder, values: Sequence[Value], depth: int
) -> tuple[Value, list[Value]] | None:
    if all(each.terms for each in values):
        sides = zip(*(each.terms for each in values))
        (left, lefts), (right, rights) = (split_common(build, side, depth) for side in sides)
        return build.add(left, right), list(map(build.add, lefts, rights))
    sources = [each.resize_of for each in values if each.resize_of and bits_of(each.resize_of.type) >= 32]
    if len(sources) == len(values):
        return split_common(build, sources, depth)
    for factor in values[0].factors:
        if all(factor in each.factors for each in values):
            others = [each.factors[each.factors[0] is factor] for each in values]
            common, rests = split_common(build, others, depth)
            factor = build.trunc(factor, I32)
            return build.mul(common, factor), [build.mul(rest, factor) for rest in rests]
    return None
