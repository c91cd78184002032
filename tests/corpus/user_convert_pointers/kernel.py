from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def user_convert_pointers(left, right, flags, through_lds, in_wave, WAVE: gl.constexpr, SIZE: gl.constexpr):
    """Tensors of pointers and of booleans change layout, across waves and inside one."""
    by_rows: gl.constexpr = gl.BlockedLayout([1, 4], [WAVE // 4, 4], [2, 2], [1, 0])
    by_cols: gl.constexpr = gl.BlockedLayout([2, 1], [8, WAVE // 8], [1, 4], [0, 1])
    shuffled: gl.constexpr = gl.BlockedLayout([1, 4], [WAVE // 4, 4], [2, 2], [0, 1])
    offsets = (
        gl.arange(0, SIZE, gl.SliceLayout(1, by_rows))[:, None] * SIZE
        + gl.arange(0, SIZE, gl.SliceLayout(0, by_rows))[None, :]
    )
    flag = gl.load(flags + offsets) != 0
    chosen = gl.where(flag, left + offsets, right + offsets)
    mask = flag | (offsets % 3 == 0)
    values = gl.load(gl.convert_layout(chosen, by_cols), gl.convert_layout(mask, by_cols), -1)
    gl.store(gl.convert_layout(through_lds + offsets, by_cols), values)
    values = gl.load(gl.convert_layout(chosen, shuffled), gl.convert_layout(mask, shuffled), -2)
    gl.store(gl.convert_layout(in_wave + offsets, shuffled), values)
