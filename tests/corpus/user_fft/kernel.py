import triton
import triton.language as tl


@triton.jit
def halves(values, ROWS: tl.constexpr, SIZE: tl.constexpr):
    return tl.split(tl.permute(tl.reshape(values, (ROWS, 2, SIZE // 2)), (0, 2, 1)))


@triton.jit
def user_fft(signal, spectrum, ROWS: tl.constexpr, STAGES: tl.constexpr):
    """A Fourier transform made of reshapes, splits and joins, with a gather to undo the bit reversal."""
    SIZE: tl.constexpr = 1 << STAGES
    offsets = tl.arange(0, ROWS)[:, None] * 2 * SIZE + tl.arange(0, 2 * SIZE)[None, :]
    real, imag = tl.split(tl.reshape(tl.load(signal + offsets), (ROWS, SIZE, 2)))
    place = tl.zeros((ROWS, SIZE), tl.int32)
    for stage in tl.static_range(STAGES):
        angle = (tl.arange(0, SIZE // 2) >> stage << stage)[None, :] * (-6.283185307179586 / SIZE)
        real_a, real_b = halves(real, ROWS, SIZE)
        imag_a, imag_b = halves(imag, ROWS, SIZE)
        real_gap, imag_gap = real_a - real_b, imag_a - imag_b
        real = tl.interleave(real_a + real_b, real_gap * tl.cos(angle) - imag_gap * tl.sin(angle))
        imag = tl.interleave(imag_a + imag_b, real_gap * tl.sin(angle) + imag_gap * tl.cos(angle))
        place = place * 2 + (tl.arange(0, SIZE)[None, :] >> stage & 1)
    tl.store(spectrum + offsets, tl.interleave(tl.gather(real, place, 1), tl.gather(imag, place, 1)))
