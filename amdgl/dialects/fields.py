"""How an op class declares its IRDL operands, results, regions and successors.

These are xDSL's own definitions, with two additions: `like`, which derives a type from the op's other fields,
and the types that a checker needs: what a field reads as, and what the op's constructor takes for it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Generic, TypeAlias, TypeVar

from xdsl import irdl
from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue

from amdgl.dialects.kinds import ANY, Kind

Read = TypeVar("Read")
Given = TypeVar("Given")
Value: TypeAlias = SSAValue[Any]
"""A value whose type the op's verifier has vouched for."""
Argument: TypeAlias = BlockArgument[Any]
Produced: TypeAlias = OpResult[Any]
ValueLike: TypeAlias = SSAValue | Operation
Like: TypeAlias = Callable[[Any], Attribute | Sequence[Attribute] | None]


SEGMENTS = irdl.AttrSizedOperandSegments.attribute_name
_unpacked = cache(lambda sizes: tuple(i32.iter_unpack(sizes)))
"""xDSL's accessors decode an op's segment sizes each time that an operand is read."""


class Field(Generic[Read, Given]):
    name: str
    accessor: Any
    """xDSL's descriptor, which finds the field's part of an op."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, op: Operation, owner: type | None = None) -> Read:
        return self.accessor.__get__(op)

    def __set__(self, op: Operation, value: Given) -> None:
        self.accessor.__set__(op, value)


class TypedField(Field[Read, Given]):
    """An operand or a result. `like` gives the one type that it can have, from the op's other fields."""

    def __init__(self, kind: Kind = ANY, like: Like | None = None) -> None:
        self.kind = kind
        self.like = like
        self.is_optional = isinstance(self, irdl.OptionalDef)
        self.is_variadic = isinstance(self, irdl.VariadicDef) and not self.is_optional
        self.constr: irdl.RangeConstraint = irdl.RangeOf(kind)

    def values(self, op: Operation) -> Sequence[Value]:
        held: Any = self.__get__(op)
        return held if self.is_variadic else () if held is None else (held,)


class OperandField(TypedField[Read, Given], irdl.OperandDef):
    def __get__(self, op: Any, owner: type | None = None) -> Read:
        if (sizes := op.properties.get(SEGMENTS)) is None:
            return self.accessor.__get__(op)
        return self.accessor.index(_unpacked(sizes.data.data), op._operands)

    def __set__(self, op: Any, value: Given) -> None:
        """Unlike IRDL's, an operand can be assigned to."""
        op.set_operand_groups([value if each is self else each.values(op) for each in op.operand_fields])


class Operand(OperandField[Value, ValueLike]):
    def __get__(self, op: Operation, owner: type | None = None) -> Value:
        if type(self.accessor) is irdl.BeforeVariadicSingleAccessor:  # A shortcut for the usual case.
            return tuple.__getitem__(op._operands, self.accessor.idx)
        return super().__get__(op)


class OptionalOperand(OperandField[Value | None, ValueLike | None], irdl.OptOperandDef):
    pass


class Operands(OperandField[Sequence[Value], Iterable[ValueLike] | ValueLike], irdl.VarOperandDef):
    pass


class ResultField(TypedField[Read, Given], irdl.ResultDef):
    """The constructor takes a result's type, and needs none where there is a `like`."""


class Result(ResultField[Produced, Attribute | None]):
    def __get__(self, op: Operation, owner: type | None = None) -> Produced:
        if type(self.accessor) is irdl.BeforeVariadicSingleAccessor:
            return tuple.__getitem__(op.results, self.accessor.idx)
        return self.accessor.index(op.results)


class OptionalResult(ResultField[Produced | None, Attribute | None], irdl.OptResultDef):
    pass


class Results(ResultField[Sequence[Produced], Sequence[Attribute] | Attribute], irdl.VarResultDef):
    pass


class Body(Field[Region, Region | Block | None], irdl.RegionDef):
    pass


class Bodies(Field[Sequence[Region], Sequence[Region | Block]], irdl.VarRegionDef):
    pass


class Successor(Field[Block, Block], irdl.SuccessorDef):
    pass
