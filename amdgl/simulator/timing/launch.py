"""From one program's trace to the cycles of a grid."""

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

from amdgl.simulator.state import Cluster
from amdgl.simulator.timing.compute_unit import ComputeUnit
from amdgl.simulator.timing.profile import Profiler
from amdgl.simulator.timing.replay import Replays
from amdgl.simulator.timing.results import Profile
from amdgl.simulator.trace import Recording

if TYPE_CHECKING:
    from amdgl.simulator.launch import Launch


def time_launch(launch: "Launch", clusters: Sequence[Cluster], longest: Recording | None) -> Profile:
    """A compute unit is filled with copies of the longest program. The rest count by their instructions."""
    code, target = launch.code, launch.code.target
    if not longest:
        return Profile(target.name, target.timing.is_validated)
    compute_units = launch.options.compute_units or target.timing.compute_units
    queued = -(-prod(launch.grid) * launch.num_ctas // compute_units)
    sgprs = int(str(code.kernel.metadata.get("sgpr_count", 0)))
    allowed = target.workgroups_allowed(launch.num_warps, code.vector_registers, sgprs, launch.lds_bytes)
    resident = max(min(queued, *allowed.values()), 1)

    replays = Replays(code)
    unit = ComputeUnit(code, [replays.of(each) for each in longest.traces() if each.workgroup == 0], resident)
    unit.run()
    profiler = Profiler(code, unit)

    mean_length = sum(cluster.executed for cluster in clusters) / launch.programs
    computing = profiler.cycles * max(queued / resident * mean_length / longest.executed, 1)
    moving = _device_bytes(launch, clusters) / target.timing.device_bytes_per_cycle
    return Profile(
        arch=target.name,
        is_validated=target.timing.is_validated,
        cycles=round(max(computing, moving)),
        is_bandwidth_bound=moving > computing,
        workgroup_cycles=round(profiler.cycles),
        resident_workgroups=resident,
        loops=profiler.loops(),
        lines=profiler.lines(),
        timeline=profiler.timeline(0, max(wave.end for wave in unit.waves)),
    )


def _device_bytes(launch: "Launch", clusters: Sequence[Cluster]) -> float:
    """With perfect caches, no byte of an array is moved twice."""
    moved = sum(cluster.bytes_read + cluster.bytes_written for cluster in clusters)
    return min(moved * prod(launch.grid) / launch.programs, sum(span.size for span in launch.memory.spans))
