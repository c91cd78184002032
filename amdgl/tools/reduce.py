"""`amdgl reduce`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from amdgl.files import keep_inputs, write_files
from amdgl.progress import progress_bar
from amdgl.tools.search_options import add_search_options, search_arguments


def add_arguments(parser: ArgumentParser) -> None:
    add_search_options(parser)
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="by default, standard output")


def run(arguments: Namespace) -> int:
    from amdgl.debugging.reduction import reduce

    arrays = [text.rpartition(":")[0] or text for text in arguments.values]
    inputs = [arguments.file, *arguments.plugin, *arguments.values, *arrays]
    keep_inputs(list(map(Path, inputs)), [Path(arguments.output)])
    source, values, options = search_arguments(arguments)
    small = reduce(source, arguments.grid, *values, progress=progress_bar("ops have been tried"), **options)
    if arguments.output == "-":
        print(small.text, end="")
    else:
        write_files({Path(arguments.output): small.text.encode()})
    print(f"{small.ops} of {small.original_ops} ops are left, and {small.culprit}", file=sys.stderr)
    return 0
