"""The modelled profile of a report: of a launch that is made up, if the caller gave none, and as data."""

import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from amdgl.diagnostics import AmdglError
from amdgl.report.model import Timed
from amdgl.runtime.kernel import Kernel, TensorDescriptor
from amdgl.runtime.tensors import ELEMENT_TYPES
from amdgl.simulator import simulate
from amdgl.simulator.timing import Profile

_ASSUMED_SIZES = (1024, 128)
"""The second is for kernels whose nested loops take too long with the first."""
_ASSUMED_PROGRAMS = 1 << 14
_MOST_INSTRUCTIONS = 500_000


def time_assumed_launch(kernel: Kernel) -> Timed:
    for size in _ASSUMED_SIZES:
        try:
            counts = simulate(
                kernel,
                _ASSUMED_PROGRAMS,
                *_assumed_arguments(kernel, size),
                timing=True,
                programs=[0, 3],  # The first of a causal kernel hardly loops.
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


def _assumed_arguments(kernel: Kernel, size: int) -> Iterator[object]:
    types = (parameter.type for parameter in kernel.metadata.parameters or ())
    for declared in types:
        if descriptor := re.match(r"tensordesc<(\w+)\[([\d, ]+)\]", declared):
            block = [int(extent) for extent in descriptor[2].split(",")]
            shape = block[:-2] + [max(size, extent) for extent in block[-2:]]
            yield TensorDescriptor(np.zeros(shape, ELEMENT_TYPES.get(descriptor[1])), block)
            for _ in range(2 * len(block)):  # It also fills the parameters of its shape and its strides.
                next(types, None)
        elif declared.startswith("*"):
            yield np.zeros(size * size, ELEMENT_TYPES.get(declared[1:], np.dtype(np.uint8)))
        else:
            yield size if declared in ("i16", "i32", "i64", "u16", "u32", "u64") else 1


def profile_as_data(profile: Profile) -> dict[str, Any]:
    """Without the timelines, which the trace has."""
    loops = [replace(loop, timeline=[]) for loop in profile.loops]
    data = asdict(replace(profile, loops=loops, timeline=[]))
    for record in (data, *data["loops"]):
        del record["timeline"]
    return data
