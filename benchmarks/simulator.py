"""Measures the simulator: wave-instructions a second with the hazard check on, and time against grid size.

    python benchmarks/simulator.py [--seconds S]

Times are CPU seconds, and include setting the launch up. Each kernel is launched repeatedly for a second.
The first launch also reads and decodes the assembly. Hints such as `s_nop` do not count as instructions.
"""

import argparse
import os
import sys
import time
from pathlib import Path
from statistics import geometric_mean, median

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

import numpy as np
from cases import Case, launch_arguments

import amdgl

KERNELS = [
    Case("tl_vector_add"),
    Case("tl_softmax"),
    Case("tl_layernorm_backward"),
    Case("async_double_buffer"),
    Case("async_mbarrier_ring"),
    Case("gemm_f16_pipelined"),
    Case("tdm_gemm"),
    Case("flash_attention_causal"),
    Case("tl_softmax", "gfx942"),
    Case("tl_matmul_f16", "gfx942"),
    Case("tl_flash_attention", "gfx950"),
]
GRIDS = [16, 64, 256, 1024]
VECTOR_ADD_BLOCK = 1024


def measure(kernel, grid, make_arguments, duration):
    """The instructions, and the best, median and first time."""
    times = []
    kernel.asm["amdgcn"]  # The compiler makes the assembly on demand.
    while not times or sum(times) < duration:
        arguments = make_arguments()
        start = time.process_time()
        counts = amdgl.simulate(kernel, grid, *arguments)
        times.append(time.process_time() - start)
    return counts.instructions, min(times), median(times), times[0]


def report_rates(duration):
    print("| kernel | instructions | best rate | median | first launch |\n| --- | --- | --- | --- | --- |")
    rates = []
    for case in KERNELS:
        kernel = amdgl.compile(case.ttgir)
        instructions, *times = measure(
            kernel, case.spec.GRID, lambda case=case: launch_arguments(case.arguments()), duration
        )
        rates.append(instructions / times[0])
        columns = " | ".join(f"{instructions / seconds:,.0f}" for seconds in times)
        print(f"| {case} | {instructions:,} | {columns} |", flush=True)
    print(f"| geometric mean | | {geometric_mean(rates):,.0f} | | |")


def report_scaling(duration):
    print("\n| programs of tl_vector_add | median seconds | ms a program |\n| --- | --- | --- |")
    kernel = amdgl.compile(Case("tl_vector_add").ttgir)
    for grid in GRIDS:
        size = grid * VECTOR_ADD_BLOCK
        arguments = [*(np.ones(size, np.float32) for _ in range(3)), size]
        _, _, seconds, _ = measure(kernel, grid, arguments.copy, duration)
        print(f"| {grid} | {seconds:.2f} | {1000 * seconds / grid:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    report_rates(options.seconds)
    report_scaling(options.seconds)
