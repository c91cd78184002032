"""Wait counts that leave the wrong copy in flight, told by the LDS addresses of the first thread.

Layouts give that thread the start of each buffer, so its accesses meet wherever those of a whole buffer do.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from amdgl.machine import constants, kinds
from amdgl.machine.constants import Known, value_of
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import Kind
from amdgl.machine.rules.counters import Queue
from amdgl.machine.rules.lds import USES_MBARRIER
from amdgl.machine.rules.rule import Violation
from amdgl.machine.usage import M0, numbers

_COPY = kinds.COPY_TO_LDS | kinds.COPY_FROM_LDS
_WRITES = kinds.LDS_WRITE | kinds.COPY_TO_LDS
_ACCESS = _COPY | kinds.LDS_WRITE | kinds.LDS_READ
_TWO_ADDRESSES = re.compile(r"ds_[a-z]+(?:2|_2addr)(st64|_stride64)?_b(\d+)")
_MOST_STATES = 12
"""For each place in the code. It bounds the ring of buffers that is followed all the way round."""


class _InFlight(NamedTuple):
    copy: int
    address: int
    queue: int
    younger: int


def _addresses(flow: Flow, index: int, known: Known) -> list[int]:
    """The first byte of each piece of LDS that an access touches, if that is known."""
    access, sources = flow.instructions[index], flow.use(index).sources
    offsets = {name: value for name, value in access.modifiers.items() if isinstance(value, int)}
    if len(sources) <= (place := int(access in kinds.COPY_FROM_LDS)):
        return []
    if access in kinds.TDM:
        is_on, address, *_ = *map(known.get, numbers(sources[0])), None, None
        return [] if is_on == 0 or address is None else [address]
    if access in kinds.COPY_TO_LDS and "async" not in access.mnemonic:
        base = value_of(M0, known)
    else:
        base = value_of(sources[place], known)
    if base is None:
        return []
    if pair := _TWO_ADDRESSES.match(access.mnemonic):
        unit = int(pair[2]) // 8 * (64 if pair[1] else 1)
        return [base + unit * offsets.get(name, 0) for name in ("offset0", "offset1")]
    return [base + offsets.get("offset", 0) & 0xFFFF_FFFF]


@dataclass(frozen=True)
class TouchedInFlight:
    """Follows the code with its known constants. Paths join where they have the same copies in flight."""

    queues: Sequence[Queue]

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        # A copy that arrives on an mbarrier needs no wait.
        followed = kinds.COPY_FROM_LDS if flow.find(USES_MBARRIER) else _COPY
        if not flow.find(followed):
            return
        joins = set(flow.program.labels.values())
        entries = {flow.program.labels[name] for name in flow.program.kernels} or {0}
        states: dict[int, dict[frozenset[_InFlight], Known]] = defaultdict(dict)
        pending = deque((entry, frozenset[_InFlight](), constants.at_entry()) for entry in entries)
        while pending:
            index, copies, known = pending.popleft()
            if index in joins and not _join(states[index], copies, known):
                continue
            addresses = _addresses(flow, index, known) if flow.instructions[index] in _ACCESS else []
            if clashes := [
                each for each in copies if each.address in addresses and _clash(flow, each, index)
            ]:
                copy, _, queue, younger = min(clashes, key=lambda each: each.younger)
                yield Violation(index, copy, (self.queues[queue].counter.spelling.format(younger),))
                continue
            copies = self._after(flow, index, copies, addresses, followed)
            constants.propagate(flow, index, known)
            for place, successor in enumerate(constants.successors(flow, index, known)):
                pending.append((successor, copies, dict(known) if place else known))

    def _after(
        self, flow: Flow, index: int, copies: frozenset[_InFlight], addresses: list[int], followed: Kind
    ) -> frozenset[_InFlight]:
        instruction = flow.instructions[index]
        for number, queue in enumerate(self.queues):
            own = {each for each in copies if each.queue == number}
            if instruction in kinds.WAIT:
                copies -= {each for each in own if queue.counter.allowed_by(instruction) <= each.younger}
            elif instruction in queue.members:
                aged = {each._replace(younger=each.younger + 1) for each in own}
                copies = copies - own | {each for each in aged if each.younger < queue.counter.limit}
                if instruction in followed:
                    copies |= {_InFlight(index, address, number, 0) for address in addresses}
        return copies


def _clash(flow: Flow, in_flight: _InFlight, index: int) -> bool:
    """Two writes do not clash, since a masked copy and the store of its `other` share their addresses."""
    return (flow.instructions[in_flight.copy] in _WRITES) != (flow.instructions[index] in _WRITES)


def _join(states: dict[frozenset[_InFlight], Known], copies: frozenset[_InFlight], known: Known) -> bool:
    """Forget what differs from an earlier visit, and tell whether anything is left to follow."""
    if copies in states:
        for number, _ in known.items() - states[copies].items():
            del known[number]
        if known == states[copies]:
            return False
    elif len(states) == _MOST_STATES:
        return False
    states[copies] = dict(known)
    return True
