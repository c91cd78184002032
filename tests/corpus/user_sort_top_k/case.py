"""Rows of f16, sorted, reversed and cut to their four largest."""

import numpy as np

ARCHS = ["gfx1250"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 2}
CONSTEXPRS = {"ROWS": 4, "COLS": 32}


def arguments(rng):
    shape = CONSTEXPRS["ROWS"], CONSTEXPRS["COLS"]
    return {
        "src": rng.standard_normal(shape).astype(np.float16),
        "ordered": np.zeros(shape, np.float16),
        "flipped": np.zeros(shape, np.float16),
        "top": np.zeros((shape[0], 4), np.float16),
    }


def expected(arguments):
    ordered = np.sort(arguments["src"])
    return {"ordered": ordered, "flipped": arguments["src"][:, ::-1], "top": ordered[:, :-5:-1]}
