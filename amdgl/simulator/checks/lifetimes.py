"""Makes LDS unwritten again where the compiler says that its contents no longer count.

Machine code does not show where a buffer begins to live, or which bytes a masked copy skips. So amdgl marks
those points with `s_ttracedata`, which hardware ignores unless a tracer is attached; see `DISCARD_TAG`.

Waves reach a mark at different times, and a slow one may still read the old contents. So a mark takes effect
when all waves have reached it equally often, and spares what any wave has stored since it did.
"""

from __future__ import annotations

from amdgl.runtime.kernel import DISCARD_FIELD_BITS, DISCARD_GRANULE, DISCARD_TAG
from amdgl.simulator.checks import taint
from amdgl.simulator.memory.rows import STORE
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import new, new_array
from amdgl.simulator.native.records import Array, Record
from amdgl.simulator.state import QUEUES, Wave

_FIELD = (1 << DISCARD_FIELD_BITS) - 1
_DOOMED = 0x80
"""A passing flag among the marks of bytes."""


class Discard(Record):
    word: int
    counts: Array[int]
    """For each wave of the workgroup, like `times`."""
    times: Array[int]
    next: Discard | None


@native
def note_mark(wave: Wave, word: int) -> None:
    dispatch, group, arena = wave.dispatch, wave.group, wave.cluster.program_arena
    if (
        word >> 2 * DISCARD_FIELD_BITS != DISCARD_TAG
        or not dispatch.checks_taint
        or not dispatch.checks_races
    ):
        return
    discard = group.discards
    while discard and discard.word != word:
        discard = discard.next
    if not discard:
        discard = new(arena, Discard)
        discard.counts, discard.times = (
            new_array(arena, int, dispatch.num_warps),
            new_array(arena, int, dispatch.num_warps),
        )
        discard.word, discard.next, group.discards = word, group.discards, discard
    discard.counts[wave.number] += 1
    discard.times[wave.number] = wave.cluster.time
    for number in range(dispatch.num_warps):
        if discard.counts[number] != discard.counts[wave.number]:
            return

    start = (word & _FIELD) * DISCARD_GRANULE
    end = min(start + (word >> DISCARD_FIELD_BITS & _FIELD) * DISCARD_GRANULE, group.lds.size)
    marks = group.lds.marks
    for byte in range(start, end):
        marks[byte] |= _DOOMED
    trail = group.history.trails[STORE]
    while trail:
        times, marked_at = trail.times, discard.times[trail.agent // QUEUES % dispatch.num_warps]
        for byte in range(start, end if trail.latest > marked_at else start):
            marks[byte] &= ~_DOOMED if times[byte] > marked_at else -1
        trail = trail.next
    for byte in range(start, end):
        marks[byte] = taint.UNWRITTEN if marks[byte] & _DOOMED else marks[byte]
