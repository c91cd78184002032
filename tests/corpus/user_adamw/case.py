"""201 weights, one with a NaN gradient. The tolerance is one step of bf16."""

import ml_dtypes
import numpy as np

ARCHS = ["gfx1250"]
GROUP = "user"
GRID = (2, 1, 1)
OPTIONS = {"num_warps": 4}
CONSTEXPRS = {"BLOCK": 128}
RTOL = 2**-7
UNALIGNED = ("grads",)
TRITON_RACES_ON = ("gfx90a",)  # With 256 threads, two waves load each element that one of them overwrites.


def arguments(rng):
    grads = rng.standard_normal(201).astype(np.float16)
    grads[7] = np.nan
    return {
        "weights": rng.standard_normal(201).astype(ml_dtypes.bfloat16),
        "grads": grads,
        "moments": rng.standard_normal(201).astype(np.float32),
        "variances": rng.random(201).astype(np.float32),
        "rate": np.float32(0.25),
        "decay": np.float64(0.5),
        "step": np.uint8(3),
        "length": np.int64(201),
    }


def expected(arguments):
    grad = np.nan_to_num(arguments["grads"].astype(np.float64)).clip(-1.5, 1.5)
    moments = 0.875 * arguments["moments"] + 0.125 * grad
    variances = 0.75 * arguments["variances"] + 0.25 * grad**2
    update = moments / (1 - 0.875**3) / (np.sqrt(variances) + 1e-3)
    weights = arguments["weights"].astype(np.float64) * 0.875 - 0.25 * update
    return {"weights": weights, "moments": moments, "variances": variances}
