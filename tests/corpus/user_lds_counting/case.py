"""Keys with collisions; negative ones are masked off."""

import numpy as np

ARCHS = ["gfx1250", "gfx950", "gfx942"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 2}
CONSTEXPRS = {"WAVE": None, "COUNT": 256, "BINS": 16}
COUNT, BINS = CONSTEXPRS["COUNT"], CONSTEXPRS["BINS"]


def arguments(rng):
    return {
        "keys": rng.integers(-3, BINS, COUNT).astype(np.int32),
        "weights": rng.integers(-20, 3, COUNT).astype(np.float32),
        "counts": np.zeros(BINS, np.int32),
        "heaviest": np.zeros(BINS, np.int64),
        "totals": np.zeros(BINS, np.float32),
        "shares": np.zeros(COUNT, np.float32),
    }


def expected(arguments):
    keys, weights, bins = arguments["keys"], arguments["weights"], np.arange(BINS)
    members = keys == bins[:, None]
    return {
        "counts": np.where(bins % 2, members.sum(1), 2 * members.sum(1) + bins),
        "heaviest": np.where(members, weights, -99).max(1).astype(np.int64),
        "totals": members @ weights,
        "shares": (members @ weights)[keys.clip(0)],
    }
