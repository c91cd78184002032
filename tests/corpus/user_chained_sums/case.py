"""Three programs in a chain. The last poll has no time, so it only compares."""

import numpy as np

ARCHS = ["gfx950"]
GROUP = "user"
GRID = (3, 1, 1)
OPTIONS = {"num_warps": 2}
CONSTEXPRS = {"BLOCK": 128}
COUNT = 3 * CONSTEXPRS["BLOCK"]


def arguments(rng):
    return {
        "src": rng.integers(0, 4, COUNT).astype(np.int32),
        "out": np.zeros(COUNT, np.int64),
        "totals": np.int64([2**40, 0, 0, 0]),
        "ready": np.int32([1, 0, 0, 0]),
        "answers": np.zeros(COUNT, np.int32),
    }


def expected(arguments):
    src = arguments["src"]
    sums = 2**40 + src.cumsum()
    return {
        "out": np.where(np.arange(COUNT) % 5, sums, 0),
        "totals": [2**40, *sums.reshape(3, -1)[:, -1]],
        "ready": [1, 1, 1, 1],
        "answers": np.where(src == 1, -1, src),
    }
