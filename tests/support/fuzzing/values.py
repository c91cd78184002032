"""The fuzzer's values, and numbers at the edges of their types."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
from generators.trial import DTYPES

INTEGERS, FLOATS = ("i8", "i16", "i32", "i64"), ("f16", "bf16", "f32", "f64")


@dataclass(frozen=True)
class Value:
    name: str
    element: str
    shape: tuple = ()


def bits(element):
    return int(element.lstrip("bfi"))


def random_integers(rng, element, count):
    """A mix of any bits, of small numbers, and of powers of two with their neighbours."""
    anything = rng.integers(-(1 << 63), 1 << 63, count)
    powers = (1 << rng.integers(bits(element), size=count)) * rng.choice([1, 1, -1], count)
    kinds = [anything, anything, rng.integers(-4, 32, count), powers + rng.integers(-1, 2, count)]
    return np.choose(rng.integers(len(kinds), size=count), kinds).astype(DTYPES[element])


def random_floats(rng, element, count):
    """A mix of edge values, of halves, which round to even, and of any size. No NaN signals."""
    limits = ml_dtypes.finfo(DTYPES[element])
    edges = [0, 0, 1, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal, limits.eps]
    kinds = [
        rng.choice(np.array(edges, float), count),
        rng.integers(9, size=count) / 2,
        rng.random(count) * 2.0 ** rng.integers(-15, 16, count),
    ]
    sizes = np.choose(rng.integers(len(kinds), size=count), kinds)
    return (sizes * rng.choice([1, -1], count)).astype(DTYPES[element])


def random_numbers(rng, element, count):
    return (random_integers if element in INTEGERS else random_floats)(rng, element, count)
