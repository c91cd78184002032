"""What a caller asks of the child process. A job is complete: the child reads no setting of its own."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Generator:
    kind: Literal["llvmlite", "llc", "triton"]
    llvm_version: int
    path: str = ""


@dataclass(frozen=True)
class Job:
    llvm_ir: str
    arch: str
    family: str
    wave_size: int
    generator: Generator
    lld: str | None
    """None selects the built-in linker."""
    ocml: str | None
    ignored_errata: tuple[str, ...]


@dataclass(frozen=True)
class Code:
    """An instruction that a repair adds, both as text and encoded, since llvmlite has no assembler."""

    text: str
    words: tuple[int, ...]


@dataclass(frozen=True)
class Patch:
    """A change at one instruction. Branches to the instruction reach `before`; none reaches `after`."""

    index: int
    before: tuple[Code, ...] = ()
    replacement: Code | None = None
    after: tuple[Code, ...] = ()


@dataclass(frozen=True)
class Recipe:
    """The remedies that a code object needed. Replaying them gives the assembly of that same code."""

    guards: tuple[str, ...]
    """The errata for which the IR was guarded."""
    patches: tuple[Patch, ...]
    fingerprint: int
    """Of the code before the patches."""


@dataclass(frozen=True)
class Product:
    hsaco: bytes
    recipe: Recipe
    repairs: dict[str, int]
