"""Rows of complex numbers, as pairs of f32."""

import numpy as np

ARCHS = ["gfx942"]
GROUP = "user"
GRID = (1, 1, 1)
OPTIONS = {"num_warps": 2}
CONSTEXPRS = {"ROWS": 2, "STAGES": 5}
RTOL, ATOL = 1e-4, 1e-4


def arguments(rng):
    signal = rng.standard_normal((CONSTEXPRS["ROWS"], 2 << CONSTEXPRS["STAGES"])).astype(np.float32)
    return {"signal": signal, "spectrum": np.zeros_like(signal)}


def expected(arguments):
    return {"spectrum": np.fft.fft(arguments["signal"].astype(np.float64).view(complex)).view(np.float64)}
