"""`amdgl explain`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from amdgl.files import keep_inputs, write_files
from amdgl.tools.source_options import add_source_options, source_and_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="TTGIR, TTIR or a Gluon file; - for standard input")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--html", metavar="OUT", type=Path, help="write a page with pictures, in place of the text"
    )
    add_source_options(parser)


def run(arguments: Namespace) -> int:
    from amdgl.codegen import start

    start()  # LLVM loads in its own process while this one imports the compiler.
    from amdgl.report import explain

    source, options = source_and_options(arguments)
    report = explain(source, **options)
    if arguments.html is not None:
        keep_inputs([Path(arguments.file)], [arguments.html])
        write_files({arguments.html: report.to_html().encode()})
    if arguments.json:
        print(report.to_json(), end="")
    elif arguments.html is None:
        print(report)
    return 0
