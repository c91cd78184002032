"""400 keys, of which about one in thirty is kept."""

import numpy as np

ARCHS = ["gfx942"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 4}
CONSTEXPRS = {"BLOCK": 256}


def arguments(rng):
    return {
        "keys": rng.integers(-(2**62), 2**62, 400),
        "flags": rng.random(400) > 0.03,
        "kept": np.zeros(400, np.int64),
        "seen": np.zeros(400, bool),
        "summary": np.zeros(2, np.int64),
        "length": np.int64(400),
        "invert": np.bool_(True),
    }


def expected(arguments):
    keep, block = ~arguments["flags"], CONSTEXPRS["BLOCK"]
    kept = arguments["keys"][keep]
    seen = [keep[index : (index // block + 1) * block].any() for index in range(400)]
    return {
        "kept": np.pad(kept, (0, 400 - len(kept))),
        "seen": seen,
        "summary": [len(kept), (kept < 0).any()],
    }
