"""What a caller asks of the child process. A job is complete: the child reads no setting of its own."""

from dataclasses import dataclass

from amdgl.machine.program import Listed
from amdgl.targets import Target
from amdgl.toolchain import Generator


@dataclass(frozen=True)
class Job:
    llvm_ir: str
    target: Target
    generator: Generator
    lld: str | None
    """None selects the built-in linker."""
    ocml: str | None
    ignored_errata: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    """What a code generator is given: optimized IR, and LLVM's command-line options without their dash."""

    llvm_ir: str
    features: tuple[str, ...]
    options: tuple[str, ...]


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

    @property
    def is_empty(self) -> bool:
        return not (self.before or self.replacement or self.after)


@dataclass(frozen=True)
class Recipe:
    """The remedies that a code object needed. Replaying them gives the assembly of that same code."""

    guarded: Source | None
    """The source of the last run, if guards changed it."""
    patches: tuple[Patch, ...]
    fingerprint: int
    """Of the code before the patches."""


@dataclass(frozen=True)
class Product:
    hsaco: bytes
    recipe: Recipe
    repairs: dict[str, int]
    listing: tuple[Listed, ...] | None = None
    assembly: str | None = None
    """The run of LLVM gives one of the two."""
