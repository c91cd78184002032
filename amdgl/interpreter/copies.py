"""Asynchronous copies. Each lands as late as the waits allow, so that a wait which is too lax shows."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from amdgl.dialects.effects import Queue
from amdgl.interpreter.lds import Barrier


@dataclass(eq=False)
class Copy:
    move: Callable[[], object]
    line: "deque[Copy]"
    """The copies in flight with which it lands in order."""
    barrier: Barrier | None
    arrivals: int
    has_landed: bool = False

    def land(self) -> None:
        while not self.has_landed:
            oldest = self.line.popleft()
            oldest.move()
            oldest.has_landed = True
            if oldest.barrier:
                oldest.barrier.arrive(oldest.arrivals)


@dataclass(frozen=True)
class Token:
    """The value of an async token."""

    copies: tuple[Copy, ...] = ()

    def land(self) -> None:
        for copy in self.copies:
            copy.land()


@dataclass(eq=False)
class CopyQueue:
    """What one group of warps has in flight on one counter. Loads land in order, and so do stores."""

    lines: defaultdict[bool, deque[Copy]] = field(default_factory=lambda: defaultdict(deque))
    groups: deque[Token] = field(default_factory=deque)
    uncommitted: list[Copy] = field(default_factory=list)

    def start(
        self, is_load: bool, move: Callable[[], object], barrier: Barrier | None = None, arrivals: int = 0
    ) -> Token:
        copy = Copy(move, self.lines[is_load], barrier, arrivals)
        copy.line.append(copy)
        self.uncommitted.append(copy)
        return Token((copy,))

    def commit(self, tokens: Iterable[Token] = ()) -> Token:
        named = (copy for token in tokens for copy in token.copies)
        self.groups.append(Token(tuple(self.uncommitted)))
        self.uncommitted.clear()
        return Token((*named, *self.groups[-1].copies))

    def wait(self, groups: int = 0) -> None:
        """Leave at most so many groups in flight. With none, uncommitted copies land too."""
        if groups <= 0:
            self.commit()
        while len(self.groups) > max(groups, 0):
            self.groups.popleft().land()

    def next_to_arrive_at(self, barrier: Barrier) -> Copy | None:
        return next((copy for line in self.lines.values() for copy in line if copy.barrier is barrier), None)


def new_queues() -> dict[Queue, CopyQueue]:
    return {queue: CopyQueue() for queue in Queue}
