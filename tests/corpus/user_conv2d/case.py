"""A 9x11 image of 32 channels: offsets are negative under the mask."""

import numpy as np

ARCHS = ["gfx1250"]
GROUP = "user"
GRID = (2, 1, 1)
OPTIONS = {"num_warps": 4, "num_stages": 2}
CONSTEXPRS = {"BLOCK_M": 64, "BLOCK_K": 16, "FILTERS": 32}


def arguments(rng):
    return {
        "image": rng.integers(-3, 4, (9, 11, 32)).astype(np.float16),
        "weights": rng.integers(-2, 3, (3, 3, 32, CONSTEXPRS["FILTERS"])).astype(np.float16),
        "out": np.zeros((9, 11, CONSTEXPRS["FILTERS"]), np.float16),
        "height": np.int32(9),
        "width": np.int32(11),
        "channels": np.int32(32),
    }


def expected(arguments):
    padded = np.pad(arguments["image"].astype(np.float32), ((1, 1), (1, 1), (0, 0)))
    total = sum(padded[y : y + 9, x : x + 11] @ arguments["weights"][y, x] for y, x in np.ndindex(3, 3))
    return {"out": np.maximum(total, 0)}
