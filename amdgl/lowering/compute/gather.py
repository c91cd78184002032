"""Lowers `tt.gather`. An index outside the axis wraps around, so it never reads outside the source."""

from amdgl.analysis.plans.gather import LdsGather, ShuffleGather, plan_gather
from amdgl.dialects import tt
from amdgl.dialects.queries import layout_of
from amdgl.layouts.algebra import images, set_bits
from amdgl.lowering.builder.values import I32, Value
from amdgl.lowering.compute import lanes
from amdgl.lowering.compute.scratch_arrays import scratch_arrays
from amdgl.lowering.context import Context, lowers


@lowers(tt.GatherOp)
def lower_gather(ctx: Context, op: tt.GatherOp) -> None:
    build, plan, source = ctx.build, plan_gather(op), ctx[op.src]
    of_thread = ctx.apply_to_thread(plan.positions.thread)
    at_run_time = [
        build.xor(of_thread, ctx.apply(plan.positions.index, build.zext(index, I32)))
        for index in ctx[op.indices]
    ]
    positions = zip(at_run_time, images(plan.positions.register))
    if isinstance(plan, LdsGather):
        (array,) = scratch_arrays(ctx, op, plan.slots, [source[0].type])
        with build.when(ctx.is_first(warp_bits=layout_of(op.src.type).repeats[1])):
            array.store(source, plan.source_register_slots, ctx.apply(plan.source_thread_slots, ctx.thread))
        ctx.barrier()
        ctx[op.result] = [array.load((), build.xor(*position))[0] for position in positions]
    else:
        ctx[op.result] = [_from_wave(ctx, plan, source, *position) for position in positions]


def _from_wave(ctx: Context, plan: ShuffleGather, source: list[Value], varying: Value, fixed: int) -> Value:
    """A lane cannot tell its partner which register it wants, so it fetches all that it might."""
    build = ctx.build
    bits = set_bits(plan.varying_registers)
    lane = build.xor(ctx.lane, build.udiv(build.xor(varying, fixed), len(source)))
    fetched = [lanes.shuffle(ctx, source[register ^ fixed % len(source)], lane) for register in images(bits)]
    for bit in bits:
        is_clear = build.icmp("eq", build.and_(varying, bit), 0)
        fetched = [build.select(is_clear, *pair) for pair in zip(fetched[::2], fetched[1::2])]
    return fetched[0]
