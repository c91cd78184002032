"""The cluster's split barrier. It counts workgroups, so one wave of each signals it, and all wait."""

from xdsl.ir import Operation

from amdgl.dialects import amdg
from amdgl.lowering.builder.values import I16, VOID
from amdgl.lowering.context import Context, lowers

CLUSTER_BARRIER = -3


@lowers(amdg.ClusterBarrierArriveOp)
def lower_cluster_arrive(ctx: Context, op: Operation) -> None:
    ctx.require(ctx.target.max_cluster_size > 1, op)
    ctx.build.pin_loads()
    with ctx.build.when(ctx.build.icmp("eq", ctx.warp, 0)):
        ctx.build.intrinsic("llvm.amdgcn.s.barrier.signal", VOID, CLUSTER_BARRIER)


@lowers(amdg.ClusterBarrierWaitOp)
def lower_cluster_wait(ctx: Context, op: Operation) -> None:
    ctx.require(ctx.target.max_cluster_size > 1, op)
    ctx.build.intrinsic("llvm.amdgcn.s.barrier.wait", VOID, ctx.build.const(I16, CLUSTER_BARRIER))
