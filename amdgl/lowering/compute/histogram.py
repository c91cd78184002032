"""Lowers `tt.histogram` to LDS atomics. Values outside the bins are not counted."""

from amdgl.analysis.plans.histogram import count_bins
from amdgl.dialects import tt
from amdgl.dialects.queries import element_type, layout_of
from amdgl.layouts.algebra import log2
from amdgl.lowering.builder.values import I32, I64, bits_of
from amdgl.lowering.compute.scratch_arrays import scratch_arrays
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.types import scalar_type


@lowers(tt.HistogramOp)
def lower_histogram(ctx: Context, op: tt.HistogramOp) -> None:
    build, bins = ctx.build, count_bins(op)
    (counters,) = scratch_arrays(ctx, op, bins, [I32])
    threads = ctx.group.num_warps * ctx.target.wave_size
    rounds = tuple(1 << bit for bit in range(log2(threads), log2(bins)))
    with build.when(build.icmp("ult", ctx.thread, bins)):
        counters.store([build.i32(0)] * (1 << len(rounds)), rounds, ctx.thread)
    ctx.barrier()

    source, values = layout_of(op.src.type), ctx[op.src]
    masks = ctx[op.mask] if op.mask else [None] * len(values)
    with build.when(ctx.is_first(*source.repeats[:2])):
        for value, mask in dict(zip(source.register_indices, zip(values, masks))).values():
            value = build.zext(value, I64 if bits_of(value.type) > 32 else I32)
            # Adding zero is cheaper than branching round the atomic. Where LLVM can tell that it adds zero,
            # it loads instead, which races with other waves; so the zero is hidden from it.
            counts = build.zext(build.all_of(build.icmp("ult", value, bins), mask), I32)
            if mask:
                counts = build.opaque(counts, "v")
            counter = counters.pointer(build.and_(build.zext(value, I32), bins - 1))
            build.atomic_rmw("add", counter, counts, "monotonic", "workgroup")
    ctx.barrier()

    result = layout_of(op.result.type)
    totals = counters.load(result.register, ctx.apply_to_thread(result.thread))
    ctx[op.result] = [build.zext(total, scalar_type(element_type(op.result.type))) for total in totals]
