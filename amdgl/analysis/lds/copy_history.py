"""What may have happened before each wait: a graph of copies, commits and waits, with edges that point back.

Every path that a wave can take is a path in the graph, so the least count over the graph's paths is safe.
What the graph cannot see into, such as a callee that copies, is an event that ends every search.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from xdsl.ir import Block, Operation, Region, SSAValue

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import LOOP_BOUNDS, Flow, branch_operands, constant_trips, reachable
from amdgl.analysis.plans.tdm import TDM_TRANSFERS, plan_tdm
from amdgl.analysis.transfer_plan import AsyncCopy, plan_copy
from amdgl.dialects import amdg, scf, tt, ttg
from amdgl.dialects.types import AsyncTokenType

EventKind = Literal["start", "unknown", "join", "copy", "commit", "wait", "token"]
Queue = Literal["load", "store", "tensor"]
"""Instructions retire in order within a queue, and in no order across queues."""


@dataclass(frozen=True)
class WaitCounter:
    """The ops that use one of the hardware's counters."""

    copies: tuple[type[Operation], ...]
    issued_by: Callable[[Any], tuple[Queue, int]]
    """A copy's queue, and the instructions that every wave is sure to issue for it."""
    commit: type[Operation] | None
    """None where each copy is a group of its own."""
    wait: type[Operation]


def async_counter(module: Operation) -> WaitCounter:
    """The counter of async copies, which on gfx9 is that of all global accesses."""
    axis = AxisAnalysis(module)

    def issued_by(copy: Any) -> tuple[Queue, int]:
        plan = plan_copy(copy, axis)
        return "store" if plan.transfer.kind == "store" else "load", plan.counted

    return WaitCounter(get_args(AsyncCopy), issued_by, ttg.AsyncCommitGroupOp, ttg.AsyncWaitOp)


TDM_COUNTER = WaitCounter(
    TDM_TRANSFERS, lambda op: ("tensor", plan_tdm(op).instructions), None, amdg.AsyncTDMWait
)


class Edge(NamedTuple):
    event: "Event"
    tokens: dict[SSAValue, SSAValue]
    """What the block arguments or results at the later end stand for on this edge."""


@dataclass(eq=False)
class Event:
    kind: EventKind
    op: Any = None
    before: list[Edge] = field(default_factory=list)
    issued: Counter[Queue] = field(default_factory=Counter)
    copies: Sequence[Operation] = ()
    """The ops behind `issued`: one copy, or those of a whole loop."""
    whole_loop: "Event | None" = None
    """At the exit of a loop with a constant trip count: all its trips as one event."""
    hides_commits: bool = False
    """Whether this is such a `whole_loop`, and groups may end inside it."""
    least: Counter[Queue] = field(default_factory=Counter)
    """No path from the region's start to here issues fewer instructions."""


Exit = tuple[Event, Sequence[SSAValue]]
"""The last event before control leaves a region, and the values that it takes along."""


