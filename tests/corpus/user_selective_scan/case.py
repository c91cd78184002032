"""Three chunks, with bf16 decays."""

import ml_dtypes
import numpy as np

ARCHS = ["gfx942"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 4}
CONSTEXPRS = {"CHANNELS": 4, "STATES": 2, "CHUNK": 32}
RTOL, ATOL = 1e-5, 1e-5
SHAPE = CONSTEXPRS["CHANNELS"], 3 * CONSTEXPRS["CHUNK"], CONSTEXPRS["STATES"]


def arguments(rng):
    return {
        "decays": rng.uniform(0.7, 1, SHAPE).astype(ml_dtypes.bfloat16),
        "inputs": rng.standard_normal(SHAPE[:2]).astype(np.float32),
        "out": np.zeros(SHAPE[:2], np.float32),
        "length": np.int32(SHAPE[1]),
    }


def expected(arguments):
    state, out = 0, np.zeros(SHAPE[:2])
    for time in reversed(range(SHAPE[1])):
        state = arguments["decays"][:, time].astype(np.float64) * state + arguments["inputs"][:, time, None]
        out[:, time] = state.sum(1)
    return {"out": out}
