"""The fields that an op class declares: operands, results, regions, successors and properties.

A field is a descriptor over xDSL's own storage, so xDSL's cloning, rewriting and comparison see all of it.
Properties read and write as plain Python values, and one that equals its default is not stored.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, OpResult, Region, SSAValue

from amdgl.dialects.attributes import (
    UNIT,
    CachePolicy,
    CachePolicyAttr,
    OpaqueAttr,
    array_attr,
    integer_attr,
    to_attribute,
    to_python,
)
from amdgl.dialects.kinds import ANY, Kind

Value = TypeVar("Value")
REQUIRED: Any = object()
SEGMENTS = "operandSegmentSizes"


class Field:
    name: str
    index: int
    """The place among the op's fields of the same sort."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class TypedField(Field):
    """An operand or a result. `like` gives the one type that it can have, from the op's other fields."""

    is_optional: ClassVar[bool] = False
    is_variadic: ClassVar[bool] = False

    def __init__(self, kind: Kind = ANY, like: Callable[[Any], Any] | None = None) -> None:
        self.kind = kind
        self.like = like

    def admits(self, count: int) -> bool:
        return count == 1 or (count == 0 and self.is_optional) or (count >= 0 and self.is_variadic)

    def values(self, op: Any) -> Sequence[SSAValue[Any]]:
        raise NotImplementedError


class OperandField(TypedField):
    def values(self, op: Any) -> Sequence[SSAValue[Any]]:
        if self.index < op.fixed_operands:
            return (op._operands[self.index],)
        sizes = op.operand_sizes()
        start = sum(sizes[: self.index])
        return tuple(op._operands)[start : start + sizes[self.index]]

    def __set__(self, op: Any, value: Any) -> None:
        op.set_operand_groups(
            [as_values(value) if field is self else field.values(op) for field in op.operand_fields]
        )


def as_values(given: Any) -> Sequence[SSAValue[Any]]:
    """An operand field's values, from None, a value, an op with one result, or a sequence of those."""
    if given is None:
        return ()
    each = given if hasattr(given, "__iter__") else (given,)
    return [SSAValue.get(value) if hasattr(value, "results") else value for value in each]


class Operand(OperandField):
    def __get__(self, op: Any, owner: type | None = None) -> SSAValue[Any]:
        if op is None:
            return self  # type: ignore[return-value]
        return op._operands[self.index] if self.index < op.fixed_operands else self.values(op)[0]


class OptionalOperand(OperandField):
    is_optional = True

    def __get__(self, op: Any, owner: type | None = None) -> SSAValue[Any] | None:
        return self if op is None else next(iter(self.values(op)), None)  # type: ignore[return-value]


class Operands(OperandField):
    is_variadic = True

    def __get__(self, op: Any, owner: type | None = None) -> Sequence[SSAValue[Any]]:
        return self if op is None else self.values(op)  # type: ignore[return-value]


class ResultField(TypedField):
    """An op has single results, or one optional or variadic result field."""

    def values(self, op: Any) -> Sequence[OpResult[Any]]:
        return tuple(op.results) if self.is_optional or self.is_variadic else (op.results[self.index],)


class Result(ResultField):
    def __get__(self, op: Any, owner: type | None = None) -> OpResult[Any]:
        return self if op is None else op.results[self.index]  # type: ignore[return-value]


class OptionalResult(ResultField):
    is_optional = True

    def __get__(self, op: Any, owner: type | None = None) -> OpResult[Any] | None:
        return self if op is None else next(iter(op.results), None)  # type: ignore[return-value]


class Results(ResultField):
    is_variadic = True

    def __get__(self, op: Any, owner: type | None = None) -> Sequence[OpResult[Any]]:
        return self if op is None else tuple(op.results)  # type: ignore[return-value]


class RegionField(Field):
    pass


class Body(RegionField):
    def __get__(self, op: Any, owner: type | None = None) -> Region:
        return self if op is None else op.regions[self.index]  # type: ignore[return-value]


class Bodies(RegionField):
    def __get__(self, op: Any, owner: type | None = None) -> Sequence[Region]:
        return self if op is None else op.regions[self.index :]  # type: ignore[return-value]


class Successor(Field):
    def __get__(self, op: Any, owner: type | None = None) -> Block:
        return self if op is None else op.successors[self.index]  # type: ignore[return-value]


class Property(Field, Generic[Value]):
    """A property that holds any attribute. `key` is its name in the IR, where that is not the field's."""

    description = "an attribute"

    def __init__(self, default: Any = REQUIRED, key: str = "") -> None:
        self.default = default
        self.key = key

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.key = self.key or name

    def __get__(self, op: Any, owner: type | None = None) -> Value:
        if op is None:
            return self  # type: ignore[return-value]
        stored = op.properties.get(self.key)
        return self.default if stored is None else self.decode(stored)

    def __set__(self, op: Any, value: Value) -> None:
        if value is None or value == self.default:
            op.properties.pop(self.key, None)
        else:
            op.properties[self.key] = value if isinstance(value, Attribute) else self.encode(value)

    def stored(self, op: Any) -> Attribute:
        """The attribute behind the value, also where that is the default."""
        return op.properties[self.key] if self.key in op.properties else self.encode(self.default)

    def accepts(self, attribute: Attribute) -> bool:
        return True

    def encode(self, value: Any) -> Attribute:
        return value

    def decode(self, attribute: Any) -> Any:
        return attribute


