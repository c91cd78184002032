"""Three blocks of tokens, some of them padding; the second block has no expert."""

import ml_dtypes
import numpy as np

ARCHS = ["gfx1250"]
GROUP = "user"
GRID = (3, 1, 1)
OPTIONS = {"num_warps": 4, "num_stages": 2}
CONSTEXPRS = {"BLOCK_M": 16, "N": 32, "BLOCK_K": 64}
BLOCK_M, N, BLOCK_K = CONSTEXPRS["BLOCK_M"], CONSTEXPRS["N"], CONSTEXPRS["BLOCK_K"]


def arguments(rng):
    return {
        "x": rng.integers(-4, 5, (2 * BLOCK_M, 3 * BLOCK_K)).astype(ml_dtypes.float8_e4m3fn),
        "weights": rng.integers(-4, 5, (2, N, 3 * BLOCK_K)).astype(ml_dtypes.float8_e5m2),
        "tokens": rng.permutation(3 * BLOCK_M).astype(np.int32) - 5,
        "experts": np.int32([1, -1, 0]),
        "scales": np.float32([0.5, 2, 0.25]),
        "out": np.zeros((3 * BLOCK_M, N), np.float32),
        "k": np.int32(3 * BLOCK_K),
    }


def expected(arguments):
    x, out = arguments["x"].astype(np.float32) * arguments["scales"].repeat(BLOCK_K), arguments["out"].copy()
    for token, expert in zip(arguments["tokens"], arguments["experts"].repeat(BLOCK_M)):
        if min(token, expert) >= 0:
            out[token] = arguments["weights"][expert].astype(np.float32) @ x[token // 2]
    return {"out": out}
