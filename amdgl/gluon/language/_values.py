"""What a kernel's names can hold.

Inside a kernel, a compile-time value is the Python object itself; `constexpr` only marks one on its way in.
A run-time value is a tree whose leaves are SSA values, so control flow can carry any of them.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import repeat
from typing import Any, SupportsIndex, TypeVar

from xdsl.ir import SSAValue

Function = TypeVar("Function", bound=Callable[..., object])
Value = TypeVar("Value", bound="base_value")
ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class constexpr:
    """Marks a compile-time value: as an annotation, or around a global or a field of an aggregate."""

    def __init__(self, value: object) -> None:
        self.value = unwrap(value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self.value(*arguments, **keywords)


def _forward_operators() -> None:
    """Let host code compute with a `constexpr` as with its value."""

    def computing(apply: Callable[..., object], step: int = 1) -> Callable[..., constexpr]:
        return lambda *operands: constexpr(apply(*unwrap(operands[::step])))

    def converting(apply: Callable[..., object]) -> Callable[..., object]:
        return lambda *operands: apply(*unwrap(operands))

    for name in (*ARITHMETIC, *COMPARISONS, "neg", "pos", "invert"):
        setattr(constexpr, f"__{name}__", computing(getattr(operator, f"__{name}__")))
    for name in ARITHMETIC:
        setattr(constexpr, f"__r{name}__", computing(getattr(operator, f"__{name}__"), -1))
    conversions: tuple[Callable[..., object], ...] = (
        bool,
        int,
        float,
        hash,
        iter,
        len,
        operator.index,
        operator.getitem,
    )
    for conversion in conversions:
        setattr(constexpr, f"__{conversion.__name__}__", converting(conversion))


_forward_operators()


class Tuple(tuple[Any, ...]):
    """A kernel's tuples, lists and shapes are all of this one kind, which mixes with Python's lists."""

    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return isinstance(other, tuple | list) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Iterable[object]) -> "Tuple":
        return Tuple((*self, *other))

    def __radd__(self, other: Iterable[object]) -> "Tuple":
        return Tuple((*other, *self))

    def __mul__(self, count: SupportsIndex) -> "Tuple":
        return Tuple(tuple(self) * operator.index(count))

    __rmul__ = __mul__

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        found = super().__getitem__(index)
        return Tuple(found) if isinstance(index, slice) else found

    @property
    def values(self) -> list[object]:
        return list(self)

    @property
    def type(self) -> "tuple_type":
        return type_of(self)


class base_type:
    """The type of a value."""


class tuple_type(base_type):
    def __init__(self, types: Iterable[object], fields: Sequence[str] | type | None = None) -> None:
        self.types, self.fields = list(types), fields

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple_type) and (self.types, self.fields) == (other.types, other.fields)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __getitem__(self, index: int) -> object:
        return self.types[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.types)

    def __repr__(self) -> str:
        return f"({', '.join(map(repr, self.types))})"

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        labels = [f"{each}:" for each in self.fields] if isinstance(self.fields, Sequence) else repeat("")
        return f"[{','.join(f'{label}{each}' for label, each in zip(labels, self.types))}]"


class base_value:
    """A run-time value. `_parts` names the attributes that hold SSA values or further run-time values."""

    type: Any
    _parts: tuple[str, ...] = ("handle",)


def like(sequence: object, items: Iterable[object]) -> Any:
    """The items as the same kind of sequence: a list, a named tuple, or else a kernel's tuple."""
    if isinstance(sequence, list):
        return list(items)
    return type(sequence)(*items) if hasattr(sequence, "_fields") else Tuple(items)


def unwrap(value: object) -> Any:
    """The value without `constexpr` marks, at any depth."""
    if isinstance(value, tuple | list):
        return like(value, map(unwrap, value))
    return value.value if isinstance(value, constexpr) else value


def type_of(value: object) -> Any:
    """What two values must share for one to take the other's place. A constant is its own type."""
    if isinstance(value, tuple | list):
        return tuple_type(map(type_of, value), getattr(value, "_fields", None))
    if isinstance(value, constexpr):
        return type_of(value.value)
    return value.type if isinstance(value, base_value) else value


def leaves(value: object, name: str = "") -> Iterator[tuple[str, SSAValue]]:
    """The SSA values in a value, in order, each with its path from `name`."""
    if isinstance(value, SSAValue):
        yield name, value
    elif isinstance(value, tuple | list):
        for key, each in zip(getattr(value, "_fields", range(len(value))), value):
            yield from leaves(each, f"{name}.{key}")
    elif isinstance(value, base_value):
        for part in value._parts:
            yield from leaves(getattr(value, part), name if part == "handle" else f"{name}.{part}")


def flatten(value: object) -> list[SSAValue]:
    return [handle for _, handle in leaves(value)]


def with_parts(value: Value, parts: Iterable[object]) -> Value:
    changed = object.__new__(type(value))
    vars(changed).update(vars(value), **dict(zip(value._parts, parts)))
    return changed


def rebuild(value: object, handles: Iterator[SSAValue]) -> Any:
    """A value of the same type whose SSA values are the next of `handles`."""
    if isinstance(value, SSAValue):
        return next(handles)
    if isinstance(value, tuple | list):
        return like(value, [rebuild(each, handles) for each in value])
    if isinstance(value, base_value):
        return with_parts(value, [rebuild(getattr(value, part), handles) for part in value._parts])
    return value


def name_after(value: object, name: str) -> None:
    """Let the IR show a variable's name, unless xDSL would take all of it for a suffix."""
    if not name.strip("_0123456789"):
        return
    for path, handle in leaves(value, name):
        if handle.name_hint is None and path.isascii() and handle.is_valid_name(path):
            handle.name_hint = path


def is_constexpr_annotation(annotation: object) -> bool:
    return "constexpr" in str(annotation)


def builtin(function: Function) -> Function:
    """Make a Python function part of the language: it gets compile-time values without their marks."""

    @wraps(function)
    def call(
        *arguments: object, _semantic: object = None, _generator: object = None, **keywords: object
    ) -> object:
        return function(*map(unwrap, arguments), **{name: unwrap(each) for name, each in keywords.items()})

    call.fn = function  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]


def constexpr_function(fn: Function) -> Function:
    """Let kernels call a Python function, at compile time. It stays callable from the host."""
    return builtin(fn)


def must_use_result(x: Any, s: str | bool = True) -> Any:
    """Make it an error to drop a function's result. Given a text alone, gives a decorator that shows it."""
    if isinstance(x, str):
        return lambda function: must_use_result(function, x)
    x._must_use_result = s
    return x
