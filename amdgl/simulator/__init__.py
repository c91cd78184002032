"""Runs AMDGPU machine code on the CPU and reports its hazards.

It is a witness to the compiler, and so shares none of the compiler's analyses.
"""

from amdgl.simulator.counts import Counts
from amdgl.simulator.launch import ORDERS, simulate
from amdgl.simulator.loading import load_kernel
from amdgl.simulator.sampling import sample_profile

__all__ = ["ORDERS", "Counts", "load_kernel", "sample_profile", "simulate"]
