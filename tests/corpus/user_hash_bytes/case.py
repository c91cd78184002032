"""Strings of five bytes."""

import numpy as np

ARCHS = ["gfx950"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 1}
CONSTEXPRS = {"BLOCK": 64}
BLOCK, MODULUS = CONSTEXPRS["BLOCK"], 2**40 + 15


def arguments(rng):
    return {
        "text": rng.integers(0, 256, (BLOCK, 5)).astype(np.uint8),
        "hashes": np.zeros(BLOCK, np.uint64),
        "buckets": np.zeros(BLOCK, np.uint64),
        "bitmap": np.zeros(BLOCK // 8, np.uint8),
        "floats": np.zeros(BLOCK, np.float32),
        "length": np.int32(5),
        "modulus": np.uint64(MODULUS),
    }


def expected(arguments):
    state = np.full(BLOCK, 0xCBF29CE484222325, np.uint64)
    for column in arguments["text"].T:
        state = (state ^ (column * 7 + 3)) * 0x100000001B3
    state ^= np.uint64([int(each) ** 2 >> 64 for each in state])
    sevenths = np.trunc(state.astype(np.int16) / 7).astype(np.int16).astype(np.uint16)
    return {
        "hashes": state,
        "buckets": state % MODULUS + sevenths,
        "bitmap": np.packbits(state >> 63 == 1, bitorder="little"),
        "floats": state.astype(np.float32),
    }
