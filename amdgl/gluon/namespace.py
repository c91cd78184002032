"""What a kernel sees of the Python around it: builtins, globals, and objects of an installed Triton."""

import builtins
from collections.abc import Callable
from functools import reduce
from typing import Any

from amdgl.diagnostics import CompileError
from amdgl.gluon import language
from amdgl.gluon.language._program import Range
from amdgl.gluon.language._tensor import tensor
from amdgl.gluon.language._values import Tuple, unwrap
from amdgl.gluon.language.extra import libdevice
from amdgl.gluon.source import ABSENT, Source


def _extreme(on_constants: Callable[..., object], on_tensors: Callable[..., object]) -> Callable[..., object]:
    def function(*values: object, **options: object) -> object:
        if not any(isinstance(each, tensor) for each in values):
            return on_constants(*values)
        return reduce(lambda left, right: on_tensors(left, right, **options), values)

    return function


_UNCHANGED = (
    "abs all any bool enumerate float getattr hasattr int isinstance len list reversed str sum tuple zip"
)
_BUILTINS = {name: getattr(builtins, name) for name in _UNCHANGED.split()} | {
    "range": Range.of,
    "print": language.device_print,
    "min": _extreme(min, language.minimum),
    "max": _extreme(max, language.maximum),
    "NotImplemented": NotImplemented,
}
_RENAMED = {"range": Range.of, "debug_barrier": language.barrier, "tuple": Tuple}


def global_value(source: Source, name: str) -> object:
    value = source.lookup(name)
    if value is ABSENT:
        if name not in _BUILTINS:
            raise CompileError(f"the name '{name}' is not defined")
        return _BUILTINS[name]
    if isinstance(value, int | float | str | list | dict):
        raise CompileError(f"a kernel reads only globals that are constant; write {name} = gl.constexpr(...)")
    return adopted(value)


def adopted(value: object) -> Any:
    """A value from outside as a kernel holds it. What belongs to `triton.language` becomes our namesake."""
    value = unwrap(value)
    kind = type(value)
    if kind.__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return value.item()
    home = getattr(value, "__module__", None)
    if not isinstance(home, str) or not home.startswith(("triton.language", "triton._C")):
        return value
    if kind.__name__ == "constexpr":
        return adopted(value.value)
    if kind.__name__ == "dtype":
        return language.dtype(value.name)
    name = getattr(value, "__name__", "")
    if home.endswith("libdevice"):
        return getattr(libdevice, name, value)
    return _RENAMED.get(name) or getattr(language, name, None) or getattr(tensor, name, value)


def belongs_to_triton(function: object) -> bool:
    """Whether this is one of Triton's builtins or jit functions, for which we have no namesake."""
    kind = type(function)
    is_jit = kind.__module__.startswith("triton.") and kind.__name__.endswith("JITFunction")
    return is_jit or hasattr(function, "__triton_builtin__")
