"""Checks machine code against the rules, on all paths and without running it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from amdgl.diagnostics import AmdglError, Location
from amdgl.files import printable
from amdgl.machine import kinds
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import Kind
from amdgl.machine.loading import Source, code_of, path_of, read_code, read_program
from amdgl.machine.program import Instruction
from amdgl.machine.rules import RULES, Rule, Violation, rules_for
from amdgl.runtime.kernel import Kernel
from amdgl.targets import find_target

_KNOWN = Kind(r"(?:s|v|ds|tensor)_\w+$") | kinds.VMEM.where(lambda access: access.mnemonic.isidentifier())
_SYMBOLIC_REGISTER = re.compile(r"\b[vsa]\[(?!\d+(?::\d+)?\])")


@dataclass(frozen=True)
class Finding:
    rule: str
    fault: str
    source: str
    """Where the rule comes from."""
    instructions: tuple[Instruction, ...]
    """In the order in which they run. Each has its `text`, its `location` in the source, and its `line`."""
    missing: tuple[str, ...]
    """The instructions that would mend the code, if any would."""
    file: str | None = field(default=None, repr=False)
    """The assembly file, if the code came from one."""

    @property
    def location(self) -> Location | None:
        last = self.instructions[-1]
        return last.location or (Location(self.file, last.line, 1) if self.file else None)

    def __str__(self) -> str:
        lines = [f"{self.location}: " * bool(self.location) + f"{self.rule}: {self.fault}"]
        for instruction in self.instructions:
            in_file = f"{self.file}:{instruction.line}" if self.file else None
            places = ", ".join(str(place) for place in (instruction.location, in_file) if place)
            lines.append(f"    {instruction.text}" + f"  ; {places}" * bool(places))
        if self.missing:
            lines.append(f"  missing: {'; '.join(self.missing)}")
        return "\n".join([*lines, f"  rule from: {self.source}"])


def check(
    kernel: Kernel | Source,
    *,
    arch: str | None = None,
    ignore: Collection[str] = (),
    suspects: bool = False,
) -> list[Finding]:
    """Find the waits, wait states and workarounds that machine code lacks, in the order of the code.

    Args:
        kernel: A kernel, or any compiler's code: a path, assembly text, or the bytes of a code object.
        arch: The target, if the assembly does not name it.
        ignore: The names of rules to leave out.
        suspects: Whether to report too what LLVM is known to miscompile, though right code can look the same.
    """
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    if unknown := ignored - (names := {rule.name for rule in RULES}):
        raise AmdglError(f"there is no rule '{min(unknown)}'; the rules are {', '.join(sorted(names))}")
    if isinstance(kernel, Kernel):
        program, file = read_program(*code_of(kernel)), None
    else:
        code, path = read_code(kernel), path_of(kernel)
        program, file = read_program(code), printable(str(path)) if path and isinstance(code, str) else None
    flow = Flow(program)
    _require_readable(flow, file or "<code>")
    if not (program.arch or arch):
        raise AmdglError("the assembly has no .amdgcn_target; name its target with arch= or --arch")
    target = find_target(program.arch or arch or "")
    if arch and find_target(arch) is not target:
        raise AmdglError(f"the code is for {target.name}, not for {arch}")
    found = {
        (violation.index, rule.name): _finding(flow, rule, violation, file)
        for rule in rules_for(target).values()
        if rule.name not in ignored and (suspects or not rule.only_suspects)
        for violation in rule.violations(flow)
    }
    return [found[key] for key in sorted(found)]


def _finding(flow: Flow, rule: Rule, violation: Violation, file: str | None) -> Finding:
    def located(index: int) -> Instruction:
        instruction = flow.instructions[index]
        return Instruction(instruction.text, instruction.line, flow.program.location_of(index))

    instructions = tuple(located(index) for index in (violation.origin, violation.index) if index is not None)
    return Finding(rule.name, rule.fault, rule.source, instructions, violation.missing, file)


def _require_readable(flow: Flow, file: str) -> None:
    """Code that is not understood must not pass for right."""
    if not flow.instructions:
        raise AmdglError(f"{file} has no instructions")
    end = len(flow.instructions)
    for name in flow.program.kernels:
        if flow.program.labels.get(name, end) == end:
            raise AmdglError(f"{file} has no code for the kernel {name}")
    for index, instruction in enumerate(flow.instructions):
        if problem := _problem(flow, index):
            place = Location(file, instruction.line, 1) if instruction.line else None
            raise AmdglError(f"cannot check '{instruction.text[:80]}', which {problem}", place)


def _problem(flow: Flow, index: int) -> str | None:
    instruction = flow.instructions[index]
    if instruction not in _KNOWN:
        return "is not an instruction as LLVM prints it"
    if _SYMBOLIC_REGISTER.search(instruction.text):
        return "names a register by a symbol"
    if instruction in kinds.BRANCH and not flow.label_of(index):
        return "branches to no label of the code"
    try:
        flow.use(index)
    except (ValueError, OverflowError):
        return "has a malformed operand"
    return None
