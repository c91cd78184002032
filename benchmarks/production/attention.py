"""Attention: forward, backward, and decoding from a paged cache. Scales are in powers of two, for `exp2`."""

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16

from production.build import ALL, CDNA, Launch, builds, normal, product, unwritten

SCALE = 0.125
PAGE = tl.constexpr(16)


@triton.jit
def softmax_step(scores, scale, peak, total):
    new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
    weights = tl.exp2(scores * scale - new_peak[:, None])
    decay = tl.exp2(peak - new_peak)
    return weights, decay[:, None], new_peak, total * decay + tl.sum(weights, 1)


def softmax(scores):
    weights = np.exp2(SCALE * scores)
    return weights / weights.sum(1, keepdims=True)


@triton.jit
def attention(q, k, v, out, N, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    tl.assume(N > 0)
    head = tl.program_id(1) * N
    m, n, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, D)
    rows = (head + m[:, None]) * D + d[None, :]
    queries = tl.load(q + rows)
    keys, values = k + (head + n[None, :]) * D + d[:, None], v + (head + n[:, None]) * D + d[None, :]
    peak, total = tl.full((BM,), float("-inf"), tl.float32), tl.full((BM,), 1.0, tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for _ in range(0, N, BN):
        weights, decay, peak, total = softmax_step(tl.dot(queries, tl.load(keys)), scale, peak, total)
        acc = tl.dot(weights.to(tl.float16), tl.load(values), acc * decay)
        keys += BN * D
        values += BN * D
    tl.store(out + rows, (acc / total[:, None]).to(tl.float16))


def launch_attention(rng, steps, arch, D, BM, BN):
    q, k, v = (normal(rng, (rows, D), np.float16) for rows in (BM, steps * BN, steps * BN))
    arguments = [q, k, v, unwritten((BM, D), np.float16), steps * BN, SCALE]
    return Launch((1, 1), arguments, {3: product(softmax(product(q, k)), v.T)}, 1e-3)


@triton.jit
def attention_backward(
    q,
    k,
    v,
    d_out,
    log_totals,
    deltas,
    d_k,
    d_v,
    M,
    scale,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    """The gradients of a block of keys and values, summed over all queries."""
    tl.assume(M > 0)
    m, n, d = tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, D)
    block = n[:, None] * D + d[None, :]
    keys, values = tl.load(k + block), tl.load(v + block)
    d_keys, d_values = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for start in range(0, M, BM):
        rows = start + m
        queries = tl.load(q + rows[None, :] * D + d[:, None])
        d_rows = tl.load(d_out + rows[:, None] * D + d[None, :])
        weights = tl.exp2(tl.dot(keys, queries) * scale - tl.load(log_totals + rows)[None, :])
        d_values = tl.dot(weights.to(tl.float16), d_rows, d_values)
        d_scores = weights * (tl.dot(values, tl.trans(d_rows)) - tl.load(deltas + rows)[None, :])
        d_keys = tl.dot(d_scores.to(tl.float16), tl.trans(queries), d_keys)
    tl.store(d_k + block, (d_keys * scale).to(tl.float16))
    tl.store(d_v + block, d_values.to(tl.float16))


def launch_attention_backward(rng, steps, arch, D, BM, BN):
    M = steps * BM
    q, k, v, d_out = (normal(rng, (rows, D), np.float16) for rows in (M, BN, BN, M))
    scores, d_weights = product(q, k), product(d_out, v)
    weights, log_totals = softmax(scores), np.log2(np.exp2(SCALE * scores).sum(1))
    deltas = (weights * d_weights).sum(1)
    d_k = product((weights * (d_weights - deltas[:, None])).T, q.T) * SCALE
    gradients = [unwritten((BN, D), np.float16) for _ in range(2)]
    arguments = [q, k, v, d_out, log_totals, deltas, *gradients, M, SCALE]
    return Launch((1, 1), arguments, {6: d_k, 7: product(weights.T, d_out.T)}, 4e-3)


@triton.jit
def paged_decode(q, k, v, pages, out, N, scale, D: tl.constexpr, HEADS: tl.constexpr, BN: tl.constexpr):
    """One new token, for the query heads that share a head of the cache."""
    rows = (tl.program_id(0) * HEADS + tl.arange(0, HEADS)[:, None]) * D
    d = tl.arange(0, D)
    queries = tl.load(q + rows + d[None, :])
    peak, total = tl.full((HEADS,), float("-inf"), tl.float32), tl.zeros((HEADS,), tl.float32)
    acc = tl.zeros((HEADS, D), tl.float32)
    for start in range(0, N, BN):
        n = start + tl.arange(0, BN)
        place = (tl.load(pages + n // PAGE, n < N, 0) * PAGE + n % PAGE) * D
        scores = tl.dot(queries, tl.load(k + place[None, :] + d[:, None], n[None, :] < N, 0.0))
        scores = tl.where(n[None, :] < N, scores, float("-inf"))
        weights, decay, peak, total = softmax_step(scores, scale, peak, total)
        values = tl.load(v + place[:, None] + d[None, :], n[:, None] < N, 0.0)
        acc = tl.dot(weights.to(tl.bfloat16), values, acc * decay)
    tl.store(out + rows + d[None, :], (acc / total[:, None]).to(tl.bfloat16))


def paged(rng, capacity):
    """A table of pages, and the place of each token. The last page is not full."""
    pages = rng.permutation(capacity // PAGE.value).astype(np.int32)
    return pages, np.arange(capacity).reshape(len(pages), -1)[pages].ravel()[:-5]


def launch_paged_decode(rng, steps, arch, D, HEADS, BN):
    q, k, v = (normal(rng, (rows, D), bfloat16) for rows in (HEADS, steps * BN, steps * BN))
    pages, places = paged(rng, steps * BN)
    arguments = [q, k, v, pages, unwritten((HEADS, D), bfloat16), len(places), SCALE]
    return Launch((1, 1), arguments, {4: product(softmax(product(q, k[places])), v[places].T)}, 8e-3)


@triton.jit
def latent_decode(
    q, cache, pages, out, N, scale, D: tl.constexpr, ROPE: tl.constexpr, HEADS: tl.constexpr, BN: tl.constexpr
):
    """Multi-head latent attention: a token's key is its value, followed by a rotary part."""
    head, d, r = tl.program_id(0) * HEADS + tl.arange(0, HEADS), tl.arange(0, D), D + tl.arange(0, ROPE)
    rows = q + head[:, None] * (D + ROPE)
    queries, rotary_queries = tl.load(rows + d[None, :]), tl.load(rows + r[None, :])
    peak, total = tl.full((HEADS,), float("-inf"), tl.float32), tl.zeros((HEADS,), tl.float32)
    acc = tl.zeros((HEADS, D), tl.float32)
    for start in range(0, N, BN):
        n = start + tl.arange(0, BN)
        place = (tl.load(pages + n // PAGE, n < N, 0) * PAGE + n % PAGE) * (D + ROPE)
        latent = tl.load(cache + place[None, :] + d[:, None], n[None, :] < N, 0.0)
        rotary = tl.load(cache + place[None, :] + r[:, None], n[None, :] < N, 0.0)
        scores = tl.dot(queries, latent, tl.dot(rotary_queries, rotary))
        scores = tl.where(n[None, :] < N, scores, float("-inf"))
        weights, decay, peak, total = softmax_step(scores, scale, peak, total)
        acc = tl.dot(weights.to(tl.bfloat16), tl.trans(latent), acc * decay)
    tl.store(out + head[:, None] * D + d[None, :], (acc / total[:, None]).to(tl.bfloat16))


def launch_latent_decode(rng, steps, arch, D, ROPE, HEADS, BN):
    q, cache = (normal(rng, (rows, D + ROPE), bfloat16) for rows in (HEADS, steps * BN))
    pages, places = paged(rng, steps * BN)
    arguments = [q, cache, pages, unwritten((HEADS, D), bfloat16), len(places), SCALE]
    expected = product(softmax(product(q, cache[places])), cache[places, :D].T)
    return Launch((1, 1), arguments, {3: expected}, 8e-3)


FORWARD = attention, launch_attention
BUILDS = [
    *builds("attention 128x64", ALL, *FORWARD, {"D": 128, "BM": 128, "BN": 64}, num_warps=4, num_stages=2),
    *builds(
        "attention 256x64", ["gfx950"], *FORWARD, {"D": 128, "BM": 256, "BN": 64}, num_warps=8, num_stages=4
    ),
    *builds(
        "attention backward 32x128",
        CDNA,
        attention_backward,
        launch_attention_backward,
        {"D": 128, "BM": 32, "BN": 128},
        num_warps=4,
        num_stages=1,
        matrix_instr_nonkdim=16,
    ),
    *builds(
        "paged decode 16x64",
        CDNA,
        paged_decode,
        launch_paged_decode,
        {"D": 128, "HEADS": 16, "BN": 64},
        num_warps=4,
        num_stages=2,
    ),
    *builds(
        "latent decode 16x32",
        CDNA,
        latent_decode,
        launch_latent_decode,
        {"D": 512, "ROPE": 64, "HEADS": 16, "BN": 32},
        num_warps=4,
        num_stages=1,
        matrix_instr_nonkdim=16,
    ),
]
