import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def user_adamw(weights, grads, moments, variances, rate, decay, step, length, BLOCK: tl.constexpr):
    """An optimizer step on bf16 weights, with scalar math on its arguments and 64-bit offsets."""
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < length
    grad = tl.load(grads + index, inside, eviction_policy="evict_first").to(tl.float32)
    grad = tl.clamp(tl.where(libdevice.isnan(grad), 0.0, grad), -1.5, 1.5)
    moment = 0.875 * tl.load(moments + index, inside, cache_modifier=".cg") + 0.125 * grad
    variance = tl.fma(tl.load(variances + index, inside, volatile=True), 0.75, 0.25 * grad * grad)
    bias = 1 - libdevice.pow(0.875, step.to(tl.float32))
    update = tl.div_rn(moment / bias, tl.sqrt_rn(variance) + 1e-3)
    weight = tl.load(weights + index, inside) * (1 - rate * decay) - rate * update
    tl.store(weights + index, weight, inside, cache_modifier=".wt")
    tl.store(moments + index, moment, inside, cache_modifier=".cs")
    tl.store(variances + index, variance, inside)
