"""Wait counters: what is in flight, and which waits end that.

A wait for N lets N instructions on its counter stay in flight. So it completes an instruction only if at
least N younger ones are sure to return after it. One that can return in any order needs a wait for zero.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from amdgl.machine import kinds
from amdgl.machine.flow import Counts, Flow
from amdgl.machine.kinds import Kind, immediate
from amdgl.machine.program import Instruction
from amdgl.machine.rules.rule import Conflict, Violation

_FIELD = re.compile(r"(?:depctr_)?(\w+)\((\d+)\)")
_ALU_FIELDS = {"sa_sdst": (0, 1), "va_vcc": (1, 1), "vm_vsrc": (2, 7), "va_sdst": (9, 7), "va_vdst": (12, 15)}
"""The first bit and the largest value of each."""


@lru_cache(maxsize=1024)
def _allowances(text: str) -> dict[str, int]:
    if fields := _FIELD.findall(text):
        return {counter: int(count) for counter, count in fields}
    wait = Instruction(text)
    name, bits = re.sub("s_wait(?:cnt)?_", "", wait.mnemonic), immediate(wait)
    if name == "s_waitcnt":
        return {"vmcnt": bits & 15 | bits >> 10 & 48, "lgkmcnt": bits >> 8 & 15}
    if name in ("alu", "depctr"):
        return {counter: bits >> first & limit for counter, (first, limit) in _ALU_FIELDS.items()}
    if name.endswith("_dscnt"):
        return {name.removesuffix("_dscnt"): bits >> 8, "dscnt": bits & 0xFF}
    return {name: bits}


@dataclass(frozen=True)
class Counter:
    name: str
    limit: int
    """The largest value of its field. A wave stalls before it exceeds that, so such a wait ends at once."""
    spelling: str
    """A wait, with a place for the count."""
    is_short: bool = False
    """Whether an instruction is taken to be complete once `limit` younger ones have issued."""
    first_bit: int | None = None
    """Where it lies in an `s_waitcnt` that is written as a number, if not where gfx9 has it."""

    def allowed_by(self, wait: Instruction) -> int:
        """How many instructions a wait leaves in flight."""
        if self.first_bit is not None and wait.mnemonic == "s_waitcnt" and wait.operands:
            return immediate(wait) >> self.first_bit & self.limit
        return 0 if wait.mnemonic == "s_wait_idle" else _allowances(wait.text).get(self.name, self.limit)

    def waits(self, at_most: int) -> Kind:
        return kinds.WAIT.where(lambda wait: self.allowed_by(wait) <= at_most)


@dataclass(frozen=True)
class Queue:
    """Instructions that share a counter, and return in the order of their issue if `is_ordered`."""

    counter: Counter
    members: Kind
    is_ordered: bool = True
    drained_by: Kind | None = None
    """What waits for all of them, besides the counter's own waits."""
    counts_twice: Kind = kinds.NOTHING


def _in_flight(flow: Flow, origin: int, queues: Sequence[Queue], visit: Callable[[int, int], bool]) -> None:
    """Visit each instruction that `origin` may be in flight at, until any of its queues says that it is not.

    `visit` gets the index, and the count of the weakest wait on the first queue that completes `origin`
    there. It returns whether the path ends.
    """
    queues = [queue for queue in queues if flow.instructions[origin] in queue.members]

    def step(index: int, counts: Counts) -> Counts | None:
        instruction = flow.instructions[index]
        is_wait = instruction in kinds.WAIT
        after = []
        for queue, younger in zip(queues, counts):
            if is_wait and queue.counter.allowed_by(instruction) <= younger:
                return None
            if queue.drained_by and instruction in queue.drained_by:
                return None
            if queue.is_ordered and instruction in queue.members:
                younger += 1 + (instruction in queue.counts_twice)
                if younger >= queue.counter.limit and queue.counter.is_short:
                    return None
            after.append(min(younger, queue.counter.limit))
        return None if visit(index, min(counts[0], queues[0].counter.limit - 1)) else tuple(after)

    flow.walk(origin, (0,) * len(queues), step)


class Awaited:
    """An instruction of the kind `first` must have left one of its queues before any conflict.

    Where the remedy is `at_once`, it is a wait for zero directly after that instruction. With `since`, only
    instructions that follow one of that kind are held to this. `ended_by` tells, from its index and a later
    one, whether that completes it without a wait.
    """

    def __init__(
        self,
        first: Kind,
        queues: Sequence[Queue],
        *conflicts: Conflict,
        at_once: bool = False,
        since: Kind | None = None,
        ended_by: Callable[[Flow, int, int], bool] | None = None,
    ) -> None:
        self.first = first
        self.queues = queues
        self.conflicts = conflicts
        self.at_once = at_once
        self.since = since
        self.ended_by = ended_by

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        origins = flow.find(self.first)
        if not origins or not any(each.held or flow.find(each.later) for each in self.conflicts):
            return
        if self.since:
            origins = sorted(flow.reached(flow.find(self.since)).intersection(origins))
        waits: dict[int, tuple[int, int]] = {}
        for origin in origins:
            self._follow(flow, origin, waits)
            if self.at_once and waits:
                yield Violation(min(waits), origin, self._wait(flow, origin, 0), after=origin)
                waits.clear()
        for index, (count, origin) in waits.items():
            yield Violation(index, origin, self._wait(flow, origin, count))

    def _wait(self, flow: Flow, origin: int, count: int) -> tuple[str]:
        queue = next(queue for queue in self.queues if flow.instructions[origin] in queue.members)
        return (queue.counter.spelling.format(count),)

    def _follow(self, flow: Flow, origin: int, waits: dict[int, tuple[int, int]]) -> None:
        """`waits` has the wait that is missing before each instruction, and for whose sake."""
        tests = [test for each in self.conflicts if (test := each.after(flow, origin))]
        by_register = any(each.held for each in self.conflicts)

        def visit(index: int, younger: int) -> bool:
            if index in waits and waits[index][0] <= younger:
                return True
            for conflicts in tests:
                if conflicts(index):
                    waits[index] = younger, origin
                    return True
            if self.ended_by and self.ended_by(flow, origin, index):
                return True
            # A younger one that has the same conflicts stands for this one too.
            return not by_register and flow.instructions[index] in self.first

        if tests:
            _in_flight(flow, origin, self.queues, visit)
