"""Barriers in LDS.

An mbarrier is 64 bits: the arrivals still pending, less one, in bits 28:0, the phase in bits 31:29, and the
value to reload in bits 47:32. An arrival subtracts; the borrow out of the pending count steps the phase.
A wave's LDS instructions run in order, so an arrival or a poll orders them with no wait. The fences here
have the wave as their scope: they emit nothing, and only keep LLVM from moving accesses across.
"""

from xdsl.ir import Operation, SSAValue

from amdgl.dialects import amdg
from amdgl.dialects.queries import error
from amdgl.lowering.builder.values import I32, I64, VOID, Value
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.memory.shared_memory import SharedView

PHASE_BIT = 29
RELOAD_BIT = 32
MOST_ARRIVALS = 1 << 16


def _cell(ctx: Context, op: Operation, barrier: SSAValue) -> Value:
    ctx.require(ctx.target.has_mbarriers, op)
    return ctx.lds_pointer(SharedView.of(ctx, barrier).bases[0])


def _checked_count(op: amdg.InitBarrierOp | amdg.ArriveBarrierOp | amdg.ExpectBarrierOp) -> int:
    if not 1 <= op.count <= MOST_ARRIVALS:
        raise error(op, f"an mbarrier counts from 1 to {MOST_ARRIVALS} arrivals a phase, not {op.count}")
    return op.count


def _parity(ctx: Context, low_word: Value) -> Value:
    return ctx.build.and_(ctx.build.lshr(low_word, PHASE_BIT), 1)


@lowers(amdg.InitBarrierOp)
def lower_init_barrier(ctx: Context, op: amdg.InitBarrierOp) -> None:
    """The barrier pass makes all waves meet before the first use, once for any number of mbarriers."""
    build, cell, pending = ctx.build, _cell(ctx, op, op.alloc), _checked_count(op) - 1
    with build.when(build.icmp("eq", ctx.thread, 0)):
        build.store(build.const(I64, pending << RELOAD_BIT | pending), cell)


@lowers(amdg.ArriveBarrierOp)
def lower_arrive_barrier(ctx: Context, op: amdg.ArriveBarrierOp) -> None:
    build, cell = ctx.build, _cell(ctx, op, op.alloc)
    build.fence("release", "wavefront")
    count = build.const(I64, _checked_count(op))
    before = build.intrinsic("llvm.amdgcn.ds.atomic.barrier.arrive.rtn.b64", I64, cell, count)
    ctx[op.result] = [_parity(ctx, build.trunc(before, I32))]


@lowers(amdg.ExpectBarrierOp)
def lower_expect_barrier(ctx: Context, op: amdg.ExpectBarrierOp) -> None:
    """The phase cannot end meanwhile, since it still lacks this wave's own arrival."""
    build, cell = ctx.build, _cell(ctx, op, op.alloc)
    share = _checked_count(op) * (1 if op.per_wave else ctx.target.wave_size)
    with build.when(build.icmp("eq", ctx.lane, 0)):
        build.atomic_rmw("add", cell, build.i32(share), "monotonic", "workgroup")
    # Copies do not run in order with LDS instructions, so their arrivals could overtake the addition.
    build.fence("release", "wavefront")
    ctx.drain_lds()


@lowers(amdg.WaitBarrierOp)
def lower_wait_barrier(ctx: Context, op: amdg.WaitBarrierOp) -> None:
    build, cell = ctx.build, _cell(ctx, op, op.alloc)
    # Any other number would differ from the parity at once, and so not wait.
    awaited = build.and_(ctx.scalar(op.operands[1]), 1)

    def is_pending() -> Value:
        return build.icmp("eq", _parity(ctx, build.load(I32, cell, volatile=True)), awaited)

    def sleep_and_poll() -> Value:
        build.intrinsic("llvm.amdgcn.s.sleep", VOID, 1)
        return is_pending()

    with build.when(is_pending()):
        build.repeat_while(sleep_and_poll)
    build.fence("acquire", "wavefront")


@lowers(amdg.AsyncCopyMbarrierArriveOp)
def lower_async_arrive(ctx: Context, op: amdg.AsyncCopyMbarrierArriveOp) -> None:
    cell = _cell(ctx, op, op.barrier)
    ctx.build.fence("release", "wavefront")
    ctx.build.intrinsic("llvm.amdgcn.ds.atomic.async.barrier.arrive.b64", VOID, cell)
