"""A kernel's report, as text, data or a page."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby

from amdgl.diagnostics import AmdglError, Location
from amdgl.report import page, text
from amdgl.report.model import LayoutUse, LdsMap, Note, Occupancy, Registers, Timed
from amdgl.report.timing import profile_as_data, time_assumed_launch
from amdgl.runtime.kernel import Kernel, Metadata
from amdgl.simulator.timing import Profile

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class Report:
    metadata: Metadata
    notes: list[Note]
    """In the order of their lines."""
    lds: LdsMap
    registers: Registers
    occupancy: Occupancy
    layouts: list[LayoutUse]
    sources: dict[str, list[str]]
    """The lines of each file that a note names; none if the file was not found."""
    kernel: Kernel
    launch_profile: Profile | None
    """If the caller gave a launch."""

    @cached_property
    def timed(self) -> Timed:
        return Timed(self.launch_profile) if self.launch_profile else time_assumed_launch(self.kernel)

    @property
    def profile(self) -> Profile:
        """Where the modelled cycles go."""
        if not self.timed.profile:
            raise AmdglError(self.timed.assumption)
        return self.timed.profile

    @property
    def notes_by_line(self) -> dict[str, dict[int, list[Note]]]:
        """By file, then line. Notes without a location are on line 0 of the file with no name."""
        files: dict[str, dict[int, list[Note]]] = {}
        for place, notes in groupby(self.notes, key=lambda note: note.location or Location("", 0)):
            files.setdefault(place.file, {}).setdefault(place.line, []).extend(notes)
        return files

    @property
    def conflicts_by_line(self) -> Counter[Location]:
        """What `simulate` counts under this name, if one workgroup runs each op once."""
        cycles = Counter[Location]()
        for note in self.notes:
            if note.location and (lost := note.facts.get("conflict_cycles")):
                cycles[Location(note.location.file, note.location.line)] += lost * note.count
        return cycles

    def to_dict(self) -> dict[str, object]:
        fields = ("kind", "count", "is_costly", "summary", "why", "fix", "code")
        notes = [
            {
                "location": asdict(note.location) if note.location else None,
                **{name: getattr(note, name) for name in fields},
                **note.facts,
            }
            for note in self.notes
        ]
        return {
            "format_version": FORMAT_VERSION,
            **{name: getattr(self.metadata, name) for name in ("name", "arch", "num_warps", "num_ctas")},
            "notes": notes,
            **{name: asdict(getattr(self, name)) for name in ("lds", "registers", "occupancy")},
            "profile": profile_as_data(self.timed.profile) if self.timed.profile else None,
            "profile_assumption": self.timed.assumption,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def to_trace(self) -> str:
        """The profile's timelines, for Perfetto."""
        return self.profile.to_trace()

    def to_html(self) -> str:
        """A page that needs no other file, and runs no script."""
        return page.document(self)

    def _repr_html_(self) -> str:
        return page.fragment(self)

    def __repr__(self) -> str:
        return text.render(self)
