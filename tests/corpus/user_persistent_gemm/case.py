"""70x48x80 in bf16: ragged in all three dimensions."""

import ml_dtypes
import numpy as np

ARCHS = ["gfx942"]
GROUP = "user"
GRID = (2, 1, 1)
OPTIONS = {"num_warps": 4, "num_stages": 3}
CONSTEXPRS = {"BLOCK": 32, "BLOCK_K": 32}


def arguments(rng):
    return {
        "a": rng.integers(-4, 5, (70, 80)).astype(ml_dtypes.bfloat16),
        "b": rng.integers(-4, 5, (80, 48)).astype(ml_dtypes.bfloat16),
        "c": np.zeros((70, 48), np.float32),
        "m": np.int32(70),
        "n": np.int32(48),
        "k": np.int32(80),
    }


def expected(arguments):
    return {"c": arguments["a"].astype(np.float32) @ arguments["b"].astype(np.float32)}
