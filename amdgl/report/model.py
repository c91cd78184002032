"""What a report holds. These are plain values with no IR in them, so a report pickles."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from amdgl.analysis.plans.lds_access import LdsAccess
from amdgl.diagnostics import Location
from amdgl.layouts import DistributedLayout, SharedLayout
from amdgl.simulator.timing import Profile

Kind = Literal[
    "load", "store", "copy", "tdm", "wait", "barrier", "lds", "convert", "scratch", "memory", "remark"
]


@dataclass(frozen=True)
class Note:
    """What became of one op, or of several that are alike and on one line."""

    kind: Kind
    summary: str
    why: str = ""
    fix: str = ""
    code: str = ""
    """The layout that `fix` proposes, in the language of the source."""
    is_costly: bool = False
    facts: Mapping[str, Any] = field(default_factory=dict)
    """The same as data. Figures are for one op, run once."""
    accesses: tuple[tuple[str, LdsAccess], ...] = ()
    """LDS accesses whose bank patterns are worth a picture, each with a caption."""
    location: Location | None = None
    count: int = 1


@dataclass(frozen=True)
class Buffer:
    op: str
    contents: str
    location: Location | None
    offsets: list[int]
    """One for each partition."""
    size: int
    """The bytes of each partition."""
    lives: list[tuple[int, int]]
    """First and last moments, as indices into `LdsMap.moments`."""


@dataclass(frozen=True)
class LdsMap:
    size: int
    capacity: int
    buffers: list[Buffer]
    moments: list[Location | None]
    """The ops that matter to LDS, in program order."""
    loops: list[tuple[int, int]]


@dataclass(frozen=True)
class Registers:
    vgprs: int
    """A lane's, with the accumulator registers."""
    agprs: int
    sgprs: int
    vgpr_spills: int
    sgpr_spills: int
    scratch_bytes: int
    """A lane's private memory, for spills and calls."""


@dataclass(frozen=True)
class Occupancy:
    waves_per_simd: float
    max_waves_per_simd: int
    workgroups_per_cu: int
    limited_by: str
    workgroups_allowed_by: dict[str, int]
    fix: str


class Timed(NamedTuple):
    profile: Profile | None
    assumption: str = ""
    """What stood in for a launch that the caller did not give, or why nothing could."""


class LayoutUse(NamedTuple):
    layout: DistributedLayout | SharedLayout
    element_bits: int
    encoding: str
    tile: str
    """The shape, and a buffer's element type, as in `64x32 f16`."""
    locations: list[Location]


def lines_of(locations: list[Location], seen_from: Location | None = None) -> str:
    """As in `lines 3, 8`. Files are named where that is needed to tell which is meant."""
    places = sorted({(each.file, each.line) for each in locations})
    files = {file for file, _ in places} | ({seen_from.file} if seen_from else set())
    if len(files) > 1 or not places:
        return ", ".join(f"{file}:{line}" for file, line in places) or "an unknown line"
    return f"line{'s' if len(places) > 1 else ''} " + ", ".join(str(line) for _, line in places)
