"""Finds the linker and the code generator. Paths are absolute, since the child has another directory."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from functools import cache

from amdgl.codegen.job import Generator
from amdgl.diagnostics import CompileError
from amdgl.ocml import triton_libraries

LLVMLITE_VERSION = 22
TRITON_LLVM_VERSION = 24
OLDEST_LLD = 16
"""Older ones reject code object version 5."""


@cache
def _major_version(program: str) -> int:
    """The LLVM version that a program reports, or 0 if it reports none."""
    with suppress(OSError, subprocess.TimeoutExpired):
        report = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
        if match := re.search(rb"(?:LLD|LLVM version) (\d+)\.", report.stdout):
            return int(match[1])
    return 0


def _which(program: str, path: str | None = None) -> str | None:
    found = shutil.which(program, path=path)
    return os.path.abspath(found) if found else None


def find_lld() -> str | None:
    """The lld to link with, or None for the built-in linker."""
    chosen = os.environ.get("AMDGL_LLD")
    if not chosen:
        return _installed_lld(os.environ.get("ROCM_PATH", "/opt/rocm"), os.environ.get("PATH", ""))
    if chosen == "builtin":
        return None
    if lld := _which(chosen):
        return lld
    raise CompileError(f"AMDGL_LLD is '{chosen}', which is not a program; name an ld.lld, or 'builtin'")


@cache
def _installed_lld(rocm: str, path: str) -> str | None:
    for lld in (_which("ld.lld", os.path.join(rocm, "llvm", "bin")), _which("ld.lld", path)):
        if lld and _major_version(lld) >= OLDEST_LLD:
            return lld
    versions = {OLDEST_LLD}
    for folder in path.split(os.pathsep):
        with suppress(OSError):
            suffixes = [
                name.removeprefix("ld.lld-") for name in os.listdir(folder) if name.startswith("ld.lld-")
            ]
            versions.update(int(suffix) for suffix in suffixes if suffix.isdecimal())
    names = [f"ld.lld-{version}" for version in sorted(versions, reverse=True) if version >= OLDEST_LLD]
    return next(filter(None, (_which(name, path) for name in names)), None)


def find_generator(choice: str) -> Generator:
    if choice == "llvmlite":
        return Generator("llvmlite", LLVMLITE_VERSION)
    if choice == "triton":
        folder = triton_libraries()
        if not folder or not (library := folder / "libtriton_amd_codegen.so").is_file():
            raise CompileError("the code generator 'triton' needs Triton 3.9: pip install triton==3.9.0")
        return Generator("triton", TRITON_LLVM_VERSION, str(library.absolute()))
    llc = _which(choice)
    if not llc:
        raise CompileError(
            f"'{choice}' is not a code generator; use 'llvmlite', 'triton' or the path of an llc"
        )
    if (version := _major_version(llc)) < LLVMLITE_VERSION:
        raise CompileError(f"'{choice}' is not an llc of LLVM {LLVMLITE_VERSION} or later")
    return Generator("llc", version, llc)
