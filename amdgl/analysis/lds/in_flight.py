"""Which async copies may be in flight at each point, and which of them each wait retires.

The state has an entry for each copy along each path that reaches the point, so what holds for every entry
holds for every run of the program.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.dataflow import Arc, FlowGraph, ForwardAnalysis, Node
from amdgl.analysis.flow import Edge
from amdgl.analysis.lds.effects import Access, LdsEffects
from amdgl.analysis.lds.past import PastAccess, StageTracker
from amdgl.analysis.lds.synchronization import Wait, is_barrier, is_wait, makes_token, wait_of
from amdgl.dialects import amdg, arith, llvm, ttg
from amdgl.dialects.effects import AccessKind, Queue
from amdgl.dialects.queries import shape_of
from amdgl.dialects.types import TOKEN

UNCOMMITTED = -1


class Copy(NamedTuple):
    past: PastAccess
    age: int
    """How many groups are younger than its own. Each TDM op is a group."""
    tokens: frozenset[SSAValue]
    """A wait for any of these retires it."""

    @property
    def access(self) -> Access:
        return self.past.access

    def covered_by(self, tokens: frozenset[SSAValue]) -> "Copy":
        return self._replace(tokens=self.tokens | tokens) if tokens else self

    def is_retired_by(self, wait: Wait) -> bool:
        if wait.tokens:
            return not self.tokens.isdisjoint(wait.tokens)
        return wait.allowed <= 0 or (wait.counts_groups and self.age >= wait.allowed)


Copies = frozenset[Copy]


class CopiesInFlight(ForwardAnalysis[Copies]):
    def __init__(self, module: Operation) -> None:
        self.effects = LdsEffects(module)
        self.graph = FlowGraph(self.effects.flow, self._matters)
        """Of all the ops that matter to LDS."""
        ops = [node.op for node in self.graph.nodes if node.op]
        self.accesses = [access for op in ops for access in self.effects[op]]
        self.stages = StageTracker(self.accesses)
        waits = filter(None, map(wait_of, ops))
        self._oldest = max([0, *(wait.allowed for wait in waits if wait.counts_groups)])
        """No wait tells ages above this apart."""
        self.awaited: dict[Node, set[PastAccess]] = defaultdict(set)
        """For each wait, and each poll of an mbarrier, the copies that it may retire."""
        self.before = self.solve(self.graph.starts, frozenset())

    def _matters(self, op: Operation) -> bool:
        synchronizes = is_barrier(op) or is_wait(op) or makes_token(op) or isinstance(op, llvm.FenceOp)
        return bool(
            self.effects[op] or synchronizes or isinstance(op, ttg.LocalAllocOp | ttg.WarpSpecializeOp)
        )

    def never_awaited(self) -> list[Copy]:
        """The copies that may be in flight when their waves end."""
        ends = ((node, copies) for node, copies in self.before.items() if not node.successors)
        return [copy for node, copies in ends for copy in self.after(node, copies)]

    def join(self, first: Copies, second: Copies) -> Copies:
        return first | second

    def follow(self, arc: Arc, edge: Edge, copies: Copies) -> Copies:
        if copies and (restate := self.stages.along(arc, edge)):
            copies = frozenset(copy._replace(past=copy.past.restated(restate)) for copy in copies)
        copies = _hand_on_tokens(copies, edge.operands, edge.inputs)
        is_exit = edge.source.next_op is None and not (edge.source.successors or edge.source.regions)
        return _drop_local_tokens(copies, edge) if is_exit else copies

    def transfer(self, node: Node, op: Operation, copies: Copies) -> Copies:
        if wait := wait_of(op):
            return self._wait(node, wait, copies)
        if isinstance(op, amdg.WaitBarrierOp):
            return self._poll(node, self.effects[op][0], copies)
        if isinstance(op, ttg.AsyncCommitGroupOp):
            return self._commit(op, copies)
        if isinstance(op, arith.SelectOp):
            if_true, if_false = (_hand_on_tokens(copies, [each], op.results) for each in op.operands[1:])
            return if_true | if_false
        accesses = [access for access in self.effects[op] if access.queue]
        return self._issue(op, accesses, copies) if accesses else copies

    def _older(self, copy: Copy) -> Copy:
        return copy._replace(age=min(copy.age + 1, self._oldest))

    def _issue(self, op: Operation, accesses: list[Access], copies: Copies) -> Copies:
        queue, tokens = accesses[0].queue, _awaited_tokens(op)
        arrival = accesses[-1] if accesses[-1].is_arrival else None

        def overtaken(copy: Copy) -> Copy:
            if queue is Queue.TDM:
                return self._older(copy).covered_by(tokens)
            if arrival and copy.access.kind is AccessKind.WRITE:
                return copy._replace(past=copy.past.followed_by(arrival))
            # Loads retire in order, and so do stores, but neither waits for the other.
            return copy.covered_by(tokens) if not arrival and copy.access.kind is accesses[0].kind else copy

        if arrival or tokens or queue is Queue.TDM:
            copies = frozenset(overtaken(copy) if copy.access.queue is queue else copy for copy in copies)
        issued = map(PastAccess.now, accesses)
        age = 0 if queue is Queue.TDM else UNCOMMITTED
        return copies | {Copy(past.followed_by(arrival) if arrival else past, age, tokens) for past in issued}

    def _commit(self, op: Operation, copies: Copies) -> Copies:
        tokens = _awaited_tokens(op)
        queued = _queued_in(Queue.COPY, copies)
        directions = {copy.access.kind for copy in queued if copy.age == UNCOMMITTED}
        aged = list(map(self._older, queued))
        # The token of an empty group may retire the older copies, so each is kept both with it and without.
        covered = (
            copy.covered_by(tokens) for copy in aged if not directions or copy.access.kind in directions
        )
        uncovered = (copy for copy in aged if copy.access.kind not in directions)
        return copies.difference(queued).union(covered, uncovered)

    def _wait(self, node: Node, wait: Wait, copies: Copies) -> Copies:
        """A count of instructions, unless it is zero, does not say which copies it retires."""
        queued = _queued_in(wait.queue, copies)
        retired = [copy for copy in queued if copy.is_retired_by(wait)]
        self.awaited[node].update(copy.past for copy in (retired if wait.counts_groups else queued))
        return copies.difference(retired)

    def _poll(self, node: Node, poll: Access, copies: Copies) -> Copies:
        """A copy is retired only if the mbarrier is surely the one that it arrives at."""
        is_lone = [shape_of(buffer.results[0].type) for buffer in poll.buffers] == [(1,)]
        arriving = [copy for copy in copies if copy.past.distances_to(poll)]
        self.awaited[node].update(copy.past for copy in arriving)
        return copies.difference(copy for copy in arriving if is_lone or 0 in copy.past.distances_to(poll))


def _queued_in(queue: Queue, copies: Copies) -> list[Copy]:
    return [copy for copy in copies if copy.access.queue is queue]


def _awaited_tokens(op: Operation) -> frozenset[SSAValue]:
    """The op's tokens, less those that only go into a commit."""
    return frozenset(
        result
        for result in op.results
        if result.type == TOKEN
        and any(type(use.operation) is not ttg.AsyncCommitGroupOp for use in result.uses)
    )


def _hand_on_tokens(copies: Copies, sources: Iterable[SSAValue], targets: Iterable[SSAValue]) -> Copies:
    """Each target now covers what its source does, and no longer what it covered before."""
    moves = {target: source for source, target in zip(sources, targets) if target.type == TOKEN}

    def moved(copy: Copy) -> Copy:
        gained = (target for target, source in moves.items() if source in copy.tokens)
        return copy._replace(tokens=copy.tokens.difference(moves).union(gained))

    return frozenset(map(moved, copies)) if moves else copies


def _drop_local_tokens(copies: Copies, edge: Edge) -> Copies:
    """Forget the tokens of the region that an edge leaves, so that the paths through it can merge."""
    region = edge.source.parent_region()
    tokens = {token for copy in copies for token in copy.tokens}.difference(edge.inputs)
    local = {token for token in tokens if region and region.is_ancestor(token.owner)}
    return frozenset(copy._replace(tokens=copy.tokens - local) for copy in copies) if local else copies
