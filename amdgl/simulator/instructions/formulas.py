"""What the vector ALU computes for each lane, whatever the instruction's encoding.

A formula takes and returns NumPy arrays. Its result is wrapped or rounded to its kind afterwards, so it may
compute in a wider type; 16-bit floats arrive as f64. It never returns one of its inputs, which may be views
of registers. `integers` and `floats` fill the table.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from amdgl.simulator.formats import (
    Array,
)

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


def wide(values: Array) -> Array:
    return values.astype(np.int64)


def swapped(function: Function) -> Function:
    return lambda first, second, *rest: function(second, first, *rest)


def chained(inner: Function, outer: Function) -> Function:
    return lambda first, second, third: outer(inner(first, second), third)


def median(lower: Function, higher: Function) -> Function:
    return lambda first, second, third: higher(lower(first, second), lower(higher(first, second), third))


def pack_pair(low: Array, high: Array, bits: int = 16) -> Array:
    return wide(low) & (1 << bits) - 1 | wide(high) << bits


COMPARISONS: dict[str, Function] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq": operator.eq,
}
