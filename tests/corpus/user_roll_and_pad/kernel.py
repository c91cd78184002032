import triton
import triton.language as tl


@triton.jit
def user_roll_and_pad(src, rolled, mirrored, repeated, backward, length, shift, BLOCK: tl.constexpr):
    """Indices that wrap, reflect, repeat and run backward: none of them may be read as contiguous."""
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(rolled + index, tl.load(src + ((index - shift) % length + length) % length))
    tl.store(mirrored + index, tl.load(src + tl.abs(index - shift) % length))
    tl.store(
        repeated + index, tl.load(src + ((index - shift) // 4 + shift) % length, index - shift <= length, -1)
    )
    tl.store(backward + (3 * BLOCK - 1 - index), tl.load(src + (index ^ 2) % length, (index & 6) != 2, 7))
