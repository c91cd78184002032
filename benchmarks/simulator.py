"""Times the simulator, with all checks on, beside an earlier commit's and beside Triton's interpreter.

    python benchmarks/simulator.py [--seconds S] [--baseline COMMIT_OR_FOLDER] [--arch ARCH...] [--large]

Both simulators run the same assembly, and Triton runs the kernels' source. Each measurement is a process of
its own, which launches one kernel again and again for about S seconds. Times are CPU seconds of all threads
in the best launch, and include setting it up, so more cores do not flatter them.
"""

import argparse
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT / "tests" / "corpus"
ARCHS = ("gfx1250", "gfx950", "gfx942")


def halves(*shape):
    return (np.random.default_rng(0).integers(-8, 9, shape, np.int8) / np.float16(8)).astype(np.float16)


def gemm(size):
    """64x64x32 tiles, with masks."""
    return ((size // 64) ** 2,), [halves(size, size), halves(size, size), halves(size, size), *[size] * 4]


def large_gemm(size):
    """256x256x64 tiles."""
    return (size // 256,) * 2, [halves(size, size), halves(size, size), halves(size, size), size, size]


def attention(length):
    arrays = [halves(2, length, 64) for _ in range(4)]
    return (length // 64, 2), [*arrays, np.zeros((2, length), np.float32), length, 0.125]


def vector_add(size):
    return (size // 1024,), [*(halves(size).astype(np.float32) for _ in range(3)), size]


def softmax(rows):
    return (rows // 4,), [*(halves(rows, 1024).astype(np.float32) for _ in range(2)), rows, 1024, 1024]


LAUNCHES = {
    "tl_matmul_f16": gemm,
    "tl_matmul_large": large_gemm,
    "tl_flash_attention": attention,
    "tl_vector_add": vector_add,
    "tl_softmax": softmax,
}
AGAINST_BASELINE = [
    ("tl_matmul_f16", 512),
    ("tl_matmul_large", 512),
    ("tl_flash_attention", 512),
    ("tl_vector_add", 1 << 18),
    ("tl_softmax", 256),
]
AGAINST_TRITON = [("tl_matmul_f16", 512), ("tl_vector_add", 1 << 18)]
SMALL, LARGE = ("tl_vector_add", 4096), ("tl_matmul_large", 4096)


class Measurement(NamedTuple):
    instructions: int
    seconds: float
    first_seconds: float
    wall_seconds: float
    megabytes: float
    """The peak of the process."""


def import_file(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def triton_launcher(name):
    os.environ["TRITON_INTERPRET"] = "1"
    import torch

    kernel = getattr(import_file(CORPUS / name / "kernel.py"), name)
    constants = import_file(CORPUS / name / "case.py").CONSTEXPRS

    def launch(grid, arguments):
        tensors = [torch.from_numpy(each) if isinstance(each, np.ndarray) else each for each in arguments]
        kernel[grid](*tensors, **constants)
        return 0

    return launch


def amdgl_launcher(path):
    """A first launch includes importing the simulator."""
    import amdgl

    kernels = []

    def launch(grid, arguments):
        if not kernels:
            options = json.loads(Path(path).with_suffix(".options").read_text())
            kernels.append(amdgl.load_kernel(path, **options))
        return amdgl.simulate(kernels[0], grid, *arguments).instructions

    return launch


def measure_here(name, size, duration, path):
    launch = amdgl_launcher(path) if path else triton_launcher(name)
    (grid, arguments), times, walls = LAUNCHES[name](size), [], []
    while len(times) < (2 if duration else 1) or sum(times[1:]) < duration:
        start, wall_start = time.process_time(), time.perf_counter()
        instructions = launch(grid, arguments)
        times.append(time.process_time() - start)
        walls.append(time.perf_counter() - wall_start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if name.startswith("tl_matmul"):
        left, right, result = (each.astype(np.float32) for each in arguments[:3])
        right = right.T if name == "tl_matmul_large" else right
        np.testing.assert_array_equal(result[::61], (left[::61] @ right).astype(np.float16))
    return Measurement(instructions, min(times), times[0], min(walls), peak)


class Bench:
    def __init__(self, folder, baseline, duration, archs=ARCHS):
        self.archs = archs
        self.folder, self.duration, self.baseline = folder, duration, Path(baseline)
        if not self.baseline.is_dir():
            self.baseline, archive = folder / "baseline", folder / "baseline.tar"
            subprocess.run(["git", "archive", "-o", archive, baseline, "amdgl"], cwd=ROOT, check=True)
            with tarfile.open(archive) as contents:
                contents.extractall(self.baseline, filter="data")

    def assembly(self, name, arch):
        import amdgl

        path = self.folder / f"{name}-{arch}.s"
        if not path.exists():
            kernel = amdgl.compile(CORPUS / name / f"{arch}.ttgir")
            options = {"shared": kernel.metadata.shared, "num_warps": kernel.metadata.num_warps}
            path.write_text(kernel.asm["amdgcn"])
            path.with_suffix(".options").write_text(json.dumps(options))
        return str(path)

    def measure(self, name, size, arch=None, root=ROOT, duration=None):
        """Without a target, in Triton's interpreter."""
        job = name, size, self.duration if duration is None else duration, arch and self.assembly(name, arch)
        command = [sys.executable, __file__, "--job", json.dumps(job)]
        environment = os.environ | {"PYTHONPATH": str(root)}
        return Measurement(*json.loads(subprocess.check_output(command, env=environment)))

    def against_baseline(self):
        print("| kernel | size | target | instructions a second | baseline | ratio |\n" + "| --- " * 6 + "|")
        for name, size in AGAINST_BASELINE:
            for arch in self.archs:
                ours, theirs = (self.measure(name, size, arch, root) for root in (ROOT, self.baseline))
                rates = " | ".join(f"{each.instructions / each.seconds:,.0f}" for each in (ours, theirs))
                ratio = theirs.seconds / ours.seconds
                print(f"| {name} | {size} | {arch} | {rates} | {ratio:.0f} |", flush=True)

    def against_triton(self):
        print("\n| kernel | size | target | seconds | Triton's interpreter | ratio |\n" + "| --- " * 6 + "|")
        for name, size in AGAINST_TRITON:
            theirs = self.measure(name, size).seconds
            for arch in self.archs:
                ours = self.measure(name, size, arch).seconds
                print(
                    f"| {name} | {size} | {arch} | {ours:.4f} | {theirs:.4f} | {ours / theirs:.3f} |",
                    flush=True,
                )

    def first_launch(self):
        ours, theirs = (
            min(self.measure(*SMALL, self.archs[0], root, 0).first_seconds for _ in range(3))
            for root in (ROOT, self.baseline)
        )
        print(f"\nfirst launch of a process, {SMALL}: {ours:.3f} s; baseline {theirs:.3f} s", flush=True)

    def large(self):
        for arch in self.archs:
            run = self.measure(*LARGE, arch, duration=0)
            times = f"{run.wall_seconds:.1f} s, {run.seconds:.1f} s of CPU"
            print(f"{LARGE} on {arch}: {times}, {run.megabytes:.0f} MB at the peak", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--baseline", default="a896ea0", help="a commit, or a folder that holds amdgl/")
    parser.add_argument("--arch", nargs="+", choices=ARCHS, default=ARCHS)
    parser.add_argument("--large", action="store_true", help="also run a 4096^3 GEMM")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        print(json.dumps(measure_here(*json.loads(options.job))))
        return
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.baseline, options.seconds, options.arch)
        bench.against_baseline()
        if importlib.util.find_spec("triton") and importlib.util.find_spec("torch"):
            bench.against_triton()
        bench.first_launch()
        if options.large:
            bench.large()


if __name__ == "__main__":
    main()
