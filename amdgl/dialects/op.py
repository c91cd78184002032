"""The base of every op: an IRDL operation whose constructor and text form follow from its fields."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import field
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform

from xdsl import irdl
from xdsl.dialect_interfaces.constant_materialization import ConstantMaterializationInterface
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.interfaces import RegionBranchOpInterface
from xdsl.ir import (
    Attribute,
    Block,
    Dialect,
    Operation,
    OpOperands,
    OpResult,
    OpTraits,
    Region,
    SSAValue,
    SSAValues,
    Use,
)
from xdsl.traits import IsTerminator, Pure, RegionBranchPoint, RegionSuccessor
from xdsl.utils.exceptions import VerifyException

from amdgl.diagnostics import CompileError
from amdgl.dialects import kinds, properties
from amdgl.dialects.attributes import array_attr, to_attribute
from amdgl.dialects.fields import (
    SEGMENTS,
    Bodies,
    Field,
    Operand,
    OperandField,
    ResultField,
    Successor,
    ValueLike,
)
from amdgl.dialects.folding import numbers_in
from amdgl.dialects.properties import REQUIRED, Property
from amdgl.dialects.traits import REPEATABLE, inherited, trait_of
from amdgl.layouts.algebra import Shape
from amdgl.layouts.encodings import DistributedEncoding

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

Sort = TypeVar("Sort")
_SEGMENTED = irdl.AttrSizedOperandSegments(as_property=True)
_NO_RESULTS: SSAValues[OpResult] = SSAValues()
_UNKNOWN = UnknownLoc()


class MissingField(TypeError):
    """An op is built without a field that it cannot do without."""


class _OpClass(ABCMeta):
    """No op is a virtual subclass, so `isinstance` can skip the slow search for those."""

    __instancecheck__ = type.__instancecheck__


class _Operands(OpOperands):
    def __getitem__(self, index: Any) -> Any:
        """xDSL's takes three calls to find one operand."""
        operands = self._op._operands
        return tuple.__getitem__(operands, index) if type(index) is int else operands[index]


@dataclass_transform(
    eq_default=False,
    # A constructor needs a field of these classes, unless it has a `default=`.
    field_specifiers=(
        field,
        Operand,
        Successor,
        properties.Boolean,
        properties.Choice,
        properties.Choices,
        properties.Integer,
        properties.Integers,
        properties.Raw,
        properties.Symbol,
        properties.Text,
    ),
)
class _Typed(irdl.IRDLOperation, metaclass=_OpClass):
    """Has a type checker derive each op's constructor from its annotated fields."""


