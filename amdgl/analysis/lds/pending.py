"""The LDS accesses that are *pending*: not yet known to be over for every wave.

An access passes through these steps, and a later access that conflicts with it must await the rest:

    issued ──(its wave finishes its LDS instructions)──> finished ──(the waves meet)──> over

An async copy joins in at the wait that retires it. Where half of the waves run a barrier behind, the waves
must meet twice, and in between the access is *half seen*. An mbarrier can hand an access over at any step.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from amdgl.analysis.lds.conflicts import Footprint
from amdgl.analysis.lds.past import PastAccess

Accesses = Mapping[Footprint, frozenset[PastAccess]]
"""Grouped by footprint, so that an op looks only at those that it may overlap. No group is empty."""


class Pending(NamedTuple):
    issued: Accesses = {}
    finished: Accesses = {}
    half_seen: Accesses = {}

    def __bool__(self) -> bool:
        return any(self)

    def union(self, other: "Pending") -> "Pending":
        return Pending(*map(_union, self, other))

    def accesses(self) -> Iterator[PastAccess]:
        return (past for step in self for group in step.values() for past in group)

    def drained(self) -> "Pending":
        """After each wave has finished its LDS instructions."""
        return Pending({}, _union(self.finished, self.issued), self.half_seen)

    def met(self, is_staggered: bool) -> "Pending":
        """After the bare barrier instruction, which does not drain."""
        return Pending(self.issued, {}, self.finished if is_staggered else {})

    def changed(self, change: Callable[[PastAccess], PastAccess | None]) -> "Pending":
        """With each access replaced, or dropped where `change` gives None."""

        def in_step(step: Accesses) -> Accesses:
            groups = {footprint: _essential(filter(None, map(change, step[footprint]))) for footprint in step}
            return {footprint: group for footprint, group in groups.items() if group}

        return Pending(*map(in_step, self))

    def overtaken_by(self, footprint: Footprint, newer: PastAccess) -> "Pending":
        """Without the accesses that a newly issued one stands for."""

        def in_step(step: Accesses) -> Accesses:
            if footprint not in step:
                return step
            remaining = dict(step)
            if group := frozenset(past for past in remaining.pop(footprint) if not _covers(newer, past)):
                remaining[footprint] = group
            return remaining

        return Pending(*map(in_step, self))


def _covers(first: PastAccess, second: PastAccess) -> bool:
    """Within a footprint, an access stands for any other of which as much or more is known."""
    return first.stage.forms <= second.stage.forms and first.signals <= second.signals


def _essential(group: Iterable[PastAccess]) -> frozenset[PastAccess]:
    """Those that no other covers. Of equals the latest stays, to be named in a barrier's reason."""
    kept: list[PastAccess] = []
    for past in sorted(group, key=_precedence):
        if not any(_covers(other, past) for other in kept):
            kept.append(past)
    return frozenset(kept)


def _precedence(past: PastAccess) -> tuple[int, ...]:
    return len(past.stage.forms), len(past.signals), -past.access.number, -past.stage.trips


def _union(first: Accesses, second: Accesses) -> Accesses:
    union = {**first, **second}
    for footprint in first.keys() & second.keys():
        if first[footprint] != second[footprint]:
            union[footprint] = _essential(first[footprint] | second[footprint])
    return union
