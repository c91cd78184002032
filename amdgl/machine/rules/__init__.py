"""What machine code must keep to, as rows of data, each with its source. A family is a file.

`amdgl.check` applies all the rules. The code generator applies those that an LLVM is known to break.
"""

from amdgl.machine.rules import gfx9, gfx1250, miscompiles, rdna, rdna3, rdna4, split_counters
from amdgl.machine.rules.rule import Rule, Violation, is_among
from amdgl.targets import Target

__all__ = ["RULES", "Rule", "Violation", "is_among", "rules_for"]

RULES = tuple(
    rule for file in (gfx9, split_counters, gfx1250, rdna, rdna3, rdna4, miscompiles) for rule in file.RULES
)
"""Rules for different targets may share a name."""


def rules_for(target: Target) -> dict[str, Rule]:
    return {rule.name: rule for rule in RULES if is_among(target, rule.targets)}
