"""How many instructions each wait may leave in flight.

The hardware waits until at most n instructions are outstanding, and each queue retires in order. So a copy
is done if n is no more than the instructions that its own queue issued after it. The largest safe n is the
least such figure over all awaited copies and all paths: a shortest path back through the `CopyHistory`.
All waits share one search, whose states are an event and what is still being looked for.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.lds.copy_history import CopyHistory, Event, Queue
from amdgl.dialects import arith
from amdgl.dialects.types import AsyncTokenType

MOST_GROUPS = 256
"""A wait that leaves more groups is counted as leaving these, which is safe and bounds the search."""


class Search(NamedTuple):
    """Stands just after `event`, and looks back for the op that made `token`, or else for awaited groups."""

    event: Event
    token: SSAValue | None = None
    commits: int = 0
    """How many commits to pass before the awaited copies begin."""
    horizon: float = math.inf
    """How many to pass before copies stop mattering: an earlier wait retired them, or the group ends."""


class WaitCount(NamedTuple):
    instructions: int
    in_flight: list[Operation]
    """The copies that may still be running after the wait."""


def count_waits(history: CopyHistory, single_queue: bool = False) -> dict[Any, WaitCount]:
    """With `single_queue`, take all instructions to retire in one order."""
    starts = {wait: _searches(wait, event) for wait, event in history.before_wait.items()}
    searches = [search for each in starts.values() for search in each]
    queues = list(dict.fromkeys(queue for event in history.events for queue in event.issued))
    # The count in one order is an upper bound, and the answer for a wait that finds nothing to await.
    orders: list[Queue | None] = [None] if single_queue or len(queues) < 2 else [None, *queues]
    distances = [_distances(searches, order) for order in orders]
    counts = {}
    for wait, own in starts.items():
        found = (each[search] for each in distances for search in own if search in each)
        instructions = min(found, default=0)
        copies = (copy for order in orders[1:] or orders for copy in _in_flight(own, order, instructions))
        counts[wait] = WaitCount(instructions, list(dict.fromkeys(copies)))
    return counts


def _searches(wait: Any, event: Event) -> list[Search]:
    """A negative number of groups awaits uncommitted copies too."""
    if wait.operands:
        return [Search(event, token) for token in wait.operands]
    groups = min(wait.num, MOST_GROUPS)
    return [Search(event, commits=groups + 1)] if groups >= 0 else []


def _issued(event: Event, queue: Queue | None) -> int:
    return event.issued.total() if queue is None else event.issued[queue]


def _steps(search: Search, queue: Queue | None) -> Iterator[Search | None]:
    """Where a search goes once it has passed its event. None means that it has found an awaited copy."""
    event, token, commits, horizon = search
    if event.kind == "unknown" or (event.kind == "start" and (queue is None or token is not None)):
        yield None
    elif token is not None:
        yield from _token_steps(event, token, queue)
    elif event.kind == "commit":
        if queue is None and commits == 1:
            yield None
        elif horizon > 1:
            yield from _back(Search(event, None, max(commits - 1, 0), horizon - 1))
    elif event.kind == "wait" and queue is not None:
        horizon = min(horizon, event.op.num + 1)
        if horizon > commits:
            yield from _back(Search(event, None, commits, horizon))
    elif commits == 0 and queue in event.issued:
        yield None
    elif event.whole_loop and commits and not event.whole_loop.hides_commits:
        yield search._replace(event=event.whole_loop)
    else:
        yield from _back(search)


def _token_steps(event: Event, token: SSAValue, queue: Queue | None) -> Iterator[Search | None]:
    op = event.op
    if op is None or token.owner is not op:
        yield from [Search(event.whole_loop, token)] if event.whole_loop else _back(Search(event, token))
    elif event.kind == "join":
        yield from _back(Search(event, token))
    elif queue in event.issued or (queue is None and not isinstance(op, arith.SelectOp)):
        yield None
    elif event.kind == "commit" or isinstance(op, arith.SelectOp):
        assert isinstance(op, Operation)
        for operand in op.operands:
            if isinstance(operand.type, AsyncTokenType):
                yield from _back(Search(event, operand))
        if event.kind == "commit":
            yield from _back(Search(event, horizon=1))


def _back(search: Search) -> Iterator[Search]:
    for event, tokens in search.event.before:
        token = search.token and tokens.get(search.token, search.token)
        yield Search(event, token, search.commits, search.horizon)


def _distances(starts: Iterable[Search], queue: Queue | None) -> dict[Search, int]:
    """The fewest instructions between each search and an awaited copy, for those that can find one."""
    reached_from: dict[Search | None, list[Search]] = {search: [] for search in starts}
    pending = [search for search in reached_from if search is not None]
    while pending:
        search = pending.pop()
        for step in _steps(search, queue):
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
                heapq.heappush(nearest, (distance + _issued(later.event, queue), next(ties), later))
    return distances


def _in_flight(starts: list[Search], queue: Queue | None, instructions: int) -> Iterator[Operation]:
    """The unawaited copies that have one of the queue's last `instructions` instructions on some path."""
    ties = count()
    nearest = [(0, next(ties), search) for search in starts]
    seen: set[Search] = set()
    while nearest and nearest[0][0] < instructions:
        distance, _, search = heapq.heappop(nearest)
        if search in seen:
            continue
        seen.add(search)
        steps = [step for step in _steps(search, None) if step is not None]
        if steps and (queue is None or queue in search.event.issued):
            yield from search.event.copies
        for step in steps:
            heapq.heappush(nearest, (distance + _issued(search.event, queue), next(ties), step))
