"""Happens-before checking of LDS, byte by byte.

Each queue of each wave is an *agent* whose operations complete in order, so one time for each agent says all
that a wave knows to be complete: its clock. A wait advances the wave's own entries; barriers and mbarriers
pass clocks on. For every byte, each agent leaves the time of its last access. Two accesses race when one
changes the byte and the later one's clock does not cover the earlier. The order in which the waves happen
to run plays no part.

Unordered stores of the same value are *twins*, and form one *generation* of the byte. They race neither with
each other nor with a read that is ordered after any of them.
"""

from enum import Enum

import numpy as np

from amdgl.diagnostics import HazardError
from amdgl.simulator.families import Queue
from amdgl.simulator.footprints import Footprint, Storage, Trail
from amdgl.simulator.formats import Array, any_set
from amdgl.simulator.wave import Clock, Operation
from amdgl.simulator.worlds import byte_range


class Access(Enum):
    """How an operation touches bytes: a verb and a noun for reports."""

    READ = "reads", "LDS load"
    WRITE = "writes", "LDS store"
    UPDATE = "atomically updates", "LDS atomic"

    __hash__ = object.__hash__  # Enum's own is slow.


READ, WRITE, UPDATE = Access

_COPY_NOUNS = {
    Queue.MEMORY: "direct-to-LDS load",
    Queue.ASYNC_LOAD: "async copy",
    Queue.ASYNC_STORE: "async store",
    Queue.TENSOR: "TDM copy",
}


def race_report(later: Operation, deed: str, earlier: Operation, earlier_access: Access) -> HazardError:
    """Say what is missing between two operations. `deed` is what the later one does."""
    owner, retired = earlier.wave, earlier.retired_by
    culprit = f"the {_COPY_NOUNS.get(earlier.queue, earlier_access.value[1])} of {earlier.line}"
    if owner is not later.wave:
        culprit += f" (wave {owner.number})"
    signal = owner.last_signal if owner.last_signal and owner.last_signal.time > earlier.time else None
    if retired is None and (owner is later.wave or signal):
        story = f"while {culprit} is in flight; {owner.why_pending(earlier)}"
    elif retired and signal and signal.time < retired.time:
        barrier, wait = owner.code.line(signal.pc), owner.code.line(retired.pc)
        story = f"while {culprit} is in flight; the barrier at {barrier} comes before its wait at {wait}"
    else:
        missing = "a barrier" if retired else "a wait and a barrier"
        story = f"with nothing to order it against {culprit}; {missing} must lie between them"
    return later.wave.hazard("race", f"{deed} {story}")


class LdsHistory:
    def __init__(self, size: int) -> None:
        self.size = size
        self.trails: dict[Access, dict[int, Trail]] = {access: {} for access in Access}
        """For each kind of access, by agent."""
        self.generations = Trail(size)
        """Of the first store of each byte's value."""
        self.operations: dict[int, Operation] = {}
        self.suspects: dict[int, HazardError] = {}
        """Races between an atomic and a load, by 8-byte cell. They stand unless the cell is an mbarrier."""

    def read(self, operation: Operation, footprint: Footprint, access: Access = READ) -> None:
        """Check and record a load or an atomic."""
        clock = operation.clock()
        for index, times, unordered in self._unordered(WRITE, clock, footprint):
            if any_set(racing := unordered & ~self._has_ordered_twin(clock, index)):
                raise self._report(operation, access, index[racing], times[racing], WRITE)
        rival = UPDATE if access is READ else READ
        for index, times, unordered in self._unordered(rival, clock, footprint) if self.trails[rival] else ():
            if new_cells := set((index[unordered] & ~7).tolist()) - self.suspects.keys():
                report = self._report(operation, access, index[unordered], times[unordered], rival)
                self.suspects.update(dict.fromkeys(sorted(new_cells), report))
        self._record(operation, access, footprint)

    def write(self, operation: Operation, footprint: Footprint, values: Array, lds: Storage) -> None:
        """Check and record a store of `values`, before it changes LDS."""
        clock = operation.clock()
        twins = None
        if stores := self._unordered(WRITE, clock, footprint):
            generations = self.generations.times().take(footprint.index)
            if any_set(differs := lds.read(footprint) != values):
                # Of several lanes that store to one byte, only the one that wins counts.
                outcome = np.empty(self.size, np.uint8)
                outcome[footprint.index] = values
                differs = lds.read(footprint) != outcome[footprint.index]
            for index, times, unordered in stores:
                if any_set(racing := unordered & (differs | (times < generations))):
                    raise self._report(operation, WRITE, index[racing], times[racing], WRITE)
                twins = unordered if twins is None else twins | unordered
        for rival in (READ, UPDATE) if self.trails[UPDATE] else (READ,):
            for index, times, racing in self._unordered(rival, clock, footprint):
                if twins is not None and rival is READ:
                    racing &= ~(twins & (times >= generations))
                if any_set(racing):
                    raise self._report(operation, WRITE, index[racing], times[racing], rival)
        if twins is None:
            self.generations.note(footprint, operation.time)
        elif any_set(is_new := ~twins):
            self.generations.note(Footprint(footprint.index[is_new], 1, footprint.blocks), operation.time)
        self._record(operation, WRITE, footprint)

    def _unordered(
        self, access: Access, clock: Clock, footprint: Footprint
    ) -> list[tuple[Array, Array, Array]]:
        """For each agent with accesses that `clock` does not cover: the bytes, their times, and which."""
        found = []
        for agent, trail in self.trails[access].items():
            if trail.latest > (known := clock[agent]) and trail.blocks_after(known) & footprint.blocks:
                times = trail.times().take(footprint.index)
                if any_set(unordered := times > known):
                    found.append((footprint.index, times, unordered))
        return found

    def _has_ordered_twin(self, clock: Clock, index: Array) -> Array:
        generations, found = self.generations.times().take(index), np.zeros(index.shape, bool)
        for agent, trail in self.trails[WRITE].items():
            times = trail.times().take(index)
            found |= (generations <= times) & (times <= clock[agent])
        return found

    def _record(self, operation: Operation, access: Access, footprint: Footprint) -> None:
        trails, agent = self.trails[access], operation.agent
        (trails.get(agent) or trails.setdefault(agent, Trail(self.size))).note(footprint, operation.time)
        self.operations[operation.time] = operation

    def _report(
        self, later: Operation, access: Access, index: Array, times: Array, rival: Access
    ) -> HazardError:
        time = times[index.argmin()]
        verb = access.value[0]
        if later.queue != Queue.LDS:
            verb = "copies into" if access is WRITE else "copies from"
        deed = f"{verb} LDS {byte_range(index[times == time])}"
        return race_report(later, deed, self.operations[time], rival)
