"""The forward dataflow solver, and the control-flow graph that it runs on.

The graph is flat: regions, branches between blocks and calls all become edges between nodes. Nodes are
numbered in program order, so only an edge that closes a cycle leads to a lower number. The solver sweeps the
nodes in that order until no state changes, which takes about as many sweeps at any depth.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import heappop, heappush
from typing import Generic, NamedTuple, TypeVar

from xdsl.ir import Block, Operation, Region

from amdgl.analysis.flow import (
    Edge,
    Flow,
    block_edges,
    constant_trips,
    exits,
    is_region_branch,
    reachable,
    region_edges,
)
from amdgl.dialects import tt
from amdgl.dialects.queries import error, walk

State = TypeVar("State")


@dataclass(eq=False, repr=False)
class Node:
    """An op that runs, or a place where paths meet: the start of a block, or the end of an op's regions."""

    index: int
    op: Operation | None
    parent: "Node | None"
    """The node of the region op, the call or the function that this one is inside."""
    successors: list["Arc"] = field(default_factory=list)
    predecessors: list["Arc"] = field(default_factory=list)
    end: "Node" = field(init=False)
    """Where control goes on once the op's regions, or its callee, have run. Else the node itself."""
    is_loop: bool = False
    """Whether the op may run a region of its own more than once."""

    def __post_init__(self) -> None:
        self.end = self

    def contains(self, other: "Node") -> bool:
        return self.index <= other.index <= self.end.index

    @cached_property
    def call(self) -> "Node":
        """The node of the call, or of the function, whose body this one is in."""
        parent = self.parent
        return self if parent is None else parent if isinstance(parent.op, tt.CallOp) else parent.call

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node is not None:
            yield node
            node = node.parent


class Arc(NamedTuple):
    source: Node
    target: Node
    edge: Edge | None = None
    """None between one op and the next."""

    @property
    def is_backward(self) -> bool:
        return self.target.index <= self.source.index


class FlowGraph:
    """The paths that a wave can take through the ops that matter, and the ops that hold or call those.

    A callee is expanded at each call. Without `expand_calls`, each function stands alone.
    """

    def __init__(self, flow: Flow, matters: Callable[[Operation], object], expand_calls: bool = True) -> None:
        self.flow = flow
        self.nodes: list[Node] = []
        self._expand_calls = expand_calls
        wanted = filter(matters, walk(flow.module))
        self._kept = reachable(wanted, lambda op: [op.parent_op() or op, *flow.calls_to(op)])
        functions = flow.entry_points if expand_calls else flow.functions
        self.starts: list[Node] = []
        """Where waves begin: each function, and each region that waves of its own run."""
        self.functions = [self._add_op(each, None) for each in functions if each in self._kept]
        self.starts += self.functions
        self.cycles = [arc for node in self.nodes for arc in node.predecessors if arc.is_backward]
        """The arcs that close a cycle, in the order of the nodes that they lead back to."""

    def between_pairs(self, *kinds: type[Operation]) -> set[Node]:
        """The nodes after each odd op of these kinds, up to and with the next such op."""
        inside, is_open = set(), False
        for node in self.nodes:
            if is_open:
                inside.add(node)
            is_open ^= isinstance(node.op, kinds)
        return inside

    def _add(self, op: Operation | None, parent: Node | None) -> Node:
        self.nodes.append(Node(len(self.nodes), op, parent))
        return self.nodes[-1]

    def _add_op(self, op: Operation, parent: Node | None) -> Node:
        node = self._add(op, parent)
        callee = self.flow.callee(op) if self._expand_calls else None
        if callee is not None:
            if any(outer.op is op for outer in node.ancestors()):
                raise error(op, "this call is recursive, which a kernel cannot be; write a loop instead")
            self._add_regions(node, callee.regions, self.flow.call_edges(op))
        elif is_region_branch(op):
            edges = region_edges(op)
            if constant_trips(op):
                edges = [edge for edge in edges if edge.source is not edge.target]
            self._add_regions(node, op.regions, edges)
        elif any(
            inner in self._kept for region in op.regions for block in region.blocks for inner in block.ops
        ):
            self._add_regions(node, op.regions, _any_edges(op, repeats=parent is not None))
        return node

    def _add_regions(self, node: Node, regions: Sequence[Region], edges: list[Edge]) -> None:
        assert node.op is not None
        starts: dict[Block | Operation, Node] = {}
        ends: dict[Operation | None, Node] = {}
        for region in regions:
            for block in _in_program_order(region):
                starts[block] = last = self._add(None, node)
                for op in filter(self._kept.__contains__, block.ops):
                    following = self._add_op(op, node)
                    _link(last, following)
                    last = following.end
                ends[block.last_op] = last
                edges += block_edges(block.last_op) if block.last_op else []
        node.end = starts[node.op] = self._add(None, node)
        ends[node.op] = node
        for edge in edges:
            _link(ends[edge.source], starts[edge.target], edge)
        entries = [starts[region.first_block] for region in regions if region.first_block]
        node.is_loop = any(arc.is_backward for entry in entries for arc in entry.predecessors)
        self.starts += [entry for entry in entries if not entry.predecessors]


