"""Small integers, so that every precision gives the exact product."""

import numpy as np

ARCHS = ["gfx942"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 4}
CONSTEXPRS = {"BATCH": 2, "M": 16, "N": 16, "K": 16}
BATCH, M, N, K = (CONSTEXPRS[name] for name in ("BATCH", "M", "N", "K"))
OUTPUTS = {"halves": np.float32, "singles": np.float32, "doubles": np.float64, "narrow": np.float16}


def arguments(rng):
    return {
        "a": rng.integers(-4, 5, (BATCH, M, K)).astype(np.float16),
        "b": rng.integers(-4, 5, (BATCH, K, N)).astype(np.float16),
        **{name: np.zeros((BATCH, M, N), dtype) for name, dtype in OUTPUTS.items()},
    }


def expected(arguments):
    return dict.fromkeys(OUTPUTS, arguments["a"].astype(np.float64) @ arguments["b"])
