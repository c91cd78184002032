"""`amdgl update-checks`: writes a test file's CHECK lines from what its RUN lines print."""

import argparse
import os
import re
import shlex
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from amdgl.diagnostics import AmdglError, Location
from amdgl.dialects.syntax.source import SEPARATOR, read_source
from amdgl.files import write_files


@dataclass(frozen=True)
class Run:
    """A RUN line that ends in `filecheck`."""

    location: Location
    prefixes: list[str]
    outputs: list[str]
    """What it pipes into `filecheck`, for each chunk of the file."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a test with RUN lines")


def run(arguments: argparse.Namespace) -> int:
    write_files({path: updated(path).encode() for path in arguments.files})
    return 0


def updated(path: Path) -> str:
    """The file's text, with new CHECK lines at the end of each chunk in place of the old ones."""
    text = read_source(path)
    runs = _runs(text, path)
    if not runs:
        raise AmdglError(f"{path} has no RUN line that ends in filecheck")
    prefixes = "|".join(re.escape(prefix) for each in runs for prefix in each.prefixes)
    old_checks = re.compile(rf"^[ \t]*// *({prefixes})(-[A-Z]+(-\d+)?)?(\{{LITERAL\}})?:.*\n?", re.MULTILINE)
    chunks = SEPARATOR.split(old_checks.sub("", text))
    if any(len(each.outputs) != len(chunks) for each in runs):
        # Some output is not split as the file is, so all checks go at the end.
        chunks = [old_checks.sub("", text)]
        runs = [Run(each.location, each.prefixes, ["\n".join(each.outputs)]) for each in runs]
    written = []
    for index, chunk in enumerate(chunks):
        outputs = {_own_prefix(each, runs, index): each.outputs[index] for each in runs}
        checks = (_checks(prefix, output, path) for prefix, output in outputs.items())
        written.append("\n\n".join([chunk.strip("\n"), *filter(None, checks)]))
    return "\n\n// -----\n\n".join(written) + "\n"


def _runs(text: str, path: Path) -> list[Run]:
    runs = []
    for match in re.finditer(r"^[ \t]*// RUN:((?:.*\\\n)*.*)", text, re.MULTILINE):
        line = re.sub(r"\\\n\s*// RUN:", " ", match[1])
        if parts := re.fullmatch(r"(.*)\|\s*(?i:filecheck)\b([^|]*)", line):
            location = Location(str(path), text.count("\n", 0, match.start()) + 1, 1)
            prefixes = ",".join(re.findall(r"-check-prefix(?:es)?[= ]([\w,-]+)", parts[2])) or "CHECK"
            runs.append(
                Run(location, prefixes.split(","), SEPARATOR.split(_output(parts[1], path, location)))
            )
    return runs


def _output(command: str, path: Path, location: Location) -> str:
    """Run the command as lit would."""
    places = {"%s": path.absolute(), "%S": path.absolute().parent}
    command = re.sub(r"\btriton-opt\b", "amdgl-opt", command)
    command = re.sub("%[sS]", lambda found: shlex.quote(str(places[found[0]])), command)
    script = f'not() {{ ! "$@"; }}; set -o pipefail; {command}'
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(["bash", "-c", script], capture_output=True, encoding="utf-8", env=environment)
    if done.returncode:
        raise AmdglError(f"this RUN line fails:\n{done.stderr.rstrip()}", location)
    return done.stdout


def _own_prefix(run: Run, runs: list[Run], chunk: int) -> str:
    """The first of a run's prefixes that it shares only with runs that print the same."""
    for prefix in run.prefixes:
        if all(each.outputs[chunk] == run.outputs[chunk] for each in runs if prefix in each.prefixes):
            return prefix
    message = "another RUN line prints something else under this prefix; give this one its own --check-prefix"
    raise AmdglError(message, run.location)


def _checks(prefix: str, output: str, path: Path) -> str:
    # The file's own name and line numbers change with the checkout, and with these very lines.
    own_place = re.escape(str(path.absolute())) + r"(\W?:\d+)*"
    checks, follows = [], False
    for line in output.splitlines():
        if line.strip():
            pattern = re.sub(r"\[\[|\{\{", lambda found: "{{" + re.escape(found[0]) + "}}", line)
            checks.append(f"// {prefix}{'-NEXT' * follows}: {re.sub(own_place, '{{.*}}', pattern)}".rstrip())
        follows = bool(line.strip())
    return "\n".join(checks)
