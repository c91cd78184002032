"""Runs the `// RUN:` lines of a test file in this process, which is far quicker than lit's subprocesses.

A line is a pipeline of `amdgl-opt` (or `triton-opt`, which stands for it) and `filecheck` (or `FileCheck`).
As in lit, `%s` is the file, `not` inverts a command's status, and `2>&1` sends its errors down the pipe.
"""

import io
import re
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

from amdgl.dialects.syntax.source import split_chunks
from amdgl.tools import opt


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str


def _filecheck(arguments):
    return Matcher.from_opts(parse_argv_options(["filecheck", *arguments])).run()


COMMANDS = {"amdgl-opt": opt.main, "triton-opt": opt.main, "filecheck": _filecheck, "FileCheck": _filecheck}


def run_command(words, standard_input=""):
    """Run `amdgl-opt ...` or `filecheck ...`."""
    output, errors = io.StringIO(), io.StringIO()
    stdin = io.TextIOWrapper(io.BytesIO(standard_input.encode()))
    with redirect_stdout(output), redirect_stderr(errors), patch.object(sys, "stdin", stdin):
        try:
            status = COMMANDS[words[0]]([str(word) for word in words[1:]])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, output.getvalue(), errors.getvalue())


def amdgl_opt(text, *arguments):
    """The output of `amdgl-opt` on IR text. It must succeed."""
    outcome = run_command(["amdgl-opt", *arguments], text)
    assert outcome.status == 0, outcome.errors
    return outcome.output


def run_lines_of(path):
    """The file's RUN lines, with those that end in a backslash joined to the next."""
    lines = re.findall(r"^\s*// RUN:(.*)$", Path(path).read_text(), re.MULTILINE)
    return [line.strip() for line in "\n".join(lines).replace("\\\n", " ").splitlines()]


def run_line(line, path):
    """Run one RUN line with `path` for `%s`, and give the output of its last `amdgl-opt`. It must succeed."""
    lexer = shlex.shlex(line.replace("2>&1", "ERRORS_TOO"), posix=True, punctuation_chars="|")
    lexer.whitespace_split = True
    piped = compiled = ""
    for words in [list(group) for is_pipe, group in groupby(lexer, lambda word: word == "|") if not is_pipe]:
        command = [word.replace("%s", str(path)) for word in words if word not in ("not", "ERRORS_TOO")]
        outcome = run_command(command, piped)
        report = f"{shlex.join(command)} gave status {outcome.status}\n{outcome.errors}"
        assert (outcome.status != 0) == (words[0] == "not"), report
        piped = outcome.output + outcome.errors * ("ERRORS_TOO" in words)
        compiled = piped if command[0].endswith("-opt") else compiled
    return compiled


def run_file(path):
    lines = run_lines_of(path)
    assert lines, f"{path} has no RUN line"
    for line in lines:
        run_line(line, path)


def chunks_of(path):
    """The text of each chunk, on its own line numbers."""
    return split_chunks(Path(path).read_text())


def chunk_numbers(path, exclude=()):
    """For `pytest.mark.parametrize`. A missing file has no chunks, so its test is skipped."""
    count = len(chunks_of(path)) if Path(path).exists() else 0
    return [number for number in range(count) if number not in exclude]


def with_pass_options(line, name, options):
    """A RUN line in which the pass `name`, given as a flag, also gets `options`, such as `a=1`."""
    words = re.findall(r"""(?:[^\s"'|]|"[^"]*"|'[^']*')+|\|""", line)
    flags = [index for index, word in enumerate(words) if word.lstrip("-").partition("=")[0] == name]
    for index in flags:
        words[index] += shlex.quote(f" {options}" if "=" in words[index] else f"={options}")
    return " ".join(words)


def _has_checks(line, chunk):
    prefixes = re.findall(r"--?check-prefix(?:es)?[= ](\S+)", line) or ["CHECK"]
    return re.search(rf"//\s*({'|'.join(','.join(prefixes).split(','))})(-[A-Z]+(-\d+)?)?:", chunk)


def run_chunk(path, number, *, lines=None, options=None, only=""):
    """Run a file's RUN lines on one of its chunks, and give the output of each.

    `lines` replaces the file's RUN lines; `only` keeps those that contain it; `options` maps a pass's name to
    more options for it. A line whose prefixes the chunk does not use is run without its `filecheck`.
    """
    chunk = chunks_of(path)[number]
    chosen = [line for line in lines or run_lines_of(path) if only in line]
    assert chosen, f"{path} has no such RUN line"
    for name, more in (options or {}).items():
        chosen = [with_pass_options(line, name, more) for line in chosen]
    with TemporaryDirectory() as folder:
        copy = Path(folder, Path(path).name)
        copy.write_text(chunk)
        checked = [
            line if _has_checks(line, chunk) else re.split(r"(?i)\|\s*filecheck", line)[0] for line in chosen
        ]
        return [run_line(line, copy) for line in checked]
