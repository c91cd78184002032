"""`amdgl bisect`. It writes no file."""

import difflib
from argparse import ArgumentParser, Namespace

from amdgl.tools.search_options import add_search_options, search_arguments


def add_arguments(parser: ArgumentParser) -> None:
    add_search_options(parser)
    parser.add_argument("--diff", action="store_true", help="show what the pass did to the IR")


def run(arguments: Namespace) -> int:
    from amdgl.debugging.bisection import bisect

    source, values, options = search_arguments(arguments)
    culprit = bisect(source, arguments.grid, *values, **options)
    print(culprit or "the result is the same after every pass, and from the machine code")
    if culprit and culprit.after and arguments.diff:
        before, after = (text.splitlines() for text in (culprit.before, culprit.after))
        for line in difflib.unified_diff(before, after, "before", "after", lineterm=""):
            print(line)
    return 1 if culprit else 0
