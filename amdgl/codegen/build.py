"""What the child process does. Equal jobs give equal code, so assembly can be made later, by a replay.

LLVM runs once for a code object: its listing of that run is scanned for errata, and the object is patched.
Only an erratum that no patch can mend makes it run again, on guarded IR.
"""

import re
import zlib
from contextlib import closing
from dataclasses import replace

from amdgl.codegen import errata, llvm
from amdgl.codegen.job import Job, Product, Recipe, Source
from amdgl.codegen.linker import Linker
from amdgl.codegen.listing import LISTING_FEATURE, take_listing
from amdgl.codegen.patches import patch_assembly, patch_listing, patch_object
from amdgl.diagnostics import CompileError
from amdgl.machine import Program, read_assembly
from amdgl.machine.elf import read_elf
from amdgl.targets import TARGETS
from amdgl.toolchain import LLVMLITE_VERSION, Generator

_CU_MODE = '"target-features"="+cumode"'


def warm_up() -> None:
    """Run what LLVM does once a process, such as registering its passes, before any fork."""
    llvm.initialize()
    target = next(iter(TARGETS.values()))
    kernel = "define amdgpu_kernel void @warm_up() { ret void }"
    generator = Generator("llvmlite", LLVMLITE_VERSION)
    # Every child would inherit the options that a remedy sets.
    ignored = tuple(erratum.name for erratum in errata.ERRATA if erratum.options)
    build_code_object(Job(kernel, target, generator, None, None, ignored))


def build_optimized_ir(job: Job) -> str:
    return _source(job).llvm_ir


def build_code_object(job: Job) -> Product:
    with closing(Linker(job.lld)) as linker:
        first = source = _source(job)
        repairs: dict[str, int] = {}
        while True:
            draft = _TextDraft(job, source) if _needs_assembler(job) else _ObjectDraft(job, source)
            plan = errata.plan_repairs(draft.program, source, job, guarded=repairs)
            repairs |= plan.counts
            if not plan.guarded:
                recipe = Recipe(
                    None if source is first else source, plan.patches, _fingerprint(draft.program)
                )
                return draft.link(recipe, repairs, linker)
            source = plan.guarded


def build_assembly(job: Job, recipe: Recipe) -> str:
    draft = _TextDraft(job, recipe.guarded or _source(job))
    if _fingerprint(draft.program) != recipe.fingerprint:
        raise CompileError("LLVM's assembly differs from the code object that it made before; compile again")
    return patch_assembly(draft.text, draft.program, recipe.patches)


def _needs_assembler(job: Job) -> bool:
    """Triton's LLVM gives only text, and the listing of an object leaves out inline assembly."""
    return job.generator.kind == "triton" or bool(re.search(r' asm (?:sideeffect )?"[^"]', job.llvm_ir))


def _fingerprint(program: Program) -> int:
    return zlib.crc32(" ".join(instruction.mnemonic for instruction in program.instructions).encode())


def _source(job: Job) -> Source:
    llvm_ir = errata.prepare(job)
    # As an attribute, it would take the place of the features that the errata set.
    mode = ("+cumode",) if _CU_MODE in llvm_ir else ()
    source = errata.avoid(llvm.optimize(llvm_ir.replace(_CU_MODE, ""), job, errata.features(job)), job)
    return replace(source, features=source.features + mode)


class _ObjectDraft:
    def __init__(self, job: Job, source: Source) -> None:
        with_listing = replace(source, features=(*source.features, LISTING_FEATURE))
        self.elf = read_elf(llvm.emit(with_listing, job, "obj"))
        self.listing = take_listing(self.elf)
        self.program = self.listing.program

    def link(self, recipe: Recipe, repairs: dict[str, int], linker: Linker) -> Product:
        moved = patch_object(self.elf, self.listing, recipe.patches)
        listing = tuple(patch_listing(self.listing, recipe.patches, moved))
        return Product(linker.link(self.elf), recipe, repairs, listing=listing)


class _TextDraft:
    def __init__(self, job: Job, source: Source) -> None:
        self.job, self.features = job, source.features
        if job.generator.kind == "triton":
            self.text = llvm.TritonBackend(job).compile(source)
        else:
            self.text = llvm.emit(source, job, "asm").decode()
        self.program = read_assembly(self.text)

    def link(self, recipe: Recipe, repairs: dict[str, int], linker: Linker) -> Product:
        assembly = patch_assembly(self.text, self.program, recipe.patches)
        hsaco = linker.link(read_elf(llvm.assemble(assembly, self.job, self.features)))
        return Product(hsaco, recipe, repairs, assembly=assembly)
