"""GEMMs with the tiling and the schedules whose loops AMD has measured, for `timing_validation.py`.

All multiply f16 tiles of 256x256x64, with both operands contiguous along K, and one program does all of K.
"""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import warp_pipeline_stage as stage
from triton.experimental.gluon.language.amd.cdna3 import buffer_load, buffer_store, mfma
from triton.experimental.gluon.language.amd.cdna4 import async_copy

TILE, HALF, DEPTH = gl.constexpr(256), gl.constexpr(128), gl.constexpr(64)
NO_AGPRS = {"llvm_fn_attrs": "amdgpu-agpr-alloc=0"}
ALL_AGPRS = {"llvm_fn_attrs": "amdgpu-agpr-alloc=256"}


@triton.jit
def left_to_triton(a, b, c, K):
    tl.assume(K > 0)
    side, k = tl.arange(0, TILE), tl.arange(0, DEPTH)
    a, b = a + side[:, None] * K + k[None, :], b + side[None, :] * K + k[:, None]
    acc = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(K // DEPTH):
        acc = tl.dot(tl.load(a), tl.load(b), acc)
        a, b = a + DEPTH, b + DEPTH
    tl.store(c + side[:, None] * TILE + side[None, :], acc.to(tl.float16))


@gluon.constexpr_function
def product_layout(version, warps):
    return gl.amd.AMDMFMALayout(version, [16, 16, 16 * (version - 2)], True, [2, warps // 2])


@gluon.constexpr_function
def padded_rows(rows):
    """Rows that lie 16 apart share a padded KiB, so that neither copies nor operand reads conflict."""
    steps = [16, 32, 64, 1, 2, 4, 8, 128][: rows.bit_length() - 1]
    return [[0, 1 << bit] for bit in range(6)] + [[step, 0] for step in steps]


@gluon.constexpr_function
def copy_layout(rows, warps):
    bases, split = padded_rows(rows), 9 + warps.bit_length() - 1
    return gl.DistributedLinearLayout(bases[:3] + bases[split:], bases[3:9], bases[9:split], [], [rows, 64])


@gluon.constexpr_function
def padded_layout(rows):
    return gl.PaddedSharedLayout([[512, 16]], padded_rows(rows), [], [rows, 64])


@gluon.jit
def tile_offsets(rows: gl.constexpr, K, layout: gl.constexpr):
    row, k = gl.arange(0, rows, gl.SliceLayout(1, layout)), gl.arange(0, DEPTH, gl.SliceLayout(0, layout))
    return row[:, None] * K + k[None, :]


@gluon.jit
def read_a(buffer, layout: gl.constexpr):
    return buffer.load(gl.DotOperandLayout(0, layout, 8))


@gluon.jit
def read_b(buffer, layout: gl.constexpr):
    return buffer.permute((1, 0)).load(gl.DotOperandLayout(1, layout, 8))


@gluon.jit
def write(c, acc):
    layout: gl.constexpr = acc.type.layout
    row = gl.arange(0, acc.shape[0], gl.SliceLayout(1, layout))
    column = gl.arange(0, acc.shape[1], gl.SliceLayout(0, layout))
    buffer_store(acc.to(gl.float16), c, row[:, None] * TILE + column[None, :])


@gluon.jit
def zero_quarters(layout: gl.constexpr):
    zeros = gl.zeros((HALF, HALF), gl.float32, layout)
    return zeros, zeros, zeros, zeros


@gluon.jit
def write_quarters(c, c00, c01, c10, c11):
    write(c, c00)
    write(c + HALF, c01)
    write(c + HALF * TILE, c10)
    write(c + HALF * TILE + HALF, c11)


@gluon.jit
def copy(buffer, source, offsets):
    async_copy.buffer_load_to_shared(buffer, source, offsets)
    async_copy.commit_group()


@gluon.jit
def double_buffered(a, b, c, K, PREFETCHES_LDS: gl.constexpr):
    """Four waves on gfx950. With the prefetch, a trip multiplies what the one before it read from LDS."""
    layout: gl.constexpr = product_layout(4, 4)
    offsets = tile_offsets(TILE, K, copy_layout(TILE, 4))
    a_ring = gl.allocate_shared_memory(gl.float16, [2, TILE, DEPTH], padded_layout(TILE))
    b_ring = gl.allocate_shared_memory(gl.float16, [2, TILE, DEPTH], padded_layout(TILE))
    acc, steps = gl.zeros((TILE, TILE), gl.float32, layout), K // DEPTH
    for early in gl.static_range(1 + PREFETCHES_LDS):
        copy(a_ring.index(early), a + early * DEPTH, offsets)
        copy(b_ring.index(early), b + early * DEPTH, offsets)
    if PREFETCHES_LDS:
        async_copy.wait_group(2)
        left, right = read_a(a_ring.index(0), layout), read_b(b_ring.index(0), layout)
    for step in range(1 + PREFETCHES_LDS, steps):
        if PREFETCHES_LDS:
            acc = mfma(left, right, acc)
            async_copy.wait_group(0)
        copy(a_ring.index(step % 2), a + step * DEPTH, offsets)
        copy(b_ring.index(step % 2), b + step * DEPTH, offsets)
        if not PREFETCHES_LDS:
            async_copy.wait_group(2)
        left, right = read_a(a_ring.index(1 - step % 2), layout), read_b(b_ring.index(1 - step % 2), layout)
        if not PREFETCHES_LDS:
            acc = mfma(left, right, acc)
    if PREFETCHES_LDS:
        acc = mfma(left, right, acc)
    async_copy.wait_group(0)
    last = (steps - 1) % 2
    write(c, mfma(read_a(a_ring.index(last), layout), read_b(b_ring.index(last), layout), acc))


@gluon.jit
def half_ring():
    return gl.allocate_shared_memory(gl.float16, [2, HALF, DEPTH], padded_layout(HALF))


@gluon.jit
def ping_pong_with_copies(a, b, c, K):
    """Eight waves on gfx950. A trip does two steps of K, and the last one reads two steps past its end."""
    layout: gl.constexpr = product_layout(4, 8)
    offsets = tile_offsets(HALF, K, copy_layout(HALF, 8))
    a0_ring, a1_ring, b0_ring, b1_ring = half_ring(), half_ring(), half_ring(), half_ring()
    c00, c01, c10, c11 = zero_quarters(layout)
    for slot in gl.static_range(2):
        copy(b0_ring.index(slot), b + slot * DEPTH, offsets)
        copy(a0_ring.index(slot), a + slot * DEPTH, offsets)
        copy(a1_ring.index(slot), a + HALF * K + slot * DEPTH, offsets)
        copy(b1_ring.index(slot), b + HALF * K + slot * DEPTH, offsets)
    async_copy.wait_group(6)
    b0, a0 = read_b(b0_ring.index(0), layout), read_a(a0_ring.index(0), layout)
    for k in range(2 * DEPTH, K + 2 * DEPTH, 2 * DEPTH):
        for slot in gl.static_range(2):
            async_copy.wait_group(5)
            with stage("multiply", priority=0):
                c00 = mfma(a0, b0, c00)
            with stage("move", priority=1):
                a1 = read_a(a1_ring.index(slot), layout)
                copy(b0_ring.index(slot), b + k + slot * DEPTH, offsets)
            async_copy.wait_group(5)
            with stage("multiply", priority=0):
                c10 = mfma(a1, b0, c10)
            with stage("move", priority=1):
                b1 = read_b(b1_ring.index(slot), layout)
                copy(a0_ring.index(slot), a + k + slot * DEPTH, offsets)
            async_copy.wait_group(5)
            with stage("multiply", priority=0):
                c01 = mfma(a0, b1, c01)
            with stage("move", priority=1):
                b0 = read_b(b0_ring.index(1 - slot), layout)
                copy(a1_ring.index(slot), a + HALF * K + k + slot * DEPTH, offsets)
            async_copy.wait_group(5)
            with stage("multiply", priority=0):
                c11 = mfma(a1, b1, c11)
            with stage("move", priority=1):
                a0 = read_a(a0_ring.index(1 - slot), layout)
                copy(b1_ring.index(slot), b + HALF * K + k + slot * DEPTH, offsets)
    async_copy.wait_group(0)
    write_quarters(c, c00, c01, c10, c11)


@gluon.jit
def swizzled(rows: gl.constexpr, per_phase: gl.constexpr):
    return gl.allocate_shared_memory(
        gl.float16, [rows, DEPTH], gl.SwizzledSharedLayout(8, per_phase, 8, [1, 0])
    )


@gluon.jit
def ping_pong(a, b, c, K, PER_PHASE: gl.constexpr):
    """Eight waves on gfx942, with one buffer. The last trip reads one step past the end of K."""
    layout: gl.constexpr = product_layout(3, 8)
    offsets = tile_offsets(TILE, K, gl.BlockedLayout([1, 8], [8, 8], [8, 1], [1, 0]))
    a_tile, b_tile = swizzled(TILE, PER_PHASE), swizzled(TILE, PER_PHASE)
    c00, c01, c10, c11 = zero_quarters(layout)
    b_tile.store(buffer_load(b, offsets))
    a_tile.store(buffer_load(a, offsets))
    b0 = read_b(b_tile.slice(0, HALF), layout)
    for k in range(DEPTH, K + DEPTH, DEPTH):
        with stage("move", priority=1):
            next_b = buffer_load(b + k, offsets)
            a0 = read_a(a_tile.slice(0, HALF), layout)
        with stage("multiply", priority=0):
            c00 = mfma(a0, b0, c00)
        with stage("move", priority=1):
            next_a = buffer_load(a + k, offsets)
            b1 = read_b(b_tile.slice(HALF, HALF), layout)
        with stage("multiply", priority=0):
            c01 = mfma(a0, b1, c01)
        with stage("move", priority=1):
            a1 = read_a(a_tile.slice(HALF, HALF), layout)
            b_tile.store(next_b)
        with stage("multiply", priority=0):
            c10 = mfma(a1, b0, c10)
        with stage("move", priority=1):
            b0 = read_b(b_tile.slice(0, HALF), layout)
            a_tile.store(next_a)
        with stage("multiply", priority=0):
            c11 = mfma(a1, b1, c11)
    write_quarters(c, c00, c01, c10, c11)


@gluon.jit
def refill(buffer, held, source, offsets):
    buffer.store(held)
    return buffer_load(source, offsets)


@gluon.jit
def recycled_halves(a, b, c, K):
    """Four waves on gfx942. Each half tile is refilled right after its last read, from two steps ahead."""
    layout: gl.constexpr = product_layout(3, 4)
    offsets = tile_offsets(HALF, K, gl.BlockedLayout([1, 8], [8, 8], [4, 1], [1, 0]))
    a0_tile, a1_tile, b0_tile, b1_tile = (
        swizzled(HALF, 1),
        swizzled(HALF, 1),
        swizzled(HALF, 1),
        swizzled(HALF, 1),
    )
    c00, c01, c10, c11 = zero_quarters(layout)
    lower_a, lower_b = a + HALF * K, b + HALF * K
    next_b0 = refill(b0_tile, buffer_load(b, offsets), b + DEPTH, offsets)
    gl.barrier()  # It keeps the loads in the loop's order, so that the loop's waits stay loose.
    next_a0 = refill(a0_tile, buffer_load(a, offsets), a + DEPTH, offsets)
    next_a1 = refill(a1_tile, buffer_load(lower_a, offsets), lower_a + DEPTH, offsets)
    next_b1 = refill(b1_tile, buffer_load(lower_b, offsets), lower_b + DEPTH, offsets)
    b0, a0 = read_b(b0_tile, layout), read_a(a0_tile, layout)
    gl.barrier()
    for k in range(2 * DEPTH, K + 2 * DEPTH, DEPTH):
        c00 = mfma(a0, b0, c00)
        a1 = read_a(a1_tile, layout)
        next_b0 = refill(b0_tile, next_b0, b + k, offsets)
        c10 = mfma(a1, b0, c10)
        b1 = read_b(b1_tile, layout)
        next_a0 = refill(a0_tile, next_a0, a + k, offsets)
        c01 = mfma(a0, b1, c01)
        b0 = read_b(b0_tile, layout)
        next_a1 = refill(a1_tile, next_a1, lower_a + k, offsets)
        c11 = mfma(a1, b1, c11)
        a0 = read_a(a0_tile, layout)
        next_b1 = refill(b1_tile, next_b1, lower_b + k, offsets)
    write_quarters(c, c00, c01, c10, c11)
