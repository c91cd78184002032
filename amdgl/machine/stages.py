"""Reads code as a user gives it: a path, assembly text, or the bytes of a file."""

import os
from pathlib import Path
from typing import Any

from amdgl.diagnostics import SimulationError
from amdgl.files import decode_text

ELF_MAGIC = b"\x7fELF"

Source = str | bytes | os.PathLike[str]


def path_of(source: Source) -> Path | None:
    is_path = isinstance(source, os.PathLike) or (isinstance(source, str) and "\n" not in source)
    return Path(source) if is_path and not isinstance(source, bytes) else None


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SimulationError(f"cannot read {path}: {error.strerror}") from None


def read_stages(source: Source) -> dict[str, Any]:
    """The code as `Kernel.asm` has it: `amdgcn`, and `hsaco` too if it is a code object."""
    path = path_of(source)
    contents = read_file(path) if path else source
    if not isinstance(contents, bytes):
        return {"amdgcn": contents}
    if contents.startswith(ELF_MAGIC):
        from amdgl.machine.disassembly import disassemble

        return {"hsaco": contents, "amdgcn": disassemble(contents)}
    return {"amdgcn": decode_text(contents, str(path or "<input>"))}
