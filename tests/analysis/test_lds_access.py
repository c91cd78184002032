"""LDS access plans and their bank conflicts, held against enumeration of every lane's address."""

import random
from collections import Counter

import pytest
from archs import TESTED
from random_layouts import random_distributed, random_layout, random_shape, random_shared

from amdgl.analysis.lds.bank_conflicts import (
    Use,
    choose_shared_layout,
    conflict_cycles,
    plan_uses,
    service_of,
)
from amdgl.analysis.plans.lds_access import plan_access
from amdgl.layouts import LayoutError, distributed_layout, shared_layout
from amdgl.layouts import encodings as enc
from amdgl.layouts.algebra import images
from amdgl.targets import GFX942, GFX950, GFX1250

ROWS = distributed_layout(enc.BlockedEncoding((1, 8), (4, 8), (4, 1), (1, 0)), (64, 64))
WMMA = enc.WmmaEncoding(3, ((0, 1), (1, 0)), instr_shape=(16, 16, 32))
MFMA = enc.MfmaEncoding(4, (2, 2), (16, 16, 32))


def swizzled(vec=1, max_phase=1, order=(1, 0), view=(64, 64)):
    return shared_layout(enc.SwizzledSharedEncoding(vec, 1, max_phase, order), view, (64, 64))


def padded(interval, amount):
    return shared_layout(
        enc.PaddedSharedEncoding.identity((interval,), (amount,), (1, 0), (64, 64)), (64, 64)
    )


def accesses(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        target, shape = rng.choice(list(TESTED.values())), random_shape(rng, 2, rng.randrange(4, 12))
        layout = distributed_layout(random_distributed(rng, 2, target.wave_size, 2), shape)
        shared, bits = shared_layout(random_shared(rng, shape), shape), rng.choice([8, 16, 32, 64])
        yield target, layout, plan_access(layout, shared, bits, target, rng.random() < 0.6)


def test_each_piece_holds_the_elements_of_its_registers():
    for _, layout, access in accesses(1, 120):
        shared = access.shared
        for thread in () if access.transposed else range(0, 2 << len(layout.lane), 3):
            warp, lane = divmod(thread, 1 << len(layout.lane))
            for instruction, registers in enumerate(access.registers()):
                start = shared.padded(access.starts.index(instruction, lane, warp))
                wanted = [
                    shared.padded(shared.place(layout.index(each, lane, warp)).offset) for each in registers
                ]
                assert wanted == list(range(start, start + len(registers)))
                assert start * access.element_bits // 8 % access.alignment == 0


def test_conflict_cycles_match_a_count_of_every_bank():
    for target, _, access in accesses(2, 150):
        banks, group = service_of(access, target)
        groups = {frozenset(lane ^ other for other in images(group)) for lane in range(target.wave_size)}
        cycles = 0
        for start in images(access.starts.register + access.starts.warp):
            for lanes in groups:
                offsets = (access.shared.padded(start ^ access.starts.index(lane=lane)) for lane in lanes)
                firsts = (offset * access.element_bits // 32 for offset in offsets)
                words = {first + word for first in firsts for word in range(max(1, access.width_bits // 32))}
                cycles += max(Counter(word % banks for word in words).values()) - 1
        assert conflict_cycles(access, target) == cycles


@pytest.mark.parametrize(
    ("shared", "width", "alignment", "reason"),
    [
        (swizzled(), 128, 16, "no LDS instruction is wider"),
        (swizzled(order=(0, 1)), 16, 2, "runs of only 1"),
        (swizzled(vec=2, max_phase=8), 32, 4, "groups of 2"),
        (padded(4, 4), 64, 8, "padding falls after every 4"),
        (padded(64, 2), 128, 4, "no LDS instruction is wider"),
    ],
)
def test_a_store_says_what_limits_its_width(shared, width, alignment, reason):
    access = plan_access(ROWS, shared, 16, GFX1250, False)
    assert (access.width_bits, access.alignment) == (width, alignment)
    assert reason in access.reason


def test_a_slice_through_the_swizzle_narrows_the_access():
    """Row 1 alone has its pairs swapped, although the slice's own layout is dense."""
    row = distributed_layout(enc.BlockedEncoding((1, 8), (4, 8), (4, 1), (1, 0)), (1, 64))
    assert plan_access(row, swizzled(vec=2, max_phase=8, view=(1, 64)), 16, GFX1250, True).width_bits == 32


@pytest.mark.parametrize(
    ("target", "parent", "count"), [(GFX1250, WMMA, 8), (GFX950, MFMA, 8), (GFX942, MFMA, 32)]
)
def test_operand_b_in_rows_is_loaded_transposed_where_the_target_can(target, parent, count):
    layout = distributed_layout(enc.DotOperandEncoding(1, parent, 8), (64, 64))
    access = plan_access(layout, padded(64, 8), 16, target, True)
    assert (access.instruction_count, access.transposed is None) == (count, target is GFX942)
    assert plan_access(layout, padded(64, 2), 16, target, True).transposed is None


def test_a_chosen_layout_has_no_conflicts():
    rng = random.Random(3)
    for _ in range(300):
        target, bits = rng.choice(list(TESTED.values())), rng.choice([8, 16, 32, 64])
        shape = random_shape(rng, 2, rng.randrange(2, 14))
        uses = [Use(random_layout(rng, shape, target.wave_size, 4), is_load) for is_load in (False, True)]
        shared = choose_shared_layout(uses, bits, target)
        assert sorted(images(shared.offset)) == list(range(shape[0] * shape[1]))
        assert [conflict_cycles(each, target) for each in plan_uses(uses, shared, bits, target)] == [0, 0]


@pytest.mark.parametrize(
    ("buffer_cga", "is_load", "message"),
    [(((0, 1),), True, "cannot reach the LDS of another"), (((0, 0),), False, "has its own copy")],
)
def test_an_access_stays_in_its_own_workgroup(buffer_cga, is_load, message):
    layout = distributed_layout(enc.BlockedEncoding((1, 8), (4, 8), (4, 1), (1, 0), ((1, 0),)), (64, 64))
    shared = shared_layout(enc.SwizzledSharedEncoding(1, 1, 1, (1, 0), buffer_cga), (64, 64))
    with pytest.raises(LayoutError, match=message):
        plan_access(layout, shared, 16, GFX1250, is_load)
