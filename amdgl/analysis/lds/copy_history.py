"""The flow graph as one hardware counter sees it: where instructions are issued, groups end and waits stand.

Every path that a wave can take is a path in the graph, so the least count over the graph's paths is safe.
What the graph cannot see into, such as a callee that copies, is *opaque* and ends every search.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, reduce
from operator import and_
from typing import Literal, NamedTuple

from xdsl.ir import Operation

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.dataflow import Arc, FlowGraph, Node
from amdgl.analysis.flow import Flow, constant_trips, is_region_branch
from amdgl.analysis.lds.synchronization import Wait, makes_token, wait_of
from amdgl.analysis.plans.tdm import TDM_TRANSFERS, plan_tdm
from amdgl.analysis.transfer_plan import AsyncCopy, plan_copy
from amdgl.dialects import tt, ttg
from amdgl.dialects.effects import AccessKind, Async, Queue, effects_on, is_memdesc, queue_of
from amdgl.dialects.traits import trait_of

Direction = Literal["load", "store", "tensor"]
"""Instructions retire in order within a direction, and in no order across directions."""


class Issue(NamedTuple):
    instructions: Counter[Direction]
    """Those that every wave is sure to issue."""
    copies: Sequence[Operation]


NO_ISSUE = Issue(Counter(), ())


class CopyHistory:
    def __init__(self, module: Operation, queue: Queue) -> None:
        self._queue, self._flow = queue, Flow(module)
        self.graph = FlowGraph(self._flow, self._matters, expand_calls=False)
        self.waits = {node: wait for node in self.graph.nodes if node.op and (wait := self._wait_of(node.op))}
        self.issues: dict[Node, Issue] = {}
        self.whole_loops: dict[Node, Node] = {}
        """For the end of each loop with a constant trip count: all its trips as one node."""
        self.with_groups: set[Node] = set()
        """The nodes of the ops inside which a group may end."""
        if self.waits:
            self._find_issues()

    def ends_group(self, node: Node) -> bool:
        if self._queue is Queue.TDM:
            return node.op is not None and queue_of(node.op) is Queue.TDM
        return isinstance(node.op, ttg.AsyncCommitGroupOp)

    def is_opaque(self, node: Node) -> bool:
        if node.parent is None:  # A callee starts with its caller's copies in flight.
            return bool(node.op and self._flow.calls_to(node.op))
        if node.op is None and node.parent.parent is not None:
            return not (node.parent.op and is_region_branch(node.parent.op))
        return isinstance(node.op, tt.CallOp)

    def _wait_of(self, op: Operation) -> Wait | None:
        wait = wait_of(op)
        return wait if wait and wait.queue is self._queue and wait.counts_groups else None

    def _matters(self, op: Operation) -> bool:
        if isinstance(op, tt.CallOp) and self._flow.callee(op) is None:
            return True
        return queue_of(op) is self._queue or self._wait_of(op) is not None or makes_token(op)

    @cached_property
    def _axis(self) -> AxisAnalysis:
        return AxisAnalysis(self._flow.module)

    def _direction_of(self, op: Operation) -> Direction | None:
        """None for an op that issues no copy on this queue."""
        if queue_of(op) is not self._queue:
            return None
        if self._queue is Queue.TDM:
            return "tensor"
        kinds = {effect.kind for _, effect in effects_on(op, is_memdesc)}
        return "load" if AccessKind.WRITE in kinds else "store" if AccessKind.READ in kinds else None

    def _instructions_of(self, copy: Operation) -> int:
        if isinstance(copy, AsyncCopy):
            return plan_copy(copy, self._axis).counted
        if isinstance(copy, TDM_TRANSFERS):
            return plan_tdm(copy).instructions
        return trait.instructions(copy) if (trait := trait_of(copy, Async)) else 0

    def _find_issues(self) -> None:
        least: dict[Node, Counter[Direction]] = {}
        """No path to just after the node issues fewer instructions."""
        for node in self.graph.nodes:
            arriving = [least[arc.source] for arc in node.predecessors if not arc.is_backward]
            least[node] = reduce(and_, arriving) if arriving else least.get(node.parent or node, Counter())
            if self.ends_group(node) or self.is_opaque(node):
                self.with_groups.update(node.ancestors())
            if node.op and (direction := self._direction_of(node.op)):
                self.issues[node] = Issue(Counter({direction: self._instructions_of(node.op)}), [node.op])
                least[node] = least[node] + self.issues[node].instructions
            elif (loop := node.parent) and node is loop.end and (trips := constant_trips(loop.op)):
                each_trip = least[node] - least[loop]
                instructions = Counter({direction: trips * count for direction, count in each_trip.items()})
                self._add_whole_loop(loop, instructions)
                least[node] = least[loop] + instructions

    def _add_whole_loop(self, loop: Node, instructions: Counter[Direction]) -> None:
        whole = self.whole_loops[loop.end] = Node(loop.end.index, None, loop)
        whole.predecessors.append(Arc(loop, whole))
        inside = self.graph.nodes[loop.index : loop.end.index]
        self.issues[whole] = Issue(
            instructions, [each.op for each in inside if each.op and each in self.issues]
        )
