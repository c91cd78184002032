"""A cycle model of one compute unit. It replays what the simulator executed, so it suits any compiler's code.

    trace ── replay (costs, loops) ── compute_unit (memories) ── profile

The figures are modelled, not measured; `docs/timing.md` says how far they can be trusted.
"""

from amdgl.simulator.timing.launch import time_launch
from amdgl.simulator.timing.results import Line, Loop, Profile, Span

__all__ = ["Line", "Loop", "Profile", "Span", "time_launch"]
