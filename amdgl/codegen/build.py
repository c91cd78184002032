"""What the child process does. Equal jobs give equal code, so assembly can be made later, by a replay.

LLVM runs once for a code object: its listing of that run is scanned for errata, and the object is patched.
Only an erratum that no patch can mend makes it run again, on guarded IR.
"""

import zlib
from contextlib import closing

from amdgl.codegen import errata, llvm
from amdgl.codegen.elf import read_elf
from amdgl.codegen.job import Generator, Job, Product, Recipe
from amdgl.codegen.linker import Linker
from amdgl.codegen.listing import LISTING_FEATURE, take_listing
from amdgl.codegen.patches import patch_assembly, patch_object
from amdgl.codegen.programs import LLVMLITE_VERSION
from amdgl.diagnostics import CompileError
from amdgl.machine import Program, read_assembly
from amdgl.targets import TARGETS


def warm_up() -> None:
    """Run what LLVM does once a process, such as registering its passes, before any fork."""
    llvm.initialize()
    target = next(iter(TARGETS.values()))
    kernel = "define amdgpu_kernel void @warm_up() { ret void }"
    generator = Generator("llvmlite", LLVMLITE_VERSION)
    build_code_object(Job(kernel, target.name, target.family, target.wave_size, generator, None, None, ()))


def build_optimized_ir(job: Job) -> str:
    return str(_module(job, ()))


def build_code_object(job: Job) -> Product:
    with closing(Linker(job.lld)) as linker:
        guards: tuple[str, ...] = ()
        repairs: dict[str, int] = {}
        while True:
            draft = _TextDraft(job, guards) if job.generator.kind == "triton" else _ObjectDraft(job, guards)
            plan = errata.plan_repairs(draft.program, job, guards)
            repairs |= plan.counts
            if not plan.guards:
                recipe = Recipe(guards, plan.patches, _fingerprint(draft.program))
                return Product(draft.link(recipe, linker), recipe, repairs)
            guards += plan.guards


def build_assembly(job: Job, recipe: Recipe) -> str:
    draft = _TextDraft(job, recipe.guards)
    if _fingerprint(draft.program) != recipe.fingerprint:
        raise CompileError("LLVM's assembly differs from the code object that it made before; compile again")
    return patch_assembly(draft.text, draft.program, recipe.patches)


def _fingerprint(program: Program) -> int:
    return zlib.crc32(" ".join(instruction.mnemonic for instruction in program.instructions).encode())


def _module(job: Job, guards: tuple[str, ...]) -> object:
    module = llvm.optimize(errata.prepare(job), job, errata.features(job))
    return llvm.parse(errata.apply_guards(str(module), guards), job) if guards else module


class _ObjectDraft:
    def __init__(self, job: Job, guards: tuple[str, ...]) -> None:
        features = ",".join(filter(None, (errata.features(job), LISTING_FEATURE)))
        self.elf = read_elf(llvm.emit(_module(job, guards), job, features, "obj"))
        self.listing = take_listing(self.elf)
        self.program = self.listing.program

    def link(self, recipe: Recipe, linker: Linker) -> bytes:
        patch_object(self.elf, self.listing, recipe.patches)
        return linker.link(self.elf)


class _TextDraft:
    def __init__(self, job: Job, guards: tuple[str, ...]) -> None:
        self.job = job
        if job.generator.kind == "triton":
            self.text = llvm.TritonBackend(job).compile(_module(job, guards), errata.features(job))
        else:
            self.text = llvm.emit(_module(job, guards), job, errata.features(job), "asm").decode()
        self.program = read_assembly(self.text)

    def link(self, recipe: Recipe, linker: Linker) -> bytes:
        assembly = patch_assembly(self.text, self.program, recipe.patches)
        return linker.link(read_elf(llvm.TritonBackend(self.job).assemble(assembly)))
