"""Each element comes from one of two arrays, or from neither."""

import numpy as np

ARCHS = ["gfx1250", "gfx950", "gfx942"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 4}
CONSTEXPRS = {"WAVE": None, "SIZE": 32}
SHAPE = CONSTEXPRS["SIZE"], CONSTEXPRS["SIZE"]


def arguments(rng):
    return {
        "left": rng.integers(0, 999, SHAPE).astype(np.int16),
        "right": rng.integers(0, 999, SHAPE).astype(np.int16),
        "flags": rng.integers(0, 2, SHAPE).astype(np.int8),
        "through_lds": np.zeros(SHAPE, np.int16),
        "in_wave": np.zeros(SHAPE, np.int16),
    }


def expected(arguments):
    flags = arguments["flags"] != 0
    chosen = np.where(flags, arguments["left"], arguments["right"])
    mask = flags | (np.arange(flags.size).reshape(SHAPE) % 3 == 0)
    return {"through_lds": np.where(mask, chosen, -1), "in_wave": np.where(mask, chosen, -2)}
