"""Gathers along a random axis, within a wave and through LDS."""

import numpy as np

from generators.reduce import random_tile
from generators.trial import DTYPES, Trial, pick, tensor


def generate(rng):
    kernel, shape, axis, layout = random_tile(rng)
    element, index = pick(rng, *DTYPES), pick(rng, "i32", "i64")
    picked = [*shape[:axis], max(shape[axis] * 2 >> int(rng.integers(4)), 1), *shape[axis + 1 :]]
    can_share = picked == shape or "blocked" in layout
    picked_layout = layout if can_share and rng.random() < 0.7 else kernel.random_layout(rng, picked)

    source, indices = kernel.load(shape, element, layout), kernel.load(picked, index, picked_layout)
    types = f"({tensor(shape, element, layout)}, {tensor(picked, index, picked_layout)})"
    result = tensor(picked, element, picked_layout)
    gathered = kernel.value(f"tt.gather {source}[{indices}] {{axis = {axis} : i32}} : {types} -> {result}")
    kernel.store(gathered, picked, element, picked_layout)

    values = rng.integers(-128, 128, shape).astype(DTYPES[element])
    places = rng.integers(shape[axis], size=picked).astype(DTYPES[index])
    wanted = np.take_along_axis(values, places, axis)
    return Trial(str(kernel), [values, places, np.zeros_like(wanted)], {2: wanted})
