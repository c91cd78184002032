"""`amdgl run`. Its inputs are never changed: each array that the kernel changes is saved under a new name."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from amdgl.files import keep_inputs
from amdgl.progress import progress_bar
from amdgl.runtime.kernel import Kernel
from amdgl.tools.launch_options import Arrays, add_launch_options, read_counts
from amdgl.tools.source_options import add_source_options, source_and_options

_MACHINE_CODE_SUFFIXES = (".s", ".amdgcn", ".hsaco", ".co")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="IR, assembly (.s, .amdgcn) or a code object (.hsaco)")
    add_launch_options(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="where NAME.out.npy goes; by default, beside NAME.npy",
    )
    parser.add_argument(
        "--order", choices=("forward", "reverse", "random"), default="forward", help="of waves"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for --order random")
    parser.add_argument("--no-check", action="store_true", help="ignore races and uninitialized bytes")
    parser.add_argument("--ignore", action="append", default=[], metavar="KIND", help="a kind of hazard")
    parser.add_argument(
        "--program",
        action="append",
        type=read_counts,
        metavar="X[,Y[,Z]]",
        help="run only this one; repeatable",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="threads; by default one for each core")
    parser.add_argument(
        "--limit", type=int, metavar="N", help="instructions after which a program is endless"
    )
    parser.add_argument("--timing", action="store_true", help="print the modelled cycles, by loop and line")
    parser.add_argument("--trace", type=Path, metavar="JSON", help="also write the timeline, for Perfetto")
    group = parser.add_argument_group("for machine code")
    group.add_argument(
        "--metadata", type=Path, metavar="JSON", help="amdgl's or Triton's; by default, beside FILE"
    )
    group.add_argument("--shared", type=int, metavar="BYTES", help="dynamic LDS, if there is no metadata")
    add_source_options(parser)


def run(arguments: Namespace) -> int:
    from amdgl.simulator import simulate

    arrays = Arrays(arguments.output)
    values = arrays.read_arguments(arguments.values)
    counts = simulate(
        _kernel(arguments),
        arguments.grid,
        *values,
        check=not arguments.no_check,
        ignore=arguments.ignore,
        programs=arguments.program,
        workers=arguments.workers,
        timing=arguments.timing or arguments.trace is not None,
        order=arguments.order,
        seed=arguments.seed,
        progress=progress_bar("programs have run"),
        **({} if arguments.limit is None else {"limit": arguments.limit}),
    )
    traces = (
        {arguments.trace: counts.profile.to_trace().encode()} if counts.profile and arguments.trace else {}
    )
    code = Path(arguments.file)
    keep_inputs([code, arguments.metadata or code.with_suffix(".json")], list(traces))
    saved = arrays.save_changed(traces)
    print(counts)
    if counts.profile:
        print(counts.profile)
    for path in saved:
        print(f"saved {path}")
    return 0


def _kernel(arguments: Namespace) -> Kernel:
    path = Path(arguments.file)
    if path.suffix.lower() in _MACHINE_CODE_SUFFIXES:
        from amdgl.simulator import load_kernel

        facts = {name: getattr(arguments, name) for name in ("metadata", "shared", "num_warps", "num_ctas")}
        return load_kernel(path, name=arguments.kernel, **facts)
    from amdgl.compiler import compile

    source, options = source_and_options(arguments)
    kernel = compile(source, **options)
    for remark in kernel.remarks:
        print(remark, file=sys.stderr)
    return kernel