class Op(_Typed):
    """Build an op from its fields, by position in the order that the class declares them, or by name.

    An operand takes a value or an op, a result takes its type, a property a plain Python value. A result
    that declares `like` may be left out: `tt.LoadOp(pointers, mask)`, `tt.SplatOp(value, tensor_type)`.
    """

    syntax: ClassVar[str | None] = None
    """The text after the op's name; see `syntax/formats.py`. Without one, the op prints in generic form."""
    older_syntax: ClassVar[str | None] = None
    """How Triton 3.8 spells the op, where that differs."""
    irdl_options: ClassVar[tuple[irdl.IRDLOption, ...]] = ()

    fields: ClassVar[dict[str, Field]]
    operand_fields: ClassVar[list[OperandField]]
    result_fields: ClassVar[list[ResultField]]
    property_fields: ClassVar[list[Property]]
    _definition: ClassVar[irdl.OpDef]
    _declared_traits: ClassVar[OpTraits]

    if TYPE_CHECKING:  # `Operation` is a dataclass. Of its fields, the constructor takes only the last two.
        _operands: SSAValues = field(init=False)
        _operand_uses: tuple[Use, ...] = field(init=False)
        results: SSAValues[OpResult] = field(init=False)
        _successors: tuple[Block, ...] = field(init=False)
        _successor_uses: tuple[Use, ...] = field(init=False)
        properties: dict[str, Attribute] = field(init=False)
        regions: tuple[Region, ...] = field(init=False)
        parent: Block | None = field(init=False)
        _next_op: Operation | None = field(init=False)
        _prev_op: Operation | None = field(init=False)
        location: LocationAttr = field(kw_only=True, default=UnknownLoc())
        attributes: dict[str, Any] = field(kw_only=True, default_factory=dict)

    # The same as xDSL's, without a call into Python.
    __eq__ = object.__eq__
    __hash__ = object.__hash__
    if not TYPE_CHECKING:
        operands = property(attrgetter("_operand_view"), Operation.operands.fset)
        next_op = property(attrgetter("_next_op"))
        prev_op = property(attrgetter("_prev_op"))

    def __post_init__(self) -> None:
        """Skips IRDL's, which stores defaults. An `ImplicitBuilder` hooks into that of `Operation`."""
        self._operand_view = _Operands(self)
        Operation.__post_init__(self)

    def __init_subclass__(cls) -> None:
        """Do what `@irdl_op_definition` does. That cannot serve, as it refuses members such as `syntax`."""
        members = [vars(base) for base in cls.__mro__]
        cls._declared_traits = members[0].get("traits", irdl.traits_def())
        declared = [each.get("_declared_traits", each.get("traits")) for each in members]
        cls.traits = inherited([each for each in declared if each is not None])
        # A field's place differs between subclasses, so each class has its own copies.
        cls.fields = {
            name: copy(member)
            for each in reversed(members)
            for name, member in each.items()
            if isinstance(member, Field)
        }
        cls.operand_fields = [each for _, each in cls._fields_of(OperandField)]
        cls.result_fields = [each for _, each in cls._fields_of(ResultField)]
        cls.property_fields = [each for _, each in cls._fields_of(Property)]
        cls._definition = cls._define()
        accessors = irdl.get_accessors_from_op_def(cls._definition, None)
        for name, each in cls.fields.items():
            each.accessor = accessors[name]
            setattr(cls, name, each)

    @classmethod
    def _fields_of(cls, sort: type[Sort]) -> list[tuple[str, Sort]]:
        return [(name, each) for name, each in cls.fields.items() if isinstance(each, sort)]

    @classmethod
    def _define(cls) -> irdl.OpDef:
        definition = irdl.OpDef(
            getattr(cls, "name", ""),
            operands=cls._fields_of(irdl.OperandDef),
            results=cls._fields_of(irdl.ResultDef),
            regions=cls._fields_of(irdl.RegionDef),
            successors=cls._fields_of(irdl.SuccessorDef),
            properties={each.key: each.definition for each in cls.property_fields},
            accessor_names={each.name: (each.key, "property") for each in cls.property_fields},
            options=list(cls.irdl_options),
            traits=cls.traits,
        )
        varying = sum(each.is_optional or each.is_variadic for each in cls.operand_fields)
        if varying > 1 and not cls.irdl_options:
            definition.options.append(_SEGMENTED)
            definition.properties[SEGMENTS] = irdl.PropertyDef(irdl.AnyAttr())
        return definition

    @classmethod
    def get_irdl_definition(cls) -> irdl.OpDef:
        return cls._definition

    def __init__(
        self,
        *by_position: object,
        location: LocationAttr | None = None,
        attributes: Mapping[str, object] | None = None,
        **by_name: object,
    ) -> None:
        given = dict(zip(self.fields, by_position), **by_name)
        if len(given) != len(by_position) + len(by_name) or not given.keys() <= self.fields.keys():
            raise TypeError(f"{type(self).__name__} takes {', '.join(self.fields)}")
        self.fill(given, location)
        if attributes:
            self.attributes = {key: to_attribute(value) for key, value in attributes.items()}

    def fill(self, given: Mapping[str, Any], location: LocationAttr | None = None) -> None:
        """Initialize the op from its fields' values, by name. Results come last, as `like` reads the rest."""
        self.results, self.properties, self.attributes, self.regions = _NO_RESULTS, {}, {}, ()
        self.location = location or _UNKNOWN
        self.__post_init__()
        self.set_operand_groups([given.get(each.name) for each in self.operand_fields])
        for each in self.property_fields:
            if (value := given.get(each.name)) is not None:
                each.__set__(self, value)
            elif each.default is REQUIRED:
                raise MissingField(f"{self.name} needs '{each.key}'")
        for name, definition in self._definition.regions:
            for region in given.get(name, ()) if isinstance(definition, Bodies) else [given.get(name)]:
                self.add_region(Region(region) if isinstance(region, Block) else region or Region())
        if self._definition.successors:
            self.successors = [given[name] for name, _ in self._definition.successors]
        for result in self.result_fields:
            types = enumerate(self._result_types(result, given.get(result.name)), len(self.results))
            self.results = SSAValues([*self.results, *(OpResult(type, self, index) for index, type in types)])

    def _result_types(
        self, result: ResultField, types: Attribute | Sequence[Attribute] | None
    ) -> Sequence[Attribute]:
        if types is None and result.like:
            types = result.like(self)
        if types is None and not (result.is_optional or result.is_variadic):
            raise MissingField(f"{self.name} needs the type of '{result.name}'")
        return (types,) if isinstance(types, Attribute) else types or ()

    def set_operand_groups(self, given: Sequence[ValueLike | Iterable[ValueLike] | None]) -> None:
        """Replace all operands. `given` has an entry for each operand field."""
        groups = [_as_values(each) for each in given]
        for each, group in zip(self.operand_fields, groups):
            if not (group or each.is_optional or each.is_variadic):
                raise MissingField(f"{self.name} needs '{each.name}'")
        self.operands = [value for group in groups for value in group]
        if SEGMENTS in self._definition.properties:
            self.properties[SEGMENTS] = array_attr(tuple(map(len, groups)))

    def operand_sizes(self) -> Sequence[int]:
        """How many values each operand field has."""
        return [len(each.values(self)) for each in self.operand_fields]

    @classmethod
    def assemble(
        cls,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        attributes: dict[str, Attribute],
        successors: Sequence[Block],
        regions: Sequence[Region],
    ) -> Self:
        """An op from the parts of its generic form, or `VerifyException`. `attributes` has properties."""
        op = cls.create(operands=operands, result_types=result_types, successors=successors, regions=regions)
        sizes = attributes.pop(SEGMENTS, None)
        if sizes is not None and SEGMENTS in cls._definition.properties:
            op.properties[SEGMENTS] = sizes
        for construct in irdl.VarIRConstruct:
            irdl.verify_variadic_size(op, cls._definition, construct)
        for each in cls.property_fields:
            if each.key in attributes:
                each.__set__(op, each.checked(attributes.pop(each.key)))
            elif each.default is REQUIRED:
                raise VerifyException(f"it needs '{each.key}'")
        op.attributes = attributes
        return op

    @property
    def is_pure(self) -> bool:
        return trait_of(self, Pure) is not None

    @property
    def is_terminator(self) -> bool:
        return trait_of(self, IsTerminator) is not None

    # The rest serves xDSL's tools. The modules that do the work import every op, so they load late.

    @classmethod
    def parse(cls, parser: "Parser") -> Self:
        from amdgl.dialects.syntax import interop

        return interop.parse_op(cls, parser)

    def print(self, printer: "Printer") -> None:
        from amdgl.dialects.syntax import interop

        interop.print_op(self, printer)

    def verify_(self) -> None:
        from amdgl.dialects.verifier import verify_op

        self._definition.verify(self)
        try:
            verify_op(self)
        except CompileError as fault:
            raise VerifyException(fault.message) from None

    def __str__(self) -> str:
        from amdgl.dialects.syntax.printer import print_op

        return print_op(self)


