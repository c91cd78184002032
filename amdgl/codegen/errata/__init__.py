"""The faults of the hardware and of LLVM that ordinary kernels meet, each with its remedy.

The rules of `amdgl.machine` judge the final code, whichever LLVM made it. An entry can go once llvmlite's
LLVM reaches its `fixed_in`. The remedies, cheapest first: `features`, `options`, `prepare`, `finish` and
`hides`, which keep the fault from arising; a patch to the machine code; a `guard`, which takes a second run
of LLVM. What survives them is refused.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from amdgl.codegen.errata.encodings import encode
from amdgl.codegen.errata.hiding import hide_operands
from amdgl.codegen.errata.table import ERRATA, Erratum
from amdgl.codegen.job import Job, Patch, Source
from amdgl.codegen.patches import S_NOP, patch_program
from amdgl.diagnostics import CompileError
from amdgl.machine import Program
from amdgl.machine.flow import Flow
from amdgl.machine.rules import Violation, is_among
from amdgl.targets import Target

__all__ = ["ERRATA", "Erratum", "avoid", "errata_for", "features", "plan_repairs", "prepare", "scan"]


@dataclass(frozen=True)
class RepairPlan:
    patches: tuple[Patch, ...]
    guarded: Source | None
    """If there is one, the code must be generated again from it."""
    counts: dict[str, int]


def scan(program: Program, errata: Iterable[Erratum]) -> dict[Erratum, list[Patch]]:
    flow = Flow(program)
    return {
        erratum: [erratum.mend(flow, each) if erratum.mend else _patch(each) for each in violations]
        for erratum in errata
        if erratum.rule
        and (erratum.only_with is None or flow.find(erratum.only_with))
        and (violations := erratum.rule.violations(flow))
    }


def _patch(violation: Violation) -> Patch:
    """An empty one, if no patch can mend the fault."""
    missing = tuple(map(encode, violation.missing))
    if violation.after is None:
        return Patch(violation.index, before=missing)
    return Patch(violation.after, after=missing)


def errata_for(target: Target, llvm_version: int, ignored: Collection[str] = ()) -> list[Erratum]:
    return [
        erratum
        for erratum in ERRATA
        if is_among(target, erratum.targets)
        and erratum.name not in ignored
        and not (erratum.only_suspects and erratum.is_fixed_in(llvm_version))
    ]


def _unfixed(job: Job) -> list[Erratum]:
    errata = errata_for(job.target, job.generator.llvm_version, job.ignored_errata)
    return [erratum for erratum in errata if not erratum.is_fixed_in(job.generator.llvm_version)]


def features(job: Job) -> tuple[str, ...]:
    return tuple(feature for erratum in _unfixed(job) for feature in erratum.features)


def prepare(job: Job) -> str:
    llvm_ir = job.llvm_ir
    for erratum in _unfixed(job):
        if erratum.prepare:
            llvm_ir = erratum.prepare(llvm_ir)
    return llvm_ir


def avoid(optimized_ir: str, job: Job) -> Source:
    """The source of the first run, which keeps every fault from arising that can be kept from it."""
    errata = _unfixed(job)
    llvm_ir = hide_operands(optimized_ir, [erratum.hides for erratum in errata if erratum.hides])
    for erratum in errata:
        if erratum.finish:
            llvm_ir = erratum.finish(llvm_ir)
    return Source(llvm_ir, features(job), tuple(option for erratum in errata for option in erratum.options))


def plan_repairs(program: Program, source: Source, job: Job, guarded: Collection[str]) -> RepairPlan:
    """`guarded` names the errata whose guards `source` has."""
    errata = errata_for(job.target, job.generator.llvm_version, job.ignored_errata)
    findings = scan(program, [each for each in errata if not (each.only_suspects and each.name in guarded)])
    counts = {erratum.name: len(patches) for erratum, patches in findings.items()}
    unmended = [each for each, found in findings.items() if any(patch.is_empty for patch in found)]
    if guards := {each.name: each.guard for each in unmended if each.guard and each.name not in guarded}:
        for guard in guards.values():
            source = guard(source, Flow(program))
        return RepairPlan((), source, {name: counts[name] for name in guards})
    patches = _merge(program, [patch for found in findings.values() for patch in found])
    patched = patch_program(program, patches)
    for erratum, (first, *_) in scan(patched, findings).items():
        newer = f", or a code generator of LLVM {erratum.fixed_in} or later" if erratum.fixed_in else ""
        raise CompileError(
            f"the code breaks the rule '{erratum.name}' at '{patched.instructions[first.index].text}': "
            f"{erratum.fault}; use smaller blocks or less unrolling{newer}"
        )
    return RepairPlan(patches, None, counts)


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
