"""Chains of layout conversions, between unrelated layouts and between ones that differ in a few bases."""

import numpy as np

from generators.reduce import random_tile
from generators.trial import DTYPES, Trial, pick, tensor


def generate(rng):
    kernel, shape, _, layout = random_tile(rng)
    element = pick(rng, *DTYPES)
    if rng.random() < 0.5:
        layout, *others = kernel.random_linear(rng, shape, swaps=[pick(rng, 1, 2, 4), pick(rng, 1, 2, 4)])
    else:
        others = [kernel.random_layout(rng, shape) for _ in range(2)]
    value = kernel.load(shape, element, layout)
    for before, after in zip([layout, *others], others):
        types = f"{tensor(shape, element, before)} -> {tensor(shape, element, after)}"
        value = kernel.value(f"ttg.convert_layout {value} : {types}")
        kernel.store(value, shape, element, after)
    values = rng.integers(-128, 128, shape).astype(DTYPES[element])
    return Trial(str(kernel), [values, np.zeros_like(values), np.zeros_like(values)], {1: values, 2: values})
