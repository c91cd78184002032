"""Finds ROCm's math library, which serves the extern functions that amdgl has no code of its own for."""

import os
from importlib.util import find_spec
from pathlib import Path

from amdgl.diagnostics import CompileError, Location


def triton_libraries() -> Path | None:
    """The folder of an installed Triton's AMD libraries. Triton is not imported."""
    spec = find_spec("triton")
    return Path(spec.origin).parent / "backends" / "amd" / "lib" if spec and spec.origin else None


def find_ocml(function: str, location: Location | None = None) -> Path:
    if chosen := os.environ.get("AMDGL_OCML"):
        if not Path(chosen).is_file():
            raise CompileError(
                f"'{function}' needs ocml.bc, but AMDGL_OCML is '{chosen}', which is no file", location
            )
        return Path(chosen).absolute()
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    for folder in (rocm / "amdgcn" / "bitcode", triton_libraries()):
        if folder and (folder / "ocml.bc").is_file():
            return (folder / "ocml.bc").absolute()
    raise CompileError(
        f"'{function}' needs ROCm's ocml.bc; install ROCm or Triton, or set AMDGL_OCML to that file's path",
        location,
    )
