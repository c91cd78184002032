"""IRDL properties that read and write as plain Python values. One that equals its default is not stored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, IntegerType, StringAttr, SymbolRefAttr, i1, i32
from xdsl.ir import Attribute, Operation
from xdsl.irdl import OptPropertyDef, PropertyDef
from xdsl.utils.exceptions import VerifyException

from amdgl.dialects import kinds
from amdgl.dialects.attributes import (
    UNIT,
    CachePolicy,
    CachePolicyAttr,
    Number,
    OpaqueAttr,
    array_attr,
    integer_attr,
    to_attribute,
    to_python,
)
from amdgl.dialects.fields import Field, Given, Read
from amdgl.dialects.kinds import Kind

Stored = TypeVar("Stored", bound=Attribute | None)
REQUIRED = object()


class Property(Field[Read, Given]):
    """`key` is the property's name in the IR, where that is not the field's."""

    kind = kinds.ANY
    encode: Callable[..., Attribute] = staticmethod(to_attribute)
    decode: Callable[..., Read] = staticmethod(to_python)

    def __init__(self, default: object = REQUIRED, key: str = "") -> None:
        self.default: Any = default
        self.key = key

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.key = self.key or name

    def __get__(self, op: Operation, owner: type | None = None) -> Read:
        stored = op.properties.get(self.key)
        return self.default if stored is None else self.decode(stored)

    def __set__(self, op: Operation, value: Given) -> None:
        if value is None or value == self.default:
            op.properties.pop(self.key, None)
        else:
            op.properties[self.key] = value if isinstance(value, Attribute) else self.encode(value)

    @property
    def definition(self) -> PropertyDef:
        return (PropertyDef if self.default is REQUIRED else OptPropertyDef)(self.kind)

    def stored(self, op: Operation) -> Attribute:
        """The attribute behind the value, also where that is the default."""
        return op.properties[self.key] if self.key in op.properties else self.encode(self.default)

    def checked(self, attribute: Attribute) -> Attribute | None:
        """The attribute, if the property can hold it; None if it is the default."""
        if not self.kind.accepts(attribute):
            raise VerifyException(f"'{self.key}' must be {self.kind.description}, not {attribute}")
        return None if self.default is not REQUIRED and self.decode(attribute) == self.default else attribute


class Raw(Property[Stored, Stored]):
    """An attribute, read as it is."""

    def __init__(self, cls: type[Attribute], default: object = REQUIRED) -> None:
        super().__init__(default)
        self.kind = kinds.instance(f"of the kind {cls.name}", cls)
        self.decode = lambda attribute: attribute


class Numbers(Property[Any, Number | tuple[Number, ...] | Attribute]):
    """A number, or a tensor's numbers as `to_python` gives them."""


def _integer_kind(description: str, of: IntegerType) -> Kind:
    return Kind(description, lambda each: isinstance(each, IntegerAttr) and each.type == of)


class Integer(Property[int, int | None]):
    def __init__(self, default: object = REQUIRED, key: str = "", type: IntegerType = i32) -> None:
        super().__init__(default, key)
        self.type = type
        self.kind = _integer_kind("an integer", type)
        self.encode = partial(integer_attr, type=type)
        self.decode = lambda attribute: attribute.value.data


class Boolean(Property[bool, bool]):
    kind = _integer_kind("true or false", i1)
    encode = staticmethod(partial(integer_attr, type=i1))


class Flag(Property[bool, bool]):
    """True when present."""

    kind = kinds.instance("given without a value", type(UNIT))
    encode = staticmethod(lambda value: UNIT)
    decode = staticmethod(lambda attribute: True)

    def __init__(self, key: str = "") -> None:
        super().__init__(False, key)


class Text(Property[str, str]):
    kind = kinds.instance("a string", StringAttr)
    decode = staticmethod(lambda attribute: attribute.data)


class Symbol(Property[str, str]):
    kind = kinds.instance("a symbol", SymbolRefAttr)
    encode = SymbolRefAttr


class Integers(Property[tuple[int, ...], Sequence[int] | None]):
    def __init__(self, default: object = REQUIRED, key: str = "", type: IntegerType = i32) -> None:
        super().__init__(default, key)
        self.type = type
        self.kind = Kind(
            "an array of integers", lambda each: isinstance(each, DenseArrayBase) and each.elt_type == type
        )
        self.encode = lambda values: array_attr(tuple(values), type)
        self.decode = lambda attribute: tuple(attribute.get_values())


def numbered(words: str, start: int = 0) -> dict[str, int]:
    return {word: number for number, word in enumerate(words.split(), start)}


class Choice(Property[str, str | None]):
    """An enumeration. It reads as its keyword, and is stored as MLIR's number for that."""

    def __init__(
        self, cases: Mapping[str, int], default: object = REQUIRED, key: str = "", type: IntegerType = i32
    ) -> None:
        super().__init__(default, key)
        self.cases = cases
        keywords = {number: keyword for keyword, number in cases.items()}
        self.kind = Kind(
            f"one of {', '.join(cases)}",
            lambda each: isinstance(each, IntegerAttr) and each.value.data in keywords,
        )
        self.encode = lambda keyword: integer_attr(cases[keyword], type)
        self.decode = lambda attribute: keywords[attribute.value.data]


class Choices(Property[frozenset[str], Iterable[str]]):
    """A set of flags, written `a|b`. It reads as a set of keywords; `none` and `all` are shorthands."""

    def __init__(self, bits: Mapping[str, int], default: object = REQUIRED, key: str = "") -> None:
        super().__init__(default, key)
        self.bits = bits
        self.kind = Kind(
            f"some of {', '.join(bits)}",
            lambda each: isinstance(each, IntegerAttr) and not each.value.data & ~sum(bits.values()),
        )

    def encode(self, value: Iterable[str]) -> Attribute:
        words = set(value.split("|") if isinstance(value, str) else value) - {"none"}
        return integer_attr(sum(self.bits[word] for word in (self.bits if "all" in words else words)))

    def decode(self, attribute: IntegerAttr) -> frozenset[str]:
        return frozenset(word for word, bit in self.bits.items() if attribute.value.data & bit)


class ArithFlags(Property[str, str]):
    """Fast-math or overflow flags, as the text between their angle brackets."""

    def __init__(self, attribute_name: str = "fastmath", key: str = "") -> None:
        super().__init__("none", key)
        prefix = f"#arith.{attribute_name}<"
        self.kind = Kind(
            f"an {prefix}...>", lambda each: isinstance(each, OpaqueAttr) and each.data.startswith(prefix)
        )
        self.encode = lambda flags: OpaqueAttr(f"{prefix}{flags}>")
        self.decode = lambda attribute: attribute.data[len(prefix) : -1]


class CacheHints(Property[CachePolicy, CachePolicy | None]):
    kind = kinds.instance("a #tt.cache_policy", CachePolicyAttr)
    encode = CachePolicyAttr

    def __init__(self) -> None:
        super().__init__(CachePolicy(), "cachePolicy")
