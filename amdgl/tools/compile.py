"""`amdgl compile`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from amdgl.diagnostics import AmdglError
from amdgl.kernel import write_files
from amdgl.tools.source_options import add_code_generator_option, add_source_options, source_options

_STAGES = {"ttgir": "ttgir", "llvm": "llir", "asm": "amdgcn", "hsaco": "hsaco"}
_FORMATS_BY_SUFFIX = {".ttgir": "ttgir", ".ll": "llvm", ".llir": "llvm", ".s": "asm", ".amdgcn": "asm"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="TTGIR or TTIR; - for standard input")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="by default, KERNEL.hsaco for a code object and standard output for text",
    )
    parser.add_argument(
        "--emit", choices=_STAGES, help="by default, what the suffix of OUT suggests, or hsaco"
    )
    add_code_generator_option(parser)
    add_source_options(parser)


def run(arguments: Namespace) -> int:
    from amdgl.codegen import start

    start()  # LLVM loads in its own process while this one imports the compiler.
    from amdgl.compiler import compile

    output = Path(arguments.output) if arguments.output not in (None, "-") else None
    emit = arguments.emit or _FORMATS_BY_SUFFIX.get(output.suffix if output else "", "hsaco")
    kernel = compile(**source_options(arguments), code_generator=arguments.code_generator)
    for remark in kernel.remarks:
        print(remark, file=sys.stderr)
    if emit == "hsaco" and arguments.output is None:
        output = Path(f"{Path(kernel.metadata.name).name}.hsaco")
    if output is not None:
        keep_input(Path(arguments.file), [output, output.with_suffix(".json")] if output.name else [])
    if output is not None and emit == "hsaco":
        kernel.save(output)
        return 0
    content = kernel.asm["hsaco"] if emit == "hsaco" else kernel.asm[_STAGES[emit]].encode()
    if output is None:
        sys.stdout.buffer.write(content)
    else:
        write_files({output: content})
    return 0


def keep_input(source: Path, outputs: list[Path]) -> None:
    if source.exists() and any(output.exists() and output.samefile(source) for output in outputs):
        raise AmdglError(f"the output would replace the input {source}; choose another name")
