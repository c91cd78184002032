"""LDS allocation and barriers, held against brute force and against the simulator."""

import random
from itertools import combinations, product

import numpy as np
import pytest
from cases import CASES, assert_right
from runlines import amdgl_opt

import amdgl
from amdgl import gluon
from amdgl.analysis.lds.allocation import Buffer, place
from amdgl.analysis.lds.conflicts import Share, meet_only_within_waves
from amdgl.gluon import language as gl
from amdgl.layouts.algebra import images
from amdgl.pipeline import Pipeline


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_live_together_share_no_byte(seed):
    rng = random.Random(seed)
    buffers = []
    for _ in range(30):
        starts = sorted(rng.sample(range(0, 100, 20), rng.randint(1, 2)))
        lives = [sorted(start + rng.randrange(20) for _ in range(2)) for start in starts]
        buffers.append(Buffer(None, rng.choice([4, 8, 24, 100, 512, 4096]), lives, rng.choice([1, 1, 2])))
    size = place(buffers, partition_bytes=1024)

    assert size < sum(buffer.size * buffer.partitions for buffer in buffers)
    pieces = [(buffer, offset) for buffer in buffers for offset in buffer.offsets]
    assert all(offset % buffer.alignment == 0 and offset + buffer.size <= size for buffer, offset in pieces)
    for (first, start), (second, other_start) in combinations(pieces, 2):
        together = any(
            life[0] <= other[1] and other[0] <= life[1] for life, other in product(first.lives, second.lives)
        )
        assert not together or start + first.size <= other_start or other_start + second.size <= start


TWO_BUFFERS = """
#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!tile = !ttg.memdesc<32xf32, #s, #ttg.shared_memory, mutable>
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @kernel(%x: tensor<32xf32, #b>, %p: tensor<32x!tt.ptr<f32>, #b>, %n: i32) { BODY tt.return } }
"""
STEPS = {
    "copy": """%first = ttg.local_alloc : () -> !tile
        ttg.async_copy_global_to_local %p, %first : tensor<32x!tt.ptr<f32>, #b> -> !tile
        ttg.async_commit_group""",
    "wait": "ttg.async_wait {num = 0 : i32}",
    "lax_wait": "ttg.async_wait {num = 2147483647 : i32}",
    "second": "%second = ttg.local_alloc %x : (tensor<32xf32, #b>) -> !tile",
    "for(": "scf.for %i = %n to %n step %n : i32 {",
    ")": "}",
}


@pytest.mark.parametrize(
    ("program", "size"),
    [
        ("copy wait second", 128),
        ("copy second wait", 256),
        ("copy second", 256),
        ("for( second copy wait )", 128),
        ("for( second wait copy ) wait", 256),
        ("for( copy lax_wait ) second wait", 256),
    ],
)
def test_a_buffer_is_kept_while_a_load_is_in_flight(program, size):
    """Though nothing reads it, nothing awaits it, or only the next iteration does. Pitfall 7b."""
    source = TWO_BUFFERS.replace("BODY", "\n".join(STEPS[word] for word in program.split()))
    assert f"ttg.shared = {size} :" in amdgl_opt(source, "-p", "allocate-shared-memory")


def test_the_same_wave_proof_agrees_with_enumeration():
    rng, answers = random.Random(0), set()

    def random_share():
        bases = rng.sample([1, 2, 4, 8, 16, rng.randrange(32), 0], 5)
        return Share(rng.choice([0, rng.randrange(32)]), tuple(bases[: rng.randint(1, 3)]), tuple(bases[3:]))

    def touched(share):
        return [
            {share.origin ^ start ^ step for step in images(share.within)} for start in images(share.by_wave)
        ]

    for _ in range(2000):
        first = random_share()
        second = first._replace(within=random_share().within) if rng.random() < 0.5 else random_share()
        pairs = product(enumerate(touched(first)), enumerate(touched(second)))
        expected = all(wave == other or not ours & theirs for (wave, ours), (other, theirs) in pairs)
        assert meet_only_within_waves(first, second) == expected
        answers.add(expected)
    assert answers == {True, False}


@pytest.mark.parametrize("name", ["async_transpose", "async_mbarrier_ring", "tdm_gemm"])
def test_each_inserted_barrier_is_needed(name):
    """Without the barrier after a wait, or the one before a refill, waves race. Pitfall 8. Pitfall 9."""
    case, inserted = CASES[name], []

    def compile_without(number):
        def delete(pass_name, module, seconds):
            if pass_name == "insert-barriers":
                barriers = (op for op in module.walk() if op.name == "ttg.barrier")
                inserted[:] = [op for op in barriers if op.attributes.keys() == {"amdgl.reason"}]
                inserted[number].parent.erase_op(inserted[number])

        return amdgl.compile(case.ttgir, noalias=True, pipeline=Pipeline().observed_by(delete))

    mutants = [compile_without(0)]
    mutants += [compile_without(number) for number in range(1, len(inserted))]
    for mutant in mutants:
        with pytest.raises(amdgl.HazardError):
            assert_right(case, mutant)


def test_spare_room_keeps_neighbours_in_time_apart():
    large, first, second = (Buffer(None, size, [(time, time)]) for time, size in enumerate([2048, 512, 512]))
    assert place([large, first, second], partition_bytes=1) == 2048
    assert first.offsets != second.offsets


@gluon.jit
def delay_line(src, dst, steps, STAGES: gl.constexpr, DELAY: gl.constexpr):
    narrow: gl.constexpr = gl.BlockedLayout([1], [32], [2], [0])
    wide: gl.constexpr = gl.BlockedLayout([2], [32], [2], [0])
    ring = gl.allocate_shared_memory(gl.int32, [STAGES, 128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    for step in range(steps):
        ring.index(step % STAGES).store(gl.load(src + step * 128 + gl.arange(0, 128, narrow)))
        if step >= DELAY:
            delayed = ring.index((step - DELAY) % STAGES).load(wide)
            gl.store(dst + (step - DELAY) * 128 + gl.arange(0, 128, wide), delayed)


@pytest.mark.parametrize("delay", [3, 40])
def test_waves_hand_over_through_a_long_ring(delay):
    source, delayed = np.arange(80 * 128, dtype=np.int32), np.zeros((80 - delay) * 128, np.int32)
    delay_line[(1,)](source, delayed, 80, STAGES=64, DELAY=delay, num_warps=2)
    assert (delayed == source[: len(delayed)]).all()
