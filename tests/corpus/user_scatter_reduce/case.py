"""Small integers into 16 slots; a slot of -1 is skipped."""

import ml_dtypes
import numpy as np

ARCHS = ["gfx950"]
GROUP = "user"
GRID = (2, 1, 1)
OPTIONS = {"num_warps": 2}
CONSTEXPRS = {"BLOCK": 128}
COUNT = 2 * CONSTEXPRS["BLOCK"]


def arguments(rng):
    return {
        "slots": rng.integers(-1, 16, COUNT).astype(np.int32),
        "values": rng.integers(-4, 3, COUNT).astype(np.float32),
        "halves": np.zeros(16, np.float16),
        "brains": np.zeros(16, ml_dtypes.bfloat16),
        "doubles": np.zeros(16),
        "highest": np.full(16, -np.inf, np.float32),
        "lowest": np.zeros(16, np.int64),
        "bits": np.zeros(16, np.uint64),
        "owners": rng.integers(0, 2, COUNT).astype(np.int16),
        "pairs": np.zeros(16, np.float16),
    }


def expected(arguments):
    slots, values, index = arguments["slots"], arguments["values"], np.arange(COUNT)
    members = slots == np.arange(16)[:, None]
    return {
        **dict.fromkeys(("halves", "brains", "doubles"), members @ values),
        "highest": np.where(members, values, -np.inf).max(1),
        "lowest": (members * values).min(1).astype(np.int64),
        "bits": np.bitwise_xor.reduce(members * index << 29, 1).astype(np.uint64),
        "owners": np.where(arguments["owners"], 1, slots),
        "pairs": np.bincount(index % 16, values * (index % 3 != 0), 16),
    }
