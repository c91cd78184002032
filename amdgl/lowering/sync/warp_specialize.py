"""Warp specialization: worker warps wait beside the kernel, and run a partition when they are called.

The workgroup's own barrier is kept for calling and collecting the workers. Every other barrier is a named one
that only the warps of one group join.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from llvmlite import ir
from xdsl.ir import Operation

from amdgl.analysis.plans.warp_specialize import (
    WORD_BYTES,
    is_known_to_workers,
    needs_dispatch,
    specializations,
)
from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import error, function_of
from amdgl.lowering.builder.values import I16, I32, LDS_POINTER, VOID, Value, bits_of
from amdgl.lowering.compute.lanes import from_words, to_words, uniform
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.control_flow import bind, evaluate_region

NAMED_BARRIERS = 16
DISMISSED = 0
"""The dispatch word holds this, or the number of the next `ttg.warp_specialize`, from 1."""


class _NamedBarrierType(ir.Type):
    def _to_string(self) -> str:
        return 'target("amdgcn.named.barrier", 0)'


def _group_barrier(ctx: Context, group: int, num_warps: int) -> Callable[[], object]:
    def meet() -> None:
        build, name = ctx.build, f"barrier.{group}"
        if name not in build.function.module.globals:
            variable = ir.GlobalVariable(build.function.module, _NamedBarrierType(), name, addrspace=3)
            variable.linkage = "internal"
        barrier = build.literal(LDS_POINTER, f'@"{name}"')
        build.intrinsic("llvm.amdgcn.s.barrier.join", VOID, barrier)
        build.intrinsic("llvm.amdgcn.s.barrier.signal.var", VOID, barrier, num_warps)
        build.intrinsic("llvm.amdgcn.s.barrier.wait", VOID, build.const(I16, 1))  # The one that was joined.

    return meet if num_warps > 1 else partial(ctx.build.intrinsic, "llvm.amdgcn.wave.barrier", VOID)


def _workgroup_barrier(ctx: Context) -> None:
    with ctx.warp_group(meet=None):
        ctx.barrier(orders_global=True)


@contextmanager
def worker_warps(ctx: Context, kernel: Operation) -> Iterator[None]:
    """What is lowered inside is for the default warps. The others, if there are any, serve its partitions."""
    ops = specializations(kernel)
    if not ops:
        yield
        return
    _check(ctx, kernel, ops)
    build = ctx.build
    default, workers = build.label("default"), build.label("workers")
    build.branch(build.icmp("ult", ctx.workgroup_warp, ctx.group.num_warps), default, workers)
    build.enter(default)
    with build.scope(), ctx.warp_group(meet=_group_barrier(ctx, 0, ctx.group.num_warps)):
        yield

    def serve_next() -> Value:
        _workgroup_barrier(ctx)
        number = _read_word(ctx, ctx.scratch(kernel))
        for each, op in enumerate(ops, 1):
            with build.when(build.icmp("eq", number, each)):
                _serve(ctx, op)
        return build.icmp("ne", number, DISMISSED)

    build.enter(workers)
    if needs_dispatch(kernel):
        build.repeat_while(serve_next)
    else:
        for op in ops:
            _workgroup_barrier(ctx)
            _serve(ctx, op)
    build.return_()


def dismiss_workers(ctx: Context, kernel: Operation) -> None:
    """Call before each return of the default warps."""
    if "allocation.offset" in kernel.attributes:
        _dispatch(ctx, kernel, DISMISSED)
        _workgroup_barrier(ctx)


def _check(ctx: Context, kernel: Operation, ops: list[ttg.WarpSpecializeOp]) -> None:
    ctx.require(ctx.target.has_named_barriers, ops[0])
    for op in ops:
        if len(op.partition_regions) >= NAMED_BARRIERS:
            raise error(op, f"there are named barriers for at most {NAMED_BARRIERS - 1} partitions")
        if op.warp_group_start_ids is None:
            raise error(op, "the partitions have no warps yet; run tritongpu-allocate-warp-groups first")
    for call in kernel.walk():
        if isinstance(call, tt.CallOp):
            raise error(call, "a warp-specialized kernel can make no calls; run amdgl-inline-for-warp-groups")


def _dispatch(ctx: Context, kernel: Operation, number: int) -> None:
    with ctx.build.when(ctx.build.icmp("eq", ctx.thread, 0)):
        ctx.build.store(ctx.build.i32(number), ctx.lds_pointer(ctx.scratch(kernel)))


def _read_word(ctx: Context, address: Value) -> Value:
    return uniform(ctx, ctx.build.load(I32, ctx.lds_pointer(address)))


def _passed_parts(ctx: Context, op: ttg.WarpSpecializeOp) -> dict[Value, list[Value]]:
    """The LLVM values that go through LDS, each with the addresses of its words."""
    unknown = [value for value in op.explicit_captures if not is_known_to_workers(value)]
    addresses, word = {}, 0
    for part in dict.fromkeys(part for part in ctx.flatten(unknown) if not part.is_constant):
        words = range(word, word + max(bits_of(part.type) // 32, 1))
        addresses[part] = [ctx.build.add(ctx.scratch(op), each * WORD_BYTES) for each in words]
        word = words.stop
    return addresses


@lowers(ttg.WarpSpecializeOp)
def lower_warp_specialize(ctx: Context, op: ttg.WarpSpecializeOp) -> None:
    build, kernel = ctx.build, function_of(op)
    if kernel is None or ctx.group.meet is None or ctx.group.first_warp:
        raise error(op, "only the default warps of a kernel can run 'ttg.warp_specialize'")
    with build.when(build.icmp("eq", ctx.thread, 0)):
        for part, addresses in _passed_parts(ctx, op).items():
            for word, address in zip(to_words(ctx, part), addresses):
                build.store(word, ctx.lds_pointer(address))
    if "allocation.offset" in kernel.attributes:
        _dispatch(ctx, kernel, specializations(kernel).index(op) + 1)
    _workgroup_barrier(ctx)
    bind(ctx, op.results, evaluate_region(ctx, op.default_region))
    _workgroup_barrier(ctx)


def _serve(ctx: Context, op: ttg.WarpSpecializeOp) -> None:
    """The workers' side of one `ttg.warp_specialize`, from just after its first barrier."""
    build = ctx.build
    received = {}
    for part, addresses in _passed_parts(ctx, op).items():
        received[part] = from_words(ctx, [_read_word(ctx, address) for address in addresses], part.type)

    starts, sizes = op.warp_group_start_ids, op.partition_num_warps
    for group, (partition, start, size) in enumerate(zip(op.partition_regions, starts, sizes), 1):
        is_member = build.icmp("ult", build.sub(ctx.workgroup_warp, start), size)
        meet = _group_barrier(ctx, group, size)
        with build.when(is_member), ctx.warp_group(first_warp=start, num_warps=size, meet=meet):
            for argument, capture in zip(partition.blocks[0].args, op.explicit_captures):
                ctx[argument] = [received.get(part, part) for part in ctx[capture]]
            evaluate_region(ctx, partition)
    _workgroup_barrier(ctx)
