"""Races in LDS that show without knowing an address. The simulator finds the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from amdgl.machine import kinds
from amdgl.machine.flow import Counts, Flow
from amdgl.machine.kinds import Kind
from amdgl.machine.rules.counters import Awaited, Queue
from amdgl.machine.rules.rule import Conflict, Violation

_WRITERS = kinds.LDS_WRITE | kinds.COPY_TO_LDS
_READERS = kinds.LDS_READ | kinds.COPY_FROM_LDS
_CONDITIONAL_BRANCH = Kind("s_cbranch")
USES_MBARRIER = Kind(r"ds_\w+_barrier_arrive|s_sleep")


@dataclass(frozen=True)
class InFlightAtBarrier:
    """A barrier waits on no counter, so it does not order an access that is in flight.

    That is wrong if an access that could conflict follows before the next barrier. Otherwise the barrier
    only keeps waves in step, as those of a warp pipeline do, and the next one is judged in its turn. Where
    some waves run a barrier behind, a store must be over a barrier sooner.
    """

    queue: Queue

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        def barriers_before(conflicting: Kind) -> set[int]:
            return {each for each in flow.find(kinds.BARRIER) if flow.first(each, conflicting, kinds.BARRIER)}

        after_stores = barriers_before(_READERS | _WRITERS)
        after_stores |= {
            each for each in _staggered(flow) if after_stores & flow.reached([each], kinds.BARRIER)
        }
        for first, ordering in ((kinds.LDS_WRITE, after_stores), (kinds.LDS_READ, barriers_before(_WRITERS))):
            yield from Awaited(first, [self.queue], Conflict(flow.kind_of(ordering)))(flow)


def _staggered(flow: Flow) -> set[int]:
    """The barriers after one that only some waves take."""
    barriers = set(flow.find(kinds.BARRIER))
    skipped = [
        branch + 1
        for branch in flow.find(_CONDITIONAL_BRANCH)
        if branch + 1 in barriers and {branch + 2, branch + 3} & set(flow.label_of(branch))
    ]
    return barriers & flow.reached(skipped)


@dataclass(frozen=True)
class ReadWithoutCopyWait:
    """LDS is read with a copy in flight, and no path to the read has a wait that could have filled it."""

    queues: Sequence[Queue]

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        waits = {
            copy: _waits_for(flow, copy, queue)
            for copy in flow.find(kinds.COPY_TO_LDS)
            for queue in self.queues
            if flow.instructions[copy] in queue.members
        }
        reads = set(flow.find(kinds.LDS_READ))
        # Reads that follow a copy, but no store and no wait.
        unfilled = reads - flow.reached(chain(flow.find(kinds.LDS_WRITE), *waits.values()))
        is_polled = bool(flow.find(USES_MBARRIER))
        for copy in waits if reads else ():
            later = reads & flow.reached([copy])
            if later & unfilled:
                yield Violation(min(later & unfilled), copy)
            # A loop that copies and reads, but never waits.
            elif not is_polled and copy in flow.reached(later) and copy not in flow.reached(waits[copy]):
                yield Violation(next(read for read in sorted(later) if copy in flow.reached([read])), copy)


def _waits_for(flow: Flow, copy: int, queue: Queue) -> frozenset[int]:
    """The first waits that complete a copy on some path. The count falls, so that the walk keeps the best."""
    found = []

    def step(index: int, counts: Counts) -> Counts | None:
        instruction, younger = flow.instructions[index], -counts[0]
        if instruction in kinds.WAIT and queue.counter.allowed_by(instruction) <= younger:
            found.append(index)
            return None
        return (-min(younger + (instruction in queue.members), queue.counter.limit - 1),)

    flow.walk(copy, (0,), step)
    return frozenset(found)
