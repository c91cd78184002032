"""Runs amdgl and Triton 3.9 side by side over the corpus, and writes the table of docs/benchmarks.md.

    python benchmarks/against_triton.py [--only time|code] [--match TEXT] [--repeats N]

With `--only` or `--match`, the table is printed but not written. Each kernel's figures go to standard error.
"""

import argparse
import os
import re
import sys
import warnings
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import compile_costs
from cases import ALL_CASES, CASES, ROOT, assembly_figure, assert_right, instruction_names
from peer import triton_build

import amdgl

PAGE = ROOT / "docs" / "benchmarks.md"
HEADER = "| measure | amdgl | Triton | ratio | target | met |\n| --- | --- | --- | --- | --- | --- |\n"
LARGEST_KERNEL = CASES["tl_matmul_large"]


def row(measure, ours, theirs, ratio, target=None):
    verdict = "" if target is None else "yes" if ratio <= target else "**no**"
    return (
        f"| {measure} | {ours} | {theirs} | {ratio:.2f} | {'' if target is None else target} | {verdict} |\n"
    )


def time_rows(measure, pairs, target):
    for kind, label in enumerate((measure, "the same, CPU time with children")):
        ours, theirs = (sum(pair[side][kind] for pair in pairs) for side in (0, 1))
        yield row(label, f"{ours:.2f} s", f"{theirs:.2f} s", ours / theirs, None if kind else target)


def measure_time(cases, repeats):
    compile_costs.warm_times(CASES["tl_matmul_f16"], "ttir", 1)
    for stage, target in (("ttgir", 0.7), ("ttir", 0.9)):
        times = {}
        for case in cases:
            if getattr(case, stage).exists() and not case.get("MAY_REFUSE"):
                ours, theirs = times[case] = compile_costs.warm_times(case, stage, repeats)
                print(
                    f"{case} {stage}: {ours.wall * 1e3:.0f} ms, Triton {theirs.wall * 1e3:.0f}",
                    file=sys.stderr,
                )
        if not times:
            continue
        yield from time_rows(
            f"{stage.upper()} to code object, warm, sum of {len(times)}", times.values(), target
        )
        if stage == "ttgir":
            worst, (ours, theirs) = max(times.items(), key=lambda item: item[1][0].wall / item[1][1].wall)
            figures = (f"{side.wall * 1e3:.0f} ms" for side in (ours, theirs))
            yield row(f"the worst kernel (`{worst}`)", *figures, ours.wall / theirs.wall, 2)
    ours, theirs, bare = compile_costs.new_process_times(CASES["async_roundtrip"], 2 * repeats)
    yield from time_rows("a new process compiling `async_roundtrip`", [(ours, theirs)], 1)
    yield next(
        time_rows("the same, against Triton's bare stages, without its cache key", [(ours, bare)], None)
    )
    ours, theirs = compile_costs.peak_memory(LARGEST_KERNEL)
    yield row(
        f"peak memory on `{LARGEST_KERNEL}`", f"{ours >> 20} MiB", f"{theirs >> 20} MiB", ours / theirs, 1
    )
    for name in compile_costs.GROWTH:
        large, small = (each.wall for each in compile_costs.growth(name, 2 * repeats))
        figures = f"{small * 1e3:.0f} to {large * 1e3:.0f} ms"
        yield row(name, figures, "", large / small, 12)


class Code(NamedTuple):
    instructions: int
    vgprs: int
    spills: int
    lds_bytes: int
    barriers: int
    conflict_cycles: int
    executed: int


def measure(case, kernel):
    """The kernel must be right, too."""
    assembly, counts = kernel.asm["amdgcn"], assert_right(case, kernel, check=False)
    registers = (assembly_figure(assembly, name) for name in ("vgpr_count", "vgpr_spill_count"))
    dynamic = (counts.barriers, counts.conflict_cycles, counts.instructions)
    return Code(len(instruction_names(assembly)), *registers, kernel.metadata.shared, *dynamic)


