"""Runs amdgl and Triton 3.9 side by side over the corpus, and prints three tables of docs/benchmarks.md.

    python benchmarks/against_triton.py [--only time|code|ported] [--match TEXT | --write] [--repeats N]

Each kernel's figures go to standard error.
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
from cases import ALL_CASES, CASES, assembly_figure, assert_right, instruction_names, ported
from peer import triton_build
from tables import header, table_row, verdict, write_table

import amdgl

TITLES = {"time": "compile time and memory", "code": "code", "ported": "code for RDNA and gfx90a"}
LARGEST_KERNEL = CASES["tl_matmul_large"]
PORTED_ARCHS = ("gfx1201", "gfx1100", "gfx90a")
NO_MORE = "no kernel above", lambda ours, theirs: ours > theirs
NONE_NEW = "none where Triton has none", lambda ours, theirs: ours and not theirs


def row(measure, ours, theirs, ratio, target=None):
    judgement = ("", "") if target is None else (target, verdict(ratio <= target))
    return table_row(measure, ours, theirs, f"{ratio:.2f}", *judgement)


def time_rows(measure, pairs, target):
    for kind, label in enumerate((measure, "the same, CPU time with children")):
        ours, theirs = (sum(pair[side][kind] for pair in pairs) for side in (0, 1))
        yield row(label, f"{ours:.2f} s", f"{theirs:.2f} s", ours / theirs, None if kind else target)


def measure_time(cases, repeats):
    compile_costs.warm_times(CASES["tl_matmul_f16"], "ttir", 1)
    for stage in ("ttgir", "ttir"):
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
            f"{stage.upper()} to code object, warm, sum of {len(times)}", times.values(), 0.55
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


def print_figures(case, variant, ours, theirs):
    print(case, variant, *(f"{a}/{b}" for a, b in zip(ours, theirs)), file=sys.stderr)


def ratio_rows(label, ratios, mean_target, worst_target):
    yield row(
        f"{label}, geometric mean of {len(ratios)}", "", "", geometric_mean(ratios.values()), mean_target
    )
    worst = max(ratios, key=ratios.get)
    yield row(f"the worst kernel (`{worst}`)", "", "", ratios[worst], worst_target)


def excess_row(label, field, ours, theirs, rule=NO_MORE):
    target, exceeds = rule
    sums = [sum(getattr(code, field) for code in side.values()) for side in (ours, theirs)]
    above = [
        f"`{case}`" for case in ours if exceeds(getattr(ours[case], field), getattr(theirs[case], field))
    ]
    named = ", ".join(above) if len(above) <= 5 else f"{len(above)} kernels"
    met = f"{verdict(False)}: more on {named}" if above else verdict(True)
    ratio = sums[0] / max(sums[1], 1)
    return table_row(label, f"{sums[0]:,}", f"{sums[1]:,}", f"{ratio:.2f}", target, met)


def measure_code(cases):
    cases = [
        case for case in cases if case.spec.GROUP not in ("trap", "hazard") and not case.get("TRITON_RACES")
    ]
    if not cases:
        return
    theirs = {case: measure(case, triton_build(case).kernel()) for case in cases}
    for generator, suffix in (("llvmlite", ""), ("triton", ", with Triton's code generator")):
        ours = {case: measure(case, amdgl.compile(case.ttgir, code_generator=generator)) for case in cases}
        for case in cases:
            print_figures(case, generator, ours[case], theirs[case])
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


def measure_ported(pattern):
    for arch in PORTED_ARCHS:
        cases = [case for case in ported(arch, ("triton",)) if re.search(pattern, str(case))]
        if not cases:
            continue
        theirs = {case: measure(case, triton_build(case).kernel()) for case in cases}
        for stage in ("ttgir", "ttir"):
            ours = {}
            for case in cases:
                options = case.ttir_options if stage == "ttir" else {}
                ours[case] = measure(case, amdgl.compile(getattr(case, stage), **options))
                print_figures(case, stage, ours[case], theirs[case])
            mean = geometric_mean(ours[case].instructions / theirs[case].instructions for case in cases)
            label = f"{arch} from {stage.upper()}"
            yield row(f"{label}: instructions, geometric mean of {len(cases)}", "", "", mean, 1)
            yield excess_row(f"{label}: spilled VGPRs", "spills", ours, theirs, NONE_NEW)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=TITLES)
    parser.add_argument("--repeats", type=int, default=3)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--match", default="", help="a regular expression for the cases")
    either.add_argument("--write", action="store_true", help="put the tables into docs/benchmarks.md")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = [case for case in ALL_CASES if re.search(arguments.match, str(case))]
    tables = {
        "time": measure_time(cases, arguments.repeats),
        "code": measure_code(cases),
        "ported": measure_ported(arguments.match),
    }
    for name in [arguments.only] if arguments.only else tables:
        head, rows = header(TITLES[name], "amdgl", "Triton", "ratio", "target", "met"), list(tables[name])
        print(head, *rows, "", sep="\n", flush=True)
        if arguments.write:
            write_table(head, rows)


if __name__ == "__main__":
    main()
