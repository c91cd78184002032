"""What a kernel is specialized on: for each parameter a `Slot`, a constant, or a tuple of those.

A launch derives these from its arguments; `amdgl.compile` reads them from Triton's spellings.
"""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any

from amdgl.analysis.global_memory.aliasing import NOALIAS, OVERLAPS
from amdgl.diagnostics import CompileError, SimulationError
from amdgl.gluon.language import _layouts
from amdgl.gluon.language._tensor import holds
from amdgl.gluon.language._types import (
    block_type,
    dtype,
    float32,
    int1,
    int32,
    int64,
    integer_type,
    pointer_type,
    uint64,
)
from amdgl.gluon.language._values import base_value, constexpr, like, tuple_type, unwrap
from amdgl.gluon.language.amd.gfx1250.tdm import tensor_descriptor_type
from amdgl.gluon.namespace import adopted
from amdgl.runtime.kernel import TensorDescriptor

_ALIGNMENT = 16
_ALIASING = {"noalias": NOALIAS, "overlaps": OVERLAPS}
_SPELLING = re.compile(r"(?P<pointer>\*k?)?(?P<element>\w+)(:(?P<hint>\d+))?")
_DESCRIPTOR = re.compile(r"tensordesc<(?P<element>\w+)\[(?P<block>[\d, ]+)\],\s*(?P<layout>.+)>", re.DOTALL)
_LAYOUT_MAKERS: dict[str, Callable[..., _layouts.Layout]] = {
    each.__name__: each
    for kind in (_layouts.DistributedLayout, _layouts.SharedLayout)
    for each in kind.__subclasses__()
} | {"with_identity_for": _layouts.PaddedSharedLayout.with_identity_for}


@dataclass(frozen=True)
class Slot:
    """A run-time parameter."""

    type: dtype | tensor_descriptor_type
    divisibility: int = 1
    is_small: bool = False
    """Whether a pointer's array spans less than 2 GiB."""
    aliasing: str | None = None
    """The attribute that says how its array lies to those of the other parameters, if one does."""


def _element(name: str) -> dtype:
    if match := re.fullmatch(r"([iu])(1|8|16|32|64)", name):
        return integer_type(int(match[2]), match[1] == "i")
    return dtype(name)


def _descriptor(element: dtype, block_shape: Sequence[int], layout: Any) -> Slot:
    rank, layout = len(block_shape), read_constant(layout) if isinstance(layout, str) else unwrap(layout)
    geometry = tuple_type([int32] * rank), tuple_type([int64] * rank)
    return Slot(tensor_descriptor_type(block_type(element, block_shape), *geometry, layout))


def read_constant(text: str) -> Any:
    """A Python literal, a dtype's name, or a layout made of literals. Nothing else is evaluated."""

    def evaluate(node: ast.expr) -> object:
        if isinstance(node, ast.Name | ast.Attribute):
            name = ast.unparse(node).rpartition(".")[2]
            return _element(name.replace("bfloat", "bf").replace("float", "fp"))
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        return _LAYOUT_MAKERS[ast.unparse(node.func).rpartition(".")[2]](
            *map(evaluate, node.args), **{str(each.arg): evaluate(each.value) for each in node.keywords}
        )

    try:
        return evaluate(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, KeyError):
        raise CompileError(f"'{text}' is not a Python literal, a dtype or a layout") from None


def from_spelling(spelling: object) -> Any:
    """Read `i32`, `*fp16:16`, `tensordesc<fp16[64, 64], LAYOUT>` or a tuple. `i32:1` is the constant 1.

    A pointer or a descriptor may end in `:noalias`, or in `:overlaps`.
    """
    if isinstance(spelling, tuple):
        return like(spelling, map(from_spelling, spelling))
    text = str(spelling).strip()
    plain, _, suffix = text.rpartition(":")
    if suffix in _ALIASING and plain.startswith(("*", "tensordesc")):
        return replace(from_spelling(plain), aliasing=_ALIASING[suffix])
    if match := _DESCRIPTOR.fullmatch(text):
        return _descriptor(_element(match["element"]), read_constant(f"[{match['block']}]"), match["layout"])
    match = _SPELLING.fullmatch(text)
    try:
        element = _element(match["element"] if match else text)
    except CompileError:
        raise CompileError(f"'{text}' is no type; write one as i32, u8, fp32, *bf16 or *fp16:16") from None
    hint = int(match["hint"] or 0) if match else 0
    if match and match["hint"] and hint.bit_count() != 1:
        raise CompileError(f"in '{text}', the divisibility must be a power of two")
    if match and match["pointer"]:
        return Slot(pointer_type(element, const=match["pointer"] == "*k"), hint or 1)
    return 1 if hint == 1 else Slot(element, hint or 1)


