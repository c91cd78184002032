"""Finds LLVM's tools and ROCm's math library. Paths are absolute, for a process with another directory."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from amdgl.diagnostics import CompileError, Location
from amdgl.targets import DEFAULT_TARGET, Target

LLVMLITE_VERSION = 22
TRITON_LLVM_VERSION = 24
OLDEST_LLD = 16
"""Older ones reject code object version 5."""


@dataclass(frozen=True)
class Generator:
    kind: Literal["llvmlite", "llc", "triton"]
    llvm_version: int
    path: str = ""
    assembler: str = ""
    """The file that assembles its output, if there is one. Inline assembly needs it."""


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


def _rocm() -> Path:
    return Path(os.environ.get("ROCM_PATH", "/opt/rocm"))


def _triton_libraries() -> Path | None:
    """The folder of an installed Triton's AMD libraries. Triton is not imported."""
    spec = find_spec("triton")
    return Path(spec.origin).parent / "backends" / "amd" / "lib" if spec and spec.origin else None


def _find_tool(name: str, oldest: int) -> str | None:
    """Of version `oldest` or later: ROCm's tool, or the one on the path, or the newest `name-NN` there."""
    return _search(name, oldest, str(_rocm() / "llvm" / "bin"), os.environ.get("PATH", ""))


@cache
def _search(name: str, oldest: int, rocm: str, path: str) -> str | None:
    for tool in (_which(name, rocm), _which(name, path)):
        if tool and _major_version(tool) >= oldest:
            return tool
    files = (file for folder in path.split(os.pathsep) for file in Path(folder).glob(f"{name}-[0-9][0-9]"))
    versions = sorted({int(file.name[-2:]) for file in files}, reverse=True)
    tools = (_which(f"{name}-{version}", path) for version in versions if version >= oldest)
    return next(filter(None, tools), None)


def find_lld() -> str | None:
    """The lld to link with, or None for the built-in linker."""
    chosen = os.environ.get("AMDGL_LLD")
    if not chosen:
        return _find_tool("ld.lld", OLDEST_LLD)
    if chosen == "builtin":
        return None
    if lld := _which(chosen):
        return lld
    raise CompileError(f"AMDGL_LLD is '{chosen}', which is not a program; name an ld.lld, or 'builtin'")


def find_objdump() -> str | None:
    """An older one than the code generator may not know every target, so it is the last resort."""
    if chosen := os.environ.get("AMDGL_OBJDUMP"):
        return _which(chosen)
    return _find_tool("llvm-objdump", LLVMLITE_VERSION) or _find_tool("llvm-objdump", 0)


def find_generator(
    choice: str | os.PathLike[str] | None = None, target: Target = DEFAULT_TARGET
) -> Generator:
    """The default is llvmlite's, unless that is too old for the target."""
    default = "llvmlite" if target.oldest_llvm <= LLVMLITE_VERSION else "triton"
    generator = _generator(os.fspath(choice or os.environ.get("AMDGL_CODE_GENERATOR") or default))
    if generator.llvm_version < target.oldest_llvm:
        raise CompileError(
            f"LLVM {generator.llvm_version} does not know {target.name}; "
            f"use the code generator 'triton', or an llc of LLVM {target.oldest_llvm} or later"
        )
    return generator


def _generator(choice: str) -> Generator:
    if choice == "llvmlite":
        return Generator("llvmlite", LLVMLITE_VERSION)
    if choice == "triton":
        folder = _triton_libraries()
        if not folder or not (library := folder / "libtriton_amd_codegen.so").is_file():
            raise CompileError("the code generator 'triton' needs Triton 3.9: pip install triton==3.9.0")
        return Generator("triton", TRITON_LLVM_VERSION, str(library.absolute()), str(library.absolute()))
    llc = _which(choice)
    if not llc:
        raise CompileError(
            f"'{choice}' is not a code generator; use 'llvmlite', 'triton' or the path of an llc"
        )
    if (version := _major_version(llc)) < LLVMLITE_VERSION:
        raise CompileError(f"'{choice}' is not an llc of LLVM {LLVMLITE_VERSION} or later")
    return Generator("llc", version, llc, _which("llvm-mc", os.path.dirname(os.path.realpath(llc))) or "")


def ocml_candidates() -> list[Path]:
    if chosen := os.environ.get("AMDGL_OCML"):
        return [Path(chosen)]
    return [folder / "ocml.bc" for folder in (_rocm() / "amdgcn" / "bitcode", _triton_libraries()) if folder]


def find_ocml(function: str, location: Location | None = None) -> Path:
    for candidate in filter(Path.is_file, ocml_candidates()):
        return candidate.absolute()
    if chosen := os.environ.get("AMDGL_OCML"):
        raise CompileError(
            f"'{function}' needs ocml.bc, but AMDGL_OCML is '{chosen}', which is no file", location
        )
    raise CompileError(
        f"'{function}' needs ROCm's ocml.bc; install ROCm or Triton, or set AMDGL_OCML to that file's path",
        location,
    )
