"""Loads and stores between registers and a memdesc. Each emits what its plan says, and no barrier."""

from collections.abc import Sequence

from xdsl.ir import Operation

from amdgl.analysis.lds.aliasing import buffer_bytes
from amdgl.analysis.plans.local import plan_local_access
from amdgl.dialects import amdg, ttg
from amdgl.lowering.builder.values import Value
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.memory.discards import mark_discarded
from amdgl.lowering.memory.shared_memory import SharedView, allocation
from amdgl.lowering.types import scalar_type


@lowers(ttg.LocalAllocOp)
def lower_alloc(ctx: Context, op: ttg.LocalAllocOp) -> None:
    view = allocation(ctx, op)
    if op.src is not None:
        _store(op, view, ctx[op.src])
    elif op not in ctx.first_users_of_lds:
        mark_discarded(view, buffer_bytes(op.result.type))
    ctx[op.result] = view.values


@lowers(ttg.LocalStoreOp)
def lower_store(ctx: Context, op: ttg.LocalStoreOp) -> None:
    _store(op, SharedView.of(ctx, op.dst), ctx[op.src])


def _store(op: Operation, view: SharedView, values: Sequence[Value]) -> None:
    access = plan_local_access(op)
    assert access is not None
    view.store(access, values)


@lowers(ttg.LocalLoadOp, amdg.LocalLoadPackedTransposedOp)
def lower_load(ctx: Context, op: ttg.LocalLoadOp | amdg.LocalLoadPackedTransposedOp) -> None:
    access = plan_local_access(op)
    assert access is not None
    ctx[op.result] = SharedView.of(ctx, op.src).load(access, scalar_type(op.result.type))
