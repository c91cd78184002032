import triton
import triton.language as tl


@triton.jit
def either(left, right):
    return left | right


@triton.jit
def user_compact_bools(keys, flags, kept, seen, summary, length, invert, BLOCK: tl.constexpr):
    """Stream compaction of i64 keys, with booleans in memory, in a scan, in a reduction and as an argument."""
    total = tl.zeros((), tl.int64)
    found = False
    for start in range(0, length, BLOCK):
        index = start + tl.arange(0, BLOCK)
        keep = (tl.load(flags + index, index < length, False) ^ invert) & (index < length)
        key = tl.load(keys + index, keep)
        tl.store(kept + total + tl.cumsum(keep.to(tl.int64), 0) - 1, key, keep)
        tl.store(seen + index, tl.associative_scan(keep, 0, either, reverse=True), index < length)
        total += tl.sum(keep.to(tl.int64))
        found |= tl.reduce(keep & (key < 0), 0, either)
    tl.store(summary, total)
    tl.store(summary + 1, found)
