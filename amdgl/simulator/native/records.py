"""Structures and arrays that Python and host code share.

A `Record` or an `Array` is an address. If that is a number, fields are read and written at once. If it is
the name of an LLVM value, the same access writes IR, and integers come as `i64`.

A field's annotation gives its type: `int`, `bool`, `U32` and the like, a record or `Array[...]` for a
pointer, `Annotated[Array[...], length]` for an array in place, or `Annotated[..., PYTHON]` for an object
that only Python uses and keeps alive. `Array[SomeRecord]` holds records, and `Array[SomeRecord | None]`
pointers to them.
"""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Generic, NamedTuple, TypeVar, get_args, get_origin

import numpy as np

from amdgl.simulator.native.emitter import emitter
from amdgl.simulator.native.values import Number, Value, as_value, bits_of, llvm_type

U8 = Annotated[int, "u8"]
U16 = Annotated[int, "u16"]
U32 = Annotated[int, "u32"]
F64 = Annotated[float, "f64"]
PYTHON = "python"

Address = int | str
Element = TypeVar("Element")
RECORDS: dict[str, type[Record]] = {}


class Type(NamedTuple):
    kind: str
    """A number's kind, `pointer`, `inline` or `python`."""
    size: int = 8
    target: type[Record] | Type | None = None
    """The record at an address, or the elements there."""

    @property
    def llvm(self) -> str:
        return "ptr" if self.target else llvm_type(self.kind)

    def at(self, address: Address) -> Pointer:
        assert self.target
        return Array(address, self.target) if isinstance(self.target, Type) else self.target(address)


