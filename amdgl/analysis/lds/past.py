"""An access that was made earlier, and what is still known of it: its stage, and the arrivals since.

An mbarrier is trusted: a wait on it is taken to await the arrivals before it. Whether counts and phases make
that so is for the author, and the simulator, to check.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

from xdsl.ir import Block, Operation

from amdgl.analysis.dataflow import Arc
from amdgl.analysis.flow import Edge
from amdgl.analysis.lds.effects import Access
from amdgl.analysis.lds.slots import Slot, Symbol, is_defined_in
from amdgl.dialects import scf, tt

_TRIPS_TOLD_APART = 32
"""An access from longer ago may be to any stage of its ring. Without this, time would grow with the ring."""


class Stage(NamedTuple):
    """Which stage of its ring an earlier access used."""

    forms: frozenset[Slot] = frozenset()
    """All are equal to the stage. Without any, it may be any stage."""
    trips: int = 0
    """How many iterations ago that was. Counted only in a long ring."""

    @staticmethod
    def of(access: Access) -> "Stage":
        return Stage(frozenset([access.slot] if access.slot else ()))

    def distance_to(self, later: Access) -> int | None:
        """How far a later access is ahead in the same ring, if that is known."""
        distances = (form.distance_to(later.slot) for form in self.forms if later.slot)
        return min((distance for distance in distances if distance is not None), default=None)


Restating = Callable[[Stage], Stage]


class Signal(NamedTuple):
    """An arrival at an mbarrier."""

    buffers: frozenset[Operation]
    slot: Slot | None
    """The mbarrier's index, as the arrival gave it."""
    stage: Stage


class PastAccess(NamedTuple):
    access: Access
    stage: Stage
    signals: frozenset[Signal] = frozenset()
    """The arrivals that followed the access: the first at each mbarrier and index."""

    @staticmethod
    def now(access: Access) -> "PastAccess":
        return PastAccess(access, Stage.of(access))

    def followed_by(self, arrival: Access) -> "PastAccess":
        buffers = frozenset(arrival.buffers)
        if any(signal.buffers == buffers and signal.slot == arrival.slot for signal in self.signals):
            return self
        return self._replace(signals=self.signals | {Signal(buffers, arrival.slot, Stage.of(arrival))})

    def distances_to(self, poll: Access) -> list[int | None]:
        """For each arrival in the polled ring of mbarriers, how far ahead of it the poll is."""
        polled = (signal for signal in self.signals if not signal.buffers.isdisjoint(poll.buffers))
        return [signal.stage.distance_to(poll) for signal in polled]

    def restated(self, restate: Restating) -> "PastAccess":
        signals = frozenset(signal._replace(stage=restate(signal.stage)) for signal in self.signals)
        return PastAccess(self.access, restate(self.stage), signals)


class StageTracker:
    """Keeps the forms of a stage true along edges, where loop counts advance and values are made anew."""

    def __init__(self, accesses: Iterable[Access]) -> None:
        self._slots_with: dict[Symbol, set[Slot]] = defaultdict(set)
        for slot in filter(None, (access.slot for access in accesses)):
            for symbol, _ in slot.terms:
                self._slots_with[symbol].add(slot)

    def along(self, arc: Arc, edge: Edge) -> Restating | None:
        """What an edge makes of a stage; None if it changes none."""
        owner = edge.target.parent_op() if isinstance(edge.target, Block) else edge.target
        if owner is None or not self._slots_with:
            return None
        if isinstance(owner, scf.ForOp):
            return cache(partial(self._along_loop, owner, edge))
        if arc.is_backward or isinstance(edge.source, tt.CallOp):
            return cache(partial(_without_values_of, owner))
        return None

    def _along_loop(self, loop: Operation, edge: Edge, stage: Stage) -> Stage:
        stage = self._on_entry(loop, stage) if edge.source is loop else _a_trip_later(loop, stage)
        if edge.target is loop and (lasting := [form for form in stage.forms if not form.factor_of(loop)]):
            return Stage(frozenset(lasting))
        return stage

    def _on_entry(self, loop: Operation, stage: Stage) -> Stage:
        """The count is zero, so a stage also equals itself plus the count: the form that rings use."""
        counted = (form.plus(Slot.of(loop, form.modulus)) for form in stage.forms)
        used = self._slots_with.get(loop, ())
        useful = {form for form in counted if any(form.terms <= slot.terms for slot in used)}
        return stage._replace(forms=stage.forms | useful)


def _without_values_of(op: Operation, stage: Stage) -> Stage:
    """Drop the forms that rest on values of the op's regions, which are about to run again."""
    lasting = (form for form in stage.forms if not any(is_defined_in(each, op) for each, _ in form.terms))
    return stage._replace(forms=frozenset(lasting))


def _a_trip_later(loop: Operation, stage: Stage) -> Stage:
    forms = frozenset(form.an_iteration_ago(loop) for form in _without_values_of(loop, stage).forms)
    if not any(form.modulus > _TRIPS_TOLD_APART and form.factor_of(loop) for form in forms):
        return Stage(forms)
    if stage.trips < _TRIPS_TOLD_APART:
        return Stage(forms, stage.trips + 1)
    return Stage(frozenset(form for form in forms if not form.factor_of(loop)))
