"""Objects of an installed Triton, as a kernel sees them. Nothing here imports Triton.

What belongs to `triton.language` becomes its namesake in Gluon. What was written with it, in Triton's library
or the user's, is taken from its Python source and so runs on those namesakes.
"""

import inspect
import textwrap
from collections.abc import Callable, Hashable
from functools import cache, update_wrapper
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, cast

from amdgl.gluon import language
from amdgl.gluon.builder import current, require
from amdgl.gluon.language._aggregate import aggregate
from amdgl.gluon.language._program import Condition, Range
from amdgl.gluon.language._shapes import cat, reshape
from amdgl.gluon.language._values import Tuple, builtin, constexpr, like, with_parts
from amdgl.gluon.language.extra import libdevice


def _current_target() -> SimpleNamespace:
    """Triton would ask its driver, but the kernel may be for another GPU."""
    target = current().target
    return SimpleNamespace(backend="hip", arch=target.name, warp_size=target.wave_size)


_LIBRARY = ("triton.language", "triton._C")
_RENAMED: dict[str, object] = {
    "PROPAGATE_NAN": language.PropagateNan,
    "cat": cat,
    "condition": Condition,
    "current_target": _current_target,
    "debug_barrier": language.barrier,
    "range": Range.of,
    "view": reshape,
}


def _triton_class(value: object) -> str | None:
    kind = type(value)
    return kind.__name__ if kind.__module__.startswith("triton.") else None


def is_jit_function(value: object) -> bool:
    return _triton_class(value) == "JITFunction"


def is_unavailable(function: object) -> bool:
    """Whether this function, which has no counterpart, works only in Triton's compiler."""
    is_tritons_builtin = hasattr(function, "__triton_builtin__") and function.__module__.startswith("triton.")
    return is_tritons_builtin or _triton_class(function) == "GluonJITFunction"


def counterpart(value: Any) -> Any:
    """What stands for a value in a kernel. That is the value itself, unless it is Triton's."""
    if isinstance(value, tuple | list):
        return like(value, map(counterpart, value))
    if (namesake := _namesake(value)) is not None:
        return namesake
    if isinstance(value, type):
        return _aggregate(cast(Hashable, value)) if "__aggregate_fields__" in vars(value) else value
    if hasattr(type(value), "__aggregate_fields__"):
        fields = [counterpart(getattr(value, name)) for name in value.__aggregate_fields__]
        return with_parts(object.__new__(_aggregate(cast(Hashable, type(value)))), fields)
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "triton":
        return _Module(value)
    if isinstance(value, FunctionType) and hasattr(value, "__triton_builtin__"):
        return value if is_unavailable(value) else _python_function(inspect.unwrap(value))
    match _triton_class(value):
        case "constexpr":
            return constexpr(counterpart(value.value))
        case "tuple":
            return Tuple(map(counterpart, value.values))
        case "dtype":
            return language.dtype(value.name)
        case "pointer_type":
            return language.pointer_type(counterpart(value.element_ty), const=value.const)
        case "PROPAGATE_NAN":
            return language.PropagateNan[value.name]
        case "JITFunction":
            return _jit_function(value.fn, value.src, value.noinline)
        case "ConstexprFunction":
            return _python_function(value.fn)
        case "BoundConstexprFunction":
            return MethodType(counterpart(value.__func__), value.__self__)
    return value


def _namesake(value: object) -> object:
    home, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (isinstance(home, str) and isinstance(name, str) and home.startswith(_LIBRARY)):
        return None
    if home.endswith("libdevice"):
        return getattr(libdevice, name, None)
    return _RENAMED.get(name) or getattr(language, name, None) or getattr(language.tensor, name, None)


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return counterpart(getattr(self._module, name))


class _Globals(dict[str, object]):
    def __init__(self, names: dict[str, object]) -> None:
        self.names = names

    def __missing__(self, name: str) -> object:
        return counterpart(self.names[name])


@cache
def _python_function(function: FunctionType) -> Callable[..., object]:
    """A `constexpr_function` or a user's builtin. Python runs it, but finds counterparts for its globals."""
    names = _Globals(function.__globals__)
    twin = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return builtin(update_wrapper(twin, function))


@cache
def _jit_function(function: FunctionType, text: str, noinline: bool | None) -> object:
    from amdgl.gluon._runtime import GluonJITFunction

    helper = GluonJITFunction(function, noinline=noinline)
    require(
        textwrap.dedent("".join(helper.source.lines)).endswith(text),
        f"the text that Triton holds for {function.__name__} is not the one in {helper.source.file}",
    )
    return helper


@cache
def _aggregate(kind: Any) -> Any:
    # Triton's class copies only some members of the user's, which it keeps nowhere else.
    written = inspect.getclosurevars(kind.__setattr__).nonlocals["cls"]
    members = {name: each for name, each in vars(written).items() if name not in ("__dict__", "__weakref__")}
    fields = inspect.get_annotations(written)
    members["__annotations__"] = {name: counterpart(each) for name, each in fields.items()}
    return aggregate(type(written.__name__, counterpart(written.__bases__), members))
