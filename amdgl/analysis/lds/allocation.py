"""Where each buffer lies in LDS. Buffers that are alive at the same moment never share a byte.

The largest are placed first, each at the lowest address that is free for its whole life. Only the moments at
which a set of live buffers is largest need watching, so the work is about linear in the number of buffers.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import merge
from itertools import pairwise

from xdsl.ir import Operation, Region

from amdgl.analysis.flow import worker_region_of
from amdgl.analysis.lds.aliasing import buffer_bytes
from amdgl.analysis.lds.liveness import Interval, Keeper, Life, Liveness
from amdgl.analysis.lds.scratch import scratch_size
from amdgl.analysis.plans.warp_specialize import WORD_BYTES, needs_dispatch
from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import ancestors, functions_of, shared_layout_of
from amdgl.targets import Target

WIDEST_ACCESS = 16
"""Bytes. A buffer is aligned to this, or to its own size if that is less."""

_MARGINS = ((2, 2), (1, 1), (1, 0), (0, 1))
"""How many peaks before and after its life a buffer tries to keep clear of, best first."""


@dataclass(eq=False)
class Buffer:
    op: Operation
    """A `ttg.local_alloc`, an op with scratch, or a kernel, for the word that dispatches its workers."""
    size: int
    """The bytes of each partition."""
    lives: list[Interval]
    partitions: int = 1
    offsets: list[int] = field(default_factory=list)
    keeper: Keeper | None = None

    @property
    def alignment(self) -> int:
        return min(1 << (self.size - 1).bit_length(), WIDEST_ACCESS)

    @property
    def end(self) -> int:
        return max(self.offsets) + self.size


@dataclass(frozen=True)
class Allocation:
    buffers: list[Buffer]
    size: int
    timeline: dict[Operation, Interval]
    """The moments of each op that matters to LDS."""


def allocate(module: Operation, target: Target) -> Allocation:
    """Lay out LDS, which may come to more than the target has."""
    liveness = Liveness(module)
    lives, timeline = liveness.lives(), liveness.timeline()
    end = max((last for _, last in timeline.values()), default=0)
    lives |= {function: Life([(0, end)]) for function in functions_of(module) if needs_dispatch(function)}
    buffers = [_buffer(op, life) for op, life in lives.items()]
    size = _lay_out(buffers, timeline, target.lds_partition_bytes)
    if size > target.lds_bytes:  # Keeping partitions in separate parts of LDS is only for speed.
        size = _lay_out(buffers, timeline, 1)
    return Allocation(buffers, size, timeline)


def _buffer(op: Operation, life: Life) -> Buffer:
    if isinstance(op, tt.FuncOp):
        return Buffer(op, WORD_BYTES, life.intervals)
    if not isinstance(op, ttg.LocalAllocOp):
        return Buffer(op, scratch_size(op), life.intervals)
    memdesc = op.results[0].type
    partitions = shared_layout_of(memdesc).num_partitions
    return Buffer(op, buffer_bytes(memdesc), life.intervals, partitions, keeper=life.keeper)


def _lay_out(buffers: list[Buffer], timeline: dict[Operation, Interval], partition_bytes: int) -> int:
    by_worker: dict[Region | None, list[Buffer]] = {None: []}
    for buffer in buffers:
        by_worker.setdefault(worker_region_of(buffer.op), []).append(buffer)

    # Workers run side by side, so each gets a frame of its own for as long as any of them runs.
    frames = []
    for worker, own in by_worker.items():
        if worker is not None:
            specialize = next(op for op in ancestors(worker.parent) if isinstance(op, ttg.WarpSpecializeOp))
            size = max(place(own, partition_bytes), WIDEST_ACCESS)
            frames.append((Buffer(specialize, size, [timeline[specialize]]), own))
    size = place(by_worker[None] + [frame for frame, _ in frames], partition_bytes)
    for frame, own in frames:
        for buffer in own:
            buffer.offsets = [frame.offsets[0] + offset for offset in buffer.offsets]
    return size


def _peaks(buffers: Sequence[Buffer]) -> list[int]:
    """The moments at which a life begins and the next event is the end of one."""
    events = sorted(
        (moment, is_end) for buffer in buffers for life in buffer.lives for is_end, moment in enumerate(life)
    )
    return [moment for (moment, is_end), (_, next_is_end) in pairwise(events) if next_is_end > is_end]


def place(buffers: Sequence[Buffer], partition_bytes: int) -> int:
    """Set each buffer's offsets, and give the bytes that all of them need."""
    size = _place_within(buffers, partition_bytes, room=0)
    tight = [buffer.offsets for buffer in buffers]
    if _place_within(buffers, partition_bytes, room=size) > size:
        for buffer, offsets in zip(buffers, tight):
            buffer.offsets = offsets
    return size


def _place_within(buffers: Sequence[Buffer], partition_bytes: int, room: int) -> int:
    """Reusing bytes at once takes a barrier, so within `room` avoid those of neighbours in time."""
    peaks = _peaks(buffers)
    taken: list[list[tuple[int, int]]] = [[] for _ in peaks]

    def around(buffer: Buffer, before: int = 0, after: int = 0) -> list[list[tuple[int, int]]]:
        bounds = ((bisect_left(peaks, first), bisect_right(peaks, last)) for first, last in buffer.lives)
        return [spans for start, end in bounds for spans in taken[max(start - before, 0) : end + after]]

    for buffer in sorted(buffers, key=lambda buffer: -buffer.size):
        buffer.offsets, lowest = [], 0
        for _ in range(buffer.partitions):
            spaced = (_first_fit(around(buffer, *margins), buffer, lowest) for margins in _MARGINS if room)
            offset = next((offset for offset in spaced if offset + buffer.size <= room), None)
            if offset is None:
                offset = _first_fit(around(buffer), buffer, lowest)
            end = _round_up(offset + buffer.size, buffer.alignment)
            for spans in around(buffer):
                _take(spans, offset, end)
            buffer.offsets.append(offset)
            lowest = _round_up(end, partition_bytes)
    return max((buffer.end for buffer in buffers if buffer.lives), default=0)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _first_fit(moments: list[list[tuple[int, int]]], buffer: Buffer, offset: int) -> int:
    for start, end in merge(*moments):
        if offset + buffer.size <= start:
            break
        offset = max(offset, _round_up(end, buffer.alignment))
    return offset


def _take(spans: list[tuple[int, int]], start: int, end: int) -> None:
    """Add a span to a sorted list, joined to the one that it follows."""
    index = bisect_left(spans, (start, end))
    if index and spans[index - 1][1] == start:
        spans[index - 1] = spans[index - 1][0], end
    else:
        spans.insert(index, (start, end))