def ratio_rows(label, ratios, mean_target, worst_target):
    yield row(
        f"{label}, geometric mean of {len(ratios)}", "", "", geometric_mean(ratios.values()), mean_target
    )
    worst = max(ratios, key=ratios.get)
    yield row(f"the worst kernel (`{worst}`)", "", "", ratios[worst], worst_target)


def excess_row(label, field, ours, theirs):
    sums = [sum(getattr(code, field) for code in side.values()) for side in (ours, theirs)]
    above = [f"`{case}`" for case in ours if getattr(ours[case], field) > getattr(theirs[case], field)]
    named = ", ".join(above) if len(above) <= 5 else f"{len(above)} kernels"
    verdict = f"**no**: more on {named}" if above else "yes"
    ratio = sums[0] / max(sums[1], 1)
    return f"| {label} | {sums[0]:,} | {sums[1]:,} | {ratio:.2f} | no kernel above | {verdict} |\n"


def measure_code(cases):
    cases = [
        case for case in cases if case.spec.GROUP not in ("trap", "hazard") and not case.get("TRITON_RACES")
    ]
    theirs = {case: measure(case, triton_build(case).kernel()) for case in cases}
    for generator, suffix in (("llvmlite", ""), ("triton", ", with Triton's code generator")):
        ours = {case: measure(case, amdgl.compile(case.ttgir, code_generator=generator)) for case in cases}
        for case in cases:
            print(case, generator, *(f"{a}/{b}" for a, b in zip(ours[case], theirs[case])), file=sys.stderr)
        is_default = not suffix
        ratios = {case: ours[case].instructions / theirs[case].instructions for case in cases}
        yield from ratio_rows(
            f"instructions{suffix}", ratios, *((0.95, 1.25) if is_default else (None, None))
        )
        executed = geometric_mean(ours[case].executed / theirs[case].executed for case in cases)
        yield row(f"executed instructions{suffix}, geometric mean", "", "", executed)
        vgprs = geometric_mean(max(ours[case].vgprs, 1) / max(theirs[case].vgprs, 1) for case in cases)
        yield row(f"VGPRs{suffix}, geometric mean", "", "", vgprs, 1 if is_default else None)
        yield excess_row(f"spilled VGPRs{suffix}", "spills", ours, theirs)
        if is_default:
            yield excess_row("LDS bytes", "lds_bytes", ours, theirs)
            yield excess_row("executed barriers", "barriers", ours, theirs)
            yield excess_row("bank-conflict cycles", "conflict_cycles", ours, theirs)
            yield from noalias_rows(cases, theirs)
            yield from ttir_rows([case for case in cases if case.ttir.exists()], ours, theirs)


def noalias_rows(cases, theirs):
    """Triton takes this promise for granted."""
    ours = {case: measure(case, amdgl.compile(case.ttgir, noalias=True)) for case in cases}
    ratios = {case: ours[case].instructions / theirs[case].instructions for case in cases}
    yield from ratio_rows("instructions with `noalias`", ratios, None, None)
    yield excess_row("executed barriers with `noalias`", "barriers", ours, theirs)


def ttir_rows(cases, from_ttgir, theirs):
    if not cases:
        return
    ours = {case: measure(case, amdgl.compile(case.ttir, **case.ttir_options)) for case in cases}
    ratios = {case: ours[case].executed / from_ttgir[case].executed for case in cases}
    yield from ratio_rows("executed instructions from TTIR, against from Triton's TTGIR", ratios, 1.1, 1.5)
    yield excess_row("spilled VGPRs from TTIR", "spills", ours, {case: theirs[case] for case in cases})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=("time", "code"))
    parser.add_argument("--match", default="", help="a regular expression for the cases")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = [case for case in ALL_CASES if re.search(arguments.match, str(case))]
    table = HEADER
    if arguments.only != "code":
        table += "".join(measure_time(cases, arguments.repeats))
    if arguments.only != "time":
        table += "".join(measure_code(cases))
    print(table)
    if not arguments.only and not arguments.match:
        PAGE.write_text(re.sub(re.escape(HEADER) + r"(\|.*\n)*", lambda _: table, PAGE.read_text()))


if __name__ == "__main__":
    main()