class Integer(Property[int]):
    description = "an integer"

    def __init__(self, default: Any = REQUIRED, key: str = "", type: IntegerType = i32) -> None:
        super().__init__(default, key)
        self.type = type

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, IntegerAttr) and attribute.type == self.type

    def encode(self, value: int) -> Attribute:
        return integer_attr(value, self.type)

    def decode(self, attribute: Any) -> Any:
        return attribute.value.data


class Boolean(Property[bool]):
    description = "true or false"

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, IntegerAttr) and attribute.type == i1

    def encode(self, value: bool) -> Attribute:
        return integer_attr(value, i1)

    def decode(self, attribute: Any) -> bool:
        return bool(attribute.value.data)


class Flag(Property[bool]):
    """True when present."""

    description = "given without a value"

    def __init__(self, key: str = "") -> None:
        super().__init__(False, key)

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, UnitAttr)

    def encode(self, value: bool) -> Attribute:
        return UNIT

    def decode(self, attribute: Any) -> bool:
        return True


class Text(Property[str]):
    description = "a string"

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, StringAttr)

    def encode(self, value: str) -> Attribute:
        return StringAttr(value)

    def decode(self, attribute: Any) -> str:
        return attribute.data


class Symbol(Property[str]):
    description = "a symbol"

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, SymbolRefAttr)

    def encode(self, value: str) -> Attribute:
        return SymbolRefAttr(value)

    def decode(self, attribute: Any) -> str:
        return to_python(attribute)


class Integers(Property[tuple[int, ...]]):
    description = "an array of integers"

    def __init__(self, default: Any = REQUIRED, key: str = "", type: IntegerType = i32) -> None:
        super().__init__(default, key)
        self.type = type

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, DenseArrayBase) and attribute.elt_type == self.type

    def encode(self, value: Sequence[int]) -> Attribute:
        return array_attr(tuple(value), self.type)

    def decode(self, attribute: Any) -> tuple[int, ...]:
        return tuple(attribute.get_values())


def numbered(words: str, start: int = 0) -> dict[str, int]:
    return {word: number for number, word in enumerate(words.split(), start)}


class Choice(Property[str]):
    """An enumeration. It reads as its keyword, and is stored as MLIR's number for that."""

    def __init__(
        self, cases: Mapping[str, int], default: Any = REQUIRED, key: str = "", type: IntegerType = i32
    ) -> None:
        super().__init__(default, key)
        self.cases = cases
        self.type = type
        self.keywords = {number: keyword for keyword, number in cases.items()}
        self.description = f"one of {', '.join(cases)}"

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, IntegerAttr) and attribute.value.data in self.keywords

    def encode(self, value: str) -> Attribute:
        return integer_attr(self.cases[value], self.type)

    def decode(self, attribute: Any) -> str:
        return self.keywords[attribute.value.data]


class Choices(Property[frozenset[str]]):
    """A set of flags, written `a|b`. It reads as a set of keywords; `none` and `all` are shorthands."""

    def __init__(self, bits: Mapping[str, int], default: Any = REQUIRED, key: str = "") -> None:
        super().__init__(default, key)
        self.bits = bits
        self.description = f"some of {', '.join(bits)}"

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, IntegerAttr) and not attribute.value.data & ~sum(self.bits.values())

    def encode(self, value: Any) -> Attribute:
        words = set(value.split("|") if isinstance(value, str) else value) - {"none"}
        return integer_attr(sum(self.bits[word] for word in (self.bits if "all" in words else words)))

    def decode(self, attribute: Any) -> frozenset[str]:
        return frozenset(word for word, bit in self.bits.items() if attribute.value.data & bit)


class ArithFlags(Property[str]):
    """Fast-math or overflow flags, as the text between their angle brackets."""

    def __init__(self, attribute_name: str, key: str) -> None:
        super().__init__("none", key)
        self.prefix = f"#arith.{attribute_name}<"
        self.description = f"an {self.prefix}...>"

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, OpaqueAttr) and attribute.data.startswith(self.prefix)

    def encode(self, value: str) -> Attribute:
        return OpaqueAttr(f"{self.prefix}{value}>")

    def decode(self, attribute: Any) -> str:
        return attribute.data[len(self.prefix) : -1]


class Plain(Property[Any]):
    """Any attribute, read as its plain value."""

    def encode(self, value: Any) -> Attribute:
        return to_attribute(value)

    def decode(self, attribute: Any) -> Any:
        return to_python(attribute)


class CacheHints(Property[CachePolicy]):
    description = "a #tt.cache_policy"

    def __init__(self) -> None:
        super().__init__(CachePolicy(), "cachePolicy")

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, CachePolicyAttr)

    def encode(self, value: CachePolicy) -> Attribute:
        return CachePolicyAttr(value)

    def decode(self, attribute: Any) -> CachePolicy:
        return attribute.data
