"""The values that a loop, a branch or any other op hands through its regions, place by place."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef

from amdgl.analysis.flow import Edge, reachable, region_edges

Use = tuple[Operation, int]
"""An op, and the index of one of its operands."""


def uses_where(op: Operation, accepts: Callable[[Attribute], bool]) -> list[Use]:
    """The op's operands of the accepted types."""
    return [(op, index) for index, operand in enumerate(op.operands) if accepts(operand.type)]


class Carried(NamedTuple):
    """One place in the lists of values that an op hands through its regions."""

    uses: list[Use]
    """The operands that send a value."""
    values: list[SSAValue]
    """The block arguments, and the result, that receive it."""


def carried_values(op: Operation) -> list[Carried]:
    """The places that a pass may retype, copy or drop. An op whose lists have fixed lengths has none."""
    edges = region_edges(op)
    if not any(edge.inputs for edge in edges) or not all(map(_is_resizable, edges)):
        return []
    if len({(edge.source, edge.first_operand) for edge in edges}) > len({edge.source for edge in edges}):
        return []  # Some op hands more values to one successor than to another.

    def sharing_a_list(edge: Edge) -> list[Edge]:
        return [each for each in edges if each.source is edge.source or each.target is edge.target]

    carried = []
    while edges:
        group = reachable(edges[:1], sharing_a_list)
        senders = {edge.source: edge.first_operand for edge in group}
        receivers = {edge.target: edge.inputs for edge in group}
        for place, values in enumerate(zip(*receivers.values())):
            carried.append(Carried([(each, first + place) for each, first in senders.items()], list(values)))
        edges = [edge for edge in edges if edge not in group]
    return carried


def _is_resizable(edge: Edge) -> bool:
    """Whether the values go from an op's only variadic operand, to a block or to variadic results."""
    source, target = edge.source, edge.target
    if not isinstance(source, IRDLOperation) or not isinstance(target, Block | IRDLOperation):
        return False
    if not edge.inputs:
        return True
    is_received = isinstance(target, Block) or _ends_in_a_list(target.get_irdl_definition().results)
    return is_received and _ends_in_a_list(source.get_irdl_definition().operands)


def _ends_in_a_list(fields: Sequence[tuple[str, object]]) -> bool:
    varying = [field for _, field in fields if isinstance(field, VariadicDef)]
    return len(varying) == 1 and varying[0] is fields[-1][1] and not isinstance(varying[0], OptionalDef)
