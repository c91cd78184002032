"""When each LDS buffer holds something that matters.

Time is program order with calls expanded. A buffer lives from its first access to its last, and an async
access lasts until the wait that retires it. Contents that a loop may need again, or that worker warps may
touch at any moment, live for the whole of that loop or `ttg.warp_specialize`.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, Region, SSAValue

from amdgl.analysis.dataflow import Arc, Node
from amdgl.analysis.lds.effects import Access
from amdgl.analysis.lds.in_flight import CopiesInFlight
from amdgl.dialects import amdg, ttg
from amdgl.dialects.effects import view_source
from amdgl.dialects.queries import error
from amdgl.dialects.types import MemDescType

Interval = tuple[int, int]
"""The first and the last moment."""


class Keeper(NamedTuple):
    """Why a buffer lives as long as it does."""

    op: Operation
    reason: str
    """With `{}` where the op is named."""


@dataclass
class Life:
    intervals: list[Interval] = field(default_factory=list)
    """One for each call that reaches the buffer."""
    keeper: Keeper | None = None


@dataclass
class _Span:
    """The nodes between which a buffer lives, in one call of its function."""

    first: int
    last: int
    keeper: Keeper

    def extend(self, first: Node, last: Node, keeper: Keeper) -> None:
        self.first = min(self.first, first.index)
        if last.index > self.last:
            self.last, self.keeper = last.index, keeper

    def reaches(self, cycle: Arc) -> bool:
        return cycle.target.index <= self.last

    def splits(self, cycle: Arc) -> bool:
        """Whether the span begins or ends inside the cycle."""
        head, latch = cycle.target.index, cycle.source.index
        return head < self.first <= latch or head <= self.last < latch


class Liveness:
    def __init__(self, module: Operation) -> None:
        self._copies = CopiesInFlight(module)
        self._effects, nodes = self._copies.effects, self._copies.graph.nodes
        self._makers: dict[Operation, list[Node]] = defaultdict(list)
        """The node of each op in each call of its function."""
        for node in nodes:
            if node.op:
                self._makers[node.op].append(node)
        self._cycles = self._copies.graph.cycles
        self._spans: dict[Node, _Span] = {}
        self._immortal: dict[Operation, Keeper] = {}
        self._carried: dict[SSAValue, Arc] = {}
        """The memdescs that go round a cycle."""
        self._moments = list(accumulate(int(node.op is not None) for node in nodes))

        for cycle in self._cycles:
            self._keep_across_trips(cycle)
        for node in nodes:
            self._keep_during(node)
        self._keep_what_is_never_awaited()
        self._keep_for_later_trips()

    def timeline(self) -> dict[Operation, Interval]:
        """The moments of each op that matters to LDS, in the first call that reaches it."""
        return {op: self._interval(node.index, node.end.index) for op, (node, *_) in self._makers.items()}

    def lives(self) -> dict[Operation, Life]:
        """For each `ttg.local_alloc`, and each op with scratch."""
        lives = {}
        for op, makers in self._makers.items():
            if op in self._immortal:
                lives[op] = Life([(0, self._moments[-1])], self._immortal[op])
            elif spans := [self._spans[maker] for maker in makers if maker in self._spans]:
                _refuse_sharing_by_partitions(makers)
                lives[op] = Life([self._interval(span.first, span.last) for span in spans], spans[0].keeper)
            elif isinstance(op, ttg.LocalAllocOp):
                lives[op] = Life()
        return lives

    def _interval(self, first: int, last: int) -> Interval:
        return self._moments[first], self._moments[last]

    def _maker(self, buffer: Operation, node: Node) -> Node | None:
        """The node that makes the buffer in the call that is running at `node`."""
        return next((maker for maker in self._makers[buffer] if maker.call.contains(node)), None)

    def _keep(self, buffers: list[Operation], first: Node, last: Node, keeper: Keeper) -> None:
        for buffer in buffers:
            if (maker := self._maker(buffer, first)) is None:
                self._immortal[buffer] = Keeper(buffer, "to the end, as it outlives the call that runs {}")
                continue
            span = self._spans.setdefault(maker, _Span(first.index, last.index, keeper))
            span.extend(first, last, keeper)
            for specialize, worker in _workers_around(first):
                if worker is not None and not worker.is_ancestor(buffer):
                    span.extend(specialize, specialize.end, _throughout(specialize))

    def _keep_during(self, node: Node) -> None:
        if node.op is None:
            return
        for access in self._effects[node.op]:
            self._refuse_two_generations(node, access)
            self._keep(access.buffers, node, node.end, Keeper(node.op, "until {}"))
        for past in self._copies.awaited.get(node, ()):
            self._keep(past.access.buffers, node, node, Keeper(node.op, "until {} retires a copy"))

    def _keep_across_trips(self, cycle: Arc) -> None:
        """Keep what one trip leaves to the next: the buffers of copies in flight, and those handed on."""
        copies = self._copies.before.get(cycle.target, ())
        buffers = [buffer for copy in copies for buffer in copy.access.buffers]
        for value in cycle.edge.inputs if cycle.edge else ():
            if type(value.type) is MemDescType:
                self._carried[value] = cycle
                buffers += filter(None, (view.allocation for view in self._effects.aliases[value]))
        self._keep(list(dict.fromkeys(buffers)), cycle.target, cycle.source, _throughout_cycle(cycle))

    def _keep_what_is_never_awaited(self) -> None:
        """A copy that arrives at an mbarrier is awaited by whichever waves poll that."""
        polls = (access for access in self._copies.accesses if isinstance(access.op, amdg.WaitBarrierOp))
        polled = {buffer for poll in polls for buffer in poll.buffers}
        for copy in sorted(self._copies.never_awaited(), key=lambda copy: copy.access.number):
            if all(polled.isdisjoint(signal.buffers) for signal in copy.past.signals):
                reason = (
                    "to the end, as no wait is sure to retire {}: wait for 0 copies once it is not needed"
                )
                self._immortal.update(dict.fromkeys(copy.access.buffers, Keeper(copy.access.op, reason)))

    def _keep_for_later_trips(self) -> None:
        """A buffer that is used in a cycle, and made before it, holds what the next trip may need."""
        for maker, span in self._spans.items():
            if not isinstance(maker.op, ttg.LocalAllocOp):
                continue
            earlier = bisect_right(self._cycles, maker.index, key=lambda cycle: cycle.target.index)
            later = self._cycles[earlier:]
            # Branches can make cycles that overlap without nesting, so one may draw in another.
            while cycle := next(filter(span.splits, takewhile(span.reaches, later)), None):
                span.extend(cycle.target, cycle.source, _throughout_cycle(cycle))

    def _refuse_two_generations(self, node: Node, access: Access) -> None:
        """An allocation has one address, so the buffer of an earlier iteration is gone once it runs again."""
        if access.memdesc is None or (cycle := self._cycle_that_carries(access.memdesc)) is None:
            return
        for maker in filter(None, (self._maker(buffer, node) for buffer in access.buffers)):
            if cycle.target.index < maker.index < node.index <= cycle.source.index:
                raise error(
                    access.op,
                    "this uses the previous iteration's buffer after its allocation has run again; "
                    "allocate two stages before the loop and index them",
                )

    def _cycle_that_carries(self, memdesc: SSAValue) -> Arc | None:
        if memdesc in self._carried or not self._carried:
            return self._carried.get(memdesc)
        if source := view_source(memdesc):
            return self._cycle_that_carries(source)
        sources = self._effects.flow.sources(memdesc) if isinstance(memdesc, BlockArgument) else ()
        return self._cycle_that_carries(sources[0]) if len(sources) == 1 else None


def _throughout(node: Node) -> Keeper:
    assert node.op is not None
    return Keeper(node.op, "throughout {}")


def _throughout_cycle(cycle: Arc) -> Keeper:
    assert cycle.edge is not None
    latch = cycle.edge.source
    return Keeper(latch if latch.successors else latch.parent_op() or latch, "throughout the loop of {}")


def _workers_around(node: Node) -> list[tuple[Node, Region | None]]:
    """The `ttg.warp_specialize` that a node is inside, if any, with the partition if workers run it."""
    worker = None
    for inner, outer in pairwise([node, *node.ancestors()]):
        if isinstance(outer.op, ttg.WarpSpecializePartitionsOp) and inner.op:
            worker = inner.op.parent_region()
        if isinstance(outer.op, ttg.WarpSpecializeOp):
            return [(outer, worker)]
    return []


def _refuse_sharing_by_partitions(makers: list[Node]) -> None:
    """A function's buffers have one address, so two groups of warps cannot run it at once."""
    workers: dict[Node, Region | None] = {}
    for maker in makers:
        for specialize, worker in _workers_around(maker):
            if workers.setdefault(specialize, worker) is not worker and maker.call.op:
                raise error(
                    maker.call.op, "two partitions call a function that uses LDS; inline the function"
                )
