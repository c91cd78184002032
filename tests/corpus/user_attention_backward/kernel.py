import triton
import triton.language as tl


@triton.jit
def user_attention_backward(
    q, k, v, do, log_sums, deltas, dq, dk, dv, length, BLOCK: tl.constexpr, DIM: tl.constexpr
):
    """Causal attention's gradients for one block of keys: five dots a step, and atomics for dq."""
    first = tl.program_id(0) * BLOCK
    keys, dims = first + tl.arange(0, BLOCK), tl.arange(0, DIM)
    own = keys[:, None] * DIM + dims[None, :]
    k_tile, v_tile = tl.load(k + own), tl.load(v + own)
    dk_tile, dv_tile = tl.zeros((BLOCK, DIM), tl.float32), tl.zeros((BLOCK, DIM), tl.float32)
    for start in range(first, length, BLOCK):
        queries = start + tl.arange(0, BLOCK)
        offsets = queries[:, None] * DIM + dims[None, :]
        q_tile, do_tile = tl.load(q + offsets), tl.load(do + offsets)
        p = tl.exp(tl.dot(k_tile, tl.trans(q_tile)) - tl.load(log_sums + queries)[None, :])
        p = tl.where(keys[:, None] <= queries[None, :], p, 0.0)
        dv_tile += tl.dot(p.to(tl.float16), do_tile)
        ds = (p * (tl.dot(v_tile, tl.trans(do_tile)) - tl.load(deltas + queries)[None, :])).to(tl.float16)
        dk_tile += tl.dot(ds, q_tile)
        tl.atomic_add(dq + offsets, tl.dot(tl.trans(ds), k_tile), sem="relaxed")
    tl.store(dk + own, dk_tile)
    tl.store(dv + own, dv_tile)
