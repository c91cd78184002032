"""Scalar registers whose writes the hardware stops interlocking, once a vector instruction has read them.

Such a register is *exposed*. A write to it is *pending* until a wait on the writer's counter, and to read it
before that is the fault. What is exposed or pending on any path counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from amdgl.machine import kinds
from amdgl.machine.flow import Flow, Sets
from amdgl.machine.kinds import SALU, VALU, Kind
from amdgl.machine.rules.counters import Counter
from amdgl.machine.rules.rule import Violation
from amdgl.machine.usage import EXEC, M0, SCALARS, VCC, Role, Use

_AFFECTED = SCALARS & ~(EXEC | M0)
_ALU = SALU | VALU


class _State(NamedTuple):
    exposed: int
    by_scalar: int
    by_vector: int
    """The last two are the pending writes, by their writer."""


@dataclass(frozen=True)
class ExposedScalars:
    exposes: Role
    """The registers that a vector instruction exposes."""
    wait: str
    """The mnemonic of a wait on the ALU's counters."""
    stays_exposed: bool
    """Whether that outlasts the next write."""
    drained_by: Kind

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        def step(index: int, state: Sets) -> _State:
            return self._after(flow.use(index), _State(*state))

        for index, state in sorted(flow.accumulate(_State(0, 0, 0), step).items()):
            if counters := _needed(flow.use(index), _State(*state)):
                fields = " ".join(f"depctr_{name}(0)" for name in counters)
                yield Violation(index, missing=(f"{self.wait} {fields}",))

    def _after(self, use: Use, state: _State) -> _State:
        instruction = use.instruction
        if instruction in self.drained_by:
            return _State(state.exposed, 0, 0)
        if instruction in kinds.WAIT:
            return _drained(state, [each.name for each in _COUNTERS if not each.allowed_by(instruction)])
        if instruction not in _ALU:
            return state
        # A missing wait counts as there, so that it is reported once.
        exposed, by_scalar, by_vector = _drained(state, _needed(use, state))
        if instruction in VALU:
            exposed |= self.exposes(use) & _AFFECTED
        else:  # To read a register, a scalar instruction itself awaits the vector writes of that kind.
            by_vector &= ~VCC if use.read & VCC else ~0
            by_vector &= VCC if use.read & _AFFECTED & ~VCC else ~0
        pending = use.written & exposed
        if pending & VCC:
            by_scalar, by_vector = by_scalar & ~VCC, by_vector & ~VCC
        if not self.stays_exposed:
            exposed &= ~pending
        if instruction in VALU:
            return _State(exposed, by_scalar, by_vector | pending)
        return _State(exposed, by_scalar | pending, by_vector)


_COUNTERS = [Counter(name, 1, "") for name in ("sa_sdst", "va_sdst", "va_vcc")]


def _needed(use: Use, state: _State) -> list[str]:
    """The counters that must be zero before an instruction."""
    if use.instruction not in _ALU:
        return []
    from_vector = use.read & state.by_vector if use.instruction in VALU else 0
    early = (use.read & state.by_scalar, from_vector & ~VCC, from_vector & VCC)
    return [counter.name for counter, registers in zip(_COUNTERS, early) if registers]


def _drained(state: _State, counters: list[str]) -> _State:
    by_vector = (
        state.by_vector & (VCC if "va_sdst" in counters else ~0) & (~VCC if "va_vcc" in counters else ~0)
    )
    return _State(state.exposed, 0 if "sa_sdst" in counters else state.by_scalar, by_vector)
