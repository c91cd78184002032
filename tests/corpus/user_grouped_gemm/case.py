"""Four groups, of which one has no rows and one no depth."""

import numpy as np

ARCHS = ["gfx1250"]
GROUP = "user"
GRID = (2, 1, 1)
OPTIONS = {"num_warps": 2, "num_stages": 2}
CONSTEXPRS = {"BLOCK": 16}
BLOCK = CONSTEXPRS["BLOCK"]
TABLE = [(2 * BLOCK, 3 * BLOCK, 0, 4096), (0, BLOCK, 0, 0), (BLOCK, 0, 0, 0), (2 * BLOCK, BLOCK, 1024, 512)]


def arguments(rng):
    return {
        "pool": rng.integers(-4, 5, 8192).astype(np.float16),
        "table": np.int64(TABLE),
        "out": np.ones((5 * BLOCK, BLOCK), np.float32),
        "groups": np.int32(len(TABLE)),
    }


def expected(arguments):
    def matrix(start, rows, cols):
        return arguments["pool"][start // 2 :][: rows * cols].reshape(rows, cols).astype(np.float32)

    return {"out": np.concatenate([matrix(a, rows, k) @ matrix(b, k, BLOCK) for rows, k, a, b in TABLE])}
