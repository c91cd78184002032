import triton
import triton.language as tl


@triton.jit
def user_batched_dots(
    a,
    b,
    halves,
    singles,
    doubles,
    narrow,
    BATCH: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
):
    """One 3-D product in f16, in f32, in f64, and with an f16 accumulator."""
    batch, rows = tl.arange(0, BATCH)[:, None, None], tl.arange(0, M)[None, :, None]
    cols, depth = tl.arange(0, N)[None, None, :], tl.arange(0, K)
    lhs = tl.load(a + (batch * M + rows) * K + depth[None, None, :])
    rhs = tl.load(b + (batch * K + depth[None, :, None]) * N + cols)
    out = (batch * M + rows) * N + cols
    tl.store(halves + out, tl.dot(lhs, rhs))
    tl.store(singles + out, tl.dot(lhs.to(tl.float32), rhs.to(tl.float32), input_precision="bf16x3"))
    tl.store(doubles + out, tl.dot(lhs.to(tl.float64), rhs.to(tl.float64), out_dtype=tl.float64))
    tl.store(narrow + out, tl.dot(lhs, rhs, out_dtype=tl.float16))
