"""The faults of the hardware and of LLVM that ordinary kernels meet, each with its scan and its remedy.

A scan judges the final code alone, whichever LLVM made it. An entry can go once llvmlite's LLVM reaches its
`fixed_in`. The remedies, cheapest first: `features` or `prepare`, which keep the fault from arising; a patch
to the machine code; a `guard` in the IR, which takes a second run of LLVM. What survives them is refused.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from amdgl.codegen.errata import registers, spacing, spills, waits, words
from amdgl.codegen.errata.flow import Flow
from amdgl.codegen.job import Job, Patch
from amdgl.codegen.patches import S_NOP, patch_program
from amdgl.diagnostics import CompileError
from amdgl.machine import Program


@dataclass(frozen=True)
class Erratum:
    name: str
    families: tuple[str, ...]
    fixed_in: int | None
    """The first major version of LLVM that is known not to need the remedy, if there is one."""
    source: str
    fault: str
    scan: Callable[[Flow], Iterable[Patch]]
    """Yields the patch for each place at fault: an empty one, if no patch can mend it."""
    features: tuple[str, ...] = ()
    prepare: Callable[[str], str] | None = None
    guard: Callable[[str], str] | None = None
    only_suspects: bool = False
    """Whether right code can look the same, so that a fixed LLVM's code is not scanned."""

    def affects(self, llvm_version: int) -> bool:
        return self.fixed_in is None or llvm_version < self.fixed_in


ERRATA = (
    Erratum(
        "entry-sequence",
        ("gfx12",),
        24,
        "llvm-project 208467, 210874",
        "a kernel must start with a v_nop and a prefetch, before any other memory access",
        words.scan_entry,
    ),
    Erratum(
        "wmma-spacing",
        ("gfx12",),
        24,
        "llvm-project 149865, 183573, 186269",
        "a vector instruction touches the registers of a WMMA that is still running",
        spacing.scan_wmma,
    ),
    Erratum(
        "transcendental-spacing",
        ("gfx12",),
        24,
        "llvm-project GCNHazardRecognizer.cpp",
        "a vector instruction touches the registers of a transcendental that is still running",
        spacing.scan_transcendentals,
    ),
    Erratum(
        "tdm-in-flight",
        ("gfx12",),
        24,
        "llvm-project 214885",
        "too many TDM operations can be in flight",
        waits.scan_tdm,
    ),
    Erratum(
        "cache-operation-waits",
        ("gfx12",),
        23,
        "llvm-project 175865",
        "a cache write-back overtakes stores, or code overtakes an invalidation",
        waits.scan_cache_operations,
    ),
    Erratum(
        "vgpr-msb-hoisted",
        ("gfx12",),
        23,
        "llvm-project 176206",
        "an s_set_vgpr_msb that is hoisted over a barrier lands one instruction too early",
        registers.scan_hoisted,
        guard=registers.isolate_barriers,
        only_suspects=True,
    ),
    Erratum(
        "vgpr-msb-after-mode",
        ("gfx12",),
        23,
        "llvm-project 184904",
        "the hardware drops an s_set_vgpr_msb that follows a write to MODE",
        registers.scan_after_mode_write,
    ),
    Erratum(
        "bf16-inline-constant",
        ("gfx12",),
        None,  # LLVM 24 mends a pair of equal constants, but not a scalar's.
        "llvm-project 209861",
        "a packed bf16 instruction reads the empty half of an inline constant",
        words.scan_bf16_constants,
        features=("-bf16-pk-insts",),
    ),
    Erratum(
        "bf16-negative-zero",
        ("gfx12",),
        24,
        "seen in the output of LLVM 22.1",
        "a bf16 product becomes an FMA that adds +0, which loses the sign of -0",
        words.scan_bf16_products,
        features=("-fma-mix-bf16-insts",),
        only_suspects=True,
    ),
    Erratum(
        "f16-negative-zero",
        ("gfx12", "gfx9"),
        24,
        "seen in the output of LLVM 22.1",
        "an f32 product that is narrowed to f16 becomes an FMA that adds +0, which loses the sign of -0",
        words.scan_f16_products,
        prepare=words.fence_narrowing,
        only_suspects=True,
    ),
    Erratum(
        "long-branch",
        ("gfx12",),
        23,
        "llvm-project 175644",
        "a branch over more than 128 KiB of code uses s_add_pc_i64, which is broken",
        words.scan_long_branches,
    ),
    Erratum(
        "lds-load-wait",
        ("gfx9",),
        23,
        "llvm-project 179305",
        "a wait for an LDS result counts a global_load_lds, which is not on that counter",
        waits.scan_lds_results,
    ),
    Erratum(
        "spill-offset",
        ("gfx9",),
        24,
        "seen in the output of LLVM 22.1",
        "the end of a spill that starts just below 4 KiB gets an offset that has wrapped round",
        spills.scan_wrapped_offsets,
        guard=spills.fill_frames,
    ),
)


