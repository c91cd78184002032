from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def user_lds_views(src, folded, halves, column, WAVE: gl.constexpr, ROWS: gl.constexpr, COLS: gl.constexpr):
    """One LDS buffer, read through a reshape, as another type, and through a transposed slice."""
    layout: gl.constexpr = gl.BlockedLayout([1, 2], [WAVE // 8, 8], [2, 1], [1, 0])
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    tile = gl.load(src + grid(ROWS, COLS, layout))
    swizzled = gl.allocate_shared_memory(
        gl.int32, [ROWS, COLS], gl.SwizzledSharedLayout(2, 1, 4, [1, 0]), tile
    )
    gl.store(folded + grid(ROWS * 4, COLS // 4, layout), swizzled.reshape([ROWS * 4, COLS // 4]).load(layout))
    ring = gl.allocate_shared_memory(gl.int32, [2, ROWS, COLS], plain)
    ring.index(1).store(tile)
    gl.store(
        halves + grid(ROWS, COLS * 2, layout),
        ring.index(1).reinterpret(gl.int16, [ROWS, COLS * 2], plain).load(layout),
    )
    gl.store(column + grid(8, ROWS, layout), swizzled.slice(8, 8, 1).permute([1, 0]).load(layout))


@gluon.jit
def grid(ROWS: gl.constexpr, COLS: gl.constexpr, layout: gl.constexpr):
    return (
        gl.arange(0, ROWS, gl.SliceLayout(1, layout))[:, None] * COLS
        + gl.arange(0, COLS, gl.SliceLayout(0, layout))[None, :]
    )
