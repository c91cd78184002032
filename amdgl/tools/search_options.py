"""The command line that `amdgl bisect` and `amdgl reduce` share: a launch, and how results are compared."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from amdgl.tools.launch_options import Arrays, add_launch_options
from amdgl.tools.plugin_option import plugin_members
from amdgl.tools.source_options import add_source_options, source_and_options

if TYPE_CHECKING:
    from amdgl.compiler import Source
    from amdgl.debugging.bisection import SearchOptions


def add_search_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="TTIR, TTGIR, or a Python file of Gluon")
    add_launch_options(parser)
    parser.add_argument("--rtol", type=float, metavar="X", help="the relative error that floats may have")
    parser.add_argument("--atol", type=float, metavar="X", help="the absolute error that floats may have")
    parser.add_argument("--limit", type=int, metavar="N", help="ops after which a program is endless")
    add_source_options(parser)


def search_arguments(arguments: Namespace) -> "tuple[Source, list[object], SearchOptions]":
    from xdsl.interpreter import InterpreterFunctions

    arrays = Arrays(None)
    values = arrays.read_arguments(arguments.values)
    source, compile_options = source_and_options(arguments)
    functions = [each for each in plugin_members(arguments.plugin) if isinstance(each, InterpreterFunctions)]
    options: SearchOptions = {**compile_options, "rtol": arguments.rtol, "atol": arguments.atol}
    options["functions"] = functions
    if arguments.limit is not None:
        options["limit"] = arguments.limit
    return source, values, options
