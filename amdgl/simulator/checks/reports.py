"""What the reports of several checkers share: sets of bytes, and the story of a race within a program."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from amdgl.diagnostics import HazardError
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.heap import List, extend, new, new_list
from amdgl.simulator.native.records import Record
from amdgl.simulator.state import QUEUES, Queue, Wave, pc_of

if TYPE_CHECKING:
    from amdgl.simulator.code import Code

_RUN_BYTES = 16
COPY_NOUNS = {
    Queue.MEMORY: "direct-to-LDS load",
    Queue.ASYNC_LOAD: "async copy",
    Queue.ASYNC_STORE: "async store",
    Queue.TENSOR: "TDM copy",
}


@native
def add_byte(found: List, byte: int) -> None:
    """An item of the list is an address, and below it a bit for each of the bytes from there on."""
    if found.count:
        distance = byte - (found.items[found.count - 1] >> _RUN_BYTES)
        if 0 <= distance < _RUN_BYTES:
            found.items[found.count - 1] |= 1 << distance
            return
    extend(found, 1)[0] = byte << _RUN_BYTES | 1


def name_bytes(found: List) -> str:
    items, bits = found.items.numpy(found.count)[:, None], np.arange(_RUN_BYTES)
    return byte_range(((items >> _RUN_BYTES) + bits)[items >> bits & 1 == 1])


def byte_range(addresses: np.ndarray) -> str:
    """Name the first run of some byte addresses, and count the rest."""
    addresses = np.unique(addresses)
    run = int((addresses - addresses[0] == np.arange(len(addresses))).sum())
    first = f"bytes {addresses[0]}..{addresses[run - 1]}" if run > 1 else f"byte {addresses[0]}"
    return first if run == len(addresses) else f"{first} and {len(addresses) - run} more"


def why_pending(code: Code, issued: int, last_wait: int) -> str:
    if last_wait > issued:
        return f"the wait at {code.line(pc_of(last_wait))} leaves it pending"
    return "no wait has come after it"


class Race(Record):
    """Two operations of a program as they stood when the later one was issued."""

    wave: Wave
    pc: int
    queue: int
    bytes: List
    owner: Wave
    """Of the earlier operation, which the remaining fields describe."""
    owner_queue: int
    issued: int
    retired: int
    last_signal: int
    last_wait: int

    def report(self, deed: str, noun: str) -> HazardError:
        """Say what is missing between the two. `deed` is what the later one does."""
        code, is_own = self.wave.dispatch.code, self.owner.address == self.wave.address
        culprit = f"the {COPY_NOUNS.get(Queue(self.owner_queue), noun)} of {code.line(pc_of(self.issued))}"
        if not is_own:
            culprit += f" (wave {self.owner.number})"
        has_signalled = self.last_signal > self.issued
        if not self.retired and (is_own or has_signalled):
            story = f"while {culprit} is in flight; {why_pending(code, self.issued, self.last_wait)}"
        elif has_signalled and self.last_signal < self.retired:
            barrier, wait = code.line(pc_of(self.last_signal)), code.line(pc_of(self.retired))
            story = f"while {culprit} is in flight; the barrier at {barrier} comes before its wait at {wait}"
        else:
            missing = "a barrier" if self.retired else "a wait and a barrier"
            story = f"with nothing to order it against {culprit}; {missing} must lie between them"
        return self.wave.hazard("race", f"{deed} {story}", self.pc)


@native
def new_race(wave: Wave, agent: int, time: int) -> Race:
    """Between the current operation and an earlier one."""
    cluster = wave.cluster
    race, earlier, owner = (
        new(cluster.program_arena, Race),
        cluster.operation(time),
        cluster.waves[agent // QUEUES],
    )
    race.wave, race.pc, race.queue, race.bytes = (
        wave,
        wave.current,
        wave.queue,
        new_list(cluster.program_arena),
    )
    race.owner, race.owner_queue = owner, agent % QUEUES
    race.issued = earlier.issued
    race.retired = earlier.issued if race.owner_queue == Queue.ORDINARY else earlier.retired
    race.last_signal, race.last_wait = owner.last_signal, owner.queues[race.owner_queue].last_wait
    return race
