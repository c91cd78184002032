import triton
import triton.language as tl


@triton.jit
def user_scatter_reduce(
    slots, values, halves, brains, doubles, highest, lowest, bits, owners, pairs, BLOCK: tl.constexpr
):
    """Atomics that collide, in the types that have no plain instruction."""
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    slot, value = tl.load(slots + index), tl.load(values + index)
    live = slot >= 0
    tl.atomic_add(halves + slot, value.to(tl.float16), live)
    tl.atomic_add(brains + slot, value.to(tl.bfloat16), live, sem="relaxed")
    tl.atomic_add(doubles + slot, value.to(tl.float64), live, scope="sys")
    tl.atomic_max(highest + slot, value, live)
    tl.atomic_min(lowest + slot, value.to(tl.int64), live, scope="cta")
    tl.atomic_xor(bits + slot, index.to(tl.uint64) << 29, live)
    tl.atomic_cas(owners + index, tl.zeros((BLOCK,), tl.int16), slot.to(tl.int16))
    tl.atomic_add(pairs + index % 16, value.to(tl.float16), index % 3 != 0)
