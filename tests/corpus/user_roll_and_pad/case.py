"""Bytes, with a shift and a length that are multiples of 16, which invites wide loads."""

import numpy as np

ARCHS = ["gfx1250"]
GROUP = "user"
TRITON_MISCOMPILES = True  # It takes the quotients of negative indices to be constant in groups of four.
GRID = (3, 1, 1)
OPTIONS = {"num_warps": 1}
CONSTEXPRS = {"BLOCK": 256}
COUNT, LENGTH, SHIFT = 3 * CONSTEXPRS["BLOCK"], 208, 48


def arguments(rng):
    return {
        "src": rng.integers(-128, 128, LENGTH).astype(np.int8),
        **{name: np.zeros(COUNT, np.int8) for name in ("rolled", "mirrored", "repeated", "backward")},
        "length": np.int32(LENGTH),
        "shift": np.int32(SHIFT),
    }


def expected(arguments):
    src, index = arguments["src"], np.arange(COUNT)
    quarters = np.trunc((index - SHIFT) / 4).astype(int)
    return {
        "rolled": src[(index - SHIFT) % LENGTH],
        "mirrored": src[abs(index - SHIFT) % LENGTH],
        "repeated": np.where(index - SHIFT <= LENGTH, src[(quarters + SHIFT) % LENGTH], -1),
        "backward": np.where(index & 6 != 2, src[(index ^ 2) % LENGTH], 7)[::-1],
    }
