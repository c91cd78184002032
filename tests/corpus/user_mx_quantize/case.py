"""Values of bf16 from far below each format's range to far above it, with many ties."""

import ml_dtypes
import numpy as np

ARCHS = ["gfx1250", "gfx950"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 2}
CONSTEXPRS = {"WAVE": None, "ROWS": 16, "COLS": 128}
ROWS, COLS = CONSTEXPRS["ROWS"], CONSTEXPRS["COLS"]


def arguments(rng):
    values = rng.integers(-32, 33, (ROWS, COLS)) * 2.0 ** rng.integers(-12, 8, (ROWS, COLS))
    return {
        "src": values.astype(ml_dtypes.bfloat16),
        "scales": rng.integers(120, 134, (ROWS, COLS // 32)).astype(np.uint8),
        "e4m3": np.zeros((ROWS, COLS), ml_dtypes.float8_e4m3fn),
        "e5m2": np.zeros((ROWS, COLS), ml_dtypes.float8_e5m2),
        "e2m1": np.zeros((ROWS, COLS // 2), np.uint8),
    }


def expected(arguments):
    values = arguments["src"].astype(np.float64) / 2.0 ** (arguments["scales"].repeat(32, 1) - 127.0)
    nibbles = values.clip(-6, 6).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    return {
        "e4m3": values.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn),
        "e5m2": values.clip(-57344, 57344).astype(ml_dtypes.float8_e5m2),
        "e2m1": nibbles[:, ::2] | nibbles[:, 1::2] << 4,
    }
