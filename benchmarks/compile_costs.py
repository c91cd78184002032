"""What a compile costs in time and memory, with amdgl and with Triton, interleaved."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
import triton_stages
from generators.trial import KernelText, tensor
from resident_memory import peak_bytes

import amdgl
from amdgl.compiler import compile_to
from amdgl.dialects import parse, print_module


class Seconds(NamedTuple):
    wall: float
    cpu: float


def _cpu_seconds():
    """Of this process and all below it, living or ended."""
    total = time.process_time() + sum(os.times()[2:4])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total


def _time(job):
    cpu, start = _cpu_seconds(), time.perf_counter()
    job()
    wall = time.perf_counter() - start
    time.sleep(0.005)  # An ended child's time counts once its parent has reaped it.
    return Seconds(wall, _cpu_seconds() - cpu)


def side_by_side(jobs, repeats):
    """The least wall-clock time of each job, and its mean CPU time, as children's is known only in ticks."""
    runs = zip(*([_time(job) for job in jobs] for _ in range(repeats)))
    return [Seconds(min(run.wall for run in each), sum(run.cpu for run in each) / repeats) for each in runs]


def warm_times(case, stage, repeats):
    """amdgl's time and Triton's, from the case's `ttgir` or `ttir`."""
    options, knobs = case.spec.OPTIONS, case.get("KNOBS", {})
    with tempfile.TemporaryDirectory() as folder:
        path = getattr(case, stage)
        if "async_copy_local_to_global" in path.read_text():  # Triton cannot read its own cache hints there.
            path = Path(folder) / path.name
            path.write_text(print_module(parse(case.ttgir.read_text())))
        ours = partial(amdgl.compile, path, case.arch, **(options | knobs if stage == "ttir" else {}))
        return side_by_side(
            [ours, partial(triton_stages.compile_file, path, case.arch, options, knobs)], repeats
        )


def _commands(case):
    """amdgl's command, `triton.compile`, and Triton's bare stages."""
    stages = [sys.executable, triton_stages.__file__, case.ttgir, case.arch]
    return [[sys.executable, "-m", "amdgl", "compile", case.ttgir, "-o", "-"], [*stages, "--public"], stages]


def new_process_times(case, repeats):
    run = partial(subprocess.run, check=True, capture_output=True)
    return side_by_side([partial(run, command) for command in _commands(case)], repeats)


def peak_memory(case):
    """Of amdgl's command and of `triton.compile`."""
    return [peak_bytes(command) for command in _commands(case)[:2]]


def _growing_kernel(steps, with_buffers):
    text = KernelText("gfx1250", 4)
    layout = "#ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"
    shared = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
    type, memdesc = tensor([256], "f32", layout), f"!ttg.memdesc<256xf32, {shared}, #ttg.shared_memory>"
    value = first = text.load([256], "f32", layout)
    buffers = []
    for _ in range(steps):
        value = text.value(
            f"arith.addf {text.value(f'arith.mulf {value}, {value} : {type}')}, {first} : {type}"
        )
        buffers += [text.value(f"ttg.local_alloc {value} : ({type}) -> {memdesc}")] if with_buffers else []
    for buffer in buffers:
        value = text.value(
            f"arith.addf {text.value(f'ttg.local_load {buffer} : {memdesc} -> {type}')}, {value} : {type}"
        )
    text.store(value, [256], "f32", layout)
    return str(text)


def growth(steps, with_buffers, repeats):
    """The time of all but LLVM for a kernel of ten times the steps, and for one of `steps`."""
    kernels = [_growing_kernel(count, with_buffers) for count in (10 * steps, steps)]
    return side_by_side([partial(compile_to, "llir", kernel) for kernel in kernels], repeats)
