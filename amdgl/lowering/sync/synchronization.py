"""Barriers of a workgroup, counter waits, and the hints that steer LLVM's scheduler."""

from collections.abc import Callable
from typing import TypeGuard

from xdsl.ir import Operation

from amdgl.analysis.global_memory.order import CLUSTER_WIDE, WAVE_ONLY
from amdgl.dialects import amdg, gpu, llvm, rocdl, tt, ttg
from amdgl.lowering.builder.values import I16, VOID
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.sync.cluster_barriers import lower_cluster_arrive, lower_cluster_wait


@lowers(ttg.BarrierOp)
def lower_barrier(ctx: Context, op: ttg.BarrierOp) -> None:
    orders_global = bool(op.addr_space & {"global_read", "global_write"})
    if CLUSTER_WIDE in op.attributes:
        _cluster_barrier(ctx, op)
    elif WAVE_ONLY in op.attributes:
        _finish_own_accesses(ctx, ctx.drain_global if orders_global else ctx.drain_lds)
    elif "local" in op.addr_space:
        ctx.barrier(orders_global)
    elif orders_global:
        # Unlike a workgroup's fence, this leaves copies in flight.
        _finish_own_accesses(ctx, ctx.drain_global)
        if ctx.target.has_split_counters:
            ctx.drain_lds()  # LDS is done sooner anyway, and the code then shows that no access races.
        ctx.meet()
        ctx.see_other_waves()
    elif op.addr_space:
        ctx.barrier()
    else:
        ctx.meet()


def _finish_own_accesses(ctx: Context, drain: Callable[[], None]) -> None:
    ctx.build.fence("release", "wavefront")
    drain()
    ctx.build.pin_loads()
    ctx.build.fence("acquire", "wavefront")


def _cluster_barrier(ctx: Context, op: ttg.BarrierOp) -> None:
    """The workgroups of a cluster have caches of their own."""
    ctx.build.fence("release", "agent")
    ctx.drain_global()
    ctx.meet()
    lower_cluster_arrive(ctx, op)
    lower_cluster_wait(ctx, op)
    ctx.build.pin_loads()
    ctx.build.fence("acquire", "agent")


@lowers(gpu.BarrierOp)
def lower_gpu_barrier(ctx: Context, op: gpu.BarrierOp) -> None:
    ctx.barrier(orders_global=True)


@lowers(rocdl.SBarrierOp)
def lower_bare_barrier(ctx: Context, op: rocdl.SBarrierOp) -> None:
    ctx.meet()


@lowers(llvm.FenceOp)
def lower_fence(ctx: Context, op: llvm.FenceOp) -> None:
    scope = ctx.lds_scope if op.orders_only_lds and op.syncscope == "workgroup" else op.syncscope
    ctx.build.fence(op.ordering, scope, only_lds=op.orders_only_lds)
    if op.drains_lds:
        ctx.drain_lds()  # As at a barrier: the errata restore only the waits of a fence on all memory.


@lowers(amdg.CondBarrierOp)
def lower_conditional_barrier(ctx: Context, op: amdg.CondBarrierOp) -> None:
    with ctx.build.when(ctx.scalar(op.pred)):
        ctx.meet()


@lowers(amdg.MemoryCounterWaitOp)
def lower_counter_wait(ctx: Context, op: amdg.MemoryCounterWaitOp) -> None:
    most = ctx.target.max_wait_count
    given = {"loadcnt": op.load, "storecnt": op.store, "dscnt": op.ds}
    counts = {counter: min(max(count, 0), most) for counter, count in given.items() if count is not None}
    if ctx.target.has_split_counters:
        for counter, count in counts.items():
            ctx.build.intrinsic(f"llvm.amdgcn.s.wait.{counter}", VOID, ctx.build.const(I16, count))
    elif ctx.target.has_store_counter:
        if "storecnt" in counts:
            ctx.drain_stores()
        ctx.wait_counters(counts.get("loadcnt"), counts.get("dscnt"))
    else:
        ctx.wait_counters(
            min(counts.get("loadcnt", most), counts.get("storecnt", most)), counts.get("dscnt", most)
        )


@lowers(rocdl.SetPrioOp)
def lower_priority(ctx: Context, op: rocdl.SetPrioOp) -> None:
    if not is_raised_by_dot(op):
        set_priority(ctx, op)


def is_raised_by_dot(op: Operation | None) -> TypeGuard[rocdl.SetPrioOp]:
    """A priority that rises just before a dot does so after its first instruction, as in Triton.

    A wave that arrives then waits there for another wave's dot to end, instead of breaking into it.
    """
    return isinstance(op, rocdl.SetPrioOp) and op.priority > 0 and isinstance(op.next_op, tt.Dot)


def set_priority(ctx: Context, op: rocdl.SetPrioOp) -> None:
    ctx.build.intrinsic("llvm.amdgcn.s.setprio", VOID, ctx.build.const(I16, op.priority))


@lowers(rocdl.SchedBarrierOp)
def lower_scheduling_barrier(ctx: Context, op: rocdl.SchedBarrierOp) -> None:
    ctx.build.intrinsic("llvm.amdgcn.sched.barrier", VOID, op.mask_bits)


@lowers(rocdl.SchedGroupBarrierOp)
def lower_scheduling_group(ctx: Context, op: rocdl.SchedGroupBarrierOp) -> None:
    ctx.build.intrinsic("llvm.amdgcn.sched.group.barrier", VOID, op.mask_bits, op.size, op.group_id)


@lowers(rocdl.IglpOptOp)
def lower_scheduling_strategy(ctx: Context, op: rocdl.IglpOptOp) -> None:
    ctx.build.intrinsic("llvm.amdgcn.iglp.opt", VOID, op.variant)


@lowers(llvm.AssumeOp)
def lower_assumption(ctx: Context, op: Operation) -> None:
    ctx.build.intrinsic("llvm.assume", VOID, ctx.scalar(op.operands[0]))
