import triton
import triton.language as tl


@triton.jit
def user_stream_k(a, b, c, locks, visits, steps, share, BLOCK: tl.constexpr):
    """Programs take equal shares of all tiles' steps, and add their partial tiles under a spin lock."""
    lanes = tl.arange(0, BLOCK)
    square = lanes[:, None] * BLOCK + lanes[None, :]
    start = tl.program_id(0) * share
    end = start + share
    while start < end:
        tile = start // steps
        stop = tl.minimum(end, (tile + 1) * steps)
        acc = tl.zeros((BLOCK, BLOCK), tl.float32)
        for step in range(start, stop):
            acc += tl.dot(
                tl.load(a + step * BLOCK * BLOCK + square), tl.load(b + step % steps * BLOCK * BLOCK + square)
            )
        while tl.atomic_cas(locks + tile, 0, 1) == 1:
            pass
        if tl.atomic_add(visits + tile, 1) > 0:
            acc += tl.load(c + tile * BLOCK * BLOCK + square)
        tl.store(c + tile * BLOCK * BLOCK + square, acc)
        tl.debug_barrier()
        tl.atomic_xchg(locks + tile, 0)
        start = stop
