"""What a kernel sees of the Python around it: builtins and globals."""

import builtins
from collections.abc import Callable
from functools import reduce
from typing import Any

from amdgl.diagnostics import CompileError
from amdgl.gluon import language
from amdgl.gluon.from_triton import counterpart
from amdgl.gluon.language._program import Range
from amdgl.gluon.language._tensor import tensor
from amdgl.gluon.language._values import unwrap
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
    """A value from outside as a kernel holds it."""
    value = unwrap(value)
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return value.item()
    return value if isinstance(value, tensor | int) else unwrap(counterpart(value))
