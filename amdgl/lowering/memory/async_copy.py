"""Async copies between global memory and LDS, and the waits for them.

Each copy emits exactly the instructions of its `TransferPlan`, and puts them behind a branch only where the
plan says that they may be skipped: the waits were counted from that plan.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from amdgl.analysis.transfer_plan import AsyncCopy, TransferPlan, operands_of, plan_copy
from amdgl.dialects import amdg, ttg
from amdgl.dialects.queries import error
from amdgl.layouts.algebra import apply, union
from amdgl.lowering.builder.values import I1, I64, LDS_POINTER, VOID, Value
from amdgl.lowering.compute.lanes import ballot, shuffle
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.memory.buffer_resource import BufferWindow
from amdgl.lowering.memory.discards import mark_skipped_bytes
from amdgl.lowering.memory.multicast import multicast_mask
from amdgl.lowering.memory.shared_memory import SharedView

DROPPED = 0x7FFF0000
"""The start of 64 KiB of LDS addresses that are out of range, even if the hardware ignores their high bits.
A load or a `ds_store` drops a lane that has one; an async store does not."""


class Vector(NamedTuple):
    """What one instruction moves, as the lane that holds its address sees it."""

    registers: Sequence[int]
    offset: int
    """The instruction's immediate, which the hardware adds to both addresses."""
    global_address: Value
    """A pointer, or a buffer load's offset in bytes, which is outside its window where it is masked."""
    lds_address: Value
    mask: Value


