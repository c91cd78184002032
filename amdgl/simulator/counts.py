"""What a launch did."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from amdgl.diagnostics import Location, SimulationError
from amdgl.runtime.printing import Printout
from amdgl.simulator.code import Code
from amdgl.simulator.instructions.messages import Port
from amdgl.simulator.state import Cluster
from amdgl.simulator.timing import Profile
from amdgl.simulator.trace import WaveTrace


@dataclass(frozen=True)
class Counts:
    """Sums over the grid. An instruction counts once for each wave that executes it."""

    by_class: Counter[str]
    """`valu`, `salu`, `matrix`, `lds`, `vmem`, `smem`, `tdm`, `branch`, `barrier`, `wait` and `hint`."""
    by_mnemonic: Counter[str]
    """Without the encoding suffix. A dual instruction counts under its first half."""
    global_bytes_read: int
    global_bytes_written: int
    conflicts_by_line: Counter[Location]
    """LDS cycles lost to bank conflicts, for each source line that has any. Columns are 0."""
    printed: tuple[str, ...]
    """The lines of `tt.print`."""
    traces: tuple[WaveTrace, ...] = field(default=(), repr=False, compare=False)
    """One for each wave that ran, if the launch asked for them."""
    printouts: tuple[Printout, ...] = field(default=(), repr=False, compare=False)
    """What `tt.print` showed, as arrays."""
    profile: Profile | None = field(default=None, repr=False, compare=False)
    """Where the modelled cycles go, if the launch asked for `timing`."""

    @property
    def cycles(self) -> int:
        """Of the whole grid. They are modelled, not measured."""
        if not self.profile:
            raise SimulationError("this launch was not timed; simulate it with timing=True")
        return self.profile.cycles

    @property
    def instructions(self) -> int:
        """All but hints, such as `s_nop` and `s_delay_alu`."""
        return self.by_class.total() - self.by_class["hint"]

    @property
    def barriers(self) -> int:
        """The times that a wave waited at a barrier."""
        return self.by_class["barrier"]

    @property
    def conflict_cycles(self) -> int:
        return self.conflicts_by_line.total()

    def __str__(self) -> str:
        classes = ", ".join(
            f"{name} {count}" for name, count in self.by_class.most_common() if name != "hint"
        )
        lines = [
            f"instructions: {self.instructions} ({classes})",
            f"global bytes: {self.global_bytes_read} read, {self.global_bytes_written} written",
            f"LDS bank-conflict cycles: {self.conflict_cycles}",
        ]
        lines += [
            f"  {place.file}:{place.line}: {cycles}" for place, cycles in self.conflicts_by_line.most_common()
        ]
        return "\n".join(lines)


def tally(code: Code, clusters: Sequence[Cluster], port: Port, traces: Sequence[WaveTrace]) -> Counts:
    """Sum up what was counted for each instruction."""
    size = len(code.instructions)
    visits = np.sum([each.visits.numpy(size) for each in clusters], axis=0).tolist()
    conflict_cycles = np.sum([each.conflict_cycles.numpy(size) for each in clusters], axis=0)
    read, written = sum(each.bytes_read for each in clusters), sum(each.bytes_written for each in clusters)
    counts = Counts(
        Counter(),
        Counter(),
        read,
        written,
        Counter(),
        tuple(port.lines),
        tuple(traces),
        tuple(port.printouts),
    )
    for (mnemonic, counted_as), pcs in code.instructions_by_name.items():
        if count := sum(map(visits.__getitem__, pcs)):
            counts.by_class[counted_as] += count
            counts.by_mnemonic[mnemonic] += count
    for pc in np.flatnonzero(conflict_cycles).tolist():
        counts.conflicts_by_line[code.source_line(pc)] += int(conflict_cycles[pc])
    return counts
