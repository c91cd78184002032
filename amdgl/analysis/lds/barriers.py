"""Where barriers must go, and which two accesses need each.

A barrier is planned only where an access conflicts with a pending one, and as late as it can be, so that it
serves the most pairs. A copy that is still in flight gets none: no barrier can order it, and the missing wait
is the author's to add.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

from xdsl.ir import Operation

from amdgl.analysis.lds.conflicts import Conflict, Conflicts, bounds_of
from amdgl.analysis.lds.effects import CLUSTER_ARRIVAL, Access, Kind, LdsEffects
from amdgl.analysis.lds.pending import (
    BARRIERS,
    WAITS,
    Pending,
    PendingWalk,
    Progress,
    State,
    Where,
    in_flight,
)
from amdgl.analysis.lds.scratch import scratch_has_barrier
from amdgl.dialects import ttg
from amdgl.dialects.queries import error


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
    planner = _Planner(module, LdsEffects(module))
    planner.run()
    return BarrierPlan(planner.planned, planner.after_waits)


def _advance(state: State, moves: dict[Progress, Progress | None]) -> State:
    moved = ((entry, moves.get(entry.progress, entry.progress)) for entry in state)
    return frozenset(entry._replace(progress=progress) for entry, progress in moved if progress is not None)


class _Planner(PendingWalk):
    def __init__(self, module: Operation, effects: LdsEffects) -> None:
        super().__init__(module, effects)
        self.planned: dict[Operation, Barrier] = {}
        self.after_waits: dict[Operation, str] = {}
        self._module = module
        self._conflicts = Conflicts()
        self._bounds = cache(bounds_of)
        self._order = {op: number for number, op in enumerate(module.walk())}
        self._after_first_trip: dict[Operation, dict[Operation, Barrier]] = {}
        self._reads: dict[Access, Access] = {}
        self._staggered = False
        """Between two `amdg.cond_barrier`s half the waves run a barrier behind: a hand-over takes two."""

    def _drain(self, state: State) -> State:
        return _advance(state, {Progress.ISSUED: Progress.FINISHED})

    def _meet(self, state: State) -> State:
        """The bare barrier instruction, which does not finish LDS instructions."""
        seen = Progress.HALF_SEEN if self._staggered else None
        return _advance(state, {Progress.FINISHED: seen, Progress.HALF_SEEN: None})

    def _pass(self, state: State, meetings: int = 1) -> State:
        if meetings and not self._staggered:
            return in_flight(state)
        state = self._drain(state)
        for _ in range(meetings):
            state = self._meet(state)
        return state

    def step(self, op: Operation, state: State) -> State:
        state = self._protect(op, state)
        if op.name in BARRIERS:
            return self._written_barrier(op, state)
        accesses = self.effects[op]
        if accesses and accesses[0].is_scratch and scratch_has_barrier(op):
            if self._staggered:
                raise error(
                    op,
                    f"'{op.name}' passes data between waves, which do not run in step in a warp pipeline; "
                    "move it out of the pipeline, or choose layouts that keep it within each wave",
                )
            last_reads = Pending(Where.now(self._scratch_reads(accesses[0])), Progress.ISSUED)
            return in_flight(state) | {last_reads}
        state = super().step(op, state)
        if self._staggered and op.name in WAITS and _name_after(op) not in BARRIERS + WAITS:
            self.after_waits[op] = "a wait in a ping-pong schedule ends a stage"
        return self._pass(state) if op in self.after_waits else state

    def _scratch_reads(self, writes: Access) -> Access:
        return self._reads.setdefault(writes, replace(writes, kind=Kind.READ))

    def _written_barrier(self, op: Operation, state: State) -> State:
        if op.name == "amdg.cond_barrier":
            self._staggered = not self._staggered
            return state if self._staggered else _advance(state, {Progress.HALF_SEEN: None})
        return self._pass(state) if _orders_lds(op) else self._meet(state)

    def _protect(self, op: Operation, state: State) -> State:
        """Plan what must stand before the op, and give the state after that."""
        while True:
            planned = self.planned.get(op)
            protected = self._pass(state, planned.meetings) if planned else state
            needs = [
                (conflict, self._order[entry.access.op], entry.access.kind.value, entry.access, access)
                for access in self._guarded_at(op, protected)
                for entry in self._near(protected, access)
                if (conflict := self._unresolved(entry, access))
            ]
            if not needs:
                return protected
            conflict, _, _, earlier, later = max(needs, key=lambda need: need[:3])
            meetings = (planned.meetings if planned else 0) + 1 if conflict is Conflict.ACROSS_WAVES else 0
            self.planned[op] = Barrier(earlier, later, meetings)

    def _guarded_at(self, op: Operation, state: State) -> Iterable[Access]:
        """A new mbarrier is published before a branch that uses it, or each such branch would do so again."""
        if op.name == "scf.if" and any(entry.access.op.name == "amdg.init_barrier" for entry in state):
            return [each for inner in op.walk() for each in self.effects[inner] if each.kind is Kind.SIGNAL]
        return self.effects[op]

    def _near(self, state: State, access: Access) -> Iterable[Pending]:
        """A quick first cut, since many buffers mean many entries."""
        if access.op.name == CLUSTER_ARRIVAL:
            return state
        bounds = self._bounds
        start, end = bounds(access)
        return [entry for entry in state if (span := bounds(entry.where.access))[0] < end and start < span[1]]

    def _unresolved(self, entry: Pending, access: Access) -> Conflict:
        if entry.progress is Progress.IN_FLIGHT:
            return Conflict.NONE
        if access.op.name == CLUSTER_ARRIVAL:
            # One wave arrives for its workgroup, so it must know of the copies that the others have awaited.
            return Conflict.ACROSS_WAVES if entry.access.queue else Conflict.NONE
        conflict = self._conflicts.between(entry.where, access)
        if conflict is Conflict.WITHIN_WAVE and entry.progress is not Progress.ISSUED:
            return Conflict.NONE
        return conflict

    def repeats(self, loop: Operation, state: State) -> None:
        if loop not in self._after_first_trip:
            self._after_first_trip[loop] = dict(self.planned)

    def loop(self, op: Operation, state: State) -> State:
        return self._plan_inside_first(op, state, super().loop)

    def call(self, op: Operation, state: State) -> State:
        return self._plan_inside_first(op, state, super().call)

    def _plan_inside_first(
        self, op: Operation, state: State, walk: Callable[[Operation, State], State]
    ) -> State:
        """A barrier inside a loop or a callee runs every time. What came earlier gets one outside instead."""
        before = dict(self.planned)
        leaving = walk(op, state)
        if self.planned == before:
            return leaving

        self.planned = dict(before)
        self._after_first_trip.pop(op, None)
        walk(op, in_flight(state))
        if across_trips := self._planned_since(self._after_first_trip.get(op, self.planned)):
            # These may also separate pairs within a trip, so plan for those again.
            self.planned = before | across_trips
            walk(op, in_flight(state))

        own = dict(self.planned)
        walk(op, state)
        if on_entry := self._planned_since(own).values():
            hoisted = max(on_entry, key=lambda barrier: barrier.meetings)
            already = own[op].meetings if op in own else 0
            self.planned = own | {op: replace(hoisted, meetings=already + hoisted.meetings)}
            state = self._pass(state, hoisted.meetings)
        while True:
            before = dict(self.planned)
            leaving = walk(op, state)
            if self.planned == before:
                return leaving

    def _planned_since(self, before: dict[Operation, Barrier]) -> dict[Operation, Barrier]:
        return {op: barrier for op, barrier in self.planned.items() if before.get(op) is not barrier}


def _name_after(wait: Operation) -> str | None:
    """The name of the next op that is more than a hint to the scheduler."""
    following = wait.next_op
    while following is not None and following.name.startswith(("rocdl.sched.", "rocdl.s.setprio")):
        following = following.next_op
    return following.name if following else None


def _orders_lds(barrier: Operation) -> bool:
    if isinstance(barrier, ttg.BarrierOp):
        return "local" in barrier.addr_space
    return barrier.name != "rocdl.s.barrier"
