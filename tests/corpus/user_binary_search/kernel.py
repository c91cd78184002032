import triton
import triton.language as tl


@triton.jit(noinline=True)
def clamp_range(low, high, length):
    if high > length:
        return low, length
    return tl.maximum(low, 0), high


@triton.jit
def collatz_steps(value):
    steps = 0
    while value > 1:
        if value % 2 == 0:
            value //= 2
        else:
            value = 3 * value + 1
        steps += 1
    return steps


@triton.jit
def user_binary_search(edges, queries, places, steps, length, BLOCK: tl.constexpr):
    """A while loop on a reduced condition, a loop that differs between lanes, a call and an assert."""
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    query = tl.load(queries + index)
    tl.device_assert(query == query, "a query is NaN")
    first, last = clamp_range(0, 1000, length)
    low, high = tl.full((BLOCK,), first, tl.int32), tl.full((BLOCK,), last, tl.int32)
    while tl.max(high - low) > 0:
        middle = (low + high) // 2
        is_right = (low < high) & (tl.load(edges + middle, low < high, float("inf")) < query)
        low, high = tl.where(is_right, middle + 1, low), tl.where(is_right, high, middle)
    tl.store(places + index, low)
    tl.store(steps + index, tl.map_elementwise(collatz_steps, low % 8))
