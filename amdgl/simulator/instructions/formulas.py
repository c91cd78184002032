"""What the vector ALU computes for each lane, whatever the instruction's encoding.

A formula takes and returns `Value`s, and is called once to compile it. Its result is wrapped or rounded to
its kind afterwards, so it may compute in a wider one; 16-bit floats arrive as f32. `integers` and `floats`
fill the table.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from amdgl.simulator.native.values import Value

Function = Callable[..., Any]


class Formula(NamedTuple):
    results: tuple[str, ...]
    sources: tuple[str, ...]
    compute: Function


FORMULAS: dict[str, Formula] = {}


def define(names: str, signature: str, compute: Function) -> None:
    """`signature` reads `sources -> results`."""
    sources, results = (tuple(side.split()) for side in signature.split("->"))
    FORMULAS.update(dict.fromkeys(names.split(), Formula(results, sources, compute)))


def define_alike(kind: str, arity: int, formulas: dict[str, Function]) -> None:
    """Define formulas whose sources and result are all of `kind`, which stands for `*` in their names."""
    for names, compute in formulas.items():
        define(names.replace("*", kind), f"{f'{kind} ' * arity}-> {kind}", compute)


def wide(values: Value) -> Value:
    return values.astype("i64")


def same(values: Value) -> Value:
    return values


def swapped(function: Function) -> Function:
    return lambda first, second, *rest: function(second, first, *rest)


def chained(inner: Function, outer: Function) -> Function:
    return lambda first, second, third: outer(inner(first, second), third)


def median(lower: Function, higher: Function) -> Function:
    return lambda first, second, third: higher(lower(first, second), lower(higher(first, second), third))


def pack_pair(low: Value, high: Value, bits: int = 16) -> Value:
    return low.astype("u32") & (1 << bits) - 1 | high.astype("u32") << bits


COMPARISONS: dict[str, Function] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq": operator.eq,
}
