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
from amdgl.analysis.lds.allocation import allocate
from amdgl.analysis.lds.barriers import plan_barriers
from amdgl.compiler import compile_to
from amdgl.dialects import parse, print_module
from amdgl.dialects.queries import target_of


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


LAYOUT, OTHER_LAYOUT = (
    f"#ttg.blocked<{{sizePerThread = [{each}], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}}>"
    for each in (2, 1)
)
SHARED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
TENSOR, TILE = tensor([256], "f32", LAYOUT), f"!ttg.memdesc<256xf32, {SHARED}, #ttg.shared_memory, mutable>"


def chain(steps, with_buffers=False):
    """A chain of arithmetic. Each step may leave its value in a buffer, which is read at the end."""
    text = KernelText("gfx1250", 4)
    value = first = text.load([256], "f32", LAYOUT)
    buffers = []
    for _ in range(steps):
        square = text.value(f"arith.mulf {value}, {value} : {TENSOR}")
        value = text.value(f"arith.addf {square}, {first} : {TENSOR}")
        buffers += [text.value(f"ttg.local_alloc {value} : ({TENSOR}) -> {TILE}")] if with_buffers else []
    for buffer in buffers:
        loaded = text.value(f"ttg.local_load {buffer} : {TILE} -> {TENSOR}")
        value = text.value(f"arith.addf {loaded}, {value} : {TENSOR}")
    text.store(value, [256], "f32", LAYOUT)
    return str(text)


def brief_buffers(count):
    """Buffers that are written and read at once by the same waves, so that no barrier parts them."""
    text = KernelText("gfx1250", 4)
    value = text.load([256], "f32", LAYOUT)
    for _ in range(count):
        buffer = text.value(f"ttg.local_alloc {value} : ({TENSOR}) -> {TILE}")
        value = text.value(f"ttg.local_load {buffer} : {TILE} -> {TENSOR}")
    text.store(value, [256], "f32", LAYOUT)
    return str(text)


def loop_nest(depth):
    """Each loop hands a tile from wave to wave."""
    text = KernelText("gfx1250", 4)
    value, bound = text.load([256], "f32", LAYOUT), text.parameter("i32")
    tile = text.value(f"ttg.local_alloc : () -> {TILE}")
    for _ in range(depth):
        text.line(f"scf.for {text.name()} = {text.constant(0)} to {bound} step {text.constant(1)} : i32 {{")
        text.line(f"ttg.local_store {value}, {tile} : {TENSOR} -> {TILE}")
        text.value(f"ttg.local_load {tile} : {TILE} -> {tensor([256], 'f32', OTHER_LAYOUT)}")
    text.line("}" * depth)
    return str(text)


def _own_work(kernel):
    return partial(compile_to, "llir", kernel)


def _planning(kernel):
    module = parse(compile_to("allocate-shared-memory", kernel))
    return lambda: (allocate(module, target_of(module)), plan_barriers(module))


GROWTH = {
    "amdgl's own time at ten times the ops": (_own_work, chain, 200),
    "amdgl's own time at ten times the LDS buffers": (_own_work, partial(chain, with_buffers=True), 25),
    "LDS planning at ten times the buffers, all alive": (_planning, partial(chain, with_buffers=True), 25),
    "LDS planning at ten times the buffers, one alive": (_planning, brief_buffers, 25),
    "LDS planning at ten times the loop depth": (_planning, loop_nest, 3),
}
"""What is timed, on which kernel, and the kernel's usual size. amdgl's own time is that of all but LLVM."""


def growth(name, repeats):
    """The times at ten times the usual size, and at that size."""
    job, kernel, size = GROWTH[name]
    return side_by_side([job(kernel(each)) for each in (10 * size, size)], repeats)
