import triton
import triton.language as tl


@triton.jit
def user_chained_sums(src, out, totals, ready, answers, BLOCK: tl.constexpr):
    """A prefix sum in one launch: each program polls for its predecessor's total, then publishes its own."""
    program, half = tl.program_id(0), tl.arange(0, BLOCK // 2)
    low, high = tl.load(src + program * BLOCK + half), tl.load(src + program * BLOCK + BLOCK // 2 + half)
    tl.atomic_poll(ready + program, 1)
    before = tl.atomic_load(totals + program)
    tl.atomic_store(totals + program + 1, before + tl.sum(tl.cat(low, high, can_reorder=True)))
    tl.atomic_store(ready + program + 1, 1)
    index = program * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_store(out + index, before + tl.cumsum(tl.cat(low, high)), index % 5 != 0, sem="relaxed")
    is_one = tl.atomic_poll(src + index, 1, timeout_ns=0)
    tl.store(answers + index, tl.where(is_one, -1, tl.atomic_load(src + index, sem="relaxed")))
