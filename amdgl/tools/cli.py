"""The `amdgl` command. A subcommand is a module with `add_arguments` and `run`, imported only when chosen."""

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from amdgl import __version__
from amdgl.tools.running import exit_status

COMMANDS = {
    "compile": "compile a kernel to a code object",
    "run": "run a kernel in the simulator, and check it for hazards",
    "check": "check machine code for missing waits and wait states, without running it",
    "explain": "say, line by line, why a kernel compiles the way it does",
    "bisect": "name the first pass after which a kernel's result changes",
    "reduce": "shrink a kernel whose result a pass changes",
    "update-checks": "write a test file's CHECK lines from what its RUN lines print",
}


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _run(list(sys.argv[1:] if argv is None else argv)))


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="amdgl", description="Compile and simulate Triton kernels for AMD GPUs."
    )
    parser.add_argument("--version", action="version", version=f"amdgl {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if words[:1] == [name]:
            command = import_module(f"amdgl.tools.{name.replace('-', '_')}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(words)
    return arguments.run(arguments)


def launch() -> int:
    """`main`, for a process of its own. Collecting during imports would take a quarter of its time."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status
