"""Searches among 37 edges. `debug` keeps the assert."""

import numpy as np

ARCHS = ["gfx1250"]
GROUP = "user"
GRID = (2, 1, 1)
OPTIONS = {"num_warps": 2, "debug": True, "sanitize_overflow": False}
CONSTEXPRS = {"BLOCK": 128}
COLLATZ_STEPS = np.array([0, 0, 1, 7, 2, 5, 8, 16])


def arguments(rng):
    count = 2 * CONSTEXPRS["BLOCK"]
    return {
        "edges": np.sort(rng.standard_normal(37)).astype(np.float32),
        "queries": 2 * rng.standard_normal(count).astype(np.float32),
        "places": np.zeros(count, np.int32),
        "steps": np.zeros(count, np.int32),
        "length": np.int32(37),
    }


def expected(arguments):
    places = np.searchsorted(arguments["edges"], arguments["queries"])
    return {"places": places, "steps": COLLATZ_STEPS[places % 8]}
