"""What the cycle model says of a launch. Every figure is modelled, and in shader cycles."""

from dataclasses import dataclass, field
from typing import NamedTuple

from amdgl.diagnostics import Location
from amdgl.simulator.timing import perfetto, text


class Span(NamedTuple):
    """A stretch of one wave's time."""

    wave: int
    start: int
    end: int
    activity: str
    """A class of instructions, or the cause of a stall."""
    is_stall: bool
    location: Location


@dataclass(frozen=True)
class Line:
    """A source line, in the mean wave: in one trip if it is a loop's, and else in the whole kernel."""

    location: Location
    instructions: dict[str, float]
    """By class. `spill` and `move` are set apart from `vmem` and `valu`."""
    issue_cycles: float
    stalls: dict[str, float]
    """Cycles by cause, most first."""
    conflict_cycles: float

    @property
    def cycles(self) -> float:
        return self.issue_cycles + sum(self.stalls.values())


@dataclass(frozen=True)
class Loop:
    """A loop of the machine code, with those inside it. An unrolled trip does several of the source's."""

    location: Location
    trips: int
    """Of one wave, in the whole kernel."""
    cycles: float
    """What the compute unit spends on one trip of one workgroup, in the steady state."""
    matrix_cycles: float
    """What the matrix units need for that trip."""
    shares: dict[str, float]
    """How busy the `matrix unit`, the `vector unit`, the `LDS` and the `L1 cache` are, from 0 to 1."""
    bound: str
    """The unit that is all but full, or else what the waves lose most of their time to."""
    lines: list[Line]
    advice: list[str]
    """What is costly in it, and what would help."""
    timeline: list[Span]
    """All waves of the compute unit during one trip, which starts at 0."""

    @property
    def matrix_share(self) -> float:
        return self.shares["matrix unit"]


@dataclass(frozen=True)
class Profile:
    arch: str
    is_validated: bool
    cycles: int = 0
    """Of the launch, on the whole GPU."""
    is_bandwidth_bound: bool = False
    """Whether moving its arrays takes longer than its compute units do."""
    workgroup_cycles: int = 0
    """Of its longest program, beside the others on its compute unit."""
    resident_workgroups: int = 0
    loops: list[Loop] = field(default_factory=list)
    """The one that takes most of the time comes first."""
    lines: list[Line] = field(default_factory=list)
    timeline: list[Span] = field(default_factory=list, repr=False)
    """All waves of the compute unit from start to end, less the trips that the model left out."""

    def to_trace(self) -> str:
        """JSON for Perfetto."""
        return perfetto.trace_of(self)

    def __str__(self) -> str:
        return "\n".join(text.render(self))
