"""Attributes that xDSL lacks, and conversions between attributes and plain Python values."""

from abc import ABCMeta
from collections.abc import Mapping
from functools import lru_cache
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, BuiltinAttribute, Data

from amdgl.layouts.encodings import Encoding

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

Payload = TypeVar("Payload")
Number = int | float


class _Parsed(NamedTuple):
    attribute: Attribute


class _ParsedWhole(ABCMeta):
    """xDSL's parser calls a class with what its `parse_parameter` gave. Ours read the whole attribute."""

    __instancecheck__ = type.__instancecheck__  # There is no virtual subclass to search for.

    def __call__(cls, *arguments: object, **keywords: object) -> Attribute:
        if arguments and isinstance(arguments[0], _Parsed):
            return arguments[0].attribute
        return super().__call__(*arguments, **keywords)


class TritonAttribute(Data[Payload], BuiltinAttribute, metaclass=_ParsedWhole):
    """An attribute or type that wraps one hashable value. `amdgl.dialects.syntax` holds its text form."""

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> Any:
        from amdgl.dialects.syntax import interop

        return _Parsed(interop.parse_attribute(cls, parser))

    def print_parameter(self, printer: "Printer") -> None:
        printer.print_string(str(self))

    def print_builtin(self, printer: "Printer") -> None:
        self.print_parameter(printer)

    def __str__(self) -> str:
        from amdgl.dialects.syntax.attribute_printer import spell

        return spell(self)


class EncodingAttr(TritonAttribute[Encoding]):
    """The encoding of a tensor, memdesc or descriptor. `.data` is a dataclass of `layouts.encodings`."""

    name = "ttg.encoding"


class SharedMemoryAttr(TritonAttribute[None]):
    """`#ttg.shared_memory`: LDS, the only memory space that a memdesc has on AMD GPUs."""

    name = "ttg.shared_memory"


class CachePolicy(NamedTuple):
    modifier: str = "none"
    eviction: str = "evict_normal"


CACHE_MODIFIERS = ("none", "ca", "cg", "wb", "cs", "wt", "cv")
EVICTION_POLICIES = ("evict_normal", "evict_first", "evict_last")


class CachePolicyAttr(TritonAttribute[CachePolicy]):
    """The cache hints of a memory access."""

    name = "tt.cache_policy"


class Dense(NamedTuple):
    type: TensorType[Any]
    elements: tuple[Attribute, ...]
    """Row-major. A splat has one element, whatever the shape."""


class DenseAttr(TritonAttribute[Dense]):
    """`dense<...> : tensor<...>`. Unlike xDSL's, it does not store a splat once for each element."""

    name = "tt.dense"

    @property
    def is_finite(self) -> bool:
        return all(isfinite(to_python(each)) for each in self.data.elements)

    def print_builtin(self, printer: "Printer") -> None:
        """xDSL would read an infinity's bits, `0xFF800000`, as an integer, so it is given bytes."""
        if self.is_finite:
            self.print_parameter(printer)
        else:
            of, elements = self.data
            packed = of.element_type.pack([to_python(each) for each in elements])
            printer.print_string(f'dense<"0x{packed.hex().upper()}"> : {of}')


class OpaqueAttr(TritonAttribute[str]):
    """An attribute that amdgl does not interpret, kept as its text."""

    name = "tt.opaque"


SHARED_MEMORY = SharedMemoryAttr(None)
UNIT = UnitAttr()


@lru_cache(maxsize=4096)
def integer_attr(value: int, type: IntegerType | IndexType = i32) -> IntegerAttr:
    """The value wraps to the type's width."""
    return IntegerAttr(value, type, truncate_bits=True)


@lru_cache(maxsize=1024)
def array_attr(values: tuple[int, ...], type: IntegerType = i32) -> DenseArrayBase:
    return DenseArrayBase.from_list(type, values)


def dense_attr(type: TensorType, elements: tuple[Attribute, ...]) -> DenseAttr:
    is_splat = all(element == elements[0] for element in elements)
    return DenseAttr(Dense(type, elements[:1] if is_splat else elements))


def number_attr(value: Number | tuple[Number, ...], type: Attribute) -> Attribute:
    """A constant of a scalar or tensor type. One number fills a whole tensor."""
    if isinstance(type, TensorType):
        values = value if isinstance(value, tuple) else (value,)
        return dense_attr(type, tuple(number_attr(each, type.element_type) for each in values))
    assert not isinstance(value, tuple)
    if isinstance(type, IntegerType | IndexType):
        return integer_attr(int(value), type)
    assert isinstance(type, AnyFloat)
    try:
        return FloatAttr(float(value), type)
    except OverflowError:
        return FloatAttr(float("inf") if value > 0 else float("-inf"), type)


def to_attribute(value: object) -> Attribute:
    """An int becomes `i32`, a tuple `array<i32>`, a list `[...]`, a mapping `{...}`."""
    match value:
        case bool():
            return integer_attr(value, i1)
        case int():
            return integer_attr(value)
        case str():
            return StringAttr(value)
        case tuple():
            return array_attr(value)
        case list():
            return ArrayAttr([to_attribute(each) for each in value])
        case Mapping():
            return DictionaryAttr({key: to_attribute(each) for key, each in value.items()})
        case Attribute():
            return value
    raise TypeError(f"{value!r} cannot be an attribute")


def to_python(attribute: Attribute | None) -> Any:
    """The plain value of an attribute. Integers are signed, but `i1` is a bool; a splat is one number."""
    match attribute:
        case IntegerAttr():
            return bool(attribute.value.data) if attribute.type == i1 else attribute.value.data
        case FloatAttr():
            return attribute.value.data
        case DenseAttr():
            values = tuple(map(to_python, attribute.data.elements))
            return values[0] if len(values) == 1 else values
        case StringAttr() | CachePolicyAttr():
            return attribute.data
        case SymbolRefAttr():
            return attribute.root_reference.data
        case UnitAttr():
            return True
        case DenseArrayBase():
            return tuple(attribute.get_values())
        case ArrayAttr():
            return [to_python(each) for each in attribute.data]
        case DictionaryAttr():
            return {key: to_python(each) for key, each in attribute.data.items()}
    return attribute
