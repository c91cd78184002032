"""Three steps."""

import numpy as np

ARCHS = ["gfx1250", "gfx950", "gfx942"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 4}
CONSTEXPRS = {"WAVE": None, "SIZE": 256}


def arguments(rng):
    size = CONSTEXPRS["SIZE"]
    return {"src": rng.standard_normal(size), "dst": np.zeros(size), "steps": np.int32(3)}


def expected(arguments):
    values = arguments["src"]
    for _ in range(3):
        values = np.roll(values, -1) + np.roll(values, 70)
    return {"dst": values}
