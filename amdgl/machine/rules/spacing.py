"""Hazards that the hardware does not interlock: enough other instructions must lie between the two."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from amdgl.machine.flow import Counts, Flow
from amdgl.machine.kinds import Kind, immediate
from amdgl.machine.program import Instruction
from amdgl.machine.rules.rule import Conflict, Violation

_LONGEST_NOP = 8


@dataclass(frozen=True)
class Clock:
    ticks: Callable[[Instruction], int]
    """How far an instruction moves it."""
    filler: Callable[[int], tuple[str, ...]]
    """Instructions that move it so far, and do nothing else."""


WAIT_STATES = Clock(
    lambda instruction: 1 + immediate(instruction) if instruction.mnemonic == "s_nop" else 1,
    lambda states: tuple(f"s_nop {min(left, _LONGEST_NOP) - 1}" for left in range(states, 0, -_LONGEST_NOP)),
)


def slots(kind: Kind) -> Clock:
    """A clock that only instructions of one kind move."""
    return Clock(kind.__contains__, lambda count: ("v_nop",) * count)


class Spacing:
    """Each conflict must keep its distance from an instruction of the kind `first`."""

    def __init__(self, first: Kind, *conflicts: Conflict, clock: Clock = WAIT_STATES) -> None:
        self.first = first
        self.conflicts = conflicts
        self.clock = clock

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        return self.after(flow, flow.find(self.first))

    def after(self, flow: Flow, origins: Iterable[int]) -> Iterator[Violation]:
        padding: dict[int, tuple[int, int]] = {}
        for origin in origins:
            self._follow(flow, origin, padding)
        for index, (ticks, origin) in padding.items():
            yield Violation(index, origin, self.clock.filler(ticks))

    def _follow(self, flow: Flow, origin: int, padding: dict[int, tuple[int, int]]) -> None:
        """`padding` has what is missing before each instruction, and for whose sake. It counts as there."""
        distances = [
            (
                each.distance if isinstance(each.distance, int) else each.distance(flow.instructions[origin]),
                test,
            )
            for each in self.conflicts
            if (test := each.after(flow, origin))
        ]
        longest = max((distance for distance, _ in distances), default=0)

        def step(index: int, counts: Counts) -> Counts | None:
            added, _ = padding.get(index, (0, origin))
            elapsed = counts[0] + added
            for distance, conflicts in distances:
                if elapsed < distance and conflicts(index):
                    added, elapsed = added + distance - elapsed, distance
                    padding[index] = added, origin
            elapsed += self.clock.ticks(flow.instructions[index])
            return (elapsed,) if elapsed < longest else None

        if longest:
            flow.walk(origin, (0,), step)
