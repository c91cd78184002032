"""Scores amdgl on a folder of Triton's test files.

The folder's `index.tsv` has a row for each chunk: its file, its number, what is expected, and a target.
"""

import argparse
import csv
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from amdgl.diagnostics import AmdglError, CompileError, InternalError, reporting_faults
from amdgl.dialects import parse, print_module, read_source
from amdgl.dialects.syntax.source import split_chunks
from amdgl.pipeline import to_assembly
from amdgl.tools.expectations import expectations_in
from amdgl.tools.running import exit_status
from amdgl.transforms.base import set_target


class Chunk(NamedTuple):
    file: str
    number: int
    expect: str
    arch: str
    text: str

    def __str__(self) -> str:
        return f"{self.file} chunk {self.number}"


def read_index(folder: Path) -> Iterator[Chunk]:
    chunks_in = cache(lambda file: split_chunks(read_source(folder / file)))
    index = folder / "index.tsv"
    for line, row in enumerate(csv.DictReader(read_source(index).splitlines(), delimiter="\t"), 2):
        try:
            number = int(row["chunk"])
            chunk = Chunk(row["file"], number, row["expect"], row["arch"], chunks_in(row["file"])[number])
        except (KeyError, IndexError, TypeError, ValueError):
            raise AmdglError(
                f"line {line} of {index} does not name a chunk: file, chunk, expect, arch"
            ) from None
        if chunk.expect not in CHECKS:
            raise AmdglError(
                f"line {line} of {index} expects '{chunk.expect}', not one of {', '.join(CHECKS)}"
            )
        yield chunk


def _round_trips(chunk: Chunk) -> None:
    printed = print_module(parse(chunk.text, chunk.file))
    if print_module(parse(printed, f"the print of {chunk}")) != printed:
        raise CompileError("it prints differently the second time")


def _lowers(chunk: Chunk) -> None:
    module = parse(chunk.text, chunk.file)
    set_target(module, chunk.arch)
    to_assembly(module)


def _is_refused(chunk: Chunk) -> None:
    try:
        parse(chunk.text, chunk.file)
    except CompileError as error:
        if not any(expectation.is_at(error.location) for expectation in expectations_in(chunk.text)):
            raise CompileError(f"it is refused at the wrong line: {error}") from None
    else:
        raise CompileError("it is accepted")


class Check(NamedTuple):
    run: Callable[[Chunk], None]
    applies_to: tuple[str, ...]
    goal: float
    """The share of chunks that must pass."""
    meaning: str


CHECKS = {
    "parse": Check(_round_trips, ("parse", "lower"), 1.0, "parse, print, and parse again to the same text"),
    "lower": Check(_lowers, ("lower",), 0.95, "lower to LLVM IR that the code generator accepts"),
    "reject": Check(_is_refused, ("reject",), 0.95, "are refused at the expected line"),
}


def failure_of(check: Check, chunk: Chunk) -> CompileError | None:
    try:
        with reporting_faults(f"checking {chunk}"):
            check.run(chunk)
    except CompileError as error:
        return error
    return None


def main(argv: list[str] | None = None) -> int:
    """Print each failure, then the scores. The status is 1 below a goal, or if amdgl itself failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds index.tsv and the files that it names")
    parser.add_argument(
        "--only", choices=CHECKS, action="append", help="run just this check; may be repeated"
    )
    arguments = parser.parse_args(argv)
    chunks = list(read_index(arguments.folder))
    scores, status = [], 0
    for name in dict.fromkeys(arguments.only or CHECKS):
        check, outcomes = CHECKS[name], Counter[bool]()
        for chunk in (each for each in chunks if each.expect in check.applies_to):
            failure = failure_of(check, chunk)
            outcomes[failure is None] += 1
            if failure:
                print(f"{name}: {chunk}: {failure}", flush=True)
            status |= isinstance(failure, InternalError)
        status |= outcomes[True] < check.goal * outcomes.total()
        scores.append(
            f"{name}: {outcomes[True]} of {outcomes.total()} chunks {check.meaning} (goal: {check.goal:.0%})"
        )
    print("\n".join(scores))
    return status


if __name__ == "__main__":
    sys.exit(exit_status(main))
