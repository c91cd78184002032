"""Lowers `tt.reduce`. Every thread that held an element of a row ends up with that row's result."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import TensorType

from amdgl.analysis.plans.reduce import LaneStep, plan_reduce
from amdgl.analysis.plans.warp_exchange import WarpExchange
from amdgl.dialects import arith, tt
from amdgl.dialects.queries import layout_of
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import dim_mask, flat_index, images, union
from amdgl.lowering.builder import Builder
from amdgl.lowering.compute import lanes
from amdgl.lowering.compute.arithmetic import packed_types
from amdgl.lowering.compute.combining import Combiner, Element, combine_as_tree
from amdgl.lowering.context import Context, lowers

Partials: TypeAlias = dict[int, Element]
"""A thread's partial results, by the flat index of their row's first element in thread 0."""

_ACROSS_FOUR_ROWS = [LaneStep(16, 0), LaneStep(32, 0)]
_TOWARDS_LAST_LANE = (
    lanes.Route(step=-16, receivers=1 << 31 | 1 << 63),
    lanes.Route(step=-32, receivers=1 << 63),
)


@lowers(tt.ReduceOp)
def lower_reduce(ctx: Context, op: tt.ReduceOp) -> None:
    plan, layout, combine = plan_reduce(op), layout_of(op.srcs[0].type), Combiner(ctx, op)
    kept = ~dim_mask(layout.shape, op.axis)
    elements: Partials = dict(zip(layout.register_indices, zip(*(ctx[each] for each in op.srcs))))
    if (
        isinstance(combine.only_op, arith.AddFOp)
        and combine.types[0] in packed_types(op)
        and len(elements) > 2
    ):
        elements = _add_in_pairs(ctx.build, elements, kept)
    rows: dict[int, list[Element]] = defaultdict(list)
    for index, element in elements.items():
        rows[index & kept].append(element)
    partials = {row: combine.all(elements) for row, elements in rows.items()}
    partials = _across_lanes(combine, partials, plan.lane_steps, plan.repeated_lanes)
    if plan.exchange:
        partials = _across_warps(combine, partials, plan.exchange, plan.idle_lanes, kept)

    result_type = op.results[0].type
    if isinstance(result_type, TensorType):
        results = [partials[row] for row in _rows(layout, layout_of(result_type), op.axis)]
    else:
        results = [[lanes.uniform(ctx, value) for value in partials[0]]]
    for result, values in zip(op.results, zip(*results)):
        ctx[result] = values


def _add_in_pairs(build: Builder, elements: Partials, kept: int) -> Partials:
    """Packed additions take two neighbouring registers at a time, and leave one such pair of each row."""
    indices = list(elements)
    rows: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for pair in zip(indices[::2], indices[1::2]):
        rows[pair[0] & kept].append(pair)
    sums: Partials = {}
    for pairs in rows.values():
        vectors = [build.vector([elements[index][0] for index in pair]) for pair in pairs]
        total = combine_as_tree(build.fadd, vectors)
        sums |= {index: [value] for index, value in zip(pairs[0], build.elements(total))}
    return sums


def _rows(source: DistributedLayout, result: DistributedLayout, axis: int) -> list[int]:
    """The row of each register of the result."""
    expanded = result.expand_dims(axis)
    return images(flat_index(source.shape, expanded.coordinates(basis)) for basis in expanded.register)


def _across_lanes(combine: Combiner, partials: Partials, steps: Sequence[LaneStep], alike: int) -> Partials:
    """A butterfly. `alike` has the lane bits that already hold the same values."""
    ctx = combine.ctx
    for number, (mask, twist) in enumerate(steps):
        if alike == lanes.ROW - 1 and list(steps[number:]) == _ACROSS_FOUR_ROWS and combine.is_pure:
            return {row: _across_four_rows(combine, element) for row, element in partials.items()}
        if twist:
            moved = {row: combine.move(partials[row ^ twist], lanes.Route(flip=mask)) for row in partials}
            partials = {row: combine(element, moved[row]) for row, element in partials.items()}
            continue
        partials = {
            row: combine(*zip(*(lanes.pair_up(ctx, value, mask, alike) for value in element)))
            for row, element in partials.items()
        }
        if mask.bit_count() == 1:
            alike |= mask
    return partials


def _across_four_rows(combine: Combiner, element: Element) -> Element:
    """DPP cannot swap rows, but it can pass them on towards the last lane."""
    for route in _TOWARDS_LAST_LANE:
        element = combine(combine.move(element, route), element)
    return [lanes.read_lane(combine.ctx, value, 63) for value in element]


def _across_warps(
    combine: Combiner, partials: Partials, exchange: WarpExchange, idle_lanes: int, kept: int
) -> Partials:
    """Idle lanes share out the other warps' results, as far as DPP reaches; each thread reads the rest."""
    helpers = [bit for bit in range(lanes.ROW.bit_length() - 1) if idle_lanes >> bit & 1]
    helpers = helpers[: len(exchange.peer_slots)]
    reader = [slot & ~union(exchange.peer_slots) for slot in exchange.thread_slots]
    for bit, slot in zip(helpers, exchange.peer_slots):
        reader[bit] = slot
    # Idle lanes write the same value to the same slot, which is cheaper than masking them.
    everyone = combine.ctx.is_first()
    peers = exchange.peer_slots[len(helpers) :]
    totals: Partials = {}
    for first in images(exchange.rounds):
        if totals:
            combine.ctx.barrier()
        rows = [(first ^ offset) & kept for offset in images(exchange.held)]
        read = combine.exchange(exchange, (partials[row] for row in rows), everyone, peers, tuple(reader))
        totals |= {row: combine.all(read[number :: len(rows)]) for number, row in enumerate(rows)}
    steps = [LaneStep(1 << bit, 0) for bit in helpers]
    return _across_lanes(combine, totals, steps, idle_lanes & ~union(step.mask for step in steps))
