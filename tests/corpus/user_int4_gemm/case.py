"""Three quantization groups, with scales that keep the product exact."""

import numpy as np

ARCHS = ["gfx1250"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 4, "num_stages": 2}
CONSTEXPRS = {"M": 16, "N": 64, "BLOCK_K": 32}
M, N, BLOCK_K = CONSTEXPRS["M"], CONSTEXPRS["N"], CONSTEXPRS["BLOCK_K"]
K = 3 * BLOCK_K


def arguments(rng):
    return {
        "a": rng.integers(-4, 5, (M, K)).astype(np.float16),
        "packed": rng.integers(-(2**31), 2**31, (K // 8, N)).astype(np.int32),
        "zeros": rng.integers(0, 256, (3, N // 2)).astype(np.uint8),
        "scales": (rng.integers(1, 8, (3, N)) / 8).astype(np.float16),
        "c": np.zeros((M, N), np.float32),
        "k": np.int32(K),
    }


def expected(arguments):
    levels = (arguments["packed"][:, None] >> np.arange(0, 32, 4)[:, None] & 15).reshape(3, BLOCK_K, N)
    zeros = np.stack([arguments["zeros"] & 15, arguments["zeros"] >> 4], -1).reshape(3, 1, N)
    return {"c": arguments["a"] @ ((levels - zeros) * arguments["scales"][:, None]).reshape(K, N)}
