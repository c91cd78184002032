"""Models the main loops of production kernels, as amdgl and Triton 3.9 compile them, and prints two tables.

    python benchmarks/loop_cycles.py [--match TEXT] [--path ttir|ttgir] [--keep FOLDER] [--show WHAT]
    python benchmarks/loop_cycles.py --write

A kernel that is wrong, has a hazard or fails the static check makes the status 1.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from loop_figures import Figures, compile_build, measure_once
from production import BUILDS
from production.build import CDNA, Build
from tables import header, table_row, verdict, write_table

import amdgl

SUMMARY = header("modelled, against Triton 3.9", "amdgl", "target", "met")
DETAILS = header(
    *("kernel", "GPU", "from", "ratio", "cycles", "matrix use, %", "instructions"),
    *("for each matrix instruction", "spills", "registers", "waves"),
)
SHOWN = ("profile", "amdgcn", "llir", "ttgir")


class Comparison(NamedTuple):
    build: Build
    path: str
    ours: Figures
    theirs: Figures

    def __str__(self):
        return f"{self.build} from {self.source}"

    @property
    def source(self):
        return "Gluon" if self.build.function.is_gluon() else self.path.upper()

    def ratio(self, figure):
        return figure(self.ours) / figure(self.theirs)


def cycles(figures):
    return figures.cycles


def matrix_use(figures):
    return 100 * figures.matrix_cycles / figures.cycles


def density(figures):
    return figures.instructions / figures.matrix_instructions


def cells_of(figures):
    has_matrix = figures.matrix_instructions > 0
    yield f"{figures.cycles:.0f}"
    yield f"{matrix_use(figures):.0f}" if has_matrix else "-"
    yield f"{figures.instructions:.0f}"
    yield f"{density(figures):.1f}" if has_matrix else "-"
    yield from (f"{figures.spills:.0f}", str(figures.registers), f"{figures.waves:g}")


def build_row(each):
    pairs = map(" / ".join, zip(cells_of(each.ours), cells_of(each.theirs)))
    return table_row(each.build.name, each.build.arch, each.source, f"{each.ratio(cycles):.2f}", *pairs)


def verdict_row(measure, figure, target, is_met):
    return table_row(measure, figure, target, verdict(is_met))


def ratio_rows(measure, comparisons, figure, mean_target, worst_target):
    if comparisons:
        mean = geometric_mean(each.ratio(figure) for each in comparisons)
        worst = max(comparisons, key=lambda each: each.ratio(figure))
        for label, ratio, target in (
            (f"{measure}, geometric mean of {len(comparisons)}", mean, mean_target),
            (f"the worst ({worst})", worst.ratio(figure), worst_target),
        ):
            yield verdict_row(label, f"{ratio:.2f}", f"at most {target}", ratio <= target)


def summary_rows(comparisons):
    from_ttir = [each for each in comparisons if each.path == "ttir" and each.build.arch in CDNA]
    from_ttgir = [each for each in comparisons if each.path == "ttgir"]
    yield from ratio_rows("main-loop cycles from TTIR on gfx942 and gfx950", from_ttir, cycles, 0.9, 1.05)
    yield from ratio_rows(
        "main-loop cycles from Triton's TTGIR and from Gluon", from_ttgir, cycles, 1.0, 1.05
    )
    for each in from_ttir:
        if each.build.name == "gemm 256x256x64":
            use = matrix_use(each.ours)
            yield verdict_row(f"matrix use of {each}", f"{use:.0f}%", "at least 90%", use >= 90)
    with_matrix = [each for each in comparisons if each.ours.matrix_instructions]
    yield from ratio_rows(
        "main-loop instructions for each matrix instruction", with_matrix, density, 1.0, 1.25
    )
    for measure, count in (
        (
            "builds that spill in a loop where Triton's does not",
            sum(each.ours.spills > 0 and not each.theirs.spills for each in comparisons),
        ),
        ("builds with fewer waves a SIMD", sum(each.ours.waves < each.theirs.waves for each in comparisons)),
    ):
        yield verdict_row(measure, f"{count} of {len(comparisons)}", "none", not count)


def figures_of(build, path, folder, shown):
    kernel = compile_build(build, path, folder)
    if shown and shown in kernel.asm:
        print(f"; {build}, {path}", kernel.asm[shown], sep="\n")
    figures = measure_once(build, kernel, path != "triton", folder)
    if shown == "profile":
        print(f"; {build}, {path}", figures.profile, sep="\n")
    return figures


def compare(builds, paths, folder, shown):
    """The comparisons, and how many builds failed. A row is printed as soon as it is known."""
    comparisons, failures = [], 0
    print(DETAILS)
    for build in builds:
        theirs = figures_of(build, "triton", folder, shown if "triton" in paths else None)
        for path in ("ttgir",) if build.function.is_gluon() else ("ttir", "ttgir"):
            if path not in paths:
                continue
            try:
                comparisons.append(Comparison(build, path, figures_of(build, path, folder, shown), theirs))
                print(build_row(comparisons[-1]), flush=True)
            except (AssertionError, amdgl.AmdglError) as fault:
                print(f"{build} from {path} FAILED: {fault}", file=sys.stderr)
                failures += 1
    return comparisons, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--match", default="", help="a regular expression for 'KERNEL GPU'")
    parser.add_argument(
        "--path",
        action="append",
        choices=("ttir", "ttgir", "triton"),
        help="where amdgl takes over, by default at both; 'triton' shows Triton's own code",
    )
    parser.add_argument("--keep", type=Path, help="a folder that keeps Triton's builds, and all figures")
    parser.add_argument("--show", choices=SHOWN, help="print this for each build")
    parser.add_argument("--write", action="store_true", help="put the tables into docs/benchmarks.md")
    arguments = parser.parse_args()
    if arguments.write and (arguments.match or arguments.path):
        parser.error("--write needs all builds and both paths")
    builds = [build for build in BUILDS if re.search(arguments.match, str(build))]
    if not builds:
        parser.error(f"no build matches; there are: {'; '.join(map(str, BUILDS))}")
    with tempfile.TemporaryDirectory() as scratch:
        folder, paths = arguments.keep or Path(scratch), arguments.path or ("ttir", "ttgir")
        comparisons, failures = compare(builds, paths, folder, arguments.show)
    print("", SUMMARY, *summary_rows(comparisons), sep="\n")
    if failures:
        sys.exit(f"{failures} failed")
    if arguments.write:
        write_table(SUMMARY, summary_rows(comparisons))
        write_table(DETAILS, map(build_row, comparisons))


if __name__ == "__main__":
    main()