def _link(source: Node, target: Node, edge: Edge | None = None) -> None:
    arc = Arc(source, target, edge)
    source.successors.append(arc)
    target.predecessors.append(arc)


def _any_edges(op: Operation, repeats: bool) -> list[Edge]:
    """A function's body runs once. The regions of an op that does not say may run any number of times."""
    entries = [region.first_block for region in op.regions if region.first_block]
    ends = [end for region in op.regions for end in exits(region)]
    once = [Edge.to(entry, (), op) for entry in entries] + [Edge.to(op, (), end) for end in ends]
    again = [Edge.to(entry, (), end) for entry in entries for end in ends]
    return [*once, *again, Edge.to(op, (), op)] if repeats else once


def _in_program_order(region: Region) -> list[Block]:
    """Reverse postorder, which keeps the written order where it can. Unreachable blocks come last."""
    written = {block: number for number, block in enumerate(region.blocks)}
    finished: dict[Block, None] = {}
    path = list(written)[:1]
    unseen = set(written).difference(path)
    while path:
        end = path[-1].last_op
        if following := unseen.intersection(end.successors if end else ()):
            path.append(max(following, key=written.__getitem__))
            unseen.remove(path[-1])
        else:
            finished[path.pop()] = None
    return [*reversed(finished), *(block for block in written if block in unseen)]


class ForwardAnalysis(ABC, Generic[State]):
    """A state that flows along a `FlowGraph`. States are values: no method changes one that it is given."""

    @abstractmethod
    def join(self, first: State, second: State) -> State:
        """The state where two paths meet. Joining again and again must come to an end."""

    @abstractmethod
    def transfer(self, node: Node, op: Operation, state: State) -> State:
        """The state after an op, or on the way into its regions or its callee."""

    def follow(self, arc: Arc, edge: Edge, state: State) -> State:
        """The state at the far end of an edge, for an analysis that tracks the values handed on."""
        return state

    def arcs_from(self, node: Node, state: State) -> Iterable[Arc]:
        """Where the state after a node goes, for an analysis that solves part of the graph."""
        return node.successors

    def after(self, node: Node, state: State) -> State:
        return self.transfer(node, node.op, state) if node.op else state

    def solve(self, starts: Iterable[Node], initial: State) -> dict[Node, State]:
        """The state before each node that the starts lead to."""
        before = dict.fromkeys(starts, initial)
        waiting = set(before)
        queue = sorted((0, node.index, node) for node in waiting)
        while queue:
            sweep, _, node = heappop(queue)
            waiting.remove(node)
            after = self.after(node, before[node])
            for arc in self.arcs_from(node, after):
                target = arc.target
                state = self.follow(arc, arc.edge, after) if arc.edge else after
                if target in before:
                    state = self.join(before[target], state) if len(target.predecessors) > 1 else state
                    if state == before[target]:
                        continue
                before[target] = state
                if target not in waiting:
                    waiting.add(target)
                    heappush(queue, (sweep + arc.is_backward, target.index, target))
        return before
