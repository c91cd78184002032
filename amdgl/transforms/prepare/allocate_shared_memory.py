"""Gives every LDS buffer its address."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from amdgl.analysis.lds.abandoned_copies import places_to_await
from amdgl.analysis.lds.allocation import Allocation, Buffer, allocate
from amdgl.diagnostics import TooMuchLds
from amdgl.dialects import amdg, ttg
from amdgl.dialects.attributes import to_attribute
from amdgl.dialects.effects import Queue
from amdgl.dialects.queries import functions_of, location_of, target_of
from amdgl.targets import Target
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.editing import EraseDeadOp

_BUFFERS_NAMED = 4


@dataclass
class SetOffset(RewritePattern):
    buffers: dict[Operation, Buffer]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        offsets = self.buffers[op].offsets
        op.attributes["allocation.offset"] = to_attribute(offsets if len(offsets) > 1 else offsets[0])
        rewriter.notify_op_modified(op)


@dataclass
class InsertBefore(RewritePattern):
    new: Operation

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        rewriter.insert(self.new)


class DropStaleOffset(RewritePattern):
    """A dump from after Triton's allocator has an offset on its kernel, where lowering would write."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.attributes.pop("allocation.offset", None) is not None:
            rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class AllocateSharedMemory(Pass):
    """Places each `ttg.local_alloc`, and the scratch of each op that needs some, in LDS.

    The byte address goes in `allocation.offset` (one for each partition of a partitioned layout) and the
    total in the module's `ttg.shared`. Buffers that are never alive together share memory. A buffer stays
    alive until the wait that retires its last async or TDM copy. If the total is too large, copies that
    outlive the use of their buffer get a wait.
    """

    name = "allocate-shared-memory"

    def run(self, module: ModuleOp) -> None:
        target = target_of(module)
        allocation = allocate(module, target)
        if allocation.size > target.lds_bytes:
            allocation = _await_abandoned_copies(module, allocation, target)
        if allocation.size > target.lds_bytes:
            raise _too_large(allocation, target)
        rewrite_each(functions_of(module), DropStaleOffset())
        buffers = {buffer.op: buffer for buffer in allocation.buffers}
        rewrite_each(buffers, SetOffset(buffers))
        module.attributes["ttg.shared"] = to_attribute(allocation.size)


def _await_abandoned_copies(module: ModuleOp, allocation: Allocation, target: Target) -> Allocation:
    """Add each wait that saves memory, until the buffers fit."""
    for op, queue in places_to_await(module):
        wait = amdg.AsyncTDMWait((), 0) if queue is Queue.TDM else ttg.AsyncWaitOp((), 0)
        rewrite_each([op], InsertBefore(wait))
        if (smaller := allocate(module, target)).size < allocation.size:
            allocation = smaller
        else:
            rewrite_each([wait], EraseDeadOp())
        if allocation.size <= target.lds_bytes:
            break
    return allocation


def _name(op: Operation) -> str:
    return f"'{op.name}' at {location_of(op)}"


def _describe(buffer: Buffer) -> str:
    life = f", alive {buffer.keeper.reason.format(_name(buffer.keeper.op))}" if buffer.keeper else ""
    return f"{buffer.size * buffer.partitions} for {_name(buffer.op)}{life}"


def _too_large(allocation: Allocation, target: Target) -> TooMuchLds:
    largest = sorted(allocation.buffers, key=lambda buffer: -buffer.size * buffer.partitions)[:_BUFFERS_NAMED]
    users = "; ".join(map(_describe, largest))
    fault = TooMuchLds(
        f"the kernel needs {allocation.size} bytes of LDS, but {target.name} has {target.lds_bytes}; "
        f"use smaller tiles or fewer stages (the largest: {users})",
        location_of(largest[0].op),
    )
    fault.needed, fault.available = allocation.size, target.lds_bytes
    return fault