class Copy:
    """One copy op and its plan."""

    def __init__(self, ctx: Context, op: AsyncCopy) -> None:
        self.ctx, self.op, self.operands = ctx, op, operands_of(op)
        self.plan: TransferPlan = plan_copy(op, ctx.axis, ctx.target)
        if not self.plan.is_legal:
            raise error(op, f"{ctx.target.name} cannot do this copy: {self.plan.reason}; {self.plan.cure}")
        self.layout = self.plan.transfer.layout
        self.element_bytes = self.plan.transfer.addresses.step
        self.view = SharedView.of(ctx, self.operands.buffer)
        self.positions = self.view.layout.positions(self.layout)
        self.cache = ctx.target.cache_bits.of(op.cache_policy.modifier, self.operands.kind != "store")
        self.scalar_offset = ctx.build.i32(0)
        """What a buffer load adds to its global addresses alone."""
        self.vectors = list(self._vectors())

    @property
    def window(self) -> BufferWindow:
        assert isinstance(self.op, amdg.BufferLoadToLocalOp)
        is_masked = self.plan.transfer.mask_constancy is not None
        return BufferWindow.of(self.ctx, self.op, self.plan.elements, is_masked)

    def _vectors(self) -> Iterator[Vector]:
        """Constant parts of global addresses become immediates, so that vectors share address registers."""
        ctx, build, plan, operands = self.ctx, self.ctx.build, self.plan, self.operands
        addresses = ctx[operands.offsets or operands.pointer]
        firsts, mask_tensor = plan.registers[:: plan.elements], plan.transfer.mask_constancy and operands.mask
        masks = [ctx[mask_tensor][first] if mask_tensor else build.const(I1, 1) for first in firsts]
        if operands.offsets:
            offsets, self.scalar_offset = self.window.offsets([addresses[first] for first in firsts], masks)
        for number, lds_address in enumerate(self.view.addresses(self.layout, firsts)):
            start = number * plan.elements
            registers, within_run = plan.registers[start : start + plan.elements], start % plan.run
            if operands.offsets:
                address = offsets[number]
                base, offset = build.split_disjoint(address)
            else:
                address = build.advance(
                    addresses[plan.registers[start - within_run]], within_run, self.element_bytes
                )
                base, offset = address.sum_of or (address, 0)
            if not 0 <= offset <= min(self._lowest_address(registers[0]), ctx.target.max_async_offset):
                base, offset = address, 0
            yield Vector(registers, offset, base, build.sub(lds_address, offset), masks[number])

    def _lowest_address(self, register: int) -> int:
        """No thread's LDS address for this register is lower, so subtracting as much cannot wrap."""
        shared, positions = self.view.layout, self.positions
        fixed_bits = (1 << len(shared.offset)) - 1 & ~union([*positions.thread, shared.origin_bits])
        return shared.padded(apply(positions.register, register) & fixed_bits) * self.element_bytes

    def lds_operand(self, address: Value) -> Value:
        """Opaque, since LLVM may reorder copies that it can tell apart, and waits rely on their order."""
        return self.ctx.build.cast("inttoptr", address, LDS_POINTER)

    def only_where(self, condition: Value, vector: Vector) -> Value:
        """The LDS address, or one that the immediate makes `DROPPED`. Nearby addresses share the select."""
        build = self.ctx.build
        _, step = build.split(vector.lds_address)
        step = (step + vector.offset & 0xFFFF) - vector.offset
        return build.add(build.select(condition, build.sub(vector.lds_address, step), DROPPED), step)

    def is_first_in_workgroup(self) -> Value:
        """Every workgroup needs its own copy of a load, but only one of its threads."""
        lanes, warps, _ = self.layout.repeats
        return self.ctx.is_first(lanes, warps)

    def fill_masked(self) -> None:
        """Write `other`, under each lane's own mask and outside any branch that guards the loads."""
        if self.operands.other is None or self.plan.transfer.mask_constancy is None:
            return
        build, plan, other = self.ctx.build, self.plan, self.ctx[self.operands.other]
        is_first = self.is_first_in_workgroup()
        for mask, vectors in groupby(self.vectors, lambda vector: vector.mask):
            fills = build.and_(is_first, build.not_(mask))
            # A smaller LDS may read so few bits of an address that none is out of range.
            by_address = self.ctx.target.async_loads_scatter
            with nullcontext() if by_address else build.when(fills):
                for vector in vectors:
                    elements = [build.to_stored(other[register]) for register in vector.registers]
                    address = self.only_where(fills, vector) if by_address else vector.lds_address
                    pointer = build.advance(build.lds_pointer(address), vector.offset)
                    build.store(build.vector(elements), pointer, align=plan.bits // 8)


@lowers(amdg.AsyncCopyLocalToGlobalOp)
def lower_async_store(ctx: Context, op: amdg.AsyncCopyLocalToGlobalOp) -> None:
    ctx.require(bool(ctx.target.async_store_bits), op)
    build, copy = ctx.build, Copy(ctx, op)
    intrinsic = f"llvm.amdgcn.global.store.async.from.lds.b{copy.plan.bits}"
    pieces = range(0, copy.plan.elements * copy.element_bytes, copy.plan.bits // 8)
    is_first = ctx.is_first(*copy.layout.repeats)
    for mask, vectors in groupby(copy.vectors, lambda vector: vector.mask):
        with build.when(build.and_(is_first, mask)):
            for vector in vectors:
                source = copy.lds_operand(vector.lds_address)
                for piece in pieces:
                    build.intrinsic(
                        intrinsic, VOID, vector.global_address, source, vector.offset + piece, copy.cache
                    )


@lowers(ttg.AsyncCopyGlobalToLocalOp)
def lower_async_load(ctx: Context, op: ttg.AsyncCopyGlobalToLocalOp) -> None:
    copy = Copy(ctx, op)
    if op.mask is not None and op.other is None:
        mark_skipped_bytes(copy.view)
    if ctx.target.async_loads_scatter:
        _load_scattered(copy)
    else:
        _load_runs(copy)
    copy.fill_masked()


def _load_scattered(copy: Copy) -> None:
    build = copy.ctx.build
    multicast = multicast_mask(copy.ctx, copy.op, copy.layout.block)
    scope, extra = ("global", []) if multicast is None else ("cluster", [multicast])
    intrinsic = f"llvm.amdgcn.{scope}.load.async.to.lds.b{copy.plan.bits}"
    is_first = copy.is_first_in_workgroup()
    for vector in copy.vectors:
        address = copy.lds_operand(copy.only_where(build.and_(is_first, vector.mask), vector))
        build.intrinsic(intrinsic, VOID, vector.global_address, address, vector.offset, copy.cache, *extra)


class Runs:
    """Where loads cannot scatter: lane l writes slot l of a run, so it fetches what belongs in that slot."""

    def __init__(self, copy: Copy) -> None:
        ctx, build, run = copy.ctx, copy.ctx.build, copy.plan.wave_run
        view, size = copy.view, copy.element_bytes
        registers = [vector.registers[0] for vector in copy.vectors]
        # Made from the wave's number, the starts stay in scalar registers.
        positions = view.layout.positions(run.starts)
        wave = ctx.apply([position * size for position in positions.warp], ctx.warp)
        starts = view.locate(wave, [apply(positions.register, register) for register in registers])
        self.starts = [
            copy.lds_operand(build.sub(start, vector.offset)) for start, vector in zip(starts, copy.vectors)
        ]
        self.writes = ctx.is_first(ctx.target.wave_size - run.lanes, copy.layout.repeats[1])
        self._ctx = ctx
        self._sources = None
        if run.is_shuffled:
            first = ctx.apply_to_thread(run.thread_sources)
            self._sources = [
                build.xor(first, apply(run.register_sources, register)) for register in registers
            ]

    def fetch(self, values: Sequence[Value]) -> list[Value]:
        """For each vector, its value in the lane that holds what this lane writes."""
        if self._sources is None:
            return list(values)
        return [self._fetch(value, source) for value, source in zip(values, self._sources)]

    def _fetch(self, value: Value, source: Value) -> Value:
        build = self._ctx.build
        if value.type != I1 or value.is_constant:
            return shuffle(self._ctx, value, source)
        return build.trunc(build.lshr(ballot(self._ctx, value), build.zext(source, I64)), I1)


def _load_runs(copy: Copy) -> None:
    build, runs = copy.ctx.build, Runs(copy)
    pointers = runs.fetch([vector.global_address for vector in copy.vectors])
    masks = runs.fetch([vector.mask for vector in copy.vectors])
    size = copy.plan.bits // 8
    for mask, loads in groupby(zip(masks, pointers, runs.starts, copy.vectors), itemgetter(0)):
        with build.when(build.and_(runs.writes, mask)):
            for _, pointer, start, vector in loads:
                build.intrinsic(
                    "llvm.amdgcn.global.load.lds", VOID, pointer, start, size, vector.offset, copy.cache
                )


@lowers(amdg.BufferLoadToLocalOp)
def lower_buffer_load_to_local(ctx: Context, op: amdg.BufferLoadToLocalOp) -> None:
    ctx.require(ctx.target.has_buffer_load_to_lds, op)
    build, copy = ctx.build, Copy(ctx, op)
    runs, resource = Runs(copy), copy.window.resource
    offsets = runs.fetch([vector.global_address for vector in copy.vectors])
    # A masked lane writes zeros, which would race with any other fill.
    fills = copy.plan.transfer.fills_nonzero
    with build.when(runs.writes):
        for offset, start, vector in zip(offsets, runs.starts, copy.vectors):
            with build.when(copy.window.contains(offset)) if fills else nullcontext():
                address = (offset, copy.scalar_offset, vector.offset)
                operands = (resource, start, copy.plan.bits // 8, *address, copy.cache)
                build.intrinsic("llvm.amdgcn.raw.ptr.buffer.load.lds", VOID, *operands)
    if fills:
        copy.fill_masked()


@lowers(ttg.AsyncCommitGroupOp)
def lower_commit(ctx: Context, op: ttg.AsyncCommitGroupOp) -> None:
    """The hardware knows no groups; they have gone into the waits' counts."""


@lowers(amdg.AsyncWaitOp, ttg.AsyncWaitOp)
def lower_wait(ctx: Context, op: amdg.AsyncWaitOp | ttg.AsyncWaitOp) -> None:
    """A wait whose groups have not been counted into instructions awaits everything."""
    if not ctx.target.async_load_bits:
        return  # Every copy has gone through registers.
    count = min(max(op.num_inst, 0), ctx.target.max_wait_count) if isinstance(op, amdg.AsyncWaitOp) else 0
    ctx.await_copies(count)
