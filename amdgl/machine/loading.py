"""Reads code as a user gives it: a kernel, a path, assembly text, or the bytes of a file."""

import os
from pathlib import Path

from amdgl.diagnostics import SimulationError
from amdgl.files import decode_text
from amdgl.machine.code_object import read_code_object
from amdgl.machine.program import Listed, Program
from amdgl.machine.reader import read_assembly
from amdgl.runtime.kernel import Kernel

ELF_MAGIC = b"\x7fELF"

Source = str | bytes | os.PathLike[str]
Listing = tuple[Listed, ...] | None


def path_of(source: Source) -> Path | None:
    if isinstance(source, os.PathLike) or (isinstance(source, str) and "\n" not in source):
        return Path(source)
    return None


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SimulationError(f"cannot read {path}: {error.strerror}") from None


def read_code(source: Source) -> str | bytes:
    """Assembly as text, or a code object as bytes."""
    path = path_of(source)
    contents = read_file(path) if path else source
    if isinstance(contents, bytes):
        return contents if contents.startswith(ELF_MAGIC) else decode_text(contents, str(path or "<input>"))
    return str(contents)


def code_of(kernel: Kernel) -> tuple[str | bytes, Listing]:
    """Stages that have a `listing` of their code object are spared making assembly."""
    if listing := getattr(kernel.asm, "listing", None):
        return kernel.asm["hsaco"], listing
    return kernel.asm["amdgcn"], None


def read_program(code: str | bytes, listing: Listing = None) -> Program:
    return read_assembly(code) if isinstance(code, str) else read_code_object(code, listing)