def _as_values(given: Any) -> Sequence[SSAValue]:
    if given is None:
        return ()
    each = given if hasattr(given, "__iter__") else (given,)
    return [SSAValue.get(value) if hasattr(value, "results") else value for value in each]


class ElementwiseOp(Op):
    """Each element of a result depends only on the same element of each operand, so any layout will do."""

    traits = REPEATABLE


class InfersLayouts(Op):
    """An op whose results' layout follows from its operands', and the other way round.

    Each method is given the encoding and the shape of one side. None means that the op cannot work with it.
    """

    def result_encoding(self, operand: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return operand

    def operand_encoding(self, result: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return result


class RearrangingOp(InfersLayouts):
    """Gives elements new coordinates. With the encodings that it infers, it only renames registers."""

    traits = REPEATABLE
    widens: ClassVar[bool] = False
    """Whether the result is, or is about to be, the same elements many times over."""


class RegionBranchOp(Op, RegionBranchOpInterface):
    """An op through whose regions control passes, handing on values."""

    @abstractmethod
    def targets_after(self, left: Region | None) -> Sequence[Region | Operation]:
        """Where control may go from a region or, for None, on entry. The op stands for what follows it."""

    def successor_regions(self, point: RegionBranchPoint) -> Sequence[RegionSuccessor]:
        left = point.terminator.parent_region() if point.terminator else None
        return [RegionSuccessor(each) for each in self.targets_after(left)]

    def successor_inputs(self, successor: RegionSuccessor) -> Sequence[SSAValue]:
        return self.results if successor.region is None else successor.region.blocks[0].args


class ArithConstants(ConstantMaterializationInterface):
    """Makes an `arith.constant` of the numbers that a fold gives."""

    def materialize_constant(self, value: Attribute, type: Attribute) -> Operation | None:
        from amdgl.dialects.arith import ConstantOp

        numbers = numbers_in(value)
        is_numeric = isinstance(numbers, int | float | tuple) and kinds.NUMBERS.accepts(type)
        return ConstantOp(numbers, type) if is_numeric else None


def dialect(name: str, namespace: Mapping[str, object], *attributes: type[Attribute]) -> Dialect:
    """The dialect of the ops that a module defines."""
    classes = [each for each in namespace.values() if isinstance(each, type) and issubclass(each, Op)]
    ops: list[type[Operation]] = [
        each for each in classes if vars(each).get("name", "").startswith(f"{name}.")
    ]
    return Dialect(name, ops, list(attributes), [ArithConstants()])