def number_type(kind: str) -> Type:
    return Type(kind, max(bits_of(kind) // 8, 1))


def type_of(annotation: Any) -> Type:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (int, bool):
        return number_type("i64" if annotation is int else "mask")
    if origin is Annotated and isinstance(arguments[1], str):
        return Type(PYTHON) if arguments[1] == PYTHON else number_type(arguments[1])
    if origin is Annotated:
        element = element_type(get_args(arguments[0])[0])
        return Type("inline", element.size * arguments[1], element)
    if origin is Array:
        return Type("pointer", 8, element_type(arguments[0]))
    return type_of(arguments[0]) if origin else Type("pointer", 8, annotation)


def element_type(annotation: Any) -> Type:
    if not isinstance(annotation, UnionType) and annotation in RECORDS.values():
        return Type("inline", size_of(annotation), annotation)
    return type_of(annotation)


class _Names(dict[str, Any]):
    """Records refer to each other across modules that cannot import each other."""

    def __missing__(self, name: str) -> type[Record]:
        return RECORDS[name]


def resolve(annotation: Any, module: str) -> Any:
    return (
        eval(annotation, vars(sys.modules[module]), _Names()) if isinstance(annotation, str) else annotation
    )


@cache
def _layout(record: type) -> dict[str, tuple[int, Type]]:
    fields, offset = {}, 0
    for name, annotation in record.__annotations__.items():
        is_python = "PYTHON" in str(annotation)  # Its class may be imported for type checkers alone.
        field = Type(PYTHON) if is_python else type_of(resolve(annotation, record.__module__))
        offset += -offset % (min(field.size, 8) or 8)
        fields[name] = offset, field
        offset += field.size
    return fields | {"": (offset + -offset % 8, Type("inline"))}


def size_of(record: type) -> int:
    return _layout(record)[""][0]


@cache
def _c_type(kind: str) -> Any:
    special = {"mask": ctypes.c_bool, "pointer": ctypes.c_void_p, PYTHON: ctypes.c_void_p}
    return special.get(kind) or np.ctypeslib.as_ctypes_type(f"{kind[0]}{bits_of(kind) // 8}")


def _moved(address: Address, distance: Value | int) -> Address:
    if isinstance(address, int) and isinstance(distance, int):
        return address + distance
    return emitter().compute(f"getelementptr i8, ptr {address}, {as_value(distance).astype('i64')}")


def as_operand(thing: Any, wanted: Type) -> str:
    """With its LLVM type."""
    if wanted.target:
        return f"ptr {'null' if thing is None else thing.address}"
    return str(as_value(thing).astype(wanted.kind))


def as_result(text: str, found: Type) -> Any:
    if found.target:
        return found.at(text)
    value = Value(text, found.kind)
    return value.astype("i64") if found.kind[0] in "ui" else value


def _read(address: Address, field: Type) -> Any:
    if field.kind == "inline":
        return field.at(address)
    if isinstance(address, str):
        return as_result(emitter().compute(f"load {field.llvm}, ptr {address}, align 1"), field)
    content = _c_type(field.kind).from_address(address).value
    if field.kind == PYTHON:
        return ctypes.cast(content, ctypes.py_object).value
    return field.at(content) if field.target and content else content


def _write(address: Address, field: Type, thing: Any) -> None:
    if isinstance(address, str):
        emitter().do(f"store {as_operand(thing, field)}, ptr {address}, align 1")
    else:
        content = id(thing) if field.kind == PYTHON else getattr(thing, "address", thing)
        _c_type(field.kind).from_address(address).value = content


class Pointer:
    address: Address

    def __init__(self, address: Address) -> None:
        vars(self)["address"] = address

    def __bool__(self) -> bool:
        if isinstance(self.address, str):
            raise SyntaxError(
                "Python cannot tell whether a pointer of host code is null; use `when` or `@native`"
            )
        return True

    @property
    def type(self) -> Type:
        return Type("pointer", 8, self.element if isinstance(self, Array) else type(self))  # type: ignore[arg-type]

    def as_integer(self) -> Any:
        return Value(emitter().compute(f"ptrtoint ptr {self.address} to i64"), "i64")

    def view(self, kind: str) -> Array[Any]:
        return Array(self.address, number_type(kind))


class Record(Pointer):
    def __init_subclass__(cls) -> None:
        RECORDS[cls.__name__] = cls

    def field(self, name: str) -> Array[Any]:
        """Where a field lies."""
        record: type = type(self)
        offset, field = _layout(record)[name]
        return Array(_moved(self.address, offset), field)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in _layout(type(self)):
                raise AttributeError(name)
            offset, field = _layout(type(self))[name]
            return _read(_moved(self.address, offset), field)

        def __setattr__(self, name, thing):
            offset, field = _layout(type(self))[name]
            _write(_moved(self.address, offset), field, thing)


class Array(Pointer, Generic[Element]):
    def __init__(self, address: Address, element: Type) -> None:
        self.address, self.element = address, element

    def __add__(self, count: Value | int) -> Array[Element]:
        return Array(_moved(self.address, count * self.element.size), self.element)

    def __getitem__(self, index: Value | int) -> Element:
        return _read((self + index).address, self.element)

    def __setitem__(self, index: Value | int, thing: Element | Value) -> None:
        _write((self + index).address, self.element, thing)

    def load(self, index: Value | int, lanes: int) -> Value:
        """Consecutive elements as a vector, or one in its own kind if `lanes` is 0."""
        kind, address = self.element.kind, (self + index).address
        return Value(emitter().compute(f"load {llvm_type(kind, lanes)}, ptr {address}, align 1"), kind, lanes)

    def store(self, index: Value | int, values: Number, lanes: int = 0) -> None:
        values = as_value(values).astype(self.element.kind)
        emitter().do(f"store {values.splat(lanes or values.lanes)}, ptr {(self + index).address}, align 1")

    def numpy(self, count: int) -> np.ndarray:
        """A view for Python, which must not outlive the memory."""
        return np.frombuffer((_c_type(self.element.kind) * count).from_address(self.address), self.dtype)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_c_type(self.element.kind))


def array_of(contents: np.ndarray) -> Array[Any]:
    """The caller keeps `contents` alive."""
    return Array(contents.ctypes.data, number_type(f"{contents.dtype.kind}{8 * contents.itemsize}"))
