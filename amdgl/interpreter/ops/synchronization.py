"""Waits for copies, barriers in LDS, and partitions of warps."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.interpreter import PythonValues
from xdsl.ir import Region, SSAValue

from amdgl.diagnostics import AmdglError, counted
from amdgl.dialects import amdg, arith, gpu, llvm, rocdl, ttg
from amdgl.dialects.effects import Queue
from amdgl.dialects.op import Op
from amdgl.dialects.queries import attribute_of, warp_size_of
from amdgl.dialects.types import BARRIER_TOKEN
from amdgl.interpreter.copies import Token
from amdgl.interpreter.formats import Array, uniform
from amdgl.interpreter.lds import Barrier, View
from amdgl.interpreter.warps import Warps, interprets


@interprets(
    ttg.BarrierOp,
    ttg.LocalDeallocOp,
    amdg.CondBarrierOp,
    amdg.ClusterBarrierArriveOp,
    amdg.ClusterBarrierWaitOp,
    gpu.BarrierOp,
    llvm.FenceOp,
    rocdl.SBarrierOp,
    rocdl.SetPrioOp,
    rocdl.SchedBarrierOp,
    rocdl.SchedGroupBarrierOp,
    rocdl.IglpOptOp,
)
def change_nothing(warps: Warps, op: Op, *operands: object) -> None:
    """All warps finish an op before any starts the next, so there is nothing to order or to schedule."""


@interprets(ttg.AsyncCommitGroupOp)
def commit(warps: Warps, op: Op, tokens: tuple[Token, ...]) -> Token:
    return warps.queues[Queue.COPY].commit(tokens)


def _wait(warps: Warps, queue: Queue, tokens: tuple[Token, ...], groups: int) -> Token:
    for token in tokens:
        token.land()
    if not tokens:
        warps.queues[queue].wait(groups)
    return Token()


@interprets(ttg.AsyncWaitOp, amdg.AsyncTDMWait)
def wait(warps: Warps, op: ttg.AsyncWaitOp | amdg.AsyncTDMWait, tokens: tuple[Token, ...]) -> Token:
    return _wait(warps, Queue.COPY if isinstance(op, ttg.AsyncWaitOp) else Queue.TDM, tokens, op.num)


@interprets(amdg.AsyncWaitOp, amdg.AsyncTDMIntrinsicWait)
def counted_wait(warps: Warps, op: Op, tokens: tuple[Token, ...]) -> Token:
    """Only the lowering knows how many instructions a copy is, so this goes by the groups."""
    is_tdm = isinstance(op, amdg.AsyncTDMIntrinsicWait)
    groups = attribute_of(op, "ttg.num_tdm_ops" if is_tdm else "ttg.num_commit_groups")
    return _wait(warps, Queue.TDM if is_tdm else Queue.COPY, () if groups is None else tokens, groups or 0)


@interprets(amdg.MemoryCounterWaitOp)
def counter_wait(warps: Warps, op: amdg.MemoryCounterWaitOp) -> None:
    target = warps.launch.target
    if target and not target.has_split_counters and (op.load, op.store) != (None, None):
        warps.queues[Queue.COPY].wait()


@dataclass(frozen=True)
class BarrierToken:
    barrier: Barrier
    parity: int


def _threads(warps: Warps, op: Op) -> int:
    return warps.count * warp_size_of(op)


@interprets(amdg.InitBarrierOp)
def init_barrier(warps: Warps, op: amdg.InitBarrierOp, view: View) -> None:
    view.lds.barriers[view.start] = Barrier(op.count, _threads(warps, op))


@interprets(amdg.InvalBarrierOp)
def invalidate_barrier(warps: Warps, op: Op, view: View) -> None:
    view.lds.barriers.pop(view.start, None)


@interprets(amdg.ArriveBarrierOp)
def arrive(warps: Warps, op: amdg.ArriveBarrierOp, view: View) -> BarrierToken | Array:
    parity = view.barrier.phase & 1
    view.barrier.arrive(op.count * _threads(warps, op))
    return (
        BarrierToken(view.barrier, parity) if op.result.type == BARRIER_TOKEN else np.array(parity, np.int32)
    )


@interprets(amdg.ExpectBarrierOp)
def expect(warps: Warps, op: amdg.ExpectBarrierOp, view: View) -> None:
    view.barrier.arrive(-op.count * (warps.count if op.per_wave else _threads(warps, op)))


@interprets(amdg.AsyncCopyMbarrierArriveOp)
def arrive_after_copies(warps: Warps, op: Op, view: View) -> None:
    warps.queues[Queue.COPY].start(True, lambda: None, view.barrier, _threads(warps, op))


@interprets(amdg.WaitBarrierOp)
def wait_barrier(warps: Warps, op: Op, awaited: View | BarrierToken, phase: Array) -> None:
    token = BarrierToken(awaited.barrier, uniform(phase) & 1) if isinstance(awaited, View) else awaited
    barrier = token.barrier

    def has_flipped() -> bool:
        for queue in warps.program.queues:
            while barrier.phase & 1 == token.parity and (copy := queue.next_to_arrive_at(barrier)):
                copy.land()
        return barrier.phase & 1 != token.parity

    def deadlock() -> AmdglError:
        return warps.deadlock(op, f"waits at an LDS barrier that lacks {counted(barrier.missing, 'arrival')}")

    warps.launch.scheduler.wait_until(has_flipped, deadlock)


def _may_be(value: SSAValue, known: dict[SSAValue, object]) -> View | None:
    """The part of a buffer that a memdesc will be, as far as is known before its region runs."""
    op = value.owner
    if isinstance(found := known.get(value), View):
        return found
    if not isinstance(op, ttg.MemDescViewOp) or not (view := _may_be(op.src, known)):
        return None
    if isinstance(op, ttg.MemDescIndexOp) and isinstance(op.index.owner, arith.ConstantOp):
        return view.showing(view.addresses[op.index.owner.value])
    return view


def _barriers_arrived_at(region: Region, known: dict[SSAValue, object]) -> set[Barrier]:
    views = (_may_be(op.alloc, known) for op in region.walk() if isinstance(op, amdg.ArriveBarrierOp))
    return {
        barrier
        for view in filter(None, views)
        for address, barrier in view.lds.barriers.items()
        if address in view.addresses
    }


@interprets(ttg.WarpSpecializeOp)
def specialize(warps: Warps, op: ttg.WarpSpecializeOp) -> PythonValues:
    captures, scheduler = warps.get_values(op.explicit_captures), warps.launch.scheduler
    starts = op.warp_group_start_ids or np.cumsum([warps.count, *op.partition_num_warps]).tolist()
    threads = Counter(
        dict.fromkeys(_barriers_arrived_at(op.default_region, warps.values), _threads(warps, op))
    )
    endings = []
    for region, count, first in zip(op.partition_regions, op.partition_num_warps, starts):
        workers = Warps(warps.program, count, first)
        workers.trips += warps.trips
        for barrier in _barriers_arrived_at(region, dict(zip(region.blocks[0].args, captures))):
            threads[barrier] += _threads(workers, op)
        endings.append(scheduler.spawn(partial(workers.run_ssacfg_region, region, captures)))
    for barrier, count in threads.items():
        barrier.threads = count
    results = warps.run_ssacfg_region(op.default_region, ())
    scheduler.wait_until(lambda: all(has_ended() for has_ended in endings))
    return results
