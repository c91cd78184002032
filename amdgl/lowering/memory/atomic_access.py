"""Atomic loads, stores and polls: how programs signal each other through global memory."""

from functools import partial

from llvmlite import ir

from amdgl.analysis.plans.atomic import always_matches
from amdgl.dialects import tt
from amdgl.dialects.queries import error
from amdgl.lowering.builder.values import I1, I64, Value
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.memory.atomics import SCOPES, lower_in_order
from amdgl.lowering.memory.global_memory import vectors_by_mask
from amdgl.lowering.types import scalar_type

_NANOSECONDS_PER_TICK = 10
_GET_REALTIME = 0x83


def _scope(op: tt.AtomicLoadOp | tt.AtomicStoreOp | tt.AtomicPollOp, type: ir.Type) -> str:
    if type == I1:
        raise error(op, "there are no atomics on i1")
    return SCOPES[op.scope]


@lowers(tt.AtomicLoadOp)
def lower_atomic_load(ctx: Context, op: tt.AtomicLoadOp) -> None:
    build, element = ctx.build, scalar_type(op.result.type)

    def load(pointer: Value) -> list[Value]:
        return [build.atomic_load(element, pointer, _scope(op, element))]

    def perform(performs: Value) -> list[Value]:
        masks = ctx[op.mask] if op.mask else [None] * len(ctx[op.ptr])
        zero = [build.const(element, 0)]
        return [
            build.guarded(build.all_of(performs, mask), partial(load, pointer), zero)[0]
            for pointer, mask in zip(ctx[op.ptr], masks)
        ]

    lower_in_order(ctx, op, perform)


@lowers(tt.AtomicStoreOp)
def lower_atomic_store(ctx: Context, op: tt.AtomicStoreOp) -> None:
    def perform(performs: Value) -> list[Value]:
        for mask, vectors in vectors_by_mask(ctx, op, performs, max_bits=8).items():
            with ctx.build.when(mask):
                for (register,) in vectors:
                    value, pointer = ctx[op.value][register], ctx[op.ptr][register]
                    ctx.build.atomic_store(value, pointer, _scope(op, value.type))
        return []

    lower_in_order(ctx, op, perform)


def _nanoseconds(ctx: Context) -> Value:
    if ctx.target.has_memrealtime:
        ticks = ctx.build.intrinsic("llvm.amdgcn.s.memrealtime", I64)
    else:
        ticks = ctx.build.intrinsic("llvm.amdgcn.s.sendmsg.rtn", I64, _GET_REALTIME)
    return ctx.build.mul(ticks, _NANOSECONDS_PER_TICK)


@lowers(tt.AtomicPollOp)
def lower_atomic_poll(ctx: Context, op: tt.AtomicPollOp) -> None:
    build = ctx.build

    def poll() -> list[Value]:
        start = _nanoseconds(ctx) if op.timeout else None
        matched: list[Value] = []

        def again(pointer: Value, expected: Value) -> Value:
            found = build.atomic_load(expected.type, pointer, _scope(op, expected.type))
            matched.append(build.icmp("eq", found, expected))
            if op.timeout is None or start is None:
                return build.not_(matched[-1])
            in_time = build.icmp("ult", build.sub(_nanoseconds(ctx), start), ctx.scalar(op.timeout))
            return build.and_(build.not_(matched[-1]), in_time)

        for pointer, expected in zip(ctx[op.ptr], ctx[op.expected]):
            build.repeat_while(partial(again, pointer, expected))
        return matched

    lower_in_order(
        ctx, op, lambda performs: build.guarded(performs, poll, [build.const(I1, 0)] * len(ctx[op.ptr]))
    )
    if always_matches(op):
        ctx[op.result] = [build.const(I1, 1)] * len(ctx[op.ptr])
