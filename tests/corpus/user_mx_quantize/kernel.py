from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.cdna4 import scaled_downcast


@gluon.jit
def grid(ROWS: gl.constexpr, COLS: gl.constexpr, layout: gl.constexpr):
    return (
        gl.arange(0, ROWS, gl.SliceLayout(1, layout))[:, None] * COLS
        + gl.arange(0, COLS, gl.SliceLayout(0, layout))[None, :]
    )


@gluon.jit
def user_mx_quantize(
    src, scales, e4m3, e5m2, e2m1, WAVE: gl.constexpr, ROWS: gl.constexpr, COLS: gl.constexpr
):
    """Divide blocks of 32 by their power-of-two scales, and narrow them to each MX format."""
    layout: gl.constexpr = gl.BlockedLayout([1, 32], [WAVE // 4, 4], [2, 1], [1, 0])
    offsets = grid(ROWS, COLS, layout)
    values = gl.load(src + offsets)
    scale = gl.load(scales + grid(ROWS, COLS // 32, gl.BlockedLayout([1, 1], [WAVE // 4, 4], [2, 1], [1, 0])))
    gl.store(e4m3 + offsets, scaled_downcast(values, scale, "e4m3"))
    gl.store(e5m2 + offsets, scaled_downcast(values.to(gl.float32), scale, "e5m2"))
    packed = scaled_downcast(values, scale, "e2m1")
    gl.store(e2m1 + grid(ROWS, COLS // 2, packed.type.layout), packed)
