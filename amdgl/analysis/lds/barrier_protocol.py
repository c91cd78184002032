"""Refuses a use of an LDS barrier that breaks the token protocol on every path that reaches it.

For each barrier that can be named, the state holds the ops that may have been the last to change it, as one
thread sees it. A barrier that is missing from the state may be in any condition, so nothing right is refused,
and what is wrong on some paths only is left to the simulator.
"""

from functools import reduce
from typing import Any

from xdsl.ir import Block, Operation, Region, SSAValue

from amdgl.analysis.flow import Flow, constant_trips, reachable
from amdgl.analysis.lds.aliasing import Aliases
from amdgl.dialects import amdg, scf, tt, ttg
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
    checker = _Checker(flow, aliases)
    for function in flow.functions:
        checker.step(function, {})


def _describe_fault(change: Operation) -> str:
    location = location_of(change)
    return _FAULTS[type(change)].format(place=f" at {location}" if location else "")


def _join(first: State, second: State) -> State:
    return {cell: changes | second[cell] for cell, changes in first.items() if cell in second}


class _Checker:
    def __init__(self, flow: Flow, aliases: Aliases) -> None:
        self._flow, self._aliases = flow, aliases
        self._walked: dict[tuple[Block, frozenset[object]], State] = {}
        """Keeps the two trips of each nested loop from multiplying."""

    def step(self, op: Operation, state: State) -> State:
        match op:
            case scf.IfOp():
                return _join(self._region(op.then_region, state), self._region(op.else_region, state))
            case scf.ForOp() | scf.WhileOp():
                return self._loop(op, state)
            case _ if op.regions or isinstance(op, tt.CallOp):
                for region in op.regions:
                    self._region(region, {})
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
            case _ if (barrier := getattr(op, "barrier", None)) is not None:
                self._refuse(op, barrier, state)
            case _ if not is_pure(op):
                for operand in op.operands:
                    state = self._forget(operand, state) if type(operand.type) is MemDescType else state
        return state

    def _region(self, region: Region, state: State) -> State:
        if len(region.blocks) == 1:
            return self._block(region.block, state)
        for block in region.blocks:
            self._block(block, {})
        return {} if region.blocks else state

    def _block(self, block: Block, state: State) -> State:
        key: tuple[Block, frozenset[object]] = block, frozenset(state.items())
        if key not in self._walked:
            for op in block.ops:
                state = self.step(op, state)
            self._walked[key] = state
        return self._walked[key]

    def _loop(self, loop: Operation, state: State) -> State:
        """Each trip is checked alone, so that a fault of the second is not excused by the first."""
        ends = [state] if isinstance(loop, scf.ForOp) else []
        for _ in range(1 if constant_trips(loop) in (0, 1) else 2):
            state = self._region(loop.regions[0], state)
            ends.append(state)
            if isinstance(loop, scf.WhileOp):
                state = self._region(loop.after, state)
        return reduce(_join, ends)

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
            raise error(op, min(map(_describe_fault, changes)))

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
        makers: list[Any] = [value.owner for value in reachable([token], choices) if not choices(value)]
        return makers if all(isinstance(maker, amdg.ArriveBarrierOp) for maker in makers) else None
