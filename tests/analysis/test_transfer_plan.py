"""Plans for copies that exist only as layouts and axis facts."""

import itertools
import random
from dataclasses import replace

import pytest

from amdgl.analysis.axis.info import AxisInfo
from amdgl.analysis.transfer_plan import Transfer, plan_transfer
from amdgl.layouts import SharedLayout, distributed_layout, shared_layout
from amdgl.layouts.algebra import apply, identity
from amdgl.layouts.encodings import BlockedEncoding, SwizzledSharedEncoding
from amdgl.targets import GFX942, GFX950, GFX1250


def plan(target, per_thread, size=4, shape=(16, 256), run=256, align=16, shared=None, padding=(), **rest):
    """A row-major tile of `size`-byte elements, whose rows are contiguous over `run` of them."""
    lanes = min(target.wave_size, max(shape[1] // per_thread, 1))
    encoding = BlockedEncoding((1, per_thread), (target.wave_size // lanes, lanes), (4, 1), (1, 0))
    shared = shared or SharedLayout(shape, identity((shape[0] * shape[1]).bit_length() - 1), padding=padding)
    addresses = AxisInfo((1, run), (size, align), (1, 1), step=size)
    return plan_transfer(Transfer(target, distributed_layout(encoding, shape), shared, addresses, **rest))


def swizzled(vec, phases, shape=(16, 256), order=(1, 0), whole=None):
    return shared_layout(SwizzledSharedEncoding(vec, 1, phases, order), shape, whole or shape)


@pytest.mark.parametrize(
    ("facts", "bits", "limit"),
    [
        ({}, 128, "instruction"),
        ({"per_thread": 2}, 64, "layout"),
        ({"run": 2}, 64, "contiguity"),
        ({"align": 4}, 32, "alignment"),
        ({"shared": swizzled(2, 4)}, 64, "swizzle"),
        ({"shared": swizzled(1, 1, order=(0, 1))}, 32, "order"),
        ({"padding": ((2, 2),)}, 64, "padding"),
        ({"run": 1, "promised_run": 4}, 128, "instruction"),
    ],
)
def test_each_limit_is_named(facts, bits, limit):
    found = plan(GFX1250, **{"per_thread": 8} | facts)
    assert (found.is_legal, found.bits, found.limit) == (True, bits, limit)
    assert found.instructions == 32 * 32 // bits
    assert found.reason and bool(found.cure) == (limit != "instruction")


def test_a_store_of_16_bits_is_two_instructions():
    """Pitfall 1."""
    found = plan(GFX1250, 1, size=2, kind="store")
    assert (found.elements, found.bits, found.counted) == (1, 8, 64)


def test_a_small_tile_counts_what_every_wave_issues():
    """Repeated registers issue nothing, and repeated waves may skip. Pitfall 2."""
    assert plan(GFX1250, 4, shape=(4, 2), run=2).counted == 1
    assert plan(GFX1250, 1, shape=(1, 32), kind="store").counted == 0
    assert plan(GFX950, 1, shape=(1, 64), kind="buffer load").counted == 0
    assert plan(GFX950, 1, shape=(1, 64)).counted == 0


@pytest.mark.parametrize(("kind", "counted"), [("load", 8), ("store", 0)])
def test_a_repeated_workgroup_loads_but_does_not_store(kind, counted):
    """Pitfall 2."""
    alone = plan(GFX1250, 4, kind=kind).transfer
    layout, shared = replace(alone.layout, block=(0,)), replace(alone.shared, block=(0,))
    assert plan_transfer(replace(alone, layout=layout, shared=shared)).counted == counted


def test_only_copies_that_mask_without_a_branch_are_counted():
    """Pitfall 3."""
    masked = {"per_thread": 4, "mask_constancy": (1, 4)}
    assert plan(GFX1250, **masked).counted == 8
    assert plan(GFX1250, **masked, kind="store").counted == 0
    assert plan(GFX950, **masked).counted == 0
    assert plan(GFX950, **masked, kind="buffer load").counted == 4
    assert plan(GFX950, **masked, kind="buffer load", fills_nonzero=True).counted == 0


def test_a_vector_has_one_mask_value():
    """Pitfall 15."""
    found = plan(GFX1250, 8, mask_constancy=(16, 2))
    assert (found.bits, found.limit) == (64, "mask")


@pytest.mark.parametrize(
    ("target", "legal"), [(GFX1250, {32, 64, 128}), (GFX950, {32, 128}), (GFX942, {32})], ids=lambda _: ""
)
def test_the_widths_of_each_target(target, legal):
    """Pitfall 20."""
    plans = [plan(target, per_thread, size=1, shape=(4, 1024)) for per_thread in (1, 2, 4, 8, 16)]
    assert {8 << index for index, each in enumerate(plans) if each.is_legal} >= legal
    assert {each.bits for each in plans if each.is_legal} == legal


def test_an_element_wider_than_any_copy():
    found = plan(GFX942, 1, size=8)
    assert not found.is_legal
    assert found.reason == "gfx942 copies 32 bits a lane, and one element is wider than that"


def test_a_run_is_judged_on_the_parent_s_pitch():
    """Two rows of a slice are not neighbours. Pitfall 21."""
    assert plan(GFX950, 1, shape=(16, 32), shared=swizzled(1, 1, (16, 32), whole=(64, 32))).is_legal
    assert (
        plan(GFX950, 1, shape=(16, 32), shared=swizzled(1, 1, (16, 32), whole=(16, 64))).limit == "wave run"
    )


def test_a_slice_s_start_may_not_reorder_a_vector_or_a_run():
    """Which row a slice is decides how the swizzle moves its columns. Pitfall 21."""
    row = {"shape": (1, 256), "shared": swizzled(2, 4, (1, 256), whole=(16, 256))}
    assert plan(GFX1250, 4, **row).elements == 2
    assert plan(GFX950, 1, **row).limit == "wave run"


def test_padding_may_fall_only_between_runs():
    """Pitfall 23."""
    assert plan(GFX950, 4, padding=((256, 4),)).is_legal
    for found in (plan(GFX950, 4, padding=((128, 4),)), plan(GFX950, 2, size=2, padding=((256, 1),))):
        assert (found.is_legal, found.limit) == (False, "wave padding")


def test_lanes_fetch_what_belongs_in_their_slots():
    """On random layouts, by enumeration: each source is a lane of the same wave. Pitfall 22."""
    rng, shuffled = random.Random(0), 0
    for _ in range(150):
        shape = (rng.choice([1, 4, 16]), rng.choice([8, 32, 128]))
        per_thread, whole = rng.choice([1, 4]), (shape[0], shape[1] * rng.choice([1, 1, 2]))
        shared = swizzled(rng.choice([1, 4, 16]), rng.choice([1, 4, 8]), shape, whole=whole)
        found = plan(GFX950, per_thread, shape=shape, shared=shared)
        if not found.is_legal:
            continue
        layout, run = found.transfer.layout, found.wave_run
        shuffled += run.is_shuffled
        registers = found.registers[:: found.elements]
        for register, warp, lane in itertools.product(registers, range(4), range(run.lanes)):
            source = apply(run.register_sources, register) ^ apply(run.thread_sources, warp << 6 | lane)
            slot = shared.place(run.starts.index(register, lane, warp)).offset + lane * found.elements
            assert source < 64 and shared.place(layout.index(register, source, warp)).offset == slot
            assert run.is_shuffled or source == lane
    assert shuffled > 20
