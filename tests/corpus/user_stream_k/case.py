"""Three programs share two tiles of three steps."""

import numpy as np

ARCHS = ["gfx950"]
GROUP = "user"
GRID = (3, 1, 1)
OPTIONS = {"num_warps": 4, "num_stages": 2}
CONSTEXPRS = {"BLOCK": 32}
BLOCK = CONSTEXPRS["BLOCK"]


def arguments(rng):
    return {
        "a": rng.integers(-4, 5, (2, 3, BLOCK, BLOCK)).astype(np.float16),
        "b": rng.integers(-4, 5, (3, BLOCK, BLOCK)).astype(np.float16),
        "c": np.full((2, BLOCK, BLOCK), np.nan, np.float32),
        "locks": np.zeros(2, np.int32),
        "visits": np.zeros(2, np.int32),
        "steps": np.int32(3),
        "share": np.int32(2),
    }


def expected(arguments):
    return {"c": (arguments["a"].astype(np.float32) @ arguments["b"]).sum(1), "visits": [2, 2]}
