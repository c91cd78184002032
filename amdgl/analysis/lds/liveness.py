"""When each LDS buffer holds something that matters.

Time is program order with calls expanded. A buffer lives from its first access to its last, and an async
access lasts until the wait that retires it. Contents that a loop may need again, or that worker warps may
touch at any moment, live for the whole of that loop or `ttg.warp_specialize`.
"""

from collections.abc import Iterator
from typing import Any

from xdsl.ir import Block, Operation, OpResult, Region

from amdgl.analysis.flow import worker_region_of
from amdgl.analysis.lds.aliasing import VIEW_OPS
from amdgl.analysis.lds.effects import Access, LdsEffects
from amdgl.analysis.lds.pending import Pending, PendingWalk, Progress, State, in_flight
from amdgl.dialects.queries import error
from amdgl.dialects.scf import LOOPS
from amdgl.dialects.types import MemDescType

Interval = tuple[int, int]
"""The first and the last moment."""


def lifetimes(module: Operation, effects: LdsEffects) -> dict[Operation, list[Interval]]:
    """For each `ttg.local_alloc` and each op with scratch, an interval for each call that reaches it."""
    walk = _Liveness(module, effects)
    walk.run()
    return walk.result()


def timeline(module: Operation, effects: LdsEffects) -> dict[Operation, Interval]:
    """The moments of each op that matters to LDS, counted from the start of its function."""
    return _Liveness(module, effects).spans


def _ancestors(op: Operation) -> Iterator[Operation]:
    while (parent := op.parent_op()) is not None and op.name != "tt.func":
        yield parent
        op = parent


class _Liveness(PendingWalk):
    def __init__(self, module: Operation, effects: LdsEffects) -> None:
        super().__init__(module, effects)
        self.spans: dict[Operation, Interval] = {}
        """Each op's moments, counted from the start of its function."""
        self._repeating: set[Operation] = set()
        """Loops, and ops whose blocks branch backward."""
        self._lives: dict[Operation, dict[tuple[Operation, ...], Interval]] = {}
        self._immortal: set[Operation] = set()
        self._abandoned: list[Pending] = []
        self._polled: set[Operation] = set()
        self._callers: dict[tuple[Operation, Operation], Region | None] = {}
        self._end = 0
        for kernel in self.flow.entry_points:
            self._end = self._number(kernel, self._end + 1)

    def _duration(self, function: Operation) -> int:
        if function not in self.spans:
            self.spans[function] = 0, 0  # The walk refuses recursion.
            self._number(function, 0)
        return self.spans[function][1]

    def _number(self, op: Operation, start: int) -> int:
        end = start
        if op.name == "tt.call" and (callee := self.flow.callee(op)) is not None:
            end += self._duration(callee)
        for region in op.regions:
            earlier: set[Block] = set()
            for block in region.blocks:
                earlier.add(block)
                for inner in self.steps(block):
                    end = self._number(inner, end + 1)
                if isinstance(op, LOOPS) or not earlier.isdisjoint(getattr(block.last_op, "successors", ())):
                    self._repeating.add(op)
        self.spans[op] = start, end
        return end

    def result(self) -> dict[Operation, list[Interval]]:
        for entry in self._abandoned:
            if not any(
                buffer in self._polled for signal in entry.signals for buffer in signal.access.buffers
            ):
                self._immortal.update(entry.access.buffers)
        return {
            op: [(0, self._end)] if op in self._immortal else list(self._lives.get(op, {}).values())
            for op in self.spans
            if op in self._lives or op.name == "ttg.local_alloc"
        }

    def step(self, op: Operation, state: State) -> State:
        for access in self.effects[op]:
            self._refuse_two_generations(access, access.memdesc)
            self._touch_all(access, op)
            if op.name == "amdg.wait_barrier":
                self._polled.update(access.buffers)
        after = super().step(op, state)
        return after - {entry for entry in after - state if entry.progress is not Progress.IN_FLIGHT}

    def awaited(self, entry: Pending, wait: Operation) -> None:
        self._touch_all(entry.access, wait)

    def repeats(self, loop: Operation, state: State) -> None:
        if not isinstance(loop, LOOPS):
            return  # A backward branch keeps every buffer that its region touches.
        for entry in state:
            self._touch_all(entry.access, loop)
        for argument in loop.regions[0].block.args:
            for view in self.effects.aliases[argument] if type(argument.type) is MemDescType else ():
                if view.allocation is not None and loop.is_ancestor(view.allocation):
                    self._touch(view.allocation, loop)

    def abandoned(self, state: State) -> None:
        self._abandoned += in_flight(state)

    def _touch_all(self, access: Access, op: Operation) -> None:
        for buffer in access.buffers:
            self._touch(buffer, op)

    def _touch(self, buffer: Operation, op: Operation) -> None:
        """Keep the buffer alive during the op, in the current call."""
        path = [*self.calls, op]
        *_, home = _ancestors(buffer)
        depth = next((depth for depth, step in enumerate(path) if home.is_ancestor(step)), None)
        if depth is None:
            self._immortal.add(buffer)  # It has outlived the call that made it.
            return
        level, during = self._outermost_keeper(buffer, path, depth)
        base = sum(self.spans[call][0] for call in path[:level])
        first, last = (base + moment for moment in self.spans[during])
        lives, call = self._lives.setdefault(buffer, {}), tuple(path[:depth])
        earlier = lives.get(call, (first, last))
        lives[call] = min(earlier[0], first), max(earlier[1], last)

    def _outermost_keeper(
        self, buffer: Operation, path: list[Operation], depth: int
    ) -> tuple[int, Operation]:
        """The outermost op on the path, with its call depth, for all of which the buffer must live."""
        for level, step in enumerate(path):
            worker = worker_region_of(step)
            for outer in reversed(list(_ancestors(step))):
                if outer.name == "ttg.warp_specialize":
                    if level < depth and self._callers.setdefault((buffer, outer), worker) is not worker:
                        raise error(step, "two partitions call a function that uses LDS; inline the function")
                    if worker is not None and not worker.is_ancestor(buffer):
                        return level, outer
                if outer in self._repeating and level >= depth and buffer.name == "ttg.local_alloc":
                    is_new_each_time = isinstance(outer, LOOPS) and outer.is_ancestor(buffer)
                    if not is_new_each_time:
                        return level, outer
        return len(path) - 1, path[-1]

    def _refuse_two_generations(self, access: Access, memdesc: Any) -> None:
        """An allocation has one address, so the buffer of an earlier iteration is gone once it runs again."""
        while isinstance(memdesc, OpResult) and memdesc.op.name in VIEW_OPS:
            memdesc = memdesc.op.operands[0]
        loop = memdesc.owner.parent_op() if memdesc is not None and isinstance(memdesc.owner, Block) else None
        if not isinstance(loop, LOOPS):
            return
        if memdesc.owner is not loop.regions[0].block:  # A while loop's body takes what its test passes on.
            self._refuse_two_generations(access, *self.flow.sources(memdesc))
            return
        for buffer in access.buffers:
            if loop.is_ancestor(buffer) and self.spans[buffer] < self.spans[access.op]:
                raise error(
                    access.op,
                    "this uses the previous iteration's buffer after its allocation has run again; "
                    "allocate two stages before the loop and index them",
                )
