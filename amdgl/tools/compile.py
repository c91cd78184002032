"""`amdgl compile`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from amdgl.diagnostics import Remark, collect_remarks
from amdgl.files import keep_inputs, write_files
from amdgl.options import Options
from amdgl.tools.source_options import add_source_options, source_and_options

if TYPE_CHECKING:
    from amdgl.compiler import Source

_STAGES_BEFORE_LLVM = {"ttgir": "ttgir", "llvm": "llir"}
_FORMATS_BY_SUFFIX = {".ttgir": "ttgir", ".ll": "llvm", ".llir": "llvm", ".s": "asm", ".amdgcn": "asm"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="TTGIR, TTIR or Gluon (.py); - for standard input")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="by default, KERNEL.hsaco for a code object and standard output for text",
    )
    product = parser.add_mutually_exclusive_group()
    product.add_argument(
        "--emit",
        choices=[*_STAGES_BEFORE_LLVM, "asm", "hsaco"],
        help="by default, what the suffix of OUT suggests, or hsaco",
    )
    product.add_argument("--stop-after", metavar="PASS", help="write the IR as that pass leaves it")
    parser.add_argument("--print-between-passes", action="store_true", help="print the IR after each pass")
    parser.add_argument("--time-passes", action="store_true", help="print the time that each pass takes")
    parser.add_argument("--skip-pass", action="append", default=[], metavar="PASS", help="leave a pass out")
    add_source_options(parser)


def run(arguments: Namespace) -> int:
    output = Path(arguments.output) if arguments.output not in (None, "-") else None
    emit = arguments.emit or _FORMATS_BY_SUFFIX.get(output.suffix.lower() if output else "", "hsaco")
    if stop := arguments.stop_after or _STAGES_BEFORE_LLVM.get(emit):
        from amdgl.compiler import compile_to

        source, options = _what_to_compile(arguments)
        with collect_remarks() as remarks:
            text = compile_to(stop, source, **options)
        _print_remarks(remarks)
        return _write(text.encode(), output, arguments)

    from amdgl.codegen import start

    start()  # LLVM loads in its own process while this one imports the compiler.
    from amdgl.compiler import compile

    source, options = _what_to_compile(arguments)
    kernel = compile(source, **options)
    _print_remarks(kernel.remarks)
    if emit == "asm":
        return _write(kernel.asm["amdgcn"].encode(), output, arguments)
    if arguments.output == "-":
        return _write(kernel.asm["hsaco"], None, arguments)
    output = output or Path(f"{Path(kernel.metadata.name).name}.hsaco")
    keep_inputs([Path(arguments.file)], [output, output.with_suffix(".json")] if output.name else [])
    kernel.save(output)
    return 0


def _what_to_compile(arguments: Namespace) -> "tuple[Source, Options]":
    source, options = source_and_options(arguments)
    pipeline = options["pipeline"]
    assert pipeline is not None
    for name in dict.fromkeys(arguments.skip_pass):
        pipeline = pipeline.without(name)
    pipeline = pipeline.timing() if arguments.time_passes else pipeline
    options["pipeline"] = pipeline.dumping() if arguments.print_between_passes else pipeline
    return source, options


def _print_remarks(remarks: Iterable[Remark]) -> None:
    for remark in remarks:
        print(remark, file=sys.stderr)


def _write(content: bytes, output: Path | None, arguments: Namespace) -> int:
    if output is None:
        sys.stdout.buffer.write(content)
    else:
        keep_inputs([Path(arguments.file)], [output])
        write_files({output: content})
    return 0
