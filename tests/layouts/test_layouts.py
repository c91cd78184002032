"""The layout algebra, held against enumeration of every register of every thread."""

import itertools
import random
from math import prod

import numpy as np
import pytest
from random_layouts import (
    random_blocked,
    random_distributed,
    random_layout,
    random_order,
    random_shape,
    random_shared,
    random_swizzled,
    rearranged,
)

from amdgl.layouts import LayoutError, distributed_layout, register_mapping, shared_layout
from amdgl.layouts import encodings as enc
from amdgl.layouts.algebra import Span, apply, images

ROWS = enc.BlockedEncoding((1, 4), (8, 4), (4, 1), (1, 0))
DENSE = enc.SwizzledSharedEncoding(1, 1, 1, (1, 0))


def held(layout):
    """The flat index in each register of each thread: `[thread, register]`."""
    return np.bitwise_xor.outer(images(layout.thread), images(layout.register))


def layouts(seed, count=150):
    rng = random.Random(seed)
    for _ in range(count):
        rank, lanes = rng.randint(1, 3), rng.choice([32, 64])
        shape = random_shape(rng, rank, rng.randrange(11))
        if rng.random() < 0.4:
            yield rng, random_layout(rng, shape, lanes, 2)
        else:
            yield rng, distributed_layout(random_distributed(rng, rank, lanes, 2, 64 // lanes), shape)


def test_span_agrees_with_listing_all_xors():
    rng = random.Random(0)
    for _ in range(200):
        vectors = [rng.randrange(64) for _ in range(rng.randrange(7))]
        span, members = Span(vectors), set(images(vectors))
        assert {vector for vector in range(64) if vector in span} == members
        assert 1 << span.dimension == len(members)
        assert all(apply(vectors, span.preimage(vector)) == vector for vector in members)


def test_blocked_layout_follows_its_definition():
    rng = random.Random(1)
    for _ in range(100):
        rank = rng.randint(1, 3)
        encoding, shape = random_blocked(rng, rank, 32, 2), random_shape(rng, rank, rng.randrange(11))
        slowest_first = encoding.order[::-1]
        for thread, indices in enumerate(held(distributed_layout(encoding, shape))):
            warp, lane = (
                dict(zip(slowest_first, np.unravel_index(number, [counts[dim] for dim in slowest_first])))
                for number, counts in zip(
                    divmod(thread, 32), (encoding.warps_per_cta, encoding.threads_per_warp)
                )
            )
            owned = []
            for dim, size in enumerate(shape):
                box, lanes = encoding.size_per_thread[dim], encoding.threads_per_warp[dim]
                first, tile = (warp[dim] * lanes + lane[dim]) * box, box * lanes * encoding.warps_per_cta[dim]
                owned.append(
                    {(start + first + at) % size for start in range(0, size, tile) for at in range(box)}
                )
            assert sorted(zip(*np.unravel_index(indices, shape))) == sorted(itertools.product(*owned))


def test_first_threads_hold_each_element_once():
    for _, layout in layouts(2):
        lane, warp, block = layout.repeats
        repeats = lane | (warp | block << len(layout.warp)) << len(layout.lane)
        first = [row for thread, row in enumerate(held(layout)) if not thread & repeats]
        assert sorted(np.concatenate(first)) == list(range(prod(layout.shape)))


def test_contiguity_is_the_longest_aligned_run():
    for rng, layout in layouts(3):
        dim = rng.randrange(len(layout.shape))
        for each in (layout, layout.with_run_first(dim)):
            along, unit = np.unravel_index(held(each), each.shape)[dim], prod(each.shape[dim + 1 :])
            runs = [
                run
                for run in (1 << bits for bits in range(len(each.register) + 1))
                if (np.diff(held(each).reshape(-1, run)) == unit).all()
                and (along.reshape(-1, run) % run == np.arange(run)).all()
            ]
            assert each.contiguity(dim) == max(runs)


def test_shape_operations_keep_each_element_in_its_register():
    for rng, layout in layouts(4):
        tensor = np.arange(prod(layout.shape)).reshape(layout.shape)
        order, dim = random_order(rng, tensor.ndim), rng.randrange(tensor.ndim)
        assert (tensor.transpose(order).ravel()[held(layout.trans(order))] == held(layout)).all()
        joined = np.stack([tensor, -tensor], axis=-1).ravel()[held(layout.join())]
        assert (joined[:, 0::2] == held(layout)).all() and (joined[:, 1::2] == -held(layout)).all()
        assert layout.join().split() == layout
        assert distributed_layout(layout.to_encoding(), layout.shape) == layout

        column = layout.slice(dim).expand_dims(dim)
        stretched = np.broadcast_to(np.arange(prod(column.shape)).reshape(column.shape), layout.shape).ravel()
        for wide in (layout, column.broadcast(layout.shape)):
            assert (held(column)[:, register_mapping(column, wide)] == stretched[held(wide)]).all()


def test_register_mapping_exists_just_where_threads_agree():
    for rng, layout in layouts(5):
        other = rearranged(rng, layout, 1) if not layout.block else layout
        mapping = register_mapping(layout, other)
        assert (mapping is not None) == (layout.thread == other.thread)
        if mapping is not None:
            assert (held(layout)[:, mapping] == held(other)).all()


@pytest.mark.parametrize("kind", [enc.SwizzledSharedEncoding, enc.RotatingSharedEncoding])
def test_swizzle_follows_its_formula(kind):
    rng = random.Random(6)
    for _ in range(40):
        encoding, shape = random_swizzled(rng, 2, kind=kind), random_shape(rng, 2, 9)
        layout, (fast, slow) = shared_layout(encoding, shape), encoding.order
        for point in np.ndindex(shape):
            phase = point[slow] // encoding.per_phase
            if kind is enc.RotatingSharedEncoding:
                phase ^= phase // encoding.max_phase
            column = point[fast] ^ phase % encoding.max_phase * encoding.vec % shape[fast]
            assert layout.place_of(point).offset == point[slow] * shape[fast] + column


def test_footprint_ends_at_the_last_element():
    layout = shared_layout(enc.PaddedSharedEncoding.identity((4, 8), (1, 2), (1, 0), (4, 4)), (3, 4, 4))
    assert [layout.padded(offset) for offset in (3, 4, 8, 15)] == [3, 5, 12, 20]
    assert (layout.stage_stride, layout.footprint(), layout.footprint(3)) == (24, 21, 69)


def test_partitions_take_pieces_in_turn():
    layout = shared_layout(enc.PartitionedSharedEncoding(2, 2, 0, DENSE), (8, 4))
    assert [layout.place_of((row, 1))[:2] for row in range(0, 8, 2)] == [(1, 0), (1, 1), (9, 0), (9, 1)]


@pytest.mark.parametrize(("dim", "piece"), [(0, (4, 8)), (1, (16, 2))])
def test_a_partitions_padded_layout_may_be_written_for_the_whole_buffer(dim, piece):
    whole, part = (enc.PaddedSharedEncoding.identity((4,), (2,), (1, 0), each) for each in ((16, 8), piece))
    layouts = [
        shared_layout(enc.PartitionedSharedEncoding(2, 2, dim, each), (16, 8)) for each in (whole, part)
    ]
    assert layouts[0] == layouts[1]


def test_origin_bits_are_those_that_a_slice_can_share_with_its_elements():
    rng = random.Random(7)
    for _ in range(100):
        shape = random_shape(rng, 2, 8)
        view = tuple(max(1, size >> rng.randrange(3)) for size in shape)
        layout = shared_layout(random_shared(rng, shape), view, shape)
        inside = np.bitwise_or.reduce([layout.place_of(point).offset for point in np.ndindex(view)])
        corners = itertools.product(*(range(0, size, side) for size, side in zip(shape, view)))
        assert layout.origin_bits == inside & np.bitwise_or.reduce(
            [layout.place_of(at).offset for at in corners]
        )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: enc.BlockedEncoding((3,), (32,), (4,), (0,)), "sizePerThread must be a power of two"),
        (lambda: enc.BlockedEncoding((1, 1), (32, 1), (4, 1), (0, 0)), "order must be a permutation"),
        (lambda: enc.LinearEncoding(((1,), (4,)), (), (), (), 1), "surjective"),
        (lambda: enc.DotOperandEncoding(0, enc.WmmaEncoding(3, ())), "needs a kWidth"),
        (lambda: distributed_layout(ROWS, (32,)), "has rank 2, but the tensor has rank 1"),
        (lambda: distributed_layout(ROWS, (32, 24)), "power of two"),
        (lambda: distributed_layout(DENSE, (32, 32)), "needs a distributed layout"),
        (lambda: distributed_layout(ROWS, (32, 16)).split(), "must have size 2"),
        (lambda: shared_layout(DENSE, (64, 8), (32, 8)), "less than or equal to the alloc shape"),
        (
            lambda: shared_layout(enc.PaddedSharedEncoding.identity((8,), (1,), (0,), (64,)), (32,)),
            "is for shape",
        ),
        (lambda: shared_layout(enc.PartitionedSharedEncoding(2, 4, 0, DENSE), (4, 8)), "into 8 pieces"),
    ],
)
def test_invalid_combinations_say_what_is_wrong(make, message):
    with pytest.raises(LayoutError, match=message):
        make()
