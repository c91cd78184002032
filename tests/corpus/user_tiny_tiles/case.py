"""Four programs over a grid with a third dimension."""

import numpy as np

ARCHS = ["gfx942"]
GROUP = "user"
GRID = (2, 1, 2)
OPTIONS = {"num_warps": 4}
CONSTEXPRS = {"A": 2, "B": 1, "C": 4}
SHAPE = 4, CONSTEXPRS["A"], CONSTEXPRS["B"], CONSTEXPRS["C"]


def arguments(rng):
    return {
        "src": rng.integers(-9, 9, SHAPE).astype(np.float32),
        "permuted": np.zeros(SHAPE, np.float32),
        "sums": np.zeros(SHAPE[1:3], np.float32),
        "tickets": np.zeros(SHAPE, np.int64),
        "counters": rng.integers(0, 2**40, SHAPE),
        "best": np.zeros(4, np.int8),
    }


def expected(arguments):
    src, counters = arguments["src"], arguments["counters"]
    return {
        "permuted": src.cumsum(1).transpose(0, 3, 1, 2),
        "sums": src.sum((0, 3)),
        "tickets": counters,
        "counters": counters + 1,
        "best": src.reshape(4, -1).argmin(1),
    }
