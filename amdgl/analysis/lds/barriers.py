"""Where barriers must go, and which two accesses need each.

A barrier is planned only where an access conflicts with a pending one, and as late as it can be, so that it
serves the most pairs. A copy that is still in flight gets none: no barrier can order it, and the missing wait
is the author's to add.

A barrier in a loop or a callee runs every time, so each such *scope* is planned once, innermost first, for
its own accesses. What is pending on entry is then followed through it, and may get a barrier outside.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from xdsl.ir import Operation

from amdgl.analysis.dataflow import Arc, ForwardAnalysis, Node
from amdgl.analysis.flow import Edge
from amdgl.analysis.lds.conflicts import Conflict, Conflicts
from amdgl.analysis.lds.effects import Access
from amdgl.analysis.lds.in_flight import CopiesInFlight
from amdgl.analysis.lds.past import PastAccess
from amdgl.analysis.lds.pending import Accesses, Pending
from amdgl.analysis.lds.scratch import scratch_has_barrier
from amdgl.analysis.lds.stagger import is_issued_by, leading_warps
from amdgl.analysis.lds.synchronization import finished_at, is_barrier, is_wait
from amdgl.dialects import amdg, llvm, scf, tt, ttg
from amdgl.dialects.effects import AccessKind, SchedulingHint
from amdgl.dialects.queries import error
from amdgl.dialects.traits import trait_of


@dataclass(frozen=True)
class Barrier:
    earlier: Access
    later: Access
    meetings: int
    """How often the waves must meet. At zero, each only finishes its own LDS instructions."""


@dataclass(frozen=True)
class BarrierPlan:
    before: dict[Operation, Barrier]
    after_waits: dict[Operation, str]
    """The waits that a barrier must follow though no LDS access needs it, each with the reason."""


def plan_barriers(module: Operation) -> BarrierPlan:
    program = _Program(CopiesInFlight(module))
    graph = program.copies.graph
    calls = [node for node in graph.nodes if isinstance(node.op, tt.CallOp) and node.end is not node]
    scopes = calls + [node for node in graph.nodes if node.is_loop]
    for scope in sorted(scopes, key=lambda scope: scope.end.index):
        program.leaving[scope] = _plan(program, scope, scope.end)
    for start in graph.starts:
        _plan(program, start, None)
    return BarrierPlan(program.planned, program.after_waits)


def _plan(program: "_Program", start: Node, end: Node | None) -> Pending:
    """Plan for the accesses between two nodes, and give those that are pending at the end."""
    planner = _Planner(program, start, end)
    if planner.across_trips:
        # These may also separate pairs within a trip, so plan for those again.
        for op in planner.added - planner.across_trips:
            del program.planned[op]
    while planner.across_trips:
        planner = _Planner(program, start, end)
    return planner.leaving


class _Program:
    """What is known of the whole module, and the plan so far."""

    def __init__(self, copies: CopiesInFlight) -> None:
        self.copies = copies
        self.last_reads = {
            access.op: replace(access, kind=AccessKind.READ)
            for access in copies.accesses
            if access.is_scratch and scratch_has_barrier(access.op)
        }
        """What is pending after an op that passes a barrier of its own."""
        self.conflicts = Conflicts([*copies.accesses, *self.last_reads.values()])
        self.planned: dict[Operation, Barrier] = {}
        self.leaving: dict[Node, Pending] = {}
        """For each scope that is planned, those of its own accesses that are pending after it."""
        self.staggered = leading_warps(copies.graph)
        """Where half of the waves run a barrier behind, and those that are known not to."""
        self.after_waits = {
            node.op: "a wait in a ping-pong schedule ends a stage"
            for node in self.staggered
            if node.op and is_wait(node.op) and not _is_followed_by_another(node.op)
        }


def _is_followed_by_another(wait: Operation) -> bool:
    """Whether a wait or a barrier comes next, hints to the scheduler aside."""
    following = wait.next_op
    while following is not None and trait_of(following, SchedulingHint):
        following = following.next_op
    return is_wait(following) or is_barrier(following)


class _Passage(ForwardAnalysis[Pending]):
    """Follows some pending accesses between two nodes, past the barriers that are planned. It adds none."""

    def __init__(self, program: _Program, start: Node, end: Node | None, entering: Pending) -> None:
        self._program, self._start, self._end = program, start, end
        self._effects = program.copies.effects
        self.needed: list[Barrier] = []
        """A barrier for each conflict that is met."""
        before = self.solve([start], entering)
        self.leaving = before.get(end, Pending()) if end else Pending()

    def join(self, first: Pending, second: Pending) -> Pending:
        return first.union(second)

    def arcs_from(self, node: Node, pending: Pending) -> Iterable[Arc]:
        return node.successors if pending and node is not self._end else ()

    def follow(self, arc: Arc, edge: Edge, pending: Pending) -> Pending:
        if any(isinstance(each, ttg.WarpSpecializeOp) for each in (edge.source, edge.target)):
            return Pending()  # All waves meet before its regions and after them.
        restate = self._program.copies.stages.along(arc, edge)
        return pending.changed(lambda past: past.restated(restate)) if restate else pending

    def transfer(self, node: Node, op: Operation, pending: Pending) -> Pending:
        pending = self._past_planned(node, op, pending)
        self.needed += self._conflicts_at(op, pending)
        return self._past_op(node, op, pending)

    def _conflicts_at(self, op: Operation, pending: Pending) -> Iterator[Barrier]:
        for access in self._guarded_at(op, pending):
            for step in pending:
                for past, conflict in self._program.conflicts.among(step, access):
                    if conflict is Conflict.ACROSS_WAVES:
                        yield Barrier(past.access, access, meetings=1)
                    elif step is pending.issued:
                        yield Barrier(past.access, access, meetings=0)

    def _guarded_at(self, op: Operation, pending: Pending) -> Iterable[Access]:
        """A new mbarrier is published before a branch that uses it, or each such branch would do so again."""
        earlier = (type(past.access.op) for past in pending.accesses())
        if isinstance(op, scf.IfOp) and amdg.InitBarrierOp in earlier:
            return [
                each for inner in op.walk() for each in self._effects[inner] if each.kind is AccessKind.SIGNAL
            ]
        return self._effects[op]

    def _past_planned(self, node: Node, op: Operation, pending: Pending) -> Pending:
        barrier = self._program.planned.get(op)
        return self._past_barrier(node, pending, barrier.meetings) if barrier else pending

    def _past_barrier(self, node: Node, pending: Pending, meetings: int = 1) -> Pending:
        pending = pending.drained()
        for _ in range(meetings):
            pending = pending.met(node in self._program.staggered)
        return pending

    def _past_op(self, node: Node, op: Operation, pending: Pending) -> Pending:
        is_staggered = node in self._program.staggered
        if isinstance(op, amdg.CondBarrierOp):
            return pending._replace(half_seen={}) if is_staggered else pending
        if is_barrier(op):
            return (pending.drained() if "local" in finished_at(op) else pending).met(is_staggered)
        if isinstance(op, llvm.FenceOp) and op.drains_lds:
            return pending.drained()
        if is_wait(op):
            pending = self._with_awaited(node, pending)
            return self._past_barrier(node, pending) if op in self._program.after_waits else pending
        if reads := self._program.last_reads.get(op):
            return self._with_issued(reads, Pending())
        for access in self._effects[op]:
            if access.queue is None:
                pending = self._with_issued(access, _past_mbarrier(access, pending))
        return pending

    def _with_issued(self, access: Access, pending: Pending) -> Pending:
        """The scope's own accesses are planned for already, so they only drop those that they cover."""
        return pending.overtaken_by(self._program.conflicts.footprints[access], PastAccess.now(access))

    def _with_awaited(self, wait: Node, pending: Pending) -> Pending:
        return pending


