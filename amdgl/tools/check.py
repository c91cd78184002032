"""`amdgl check`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from amdgl.diagnostics import counted
from amdgl.machine.check import check


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="assembly or a code object of any compiler; - for standard input",
    )
    parser.add_argument("--arch", help="the target, if the assembly does not name it")
    parser.add_argument(
        "--ignore", metavar="RULE", action="append", default=[], help="leave a rule out; may be repeated"
    )
    parser.add_argument(
        "--suspects",
        action="store_true",
        help="also report what LLVM is known to miscompile, though right code can look the same",
    )


def run(arguments: Namespace) -> int:
    status = 0
    for file in arguments.files:
        code = sys.stdin.buffer.read() if file == "-" else Path(file)
        findings = check(code, arch=arguments.arch, ignore=arguments.ignore, suspects=arguments.suspects)
        for finding in findings:
            print(finding)
        print(f"{file}: {counted(len(findings), 'finding')}")
        status |= bool(findings)
    return status
