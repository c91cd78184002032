"""Which addresses may lie in the same array.

Two arguments may be one array, unless either is marked `amdgl.noalias`. An address that was loaded from
memory or made from an integer may lie in any array.
"""

from itertools import product

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.flow import Flow, solve
from amdgl.dialects import ttg
from amdgl.dialects.effects import is_address
from amdgl.dialects.queries import argument_attribute, is_argument, is_pure

NOALIAS = "amdgl.noalias"
"""On an argument: no other argument overlaps its array."""
OVERLAPS = "amdgl.overlaps"
"""On an argument: it may be a view that starts anywhere in the array of another."""


def _are_apart(first: SSAValue, second: SSAValue) -> bool:
    if first is second:
        return False
    if is_argument(first) and is_argument(second):
        return any(argument_attribute(each, NOALIAS) for each in (first, second))
    return all(is_argument(each) or type(each.owner) is ttg.GlobalScratchAllocOp for each in (first, second))


class Aliasing:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._bases: dict[SSAValue, frozenset[SSAValue]] = {}

    def may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        return not all(_are_apart(*pair) for pair in product(self.bases_of(first), self.bases_of(second)))

    def rests_on_arguments(self, first: SSAValue, second: SSAValue) -> bool:
        """Whether a promise about the arguments would set the two apart."""
        own, others = self.bases_of(first), self.bases_of(second)
        return own.isdisjoint(others) and all(map(is_argument, own | others))

    def bases_of(self, address: SSAValue) -> frozenset[SSAValue]:
        """The arguments, allocations and computed addresses that this one may be an offset from."""
        return self._bases.get(address) or solve(address, self._bases, self._origins, self._transfer)

    def _origins(self, value: SSAValue) -> list[SSAValue]:
        op = value.owner
        if isinstance(op, Operation) and is_pure(op) and not op.regions:
            return list(filter(is_address, op.operands))
        return list(self._flow.sources(value))

    def _transfer(self, value: SSAValue) -> frozenset[SSAValue]:
        origins = self._origins(value)
        if not origins:
            return frozenset([value])
        return frozenset().union(*(self._bases.get(each, ()) for each in origins))
