"""A tile of random words."""

import numpy as np

ARCHS = ["gfx1250", "gfx950", "gfx942"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 2}
CONSTEXPRS = {"WAVE": None, "ROWS": 16, "COLS": 32}
ROWS, COLS = CONSTEXPRS["ROWS"], CONSTEXPRS["COLS"]


def arguments(rng):
    return {
        "src": rng.integers(-(2**31), 2**31, (ROWS, COLS)).astype(np.int32),
        "folded": np.zeros((ROWS * 4, COLS // 4), np.int32),
        "halves": np.zeros((ROWS, COLS * 2), np.int16),
        "column": np.zeros((8, ROWS), np.int32),
    }


def expected(arguments):
    src = arguments["src"]
    return {"folded": src, "halves": src.view(np.int16), "column": src[:, 8:16].T}
