"""Two blocks of keys. The tolerance is that of rounding probabilities to f16."""

import numpy as np

ARCHS = ["gfx950"]
GROUP = "user"
GRID = (2, 1, 1)
OPTIONS = {"num_warps": 4, "num_stages": 2}
CONSTEXPRS = {"BLOCK": 32, "DIM": 32}
RTOL, ATOL = 2e-3, 2e-3


def attend(q, k, v, do):
    q, k, v, do = (each.astype(np.float64) for each in (q, k, v, do))
    weights = np.tril(np.exp(q @ k.T))
    p = weights / weights.sum(1, keepdims=True)
    return p, do @ v.T, np.log(weights.sum(1))


def arguments(rng):
    shape = 2 * CONSTEXPRS["BLOCK"], CONSTEXPRS["DIM"]
    inputs = {name: (rng.standard_normal(shape) / 2).astype(np.float16) for name in ("q", "k", "v", "do")}
    p, dp, log_sums = attend(**inputs)
    return {
        **inputs,
        "log_sums": log_sums.astype(np.float32),
        "deltas": (p * dp).sum(1).astype(np.float32),
        **{name: np.zeros(shape, np.float32) for name in ("dq", "dk", "dv")},
        "length": np.int32(shape[0]),
    }


def expected(arguments):
    q, k, v, do = (arguments[name] for name in ("q", "k", "v", "do"))
    p, dp, _ = attend(q, k, v, do)
    ds = p * (dp - arguments["deltas"][:, None])
    return {"dq": ds @ k, "dk": ds.T @ q, "dv": p.T @ do}
