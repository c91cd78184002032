"""The base of every op: an xDSL `Operation` whose class lists its fields and its syntax.

It does the job of xDSL's IRDL, which takes milliseconds to define each op: too much for a compiler that
starts once for each kernel. `parse`, `print` and `verify_` serve xDSL's own tools.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Dialect, Operation, OpResult, OpTraits, Region, SSAValue, SSAValues
from xdsl.traits import (
    EffectInstance,
    IsTerminator,
    MemoryAllocEffect,
    MemoryEffect,
    MemoryEffectKind,
    MemoryFreeEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    OpTrait,
    Pure,
    RecursiveMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException

from amdgl.diagnostics import CompileError
from amdgl.dialects.attributes import SegmentsAttr, to_attribute
from amdgl.dialects.fields import (
    REQUIRED,
    SEGMENTS,
    Bodies,
    Field,
    OperandField,
    Property,
    RegionField,
    ResultField,
    Successor,
    as_values,
)


def traits_of(*traits: OpTrait) -> OpTraits:
    return OpTraits(lambda: traits)


@dataclass(frozen=True)
class WritesIf(MemoryEffect):
    """The effects of an op that counts as a write only sometimes, as a volatile load does."""

    condition: Callable[[Any], bool]
    reads: bool = False

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        (trait,) = op.get_traits_of_type(cls)
        if trait.condition(op):
            return {EffectInstance(MemoryEffectKind.READ), EffectInstance(MemoryEffectKind.WRITE)}
        return {EffectInstance(MemoryEffectKind.READ)} if trait.reads else set()


UNKNOWN_EFFECTS = traits_of()
PURE = traits_of(Pure())
READS = traits_of(MemoryReadEffect())
WRITES = traits_of(MemoryWriteEffect())
READS_AND_WRITES = traits_of(MemoryReadEffect(), MemoryWriteEffect())
ALLOCATES = traits_of(MemoryAllocEffect())
FREES = traits_of(MemoryFreeEffect())
EFFECTS_OF_BODY = traits_of(RecursiveMemoryEffect())
TERMINATOR = traits_of(IsTerminator(), Pure())


class MissingField(TypeError):
    """An op is built without a field that it cannot do without."""


class Op(Operation):
    """Build an op from its fields, by position in the order that the class declares them, or by name.

    An operand takes a value or an op, a result takes its type, a property a plain Python value. A result
    that declares `like` may be left out: `tt.LoadOp(pointers, mask)`, `tt.SplatOp(value, tensor_type)`.
    """

    traits = UNKNOWN_EFFECTS
    syntax: ClassVar[str | None] = None
    """The text after the op's name; see `syntax/formats.py`. Without one, the op prints in generic form."""
    older_syntax: ClassVar[str | None] = None
    """How Triton 3.8 spells the op, where that differs."""
    parents: ClassVar[tuple[str, ...]] = ()
    """The ops that this one may stand directly inside, if not all."""
    equal_operand_groups: ClassVar[bool] = False
    """Whether all variadic operand fields have the same length."""

    fields: ClassVar[dict[str, Field]] = {}
    operand_fields: ClassVar[list[OperandField]]
    result_fields: ClassVar[list[ResultField]]
    region_fields: ClassVar[list[RegionField]]
    successor_fields: ClassVar[list[Successor]]
    property_fields: ClassVar[dict[str, Property[Any]]]
    fixed_operands: ClassVar[int]
    """How many operands come before the first optional or variadic one."""
    has_segments: ClassVar[bool]
    is_pure: ClassVar[bool]
    is_terminator: ClassVar[bool]

    def __init_subclass__(cls) -> None:
        cls.is_pure = cls.has_trait(Pure)
        cls.is_terminator = cls.has_trait(IsTerminator)
        declared = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        if cls.fields and not declared:
            return
        cls.fields = {name: copy(field) for name, field in cls.fields.items()} | declared
        for name, field in cls.fields.items():
            setattr(cls, name, field)
        cls.operand_fields = cls._number_fields(OperandField)
        cls.result_fields = cls._number_fields(ResultField)
        cls.region_fields = cls._number_fields(RegionField)
        cls.successor_fields = cls._number_fields(Successor)
        cls.property_fields = {field.key: field for field in cls._number_fields(Property)}
        varying = [field.index for field in cls.operand_fields if field.is_optional or field.is_variadic]
        cls.fixed_operands = varying[0] if varying else len(cls.operand_fields)
        cls.has_segments = len(varying) > 1 and not cls.equal_operand_groups

    @classmethod
    def _number_fields(cls, sort: type) -> list[Any]:
        fields = [field for field in cls.fields.values() if isinstance(field, sort)]
        for index, field in enumerate(fields):
            field.index = index
        return fields

    def __init__(
        self,
        *by_position: Any,
        location: LocationAttr | None = None,
        attributes: Mapping[str, Any] | None = None,
        **by_name: Any,
    ) -> None:
        given = dict(zip(self.fields, by_position), **by_name)
        if len(given) != len(by_position) + len(by_name) or not given.keys() <= self.fields.keys():
            raise TypeError(f"{type(self).__name__} takes {', '.join(self.fields)}")
        self.fill(given, location)
        if attributes:
            self.attributes = {key: to_attribute(value) for key, value in attributes.items()}

    def fill(self, given: Mapping[str, Any], location: LocationAttr | None) -> None:
        """Initialize the op from its fields' values, by field name."""
        Operation.__init__(self, location=location)
        if self.operand_fields:
            self.set_operand_groups([as_values(given.get(field.name)) for field in self.operand_fields])
        for field in self.property_fields.values():
            if (value := given.get(field.name)) is not None:
                field.__set__(self, value)
            elif field.default is REQUIRED:
                raise MissingField(f"{self.name} needs '{field.key}'")
        for region_field in self.region_fields:
            body = given.get(region_field.name)
            for region in body or () if isinstance(region_field, Bodies) else [body]:
                self.add_region(Region(region) if isinstance(region, Block) else region or Region())
        if self.successor_fields:
            self.successors = [given[field.name] for field in self.successor_fields]
        for result_field in self.result_fields:
            types = enumerate(self._result_types(result_field, given), len(self.results))
            self.results = SSAValues([*self.results, *(OpResult(type, self, index) for index, type in types)])

    def _result_types(self, field: ResultField, given: Mapping[str, Any]) -> Sequence[Attribute]:
        types = given.get(field.name)
        if types is None and field.like:
            types = field.like(self)
        if types is None and not (field.is_optional or field.is_variadic):
            raise MissingField(f"{self.name} needs the type of '{field.name}'")
        return (types,) if isinstance(types, Attribute) else types or ()

    def set_operand_groups(self, groups: Sequence[Sequence[SSAValue]]) -> None:
        self.operands = [value for group in groups for value in group]
        if self.has_segments:
            self.properties[SEGMENTS] = SegmentsAttr(tuple(map(len, groups)))

    def operand_sizes(self) -> Sequence[int]:
        """How many values each operand field has."""
        if self.has_segments:
            return self.properties[SEGMENTS].data  # type: ignore[attr-defined]
        return self.even_sizes(len(self._operands))

    @classmethod
    @cache
    def even_sizes(cls, count: int) -> tuple[int, ...]:
        """Share operands among the fields, giving equally many to those that are optional or variadic."""
        varying = [field.is_optional or field.is_variadic for field in cls.operand_fields]
        each = (count - varying.count(False)) // max(varying.count(True), 1)
        return tuple(each if varies else 1 for varies in varying)

    @classmethod
    def parse(cls, parser: Any) -> Any:
        from amdgl.dialects.syntax import interop

        return interop.parse_op(cls, parser)

    def print(self, printer: Any) -> None:
        from amdgl.dialects.syntax import interop

        interop.print_op(self, printer)

    def verify_(self) -> None:
        from amdgl.dialects.verifier import verify_op

        try:
            verify_op(self)
        except CompileError as fault:
            raise VerifyException(fault.message) from None

    def __str__(self) -> str:
        from amdgl.dialects.syntax.printer import print_op

        return print_op(self)


class ElementwiseOp(Op):
    """Each element of a result depends only on the same element of each operand, so any layout will do."""

    traits = PURE


def dialect(name: str, namespace: Mapping[str, Any]) -> Dialect:
    """The dialect of the ops that a module defines."""
    classes = [each for each in namespace.values() if isinstance(each, type) and issubclass(each, Op)]
    return Dialect(name, [each for each in classes if vars(each).get("name", "").startswith(f"{name}.")], [])