@dataclass(frozen=True)
class RepairPlan:
    patches: tuple[Patch, ...]
    guards: tuple[str, ...]
    """If there are any, the code must be generated again with them."""
    counts: dict[str, int]


def scan(program: Program, errata: Iterable[Erratum]) -> dict[Erratum, list[Patch]]:
    flow = Flow(program)
    return {erratum: patches for erratum in errata if (patches := list(erratum.scan(flow)))}


def errata_for(family: str, llvm_version: int, ignored: tuple[str, ...] = ()) -> list[Erratum]:
    return [
        erratum
        for erratum in ERRATA
        if family in erratum.families
        and erratum.name not in ignored
        and (erratum.affects(llvm_version) or not erratum.only_suspects)
    ]


def _unfixed(job: Job) -> list[Erratum]:
    errata = errata_for(job.family, job.generator.llvm_version, job.ignored_errata)
    return [erratum for erratum in errata if erratum.affects(job.generator.llvm_version)]


def features(job: Job) -> str:
    return ",".join(feature for erratum in _unfixed(job) for feature in erratum.features)


def prepare(job: Job) -> str:
    llvm_ir = job.llvm_ir
    for erratum in _unfixed(job):
        if erratum.prepare:
            llvm_ir = erratum.prepare(llvm_ir)
    return llvm_ir


def apply_guards(llvm_ir: str, names: tuple[str, ...]) -> str:
    for erratum in ERRATA:
        if erratum.guard and erratum.name in names:
            llvm_ir = erratum.guard(llvm_ir)
    return llvm_ir


def plan_repairs(program: Program, job: Job, guarded: tuple[str, ...]) -> RepairPlan:
    findings = scan(program, errata_for(job.family, job.generator.llvm_version, job.ignored_errata))
    counts = {erratum.name: len(patches) for erratum, patches in findings.items()}
    if guards := tuple(erratum.name for erratum in findings if erratum.guard and erratum.name not in guarded):
        return RepairPlan((), guards, {name: counts[name] for name in guards})
    patches = _merge(program, [patch for found in findings.values() for patch in found])
    patched = patch_program(program, patches)
    for erratum, (first, *_) in scan(patched, findings).items():
        newer = f", or a code generator of LLVM {erratum.fixed_in} or later, such as 'triton'"
        raise CompileError(
            f"the code breaks the rule '{erratum.name}' at '{patched.instructions[first.index].text}': "
            f"{erratum.fault}; use smaller blocks or less unrolling{newer if erratum.fixed_in else ''}"
        )
    return RepairPlan(patches, (), counts)


def _merge(program: Program, patches: list[Patch]) -> tuple[Patch, ...]:
    """One patch an instruction, in order."""
    merged: dict[int, Patch] = {}
    for patch in patches:
        other = merged.get(patch.index, Patch(patch.index))
        merged[patch.index] = Patch(
            patch.index,
            other.before + patch.before,
            other.replacement or patch.replacement,
            other.after + patch.after,
        )
    # A clause may hold only memory instructions. It is a hint, so one that gains another is dissolved.
    for index, instruction in enumerate(program.instructions):
        if instruction.mnemonic == "s_clause":
            length = (int(instruction.text.split()[1], 0) & 0x3F) + 1
            if any(member in merged for member in range(index + 1, index + length + 1)):
                merged[index] = replace(merged.get(index, Patch(index)), replacement=S_NOP)
    return tuple(merged[index] for index in sorted(merged))
