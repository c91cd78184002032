"""`amdgl explain`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from amdgl.diagnostics import AmdglError
from amdgl.files import keep_inputs, write_files
from amdgl.tools.launch_options import Arrays, add_launch_options
from amdgl.tools.source_options import add_source_options, source_and_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="TTGIR, TTIR or a Gluon file; - for standard input")
    add_launch_options(parser, is_required=False)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--html", metavar="OUT", type=Path, help="write a page with pictures, in place of the text"
    )
    parser.add_argument("--trace", type=Path, metavar="JSON", help="also write the timeline, for Perfetto")
    add_source_options(parser)


def run(arguments: Namespace) -> int:
    from amdgl.codegen import start

    start()  # LLVM loads in its own process while this one imports the compiler.
    from amdgl.report import explain

    source, options = source_and_options(arguments)
    if arguments.values and not arguments.grid:
        raise AmdglError("the kernel's arguments need a --grid")
    arrays = Arrays(None)
    values = arrays.read_arguments(arguments.values)
    report = explain(source, launch=(arguments.grid, *values) if arguments.grid else None, **options)
    makers = {arguments.html: report.to_html, arguments.trace: report.to_trace}
    files = {path: make().encode() for path, make in makers.items() if path is not None}
    keep_inputs([Path(arguments.file), *arrays.by_input], list(files))
    write_files(files)
    if arguments.json:
        print(report.to_json(), end="")
    elif arguments.html is None:
        print(report)
    return 0