class CopyHistory:
    def __init__(self, module: Operation, counter: WaitCounter) -> None:
        self.counter = counter
        self.events: list[Event] = []
        self.before_wait: dict[Any, Event] = {}
        self._flow = Flow(module)
        self._involved = self._find_involved(module)
        for function in self._flow.functions:
            if function in self._involved and function.regions[0].blocks:
                # A callee starts with its caller's copies in flight.
                start = self._add("unknown" if self._flow.calls_to(function) else "start")
                self._region(function.regions[0], start)

    def _find_involved(self, module: Operation) -> set[Operation]:
        """The ops that use the counter or make a token, and those that contain or call one."""
        counter = self.counter
        users = (*counter.copies, counter.wait, *([counter.commit] if counter.commit else []))
        direct = [
            op
            for op in module.walk()
            if isinstance(op, users)
            or any(isinstance(result.type, AsyncTokenType) for result in op.results)
            or (isinstance(op, tt.CallOp) and self._flow.callee(op) is None)
        ]
        if not any(isinstance(op, counter.wait) for op in direct):
            return set()
        return set(reachable(direct, lambda op: [op.parent_op() or op, *self._flow.calls_to(op)]))

    def _add(self, kind: EventKind, op: Operation | None = None, after: Event | None = None) -> Event:
        event = Event(kind, op)
        if after is not None:
            event.before.append(Edge(after, {}))
            event.least = after.least
        self.events.append(event)
        return event

    def _join(self, op: Operation, names: Sequence[SSAValue], arrivals: Sequence[Exit]) -> Event:
        join = self._add("join", op)
        for event, values in arrivals:
            _link(join, names, event, values)
            join.least = event.least if len(join.before) == 1 else join.least & event.least
        return join

    def _region(self, region: Region, start: Event) -> list[Exit]:
        starts = {block: self._add("join") for block in region.blocks if block is not region.first_block}
        for join in starts.values():
            join.least = start.least
        exits: list[Exit] = []
        for block in region.blocks:
            end = self._block(block, starts.get(block, start))
            terminator = block.last_op
            if terminator is None or not terminator.successors:
                exits.append((end, terminator.operands if terminator else ()))
                continue
            for edge, successor in enumerate(terminator.successors):
                _link(starts[successor], successor.args, end, branch_operands(terminator, edge))
        return exits

    def _block(self, block: Block, last: Event) -> Event:
        for op in block.ops:
            if op in self._involved:
                last = self._op(op, last)
        return last

    def _op(self, op: Operation, last: Event) -> Event:
        counter = self.counter
        if isinstance(op, counter.copies):
            queue, instructions = counter.issued_by(op)
            copy = self._issue(op, last, Counter({queue: instructions}), [op])
            return copy if counter.commit else self._add("commit", after=copy)
        if counter.commit and isinstance(op, counter.commit):
            return self._add("commit", op, last)
        if isinstance(op, counter.wait):
            self.before_wait[op] = last
            return self._add("token" if op.operands else "wait", op, last)
        if isinstance(op, scf.ForOp):
            return self._for(op, last)
        if isinstance(op, scf.WhileOp):
            return self._while(op, last)
        if isinstance(op, scf.IfOp | scf.ExecuteRegionOp):
            exits = [end for region in op.regions for end in self._region(region, last) or [(last, ())]]
            return self._join(op, op.results, exits)
        if isinstance(op, ttg.WarpSpecializeOp):
            # Each partition has waves of its own, and so counters of its own.
            for partition in op.regions[1].block.ops:
                for region in partition.regions:
                    self._region(region, self._add("start"))
            return self._join(op, op.results, self._region(op.regions[0], last))
        for region in op.regions:
            self._region(region, self._add("unknown"))
        return self._add("unknown" if op.regions or isinstance(op, tt.CallOp) else "token", op, last)

    def _issue(
        self, op: Operation, last: Event, issued: Counter[Queue], copies: Sequence[Operation]
    ) -> Event:
        event = self._add("copy", op, last)
        event.issued, event.copies, event.least = issued, copies, last.least + issued
        return event

    def _for(self, loop: scf.ForOp, last: Event) -> Event:
        body, entry = loop.regions[0], (last, loop.operands[LOOP_BOUNDS:])
        carried, first_event = body.block.args[1:], len(self.events)
        header = self._join(loop, carried, [entry])
        (end,) = self._region(body, header)
        _link(header, carried, *end)
        trips = constant_trips(loop)
        if not trips:
            return self._join(loop, loop.results, [entry, end])
        inside = self.events[first_event:]
        issued = Counter({queue: trips * count for queue, count in (end[0].least - last.least).items()})
        copies = dict.fromkeys(copy for event in inside for copy in event.copies)
        after = self._join(loop, loop.results, [end])
        after.whole_loop = self._issue(loop, last, issued, list(copies))
        after.whole_loop.hides_commits = any(event.kind in ("commit", "unknown") for event in inside)
        after.least = after.whole_loop.least
        return after

    def _while(self, loop: scf.WhileOp, last: Event) -> Event:
        test, body = loop.regions
        header = self._join(loop, test.block.args, [(last, loop.operands)])
        passed = [(event, values[1:]) for event, values in self._region(test, header)]
        for end in self._region(body, self._join(loop, body.block.args, passed)):
            _link(header, test.block.args, *end)
        return self._join(loop, loop.results, passed)

    def waits_after_open_group(self) -> Iterator[Operation]:
        """The waits for 0 groups that a copy may reach without a commit, or another such wait, between."""
        following: dict[Event, list[Event]] = {}
        for event in self.events:
            for edge in event.before:
                following.setdefault(edge.event, []).append(event)
        pending = [event for event in self.events if event.kind in ("copy", "unknown")]
        reached = set(pending)
        while pending:
            for event in following.get(pending.pop(), ()):
                if event in reached or event.kind == "commit":
                    continue
                reached.add(event)
                if event.kind == "wait" and event.op.num == 0:
                    yield event.op
                else:
                    pending.append(event)


def _link(later: Event, names: Sequence[SSAValue], earlier: Event, values: Sequence[SSAValue]) -> None:
    tokens = {name: value for name, value in zip(names, values) if isinstance(name.type, AsyncTokenType)}
    later.before.append(Edge(earlier, tokens))
