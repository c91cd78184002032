"""Compiles a production build with either compiler, checks its results, and models its main loop."""

import inspect
import json
from collections import Counter
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from cases import assembly_figure
from peer import TritonBuild, compile_function

import amdgl
from amdgl.cache import digest, source_digest
from amdgl.files import write_files
from amdgl.targets import TARGETS

SHORT, LONG = 14, 38
"""Steps of the source's loop. A loop unrolled by 2, 3, 4, 6 or 8 has the same remainder in both."""
ENOUGH_WORKGROUPS = 64
LOWERING_OPTIONS = ("waves_per_eu", "llvm_fn_attrs")


class Figures(NamedTuple):
    """Of one step of the source's loop. Instructions are one wave's."""

    cycles: float
    matrix_cycles: float
    instructions: float
    matrix_instructions: float
    spills: float
    registers: int
    waves: float
    """On a SIMD."""
    profile: str


def as_passed(arguments):
    """Python's numbers in the types that a launch gives them."""
    types = {int: np.int32, float: np.float32, np.float64: np.float32}
    return [types[type(each)](each) if type(each) in types else each for each in arguments]


def triton_output(build, folder):
    function = build.function
    names = [name for name in function.arg_names if name not in build.constants]
    arguments = dict(zip(names, as_passed(build.launch(SHORT).arguments), strict=True))
    inputs = function.cache_key, str(build), build.constants, build.options, version("triton")
    output = TritonBuild(folder / _key(build, inputs))
    if not output.path("json").exists():
        options = {"enable_fp_fusion": True, **build.options}  # The default, which Triton warns of.
        output.keep(compile_function(function, arguments, build.constants, build.arch, options))
    return output


def compile_build(build, path, folder):
    """`path` is "triton" for Triton's own code, and else the stage of Triton's at which amdgl takes over."""
    output = triton_output(build, folder)
    if path == "triton":
        return output.kernel()
    if path == "ttir":
        return amdgl.compile(output.path(path), arch=build.arch, **build.options)
    return amdgl.compile(output.path(path), **{name: build.options.get(name) for name in LOWERING_OPTIONS})


def checked_run(build, kernel, is_ours):
    """The profile of a short launch, whose results must be right. Ours must have no hazard or finding."""
    if is_ours and (findings := amdgl.check(kernel)):
        raise AssertionError("\n".join(map(str, findings)))
    grid, arguments, expected, tolerance = build.launch(SHORT)
    counts = amdgl.simulate(kernel, grid, *arguments, check=is_ours, timing=True, workers=1)
    for place, values in expected.items():
        rounded = values.astype(arguments[place].dtype).astype(np.float32)
        np.testing.assert_allclose(arguments[place].astype(np.float32), rounded, tolerance, tolerance)
    return counts.profile


def crowded_run(build, kernel):
    """The profile of a long launch's first program, on a compute unit that is full of its like."""
    grid, arguments, _, _ = build.launch(LONG)
    options = {"programs": [0], "compute_units": 1, "check": False, "timing": True}
    return amdgl.simulate(kernel, (*grid, ENOUGH_WORKGROUPS), *arguments, **options).profile


def steps_of_a_trip(short, long):
    """Peeled steps and remainders are the same in both launches, so the main loop does all further steps."""
    further = sum(loop.trips for loop in long.loops) - sum(loop.trips for loop in short.loops)
    if not short.loops or further <= 0 or (LONG - SHORT) % further:
        raise AssertionError(f"{LONG - SHORT} further steps took {further} further trips")
    return (LONG - SHORT) // further


def measure(build, kernel, is_ours):
    short, long = checked_run(build, kernel, is_ours), crowded_run(build, kernel)
    loop, steps = long.loops[0], steps_of_a_trip(short, long)
    classes = sum((Counter(line.instructions) for line in loop.lines), Counter())
    of_a_trip = loop.cycles, loop.matrix_cycles, classes.total(), classes["matrix"], classes["spill"]
    waves = long.resident_workgroups * kernel.metadata.num_warps / TARGETS[build.arch].simds_per_cu
    registers = assembly_figure(kernel.asm["amdgcn"], "vgpr_count")
    return Figures(*(each / steps for each in of_a_trip), registers, waves, str(long))


def measure_once(build, kernel, is_ours, folder):
    """Code that the folder has figures for is not run again."""
    inputs = str(build), is_ours, kernel.metadata.shared, kernel.asm["amdgcn"], TARGETS[build.arch].timing
    file = folder / f"{_key(build, (*inputs, source_digest('simulator/timing')))}.json"
    if not file.exists():
        write_files({file: json.dumps(measure(build, kernel, is_ours)).encode()})
    return Figures(*json.loads(file.read_text()))


def _key(build, inputs):
    return digest(repr(inputs).encode(), inspect.getsource(build.launcher).encode()).hex()[:16]
