"""How many instructions each wait may leave in flight.

The hardware waits until at most n instructions are outstanding, and each direction retires in order. So a
copy is done if n is no more than the instructions issued after it in its own direction. The largest safe n is
the least such figure over all awaited copies and all paths: a shortest path back through the `CopyHistory`.
All waits share one search, whose states are a node and what is still being looked for.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.dataflow import Node
from amdgl.analysis.lds.copy_history import NO_ISSUE, CopyHistory, Direction
from amdgl.analysis.lds.synchronization import Wait
from amdgl.dialects import arith
from amdgl.dialects.effects import Queue
from amdgl.dialects.types import TOKEN


class Search(NamedTuple):
    """Stands just after `node`, and looks back for the op that made `token`, or else for awaited groups."""

    node: Node
    token: SSAValue | None = None
    commits: int = 0
    """How many commits to pass before the awaited copies begin."""
    horizon: float = math.inf
    """How many to pass before copies stop mattering: an earlier wait retired them, or the group ends."""


class WaitCount(NamedTuple):
    instructions: int
    in_flight: list[Operation]
    """The copies that may still be running after the wait."""


def count_waits(module: Operation, queue: Queue, single_queue: bool = False) -> dict[Operation, WaitCount]:
    """For each wait on the queue. With `single_queue`, take all instructions to retire in one order."""
    history = CopyHistory(module, queue)
    starts = {node.op: _searches(node, wait) for node, wait in history.waits.items() if node.op}
    searches = [search for each in starts.values() for search in each]
    directions = dict.fromkeys(each for issue in history.issues.values() for each in issue.instructions)
    # The count in one order is an upper bound, and the answer for a wait that finds nothing to await.
    orders = [_Order(history, None)]
    orders += [_Order(history, each) for each in directions if len(directions) > 1 and not single_queue]
    distances = [order.distances(searches) for order in orders]
    counts = {}
    for wait, own in starts.items():
        instructions = min(
            (each[search] for each in distances for search in own if search in each), default=0
        )
        copies = (copy for order in orders[1:] or orders for copy in order.in_flight(own, instructions))
        counts[wait] = WaitCount(instructions, list(dict.fromkeys(copies)))
    return counts


def _searches(node: Node, wait: Wait) -> list[Search]:
    """A negative number of groups awaits uncommitted copies too."""
    if wait.tokens:
        return [search for token in wait.tokens for search in _back(Search(node, token))]
    return list(_back(Search(node, commits=wait.allowed + 1))) if wait.allowed >= 0 else []


def _back(search: Search) -> Iterator[Search]:
    for source, _, edge in search.node.predecessors:
        source_token = edge.source_of(search.token) if edge and search.token else None
        yield search._replace(node=source, token=source_token or search.token)


class _Order(NamedTuple):
    """The searches among the instructions of one direction, or among all as if they retired in order."""

    history: CopyHistory
    direction: Direction | None

    def distances(self, starts: Iterable[Search]) -> dict[Search, int]:
        """The fewest instructions between each search and an awaited copy, for those that can find one."""
        reached_from: dict[Search | None, list[Search]] = {search: [] for search in starts}
        pending = [search for search in reached_from if search is not None]
        while pending:
            search = pending.pop()
            for step in self._steps(search):
                if step is not None and step not in reached_from:
                    pending.append(step)
                reached_from.setdefault(step, []).append(search)

        distances: dict[Search, int] = {}
        ties = count()
        nearest = [(0, next(ties), search) for search in reached_from.get(None, ())]
        while nearest:
            distance, _, search = heapq.heappop(nearest)
            if search not in distances:
                distances[search] = distance
                for later in reached_from[search]:
                    heapq.heappush(nearest, (distance + self._issued(later.node), next(ties), later))
        return distances

    def in_flight(self, starts: list[Search], instructions: int) -> Iterator[Operation]:
        """The unawaited copies that have one of the last `instructions` instructions on some path."""
        ties, in_one_order = count(), _Order(self.history, None)
        nearest = [(0, next(ties), search) for search in starts]
        seen: set[Search] = set()
        while nearest and nearest[0][0] < instructions:
            distance, _, search = heapq.heappop(nearest)
            if search in seen:
                continue
            seen.add(search)
            steps = list(filter(None, in_one_order._steps(search)))
            if steps and (self.direction is None or self._is_own(search.node)):
                yield from self.history.issues.get(search.node, NO_ISSUE).copies
            for step in steps:
                heapq.heappush(nearest, (distance + self._issued(search.node), next(ties), step))

    def _issued(self, node: Node) -> int:
        instructions = self.history.issues.get(node, NO_ISSUE).instructions
        return instructions[self.direction] if self.direction else instructions.total()

    def _is_own(self, node: Node) -> bool:
        return self.direction in self.history.issues.get(node, NO_ISSUE).instructions

    def _steps(self, search: Search) -> Iterator[Search | None]:
        """Where a search goes once it has passed its node. None means that it has found an awaited copy."""
        node, token, commits, horizon = search
        history, in_one_order = self.history, self.direction is None
        if history.is_opaque(node) or (node in history.graph.starts and (in_one_order or token)):
            yield None
        elif token is not None:
            yield from self._token_steps(node, token)
        elif history.ends_group(node):
            if in_one_order and commits == 1:
                yield None
            elif horizon > 1:
                yield from _back(Search(node, None, max(commits - 1, 0), horizon - 1))
        elif (wait := history.waits.get(node)) and not wait.tokens and not in_one_order:
            horizon = min(horizon, wait.allowed + 1)
            if horizon > commits:
                yield from _back(Search(node, None, commits, horizon))
        elif commits == 0 and self._is_own(node):
            yield None
        elif commits and node in history.whole_loops and node.parent not in history.with_groups:
            yield search._replace(node=history.whole_loops[node])
        else:
            yield from _back(search)

    def _token_steps(self, node: Node, token: SSAValue) -> Iterator[Search | None]:
        op, whole_loop = node.op, self.history.whole_loops.get(node)
        if whole_loop and node.parent and token.owner is not node.parent.op:
            yield Search(whole_loop, token)
        elif op is None or token.owner is not op:
            yield from _back(Search(node, token))
        elif self._is_own(node) or (self.direction is None and not isinstance(op, arith.SelectOp)):
            yield None
        elif self.history.ends_group(node) or isinstance(op, arith.SelectOp):
            for operand in op.operands:
                if operand.type == TOKEN:
                    yield from _back(Search(node, operand))
            if self.history.ends_group(node):
                yield from _back(Search(node, horizon=1))
