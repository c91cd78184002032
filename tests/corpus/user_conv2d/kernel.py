import triton
import triton.language as tl


@triton.jit
def user_conv2d(
    image,
    weights,
    out,
    height,
    width,
    channels,
    BLOCK_M: tl.constexpr,
    BLOCK_K: tl.constexpr,
    FILTERS: tl.constexpr,
):
    """A 3x3 convolution with zero padding, as an implicit GEMM over one fused loop."""
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    y, x = pixel // width, pixel % width
    filters = tl.arange(0, FILTERS)
    acc = tl.zeros((BLOCK_M, FILTERS), tl.float32)
    blocks = tl.cdiv(channels, BLOCK_K)
    for step in range(9 * blocks):
        tap = step // blocks
        channel = step % blocks * BLOCK_K + tl.arange(0, BLOCK_K)
        row, col = y + tap // 3 - 1, x + tap % 3 - 1
        inside = (row >= 0) & (row < height) & (col >= 0) & (col < width)
        patch = tl.load(
            image + (row * width + col)[:, None] * channels + channel[None, :], inside[:, None], 0.0
        )
        taps = tl.load(weights + (tap * channels + channel)[:, None] * FILTERS + filters[None, :])
        acc += tl.dot(patch, taps)
    tl.store(
        out + pixel[:, None] * FILTERS + filters[None, :],
        tl.maximum(acc, 0),
        (pixel < height * width)[:, None],
    )
