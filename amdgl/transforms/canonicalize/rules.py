"""The table of simplifications, by op type.

A rule gives None if it does not apply, and otherwise what stands for the op's results: a value, an op, or a
list of values. New ops need not be inserted: whatever the answer uses and no block holds goes before the op.
A rule that has only changed who uses the op's values gives the op itself.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import Operation, SSAValue

Replacement: TypeAlias = SSAValue | Operation | Sequence[SSAValue] | None
Rule = TypeVar("Rule", bound=Callable[[Any], Replacement])
Producer = TypeVar("Producer", bound=Operation)

RULES: dict[type[Operation], list[Callable[[Any], Replacement]]] = defaultdict(list)


def simplifies(*op_types: type[Operation]) -> Callable[[Rule], Rule]:
    """Register a rule. An op's rules are tried in the order of their definitions."""

    def register(rule: Rule) -> Rule:
        for op_type in op_types:
            RULES[op_type].append(rule)
        return rule

    return register


def made_by(value: SSAValue, op_type: type[Producer]) -> Producer | None:
    return value.owner if isinstance(value.owner, op_type) else None


def changed(op: Operation, **fields: Any) -> Operation:
    """A copy of an op without regions, with other values in some of its fields."""
    copy = op.clone()
    for name, value in fields.items():
        setattr(copy, name, value)
    return copy
