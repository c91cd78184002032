"""Refuses a use of an LDS barrier that breaks the token protocol on every path that reaches it.

For each barrier that can be named, the state holds the ops that may have been the last to change it, as one
thread sees it. A barrier that is missing from the state may be in any condition, so nothing right is refused,
and what is wrong on some paths only is left to the simulator.
"""

from collections.abc import Iterable
from functools import reduce

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.dataflow import Arc, FlowGraph, ForwardAnalysis, Node
from amdgl.analysis.flow import Edge, Flow, constant_trips, is_region_branch, reachable
from amdgl.analysis.lds.aliasing import Aliases
from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, tt, ttg
from amdgl.dialects.effects import Arrives, effects_on, is_memdesc
from amdgl.dialects.queries import error, is_pure, location_of, shape_of
from amdgl.dialects.types import BARRIER_TOKEN, MemDescType

Cell = tuple[Operation | None, int]
"""An allocation, and a byte in it."""
State = dict[Cell, frozenset[Operation]]

_FAULTS: dict[type, str] = {
    ttg.LocalAllocOp: "this barrier, allocated{place}, is used before it is initialized; add an init_barrier",
    amdg.InvalBarrierOp: "this barrier is used after it was invalidated{place}; invalidate it later, "
    "or initialize it again",
    amdg.ArriveBarrierOp: "the token of the arrival{place} has not been awaited, so its phase may or may not "
    "be over; wait for that token first",
}
"""What is wrong with a use that follows each of these."""


def check_barrier_protocol(flow: Flow, aliases: Aliases) -> None:
    graph = FlowGraph(flow, _matters, expand_calls=False)
    whole = _Checker(flow, aliases)
    whole.check(graph.starts, {})
    # The first trip of a cycle and its later ones are also checked apart, so that neither excuses the other.
    for cycle in graph.cycles:
        runs_again = not (cycle.target.parent and constant_trips(cycle.target.parent.op) in (0, 1))
        for arc in cycle.target.predecessors:
            if arc in whole.arriving and (runs_again or not arc.is_backward):
                _Checker(flow, aliases, cycle).check([cycle.target], whole.arriving[arc])


def _matters(op: Operation) -> bool:
    types = (*op.operand_types, *op.result_types)
    return isinstance(op, tt.CallOp) or any(
        type(each) is MemDescType or each == BARRIER_TOKEN for each in types
    )


def _hides_changes(op: Operation) -> bool:
    """Whether a callee, other warps or regions of unknown meaning may change any barrier."""
    return isinstance(op, tt.CallOp | ttg.WarpSpecializeOp) or bool(op.regions and not is_region_branch(op))


def _describe_fault(change: Operation) -> str:
    location = location_of(change)
    return _FAULTS[type(change)].format(place=f" at {location}" if location else "")


class _Checker(ForwardAnalysis[State]):
    def __init__(self, flow: Flow, aliases: Aliases, cycle: Arc | None = None) -> None:
        """With a cycle, follow one trip of it and no more."""
        self._flow, self._aliases, self._cycle = flow, aliases, cycle
        self._faults: dict[Operation, CompileError] = {}
        self.arriving: dict[Arc, State] = {}

    def check(self, starts: Iterable[Node], state: State) -> None:
        self.solve(starts, state)
        if self._faults:
            raise next(iter(self._faults.values()))

    def join(self, first: State, second: State) -> State:
        return {cell: changes | second[cell] for cell, changes in first.items() if cell in second}

    def arcs_from(self, node: Node, state: State) -> Iterable[Arc]:
        if (cycle := self._cycle) is None:
            return node.successors
        return [arc for arc in node.successors if cycle.target.index < arc.target.index <= cycle.source.index]

    def follow(self, arc: Arc, edge: Edge, state: State) -> State:
        self.arriving[arc] = state
        return {} if isinstance(edge.target, Operation) and _hides_changes(edge.target) else state

    def transfer(self, node: Node, op: Operation, state: State) -> State:
        self._faults.pop(op, None)  # Only the last visit has seen every path.
        match op:
            case _ if _hides_changes(op):
                return {}
            case ttg.LocalAllocOp() if op.src is None and shape_of(op.result.type) == (1,):
                return self._change(op, op.result, state)
            case amdg.InitBarrierOp():
                return self._change(op, op.alloc, state)
            case amdg.WaitBarrierOp() if op.phase is None:
                return self._await_token(op, state)
            case amdg.WaitBarrierOp() | amdg.InvalBarrierOp():
                self._refuse(op, op.alloc, state)
                return self._change(op, op.alloc, state)
            case amdg.ArriveBarrierOp() | amdg.ExpectBarrierOp():
                self._refuse(op, op.alloc, state, needs_wait=True)
                return self._change(op, op.alloc, state) if BARRIER_TOKEN in op.result_types else state
            case _ if arrivals := [
                each for each, effect in effects_on(op, is_memdesc) if type(effect) is Arrives
            ]:
                self._refuse(op, arrivals[0], state)
            case _ if not is_pure(op) and not op.regions:
                for operand in op.operands:
                    state = self._forget(operand, state) if type(operand.type) is MemDescType else state
        return state

    def _cell(self, barrier: SSAValue) -> Cell | None:
        match self._aliases[barrier]:
            case [view] if view.allocation is not None and not view.slack:
                return view.allocation, view.extent[0]
        return None

    def _forget(self, memdesc: SSAValue, state: State) -> State:
        touched = [view.allocation for view in self._aliases[memdesc]] if state else []
        return {cell: changes for cell, changes in state.items() if cell[0] not in touched}

    def _change(self, op: Operation, barrier: SSAValue, state: State) -> State:
        cell = self._cell(barrier)
        return state | {cell: frozenset([op])} if cell else self._forget(barrier, state)

    def _last_changes(self, barrier: SSAValue, state: State) -> frozenset[Operation]:
        return state.get(self._cell(barrier) or (None, 0), frozenset())

    def _refuse(self, op: Operation, barrier: SSAValue, state: State, needs_wait: bool = False) -> None:
        forbidden = (ttg.LocalAllocOp, amdg.InvalBarrierOp, *[amdg.ArriveBarrierOp] * needs_wait)
        changes = self._last_changes(barrier, state)
        if changes and all(isinstance(change, forbidden) for change in changes):
            self._faults[op] = error(op, min(map(_describe_fault, changes)))

    def _await_token(self, wait: amdg.WaitBarrierOp, state: State) -> State:
        arrivals = self._arrivals(wait.alloc)
        if arrivals is None:
            return {}
        if len({self._cell(arrival.alloc) for arrival in arrivals}) != 1:
            return reduce(lambda known, arrival: self._forget(arrival.alloc, known), arrivals, state)
        barrier = arrivals[0].alloc
        # The token is stale if a later arrival, which it cannot be from, is sure to have been made.
        self._refuse(wait, barrier, state, needs_wait=self._last_changes(barrier, state).isdisjoint(arrivals))
        return self._change(wait, barrier, state)

    def _arrivals(self, token: SSAValue) -> list[amdg.ArriveBarrierOp] | None:
        """The arrivals that a token may be from, if all are known."""
        choices = self._flow.choices
        makers = [value.owner for value in reachable([token], choices) if not choices(value)]
        arrivals = [maker for maker in makers if isinstance(maker, amdg.ArriveBarrierOp)]
        return arrivals if len(arrivals) == len(makers) else None
