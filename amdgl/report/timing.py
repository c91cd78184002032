"""The modelled profile of a report: of the caller's launch, or else of one that is made up."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from amdgl.diagnostics import AmdglError
from amdgl.report.model import Timed
from amdgl.runtime.kernel import Kernel, TensorDescriptor
from amdgl.runtime.tensors import ELEMENT_TYPES
from amdgl.simulator import sample_profile, simulate
from amdgl.simulator.timing import Profile

_ASSUMED_SIZES = (1024, 128)
"""The second is for kernels whose nested loops take too long with the first."""
_ASSUMED_PROGRAMS = 1 << 14
_MOST_INSTRUCTIONS = 500_000


def time_kernel(kernel: Kernel, launch: Sequence[Any] | None) -> Timed:
    if launch is not None:
        return Timed(sample_profile(kernel, *launch))
    for size in _ASSUMED_SIZES:
        try:
            counts = simulate(
                kernel,
                _ASSUMED_PROGRAMS,
                *(_assumed_argument(each.type, size) for each in kernel.metadata.parameters or ()),
                timing=True,
                programs=[0],
                ignore=("race", "uninitialized", "out-of-bounds"),
                limit=_MOST_INSTRUCTIONS,
                output=None,
            )
            return Timed(
                counts.profile, f"assuming a full GPU, arrays of zeros, and {size} for every integer"
            )
        except AmdglError as error:
            problem = error.message.partition("\n")[0]
    return Timed(None, f"give a grid and arguments to time this kernel; with assumed ones, {problem}")


def _assumed_argument(declared: str, size: int) -> object:
    if descriptor := re.match(r"tensordesc<(\w+)\[([\d, ]+)\]", declared):
        block = [int(extent) for extent in descriptor[2].split(",")]
        shape = block[:-2] + [max(size, extent) for extent in block[-2:]]
        return TensorDescriptor(np.zeros(shape, ELEMENT_TYPES.get(descriptor[1])), block)
    if declared.startswith("*"):
        return np.zeros(size * size, ELEMENT_TYPES.get(declared[1:], np.dtype(np.uint64)))
    return size if declared in ("i16", "i32", "i64", "u16", "u32", "u64") else 1


def profile_as_data(profile: Profile) -> dict[str, Any]:
    """Without the timelines, which the trace has."""
    loops = [replace(loop, timeline=[]) for loop in profile.loops]
    data = asdict(replace(profile, loops=loops, timeline=[]))
    for record in (data, *data["loops"]):
        del record["timeline"]
    return data
