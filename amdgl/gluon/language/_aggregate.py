"""Classes whose instances kernels can build, pass around and carry through control flow."""

import inspect
from collections.abc import Callable
from typing import Any

from amdgl.gluon.builder import require
from amdgl.gluon.language._tensor import is_number, tensor, to_tensor
from amdgl.gluon.language._values import (
    base_value,
    constexpr,
    flatten,
    tuple_type,
    type_of,
    unwrap,
    with_parts,
)


def _marked(value: object) -> object:
    """Python code that reads a field finds a compile-time value inside `constexpr`."""
    return value if isinstance(value, base_value | constexpr | tuple) or flatten(value) else constexpr(value)


class Aggregate(base_value):
    __triton_aggregate__ = True
    _annotations: dict[str, object]
    _initialize: Callable[..., None]

    def __init__(self, *arguments: object, **keywords: object) -> None:
        self._initialize(*map(_marked, arguments), **{name: _marked(each) for name, each in keywords.items()})
        for name in self._parts:
            require(name in vars(self), f"the constructor of {type(self).__name__} does not set '{name}'")

    def __setattr__(self, name: str, value: object) -> None:
        require(name in self._parts, f"{type(self).__name__} has no field '{name}'; declare it in the class")
        if self._annotations[name] is tensor and is_number(number := unwrap(value)):
            value = to_tensor(number)
        vars(self)[name] = _marked(value)

    @property
    def type(self) -> tuple_type:
        return tuple_type([type_of(getattr(self, name)) for name in self._parts], type(self))


def _initialize_fields(self: Aggregate, *arguments: object, **keywords: object) -> None:
    kind = type(self)
    require(len(arguments) <= len(kind._parts), f"{kind.__name__} has only {len(kind._parts)} fields")
    given = dict(zip(kind._parts, arguments))
    require(not given.keys() & keywords.keys(), f"a field of {kind.__name__} is given twice")
    defaults = {name: getattr(kind, name) for name in kind._parts if hasattr(kind, name)}
    for name, value in (defaults | given | keywords).items():
        setattr(self, name, value)


def aggregate(cls: type) -> Any:
    """Make a class of immutable records, with the annotated fields of the class and of its bases.

    Without an `__init__`, the constructor takes the fields in order. Methods are `@gluon.jit` or
    `@gluon.constexpr_function`.
    """
    annotations = {
        name: annotation
        for base in reversed(cls.__mro__)
        if base not in Aggregate.__mro__
        for name, annotation in inspect.get_annotations(base).items()
    }
    members = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    members |= {"_parts": tuple(annotations), "_annotations": annotations, "__annotations__": annotations}
    members["_initialize"] = vars(cls).get("__init__", _initialize_fields)
    members["__init__"] = Aggregate.__init__
    return type(cls.__name__, (cls,) if issubclass(cls, Aggregate) else (cls, Aggregate), members)


def aggregate_replace(instance: Aggregate, **changes: object) -> Aggregate:
    """A copy of an aggregate with some fields changed."""
    require(isinstance(instance, Aggregate), f"aggregate_replace takes an aggregate, not {instance!r}")
    copy = with_parts(instance, ())
    for name, value in changes.items():
        setattr(copy, name, value)
    return copy
