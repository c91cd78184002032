"""The constants of the cycle model. Each family's file has its values, and says where each comes from.

All times are in shader cycles. `docs/timing.md` lists the sources under the keys that those files use.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple


class Cost(NamedTuple):
    """Of the instructions whose text starts with a match of `pattern`."""

    pattern: str
    issue: int
    """How long it keeps its port from the other instructions of the SIMD."""
    matrix: int = 0
    """How long it needs the matrix unit."""
    latency: int = 0
    """Until its result can be read. 0 where the code has to keep that distance itself."""


@dataclass(frozen=True)
class Timing:
    is_validated: bool
    """Whether the model has been set beside measurements of this GPU."""
    compute_units: int
    clock_mhz: int
    """Only turns cycles into the times that Triton's benchmarks ask for."""
    device_bytes_per_cycle: int
    """Between all compute units and device memory."""

    issue_cycles: int
    """A wave issues at most one instruction in this time."""
    costs: tuple[Cost, ...]
    """The first that matches counts. Any other instruction takes `issue_cycles`."""
    taken_branch: int
    barrier_latency: int
    """From the last arrival until the waves go on."""
    scalar_load_latency: int

    lds_ports: int
    """The accesses that the banks serve at once."""
    lds_bus_bytes: int
    """A cycle and each way, between LDS and a pair of SIMDs."""
    lds_queue: int
    """The accesses of a pair of SIMDs that may wait to be served."""
    lds_latency: int
    """From the end of an access's service until its result has arrived."""

    line_bytes: int
    line_cycles: int
    """What the L1 cache spends on each line that an access touches."""
    narrow_access_cycles: int
    """The least that it spends on an access of up to 4 bytes a lane."""
    wide_access_cycles: int
    """And on a wider one."""
    memory_queue: int
    """The accesses of a compute unit that may wait for the L1 cache."""
    bytes_in_flight: int
    memory_latency: int
    scratch_latency: int

    def cost_of(self, assembly: str) -> Cost:
        matching = (cost for cost in self.costs if re.match(cost.pattern, assembly))
        return next(matching, Cost("", self.issue_cycles))
