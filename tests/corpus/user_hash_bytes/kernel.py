import triton
import triton.language as tl


@triton.jit
def user_hash_bytes(text, hashes, buckets, bitmap, floats, length, modulus, BLOCK: tl.constexpr):
    """64-bit hashing with unsigned division, narrow arithmetic that wraps, and bits packed into bytes."""
    index = tl.arange(0, BLOCK)
    state = tl.full((BLOCK,), 0xCBF29CE484222325, tl.uint64)
    for place in tl.range(length, loop_unroll_factor=2):
        state = (state ^ (tl.load(text + index * length + place) * 7 + 3)) * 0x100000001B3
    state ^= tl.umulhi(state, state)
    tl.store(hashes + index, state)
    tl.store(buckets + index, state % modulus + (state.to(tl.int16) // 7).to(tl.uint16))
    bits = tl.reshape((state >> 63).to(tl.uint8), (BLOCK // 8, 8)) << tl.arange(0, 8).to(tl.uint8)[None, :]
    tl.store(bitmap + tl.arange(0, BLOCK // 8), tl.xor_sum(bits, 1))
    tl.store(floats + index, state.to(tl.float32))
