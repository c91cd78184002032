"""Chains of layout conversions, between unrelated layouts and between ones that differ in a few bases."""

import numpy as np

from generators.reduce import random_tile
from generators.trial import DTYPES, Trial, pick, tensor


def _linear_layouts(rng, kernel, shape, count):
    """Each swaps a few bases of the one before, which is what lane permutes can do without LDS."""
    bases = [
        [1 << bit if dim == axis else 0 for dim in range(len(shape))]
        for axis, size in enumerate(shape)
        for bit in range(size.bit_length() - 1)
    ]
    lane_bits, warp_bits = kernel.wave_size.bit_length() - 1, kernel.num_warps.bit_length() - 1
    bases += [[0] * len(shape)] * max(lane_bits + warp_bits - len(bases), int(rng.integers(2)))
    bases = [bases[place] for place in rng.permutation(len(bases))]
    for _ in range(count):
        for first, second in rng.integers(warp_bits, len(bases), (pick(rng, 1, 2, 4), 2)):
            bases[first], bases[second] = bases[second], bases[first]
        warp, lane = bases[:warp_bits], bases[warp_bits : warp_bits + lane_bits]
        register = bases[warp_bits + lane_bits :]
        yield f"#ttg.linear<{{register = {register}, lane = {lane}, warp = {warp}, block = []}}>"


def generate(rng):
    kernel, shape, _, layout = random_tile(rng)
    element = pick(rng, *DTYPES)
    if rng.random() < 0.5:
        layout, *others = _linear_layouts(rng, kernel, shape, 3)
    else:
        others = [kernel.random_layout(rng, shape) for _ in range(2)]
    value = kernel.load(shape, element, layout)
    for before, after in zip([layout, *others], others):
        types = f"{tensor(shape, element, before)} -> {tensor(shape, element, after)}"
        value = kernel.value(f"ttg.convert_layout {value} : {types}")
        kernel.store(value, shape, element, after)
    values = rng.integers(-128, 128, shape).astype(DTYPES[element])
    return Trial(str(kernel), [values, np.zeros_like(values), np.zeros_like(values)], {1: values, 2: values})