def _element_of(array: Any) -> dtype:
    from amdgl.runtime.tensors import FLOAT_TYPES

    if array.dtype.kind in "iub":
        return int1 if array.dtype.kind == "b" else integer_type(8 * array.itemsize, array.dtype.kind == "i")
    for name, each in FLOAT_TYPES.items():
        if each == array.dtype:
            return dtype(name)
    raise SimulationError(f"a kernel cannot take elements of {array.dtype}")


def from_argument(value: object, declared: object, on_value: bool, on_alignment: bool) -> Any:
    """As in Triton, an int that is 1 becomes a constant, and multiples of 16 are known as such."""
    import numpy as np

    from amdgl.runtime.tensors import from_torch, reach

    def aligned(number: int) -> int:
        return _ALIGNMENT if on_value and on_alignment and number % _ALIGNMENT == 0 else 1

    if isinstance(value, tuple):
        return like(value, [from_argument(each, None, on_value, on_alignment) for each in value])
    value = from_torch(value)
    if isinstance(value, TensorDescriptor):
        return _descriptor(_element_of(value.base), value.block_shape, value.layout)
    if isinstance(value, np.ndarray):
        first, end = np.lib.array_utils.byte_bounds(reach(value))
        return Slot(pointer_type(_element_of(value)), aligned(value.ctypes.data), end - first < 1 << 31)
    if isinstance(value, int | float | np.generic):
        declared = declared if isinstance(declared, dtype) else None
        if type(value) is int and value == 1 and on_value and declared is None:
            return 1
        element = declared or _scalar_type(value)
        return Slot(element, aligned(int(value)) if element.is_int() and not element.is_bool() else 1)
    if (
        value is None
        or callable(value)
        or isinstance(value, constexpr | base_value | str | dtype | _layouts.Layout)
    ):
        return adopted(value)
    raise SimulationError(
        f"a kernel takes NumPy arrays, tensors, numbers, descriptors and tuples, not a {type(value).__name__}"
    )


def _scalar_type(value: Any) -> dtype:
    if isinstance(value, bool | float):
        return int1 if isinstance(value, bool) else float32
    if not isinstance(value, int):
        return _element_of(value)
    return next((each for each in (int32, int64) if holds(each, value)), uint64)


def with_aliasing(specialized: tuple[object, ...], values: tuple[object, ...]) -> tuple[object, ...]:
    """The parameters of a launch, with what it can see of how their arrays overlap."""
    import numpy as np

    from amdgl.runtime.tensors import array_of, from_torch, reach

    arrays = [array_of(from_torch(value)) for value in run_time_values(specialized, values)]

    def aliasing_of(index: int, array: np.ndarray | None) -> str | None:
        if array is None:
            return None
        others = (each for each in arrays[:index] + arrays[index + 1 :] if each is not None)
        starts = {each.ctypes.data for each in others if np.may_share_memory(reach(each), reach(array))}
        return NOALIAS if not starts else None if starts == {array.ctypes.data} else OVERLAPS

    found = starmap(aliasing_of, enumerate(arrays))

    def marked(parameter: object) -> object:
        if isinstance(parameter, tuple):
            return like(parameter, list(map(marked, parameter)))
        return replace(parameter, aliasing=next(found)) if isinstance(parameter, Slot) else parameter

    return tuple(map(marked, specialized))


def run_time_values(specialized: object, value: object) -> list[object]:
    """The parts of an argument that the compiled kernel takes."""
    if isinstance(specialized, tuple):
        return [each for pair in zip(specialized, unwrap(value)) for each in run_time_values(*pair)]
    return [value] if isinstance(specialized, Slot) else []
