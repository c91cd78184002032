"""Chooses the layout of every tensor of a function that has no conversions, given its anchors.

A tensor that is made from scalars, ranges and broadcasts needs no choice: it is *remade* in each layout that
a user wants. So is a rearranged tensor, which hands the wish on to its operand. All others fall into groups
that must share a layout. Each group, the largest first, takes the layout of a neighbour for which conversions
and arithmetic cost least. Any choice is correct, as a conversion goes wherever two layouts meet.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from amdgl.analysis.carried import Use
from amdgl.analysis.flow import is_region_branch, reachable
from amdgl.analysis.layout.constraints import Constraint, constraints_of
from amdgl.analysis.layout.inference import is_view, operand_encoding, result_encoding
from amdgl.dialects import scf, tt
from amdgl.dialects.op import RearrangingOp
from amdgl.dialects.queries import ancestors, walk
from amdgl.dialects.types import bit_width, shape_of, tensor_encoding
from amdgl.layouts import distributed_layout, register_mapping
from amdgl.layouts.encodings import DistributedEncoding

Wish: TypeAlias = tuple[SSAValue, DistributedEncoding]

_TRIPS_PER_LOOP = 8
_BARRIER_COST = 16
"""Costs count instructions."""


@dataclass(eq=False)
class _Group:
    constraints: list[Constraint] = field(default_factory=list)

    @property
    def values(self) -> list[SSAValue]:
        return [value for constraint in self.constraints for value in constraint.values]

    @property
    def sample(self) -> SSAValue:
        return self.constraints[0].leader


class LayoutChoice:
    def __init__(self, function: Operation, anchors: dict[Use, DistributedEncoding]) -> None:
        """`anchors` has the encoding that each tensor operand had before conversions were taken out."""
        constraints = [constraint for op in walk(function) for constraint in constraints_of(op)]
        self.remade = _remade_values(constraints)
        """The constraint that makes each value which has no layout of its own."""
        self.chosen: dict[SSAValue, DistributedEncoding] = {}
        """The layouts of grouped values and of their reductions."""
        self.operands = dict(anchors)
        """The layout that each operand needs, but for the operands of remade values."""
        self._wishes: dict[SSAValue, dict[DistributedEncoding, None]] = defaultdict(dict)
        self._undecided: set[SSAValue] = set()
        for constraint in constraints:
            for use in constraint.uses:
                del self.operands[use]
        grouped = [each for each in constraints if not (each.values and each.leader in self.remade)]
        for each in grouped:
            self._undecided.update(each.op.results if isinstance(each.op, tt.ReduceOp) else each.values)
        self._record((op.operands[index], wanted) for (op, index), wanted in self.operands.items())
        for group in sorted(_groups(grouped), key=lambda group: -prod(shape_of(group.sample.type))):
            self._decide(group)

    def layout_of(self, value: SSAValue) -> DistributedEncoding:
        """The layout in which a value can be had for nothing."""
        constraint = self.remade.get(value)
        if constraint is not None and is_view(constraint.op):
            inner = self.layout_of(constraint.operands[0])
            return result_encoding(constraint.op, inner) or tensor_encoding(value.type)
        return self.chosen.get(value) or tensor_encoding(value.type)

    def source_layout(self, value: SSAValue, wanted: DistributedEncoding) -> DistributedEncoding | None:
        """The layout of the operands from which a value is remade as wanted; None if it is not remade."""
        constraint = self.remade.get(value)
        return operand_encoding(constraint.op, wanted) if constraint else None

    def _new_wishes(self, wishes: Iterable[Wish]) -> list[Wish]:
        """These wishes and those that they lead to, less the ones that are granted already."""
        found: dict[Wish, None] = {}
        pending = list(wishes)
        while pending:
            value, wanted = wish = pending.pop()
            if wanted in self._wishes[value] or wish in found:
                continue
            found[wish] = None
            if source := self.source_layout(value, wanted):
                pending += [(operand, source) for operand in self.remade[value].operands]
            elif value in self.remade:
                pending.append((value, self.layout_of(value)))
        return list(found)

    def _record(self, wishes: Iterable[Wish]) -> None:
        for value, wanted in self._new_wishes(wishes):
            self._wishes[value][wanted] = None

    def _has_layout(self, value: SSAValue) -> bool:
        while (constraint := self.remade.get(value)) is not None:
            if not is_view(constraint.op):
                return False
            value = constraint.operands[0]
        return value not in self._undecided

    def _decide(self, group: _Group) -> None:
        own = set(values := group.values)
        operands = dict.fromkeys(each for constraint in group.constraints for each in constraint.operands)
        inputs = [each for each in operands if each not in own]
        offers = [self.layout_of(each) for each in inputs if self._has_layout(each)]
        candidates = dict.fromkeys(offers + [wanted for value in values for wanted in self._wishes[value]])
        best = next(iter(candidates), tensor_encoding(group.sample.type))
        if len(candidates) > 1:
            best = min(candidates, key=lambda candidate: sum(self._costs(group, inputs, candidate)))
        self._record((each, best) for each in inputs)
        for constraint in group.constraints:
            self.operands.update(dict.fromkeys(constraint.uses, best))
            self._settle(constraint.values, best)
            if isinstance(constraint.op, tt.ReduceOp) and (sliced := result_encoding(constraint.op, best)):
                self._settle(constraint.op.results, sliced)

    def _settle(self, values: Iterable[SSAValue], encoding: DistributedEncoding) -> None:
        for value in values:
            self.chosen[value] = encoding
            self._undecided.discard(value)

    def _costs(
        self, group: _Group, inputs: list[SSAValue], candidate: DistributedEncoding
    ) -> Iterator[float]:
        registers = distributed_layout(candidate, shape_of(group.sample.type)).num_registers
        yield from (
            registers * _trips(each.op) for each in group.constraints if not is_region_branch(each.op)
        )
        for value in group.values:
            yield from (_conversion_cost(value, candidate, wanted) for wanted in self._wishes[value])
        for value, wanted in self._new_wishes((each, candidate) for each in inputs):
            if value not in self._undecided and not self.source_layout(value, wanted):
                yield _conversion_cost(value, self.layout_of(value), wanted)


def _remade_values(constraints: list[Constraint]) -> dict[SSAValue, Constraint]:
    """All that is repeatable, less the arithmetic on data that has been loaded or computed in full."""
    remade = {value: each for each in constraints if each.is_repeatable for value in each.values}
    users: dict[SSAValue, list[Constraint]] = defaultdict(list)
    for constraint in constraints:
        for operand in constraint.operands:
            users[operand].append(constraint)
    data = [operand for operand in users if operand not in remade]
    known = set(data)
    for value in data:
        for constraint in users[value]:
            if isinstance(constraint.op, RearrangingOp) and constraint.op.widens:
                continue
            for result in constraint.values:
                if not is_view(constraint.op):
                    remade.pop(result, None)
                if result not in known:
                    known.add(result)
                    data.append(result)
    return remade


def _groups(constraints: list[Constraint]) -> list[_Group]:
    makers = {value: constraint for constraint in constraints for value in constraint.values}
    neighbours: dict[Constraint, list[Constraint]] = defaultdict(list)
    for constraint in constraints:
        for maker in filter(None, map(makers.get, constraint.operands)):
            neighbours[constraint].append(maker)
            neighbours[maker].append(constraint)
    groups: list[_Group] = []
    placed: set[Constraint] = set()
    for first in constraints:
        if first not in placed:
            groups.append(_Group(list(reachable([first], neighbours.__getitem__))))
            placed.update(groups[-1].constraints)
    return groups


def _trips(place: Operation | Block) -> int:
    holder = place.parent_op()
    return _TRIPS_PER_LOOP ** sum(isinstance(op, scf.LOOPS) for op in ancestors(holder))


def _conversion_cost(value: SSAValue, held: DistributedEncoding, wanted: DistributedEncoding) -> float:
    source, result = (distributed_layout(encoding, shape_of(value.type)) for encoding in (held, wanted))
    if register_mapping(source, result) is not None:
        return 0
    words = (source.num_registers + result.num_registers) * max(bit_width(value.type), 8) / 32
    cost = words + (_BARRIER_COST if source.warp != result.warp else 0)
    # The pipeliner stages a load through LDS anyway, and reads it back in any layout.
    return cost * _trips(value.owner) / (4 if isinstance(value.owner, tt.LoadOp) else 1)
