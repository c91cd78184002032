from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def user_heat_steps(src, dst, steps, WAVE: gl.constexpr, SIZE: gl.constexpr):
    """A stencil on a ring of doubles. Two LDS buffers swap roles as the carried values of a while loop."""
    layout: gl.constexpr = gl.BlockedLayout([1], [WAVE], [4], [0])
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    index = gl.arange(0, SIZE, layout)
    current = gl.allocate_shared_memory(gl.float64, [SIZE], plain, gl.load(src + index))
    spare = gl.allocate_shared_memory(gl.float64, [SIZE], plain)
    while steps > 0:
        spare.store(current.gather((index + 1) % SIZE, 0) + current.gather((index + SIZE - 70) % SIZE, 0))
        current, spare = spare, current
        steps -= 1
    if gl.max(current.load(layout), 0) > 0:
        result = current
    else:
        result = spare
    gl.store(dst + index, result.load(layout))
