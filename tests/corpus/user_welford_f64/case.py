"""Rows of 301 doubles with a large mean."""

import numpy as np

ARCHS = ["gfx1250"]
GROUP = "user"
GRID = (2, 1, 1)
OPTIONS = {"num_warps": 4}
CONSTEXPRS = {"ROWS": 2, "BLOCK": 128}
RTOL = 1e-11


def arguments(rng):
    rows = 2 * CONSTEXPRS["ROWS"]
    return {
        "src": 1000 + rng.standard_normal((rows, 301)),
        "means": np.zeros(rows),
        "deviations": np.zeros(rows),
        "length": np.int32(301),
    }


def expected(arguments):
    return {"means": arguments["src"].mean(1), "deviations": arguments["src"].std(1)}
