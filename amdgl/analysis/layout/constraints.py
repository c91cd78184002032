"""Which tensors must share a layout, where any layout would do.

An operand or a result that is under no constraint is an *anchor*: its op depends on the layout that it has
now, as a dot or a large load does.
"""

from dataclasses import dataclass
from math import prod

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import IRDLOperation

from amdgl.analysis.carried import Use, carried_values, uses_where
from amdgl.analysis.flow import is_region_branch
from amdgl.dialects.queries import may_write, num_warps_of, warp_size_of
from amdgl.dialects.traits import OwnLayouts, SameLayout, SameLayoutIfSmall, trait_of, values_of
from amdgl.dialects.types import is_tensor, shape_of


@dataclass(frozen=True, eq=False)
class Constraint:
    """Operands and values with one layout; across an op that rearranges, related as it infers."""

    op: Operation
    uses: list[Use]
    values: list[SSAValue]
    is_repeatable: bool = False
    """Whether a second copy in another layout would give the same values."""

    @property
    def operands(self) -> list[SSAValue]:
        return [op.operands[index] for op, index in self.uses]

    @property
    def members(self) -> list[SSAValue]:
        return self.operands + self.values

    @property
    def leader(self) -> SSAValue:
        """The member whose layout stands for that of all."""
        return (self.values or self.operands)[0]


def carried_constraints(op: Operation) -> list[Constraint]:
    """One constraint for each value that a loop or a branch carries, of any type."""
    return [Constraint(op, uses, values, True) for uses, values in carried_values(op)]


def _is_small(access: Operation) -> bool:
    """Whether it leaves threads idle in any layout, or is a row of one element a thread."""
    shape, threads = shape_of(access.operands[0].type), num_warps_of(access) * warp_size_of(access)
    return prod(shape) < threads or prod(shape) == max(shape) == threads


def constraints_of(op: Operation) -> list[Constraint]:
    if is_region_branch(op):
        return [each for each in carried_constraints(op) if is_tensor(each.leader.type)]
    uses = uses_where(op, is_tensor)
    values: list[SSAValue] = [result for result in op.results if is_tensor(result.type)]
    trait = trait_of(op, SameLayout) if uses or values else None
    if trait is None or (trait.unless and trait.unless(op)):
        return []
    if isinstance(trait, SameLayoutIfSmall) and not _is_small(op):
        return []
    if isinstance(trait, OwnLayouts):
        return [Constraint(op, [use], []) for use in uses] + [Constraint(op, [], [value]) for value in values]
    if trait.groups:
        return [_among(op, group.split(), uses, values) for group in trait.groups]
    return [Constraint(op, uses, values, trait.repeatable and not may_write(op))]


def _among(op: Operation, fields: list[str], uses: list[Use], values: list[SSAValue]) -> Constraint:
    """One value may be given for several fields, so operands go by their place."""
    assert isinstance(op, IRDLOperation)
    names = [name for name, _ in op.get_irdl_definition().operands for _ in values_of(op, name)]
    named = {value for field in fields for value in values_of(op, field)}
    own = [use for use in uses if names[use[1]] in fields]
    return Constraint(op, own, [value for value in values if value in named])
