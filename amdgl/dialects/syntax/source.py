"""Files of IR as people save them, and their division into chunks."""

import re
import sys
from pathlib import Path

from amdgl.diagnostics import CompileError, Location
from amdgl.dialects.limits import MAX_FILE_BYTES
from amdgl.files import decode_text

STANDARD_INPUT = "<stdin>"
SEPARATOR = re.compile(r"^[ \t]*// -----.*$", re.MULTILINE)


def read_source(path: Path | str) -> str:
    """The text of a file, or of standard input for `-`."""
    name = STANDARD_INPUT if str(path) == "-" else str(path)
    try:
        if name == STANDARD_INPUT:
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CompileError(f"cannot read {name}: {error.strerror}") from None
    check_length(len(data), name)
    return decode_text(data, name)


def check_length(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        message = f"the input is larger than {MAX_FILE_BYTES >> 20} MiB, which is the limit"
        raise CompileError(message, Location(name, 1, 1))


def split_chunks(text: str) -> list[str]:
    """The parts between `// -----` lines. Each starts with enough empty lines to keep its line numbers."""
    chunks, lines_before = [], 0
    for chunk in SEPARATOR.split(text):
        chunks.append("\n" * lines_before + chunk)
        lines_before += chunk.count("\n")
    return chunks
