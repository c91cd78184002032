"""The caller's side of code generation: it reads the settings, and leaves all work to the child."""

import os
import re
from dataclasses import dataclass
from functools import cached_property

from amdgl.codegen.client import call
from amdgl.codegen.job import Job, Product
from amdgl.machine.program import Listed
from amdgl.targets import Target
from amdgl.toolchain import find_generator, find_lld, find_ocml


@dataclass(frozen=True)
class MachineCode:
    job: Job
    product: Product

    @property
    def hsaco(self) -> bytes:
        return self.product.hsaco

    @property
    def listing(self) -> tuple[Listed, ...] | None:
        return self.product.listing

    @property
    def repairs(self) -> dict[str, int]:
        """For each erratum that the scan found, the number of places that needed its remedy."""
        return self.product.repairs

    @cached_property
    def assembly(self) -> str:
        """The code of `hsaco` as text. The first use may cost a second run of LLVM."""
        return self.product.assembly or str(call("build_assembly", self.job, self.product.recipe))

    @cached_property
    def optimized_ir(self) -> str:
        return str(call("build_optimized_ir", self.job))


def generate(
    llvm_ir: str,
    target: Target,
    generator: str | os.PathLike[str] | None = None,
    ignored_errata: tuple[str, ...] = (),
) -> MachineCode:
    """Optimize, compile, repair and link a module in LLVM 22's syntax.

    `generator` is "llvmlite", "triton" or the path of an `llc`; the default is `$AMDGL_CODE_GENERATOR`,
    or else the first that knows the target. `ignored_errata` turns remedies off by name, to show what they
    prevent.
    """
    library_call = re.search(r"@\"?(__ocml_\w+)", llvm_ir) if "__ocml_" in llvm_ir else None
    job = Job(
        llvm_ir,
        target,
        find_generator(generator, target),
        find_lld(),
        str(find_ocml(library_call[1])) if library_call else None,
        ignored_errata,
    )
    return MachineCode(job, call("build_code_object", job))
