"""Sets the cycle model beside published measurements, and prints the table of docs/timing.md. Needs Triton.

    python benchmarks/timing_validation.py [fit | held-out]

Triton compiles each kernel, as it did those that were measured, and its product is checked in the simulator.
"""

import sys
from functools import partial
from pathlib import Path

import measured_kernels as kernels
import numpy as np
import triton
from measured_kernels import ALL_AGPRS, NO_AGPRS
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

import amdgl

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))
from machine_code import run

K, TILE, READS = 1536, 256, 128
MATRIX_CYCLES = {"gfx942": 4096, "gfx950": 2048}


def compile_with_triton(function, arch, warps, options, constants):
    types = ["*fp16"] * 3 + ["i32"] + ["constexpr"] * len(constants)
    hints = {(index,): [["tt.divisibility", 16], ["tt.pointer_range", 32]] for index in range(3)}
    hints[3,] = [["tt.divisibility", 16]]
    source = GluonASTSource if function.is_gluon() else ASTSource
    compiled = triton.compile(
        source(function, dict(zip(function.arg_names, types)), constants, hints),
        GPUTarget("hip", arch, 64),
        {"num_warps": warps, "enable_fp_fusion": True, **options},
    )
    return amdgl.load_kernel(compiled.asm["amdgcn"], shared=compiled.metadata.shared, num_warps=warps)


def main_loop(kernel):
    """A spare row takes the loads that run ahead of the end of K."""
    a, b = np.random.default_rng(0).integers(-1, 2, (2, TILE + 1, K)).astype(np.float16)
    c = np.zeros((TILE, TILE), np.float16)
    loop = amdgl.simulate(kernel, 1, a, b, c, K, timing=True, check=False).profile.loops[0]
    np.testing.assert_array_equal(c, a[:TILE].astype(np.float32) @ b[:TILE].T.astype(np.float32))
    return loop


def gemm(function, warps, options, arch, **constants):
    """The cycles for one step of K. An unrolled loop shows in the matrix unit's work."""
    loop = main_loop(compile_with_triton(function, arch, warps, options, constants))
    return loop.cycles * MATRIX_CYCLES[arch] / loop.matrix_cycles


def lds_read(warps, stride, offset, arch):
    """The cycles for one `ds_read_b128` of many, whose lanes lie `stride` bytes apart."""
    lines = [
        f"v_and_b32 v1, 63, v0 ; v_mul_u32_u24 v1, {stride}, v1 ; s_mov_b32 s20, 0",
        "again:",
        *[f"ds_read_b128 v[4:7], v1 offset:{offset}"] * READS,
        "s_barrier ; s_add_i32 s20, s20, 1 ; s_cmp_lt_i32 s20, 8 ; s_cbranch_scc1 again",
    ]
    counts = run(
        "\n".join(lines), np.zeros(1), arch=arch, warps=warps, shared=16384, check=False, timing=True
    )
    return counts.profile.loops[0].cycles / READS


two_buffers = partial(gemm, kernels.double_buffered, 4, {})
ping_pong = partial(gemm, kernels.ping_pong, 8, NO_AGPRS)

# For each half its GPU, and for each loop the measured cycles and the function that models them.
HALVES = {
    "fit": (
        "gfx950",
        [
            ("`ds_read_b128`, 4 waves", 16, partial(lds_read, 4, 16, 0)),
            ("the same, with 8-way conflicts", 128, partial(lds_read, 4, 128, 0)),
            ("the same, misaligned", 256, partial(lds_read, 4, 16, 4)),
            ("`ds_read_b128`, 1 wave", 8, partial(lds_read, 1, 16, 0)),
            ("GEMM, 4 waves, two buffers", 2048 / 0.5773, partial(two_buffers, PREFETCHES_LDS=0)),
            ("the same, with LDS prefetch", 2048 / 0.5841, partial(two_buffers, PREFETCHES_LDS=1)),
            (
                "GEMM, 8 waves, ping-pong",
                2048 / 0.9984,
                partial(gemm, kernels.ping_pong_with_copies, 8, NO_AGPRS),
            ),
        ],
    ),
    "held-out": (
        "gfx942",
        [
            ("GEMM, 8 waves, ping-pong", 4107.6, partial(ping_pong, PER_PHASE=1)),
            ("GEMM, Triton's own ping-pong", 4207.5, partial(gemm, kernels.left_to_triton, 8, {})),
            ("GEMM, 8 waves, bank conflicts", 4603.6, partial(ping_pong, PER_PHASE=2)),
            ("GEMM, 4 waves, LLVM's schedule", 5870.9, partial(gemm, kernels.recycled_halves, 4, ALL_AGPRS)),
        ],
    ),
}


def main(halves):
    print("| half | GPU | loop | measured | modelled | error |\n| --- | --- | --- | --- | --- | --- |")
    summaries = []
    for half in halves:
        arch, loops = HALVES[half]
        errors = []
        for name, measured, model in loops:
            modelled = model(arch)
            errors.append(modelled / measured - 1)
            print(f"| {half} | {arch} | {name} | {measured:.0f} | {modelled:.0f} | {errors[-1]:+.1%} |")
        summaries.append(f"{half}: mean error {np.abs(errors).mean():.1%}, worst {np.abs(errors).max():.1%}")
    print("", *summaries, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:] or HALVES)