def _past_mbarrier(access: Access, pending: Pending) -> Pending:
    if access.is_arrival:
        return pending.changed(lambda past: past.followed_by(access))
    if isinstance(access.op, amdg.WaitBarrierOp):
        # An access is handed over unless each arrival since is known to be at another mbarrier of the ring.
        return pending.changed(lambda past: past if all(past.distances_to(access)) else None)
    return pending


class _Planner(_Passage):
    """Plans the barriers that the accesses between two nodes need. It steps over inner scopes."""

    def __init__(self, program: _Program, start: Node, end: Node | None) -> None:
        self._visited: set[Node] = set()
        self.added: set[Operation] = set()
        self.across_trips: set[Operation] = set()
        """Those of the added barriers that only a later trip showed the need for."""
        super().__init__(program, start, end, Pending())

    def arcs_from(self, node: Node, pending: Pending) -> Iterable[Arc]:
        if node is not self._start and node in self._program.leaving:
            return [Arc(node, node.end)]
        return node.successors if node is not self._end else ()

    def transfer(self, node: Node, op: Operation, pending: Pending) -> Pending:
        if node is self._start:
            return pending
        if op in self._program.last_reads and node in self._program.staggered:
            raise error(
                op,
                f"'{op.name}' passes data between waves, which do not run in step in a warp pipeline; "
                "move it out of the pipeline, or choose layouts that keep it within each wave",
            )
        needed, after = self._attempt(node, op, pending)
        while needed:
            self._add(node, op, max(needed, key=_urgency))
            needed, after = self._attempt(node, op, pending)
        self._visited.add(node)
        return after

    def _attempt(self, node: Node, op: Operation, pending: Pending) -> tuple[list[Barrier], Pending]:
        """The barriers that are missing before an op or a scope, and what is pending after it."""
        if node in self._program.leaving:
            passage = _Passage(self._program, node, node.end, pending)
            return passage.needed, passage.leaving.union(self._program.leaving[node])
        self.needed = []
        after = super().transfer(node, op, pending)
        return self.needed, after

    def _add(self, node: Node, op: Operation, barrier: Barrier) -> None:
        planned = self._program.planned
        if op in planned:
            barrier = replace(barrier, meetings=barrier.meetings + planned[op].meetings)
        else:
            self.added.add(op)
        if node in self._visited:
            self.across_trips.add(op)
        planned[op] = barrier

    def _with_issued(self, access: Access, pending: Pending) -> Pending:
        return super()._with_issued(access, pending).union(Pending(self._alone(PastAccess.now(access))))

    def _with_awaited(self, wait: Node, pending: Pending) -> Pending:
        for past in self._program.copies.awaited[wait]:
            copy, alone = past.access.op, self._alone(past)
            if getattr(copy, "other", None) is not None:
                # A copy fills in `other` with ordinary stores, which the wait does not cover.
                pending = pending.union(Pending(issued=alone))
            elif is_issued_by(copy, self._program.staggered.get(wait, 0)):
                # The waves that run behind have no part in it, so one meeting is enough.
                pending = pending.union(Pending(half_seen=alone))
            else:
                pending = pending.union(Pending(finished=alone))
        return pending

    def _alone(self, past: PastAccess) -> Accesses:
        return {self._program.conflicts.footprints[past.access]: frozenset([past])}


def _urgency(barrier: Barrier) -> tuple[int, ...]:
    return barrier.meetings, barrier.earlier.number, -barrier.later.number
