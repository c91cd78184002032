"""What machine code must keep to, as rows of data, each with its source. A family is a file.

`amdgl.check` applies all the rules. The code generator applies those that an LLVM is known to break.
"""

from amdgl.machine.rules import gfx9, gfx1250, miscompiles
from amdgl.machine.rules.rule import Rule, Violation, is_among
from amdgl.targets import Target

__all__ = ["RULES", "Rule", "Violation", "is_among", "rules_for"]

RULES = (*gfx9.RULES, *gfx1250.RULES, *miscompiles.RULES)
"""Rules for different targets may share a name."""


def rules_for(target: Target) -> dict[str, Rule]:
    return {rule.name: rule for rule in RULES if is_among(target, rule.targets)}
