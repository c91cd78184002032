"""Tensors, and how they come to have one shape and layout. A scalar is a tensor without a shape."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation, SSAValue

from amdgl.diagnostics import CompileError
from amdgl.dialects import arith, tt, ttg
from amdgl.gluon.builder import current, emit, require
from amdgl.gluon.language._layouts import AutoLayout, DistributedLayout
from amdgl.gluon.language._types import (
    FP8_TYPES,
    distributed_type,
    dtype,
    float32,
    float64,
    int1,
    int32,
    int64,
    uint32,
    uint64,
)
from amdgl.gluon.language._values import Function, Tuple, base_value, builtin
from amdgl.layouts import distributed_layout, register_mapping

if TYPE_CHECKING:
    from typing_extensions import TypeIs

_SMALLEST_FLOAT32, _LARGEST_FLOAT32 = 2.0**-126, (2 - 2.0**-23) * 2.0**127


class tensor(base_value):
    """A value in registers. Most functions that take a tensor first are also its methods."""

    def __init__(self, handle: SSAValue, type: Any) -> None:
        self.handle, self.type = handle, type
        self.dtype = type.scalar
        self.shape = type.shape if type.is_block() else Tuple()
        self.numel = math.prod(self.shape)

    def __repr__(self) -> str:
        return f"a run-time {self.dtype}{list(self.shape) or ''}"

    def __bool__(self) -> bool:
        raise CompileError(f"{self} has no truth value at compile time")

    __iter__ = None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


TensorLike = tensor | int | float
"""Where a function takes a tensor, a number mostly does too."""


def method(function: Function) -> Function:
    """A builtin that is also a method of tensors."""
    wrapped = builtin(function)
    setattr(tensor, function.__name__, wrapped)
    return wrapped


def result_of(op: Operation, type: dtype) -> tensor:
    return tensor(emit(op).results[0], type)


def converted(kind: Callable[..., Operation], value: tensor, type: dtype, **properties: object) -> tensor:
    """The result of an op that takes one operand and the type of its result."""
    return result_of(kind(value.handle, result=type.to_ir(), **properties), type)


def maker_of(value: tensor) -> Operation:
    assert isinstance(value.handle.owner, Operation)
    return value.handle.owner


def handle_of(value: tensor | None) -> SSAValue | None:
    return None if value is None else value.handle


def is_number(value: object) -> "TypeIs[int | float]":
    return isinstance(value, int | float)


def holds(type: dtype, number: int | float) -> bool:
    return type.get_int_min_value() <= number <= type.get_int_max_value()


def literal_type(number: int | float) -> dtype:
    if isinstance(number, bool):
        return int1
    if isinstance(number, float):
        fits = not number or not math.isfinite(number) or _SMALLEST_FLOAT32 <= abs(number) <= _LARGEST_FLOAT32
        return float32 if fits else float64
    for type in (int32, uint32, int64, uint64):
        if holds(type, number):
            return type
    raise CompileError(f"{number} does not fit in 64 bits")


def constant(number: int | float, type: dtype) -> tensor:
    require(not type.scalar.is_ptr(), "a number is not a pointer; cast a gl.int64 to make one")
    if type in FP8_TYPES and number:
        return converted(tt.FpToFpOp, constant(number, float32), type, rounding="rtne")
    return result_of(arith.ConstantOp(bool(number) if type.is_bool() else number, type.to_ir()), type)


@builtin
def to_tensor(x: TensorLike) -> tensor:
    """A number as a scalar: the first of int32, uint32, int64, uint64 or float32, float64 to hold it."""
    if isinstance(x, tensor):
        return x
    if not is_number(x):
        raise CompileError(f"expected a tensor or a number, but got {x!r}")
    return constant(x, literal_type(x))


def as_block(value: object, role: str) -> tensor:
    if not isinstance(value, tensor) or not value.shape:
        raise CompileError(f"{role} must be a tensor with a shape and a layout, not {value!r}")
    return value


def splat(value: tensor, shape: Sequence[int], layout: DistributedLayout) -> tensor:
    if not shape:
        return value
    type, maker = distributed_type(value.dtype, shape, layout), value.handle.owner
    if isinstance(maker, arith.ConstantOp):
        return constant(maker.value, type)
    return converted(tt.SplatOp, value, type)


def is_free(value: tensor, layout: DistributedLayout) -> bool:
    """Whether each thread already holds the elements that the layout gives it."""
    if not (value.type.layout.encoding and layout.encoding):
        return False
    source, result = (
        distributed_layout(each.encoding, tuple(value.shape)) for each in (value.type.layout, layout)
    )
    return register_mapping(source, result) is not None


@builtin
def convert_layout(value: tensor, layout: DistributedLayout, assert_trivial: bool = False) -> tensor:
    """The same tensor in another layout. With `assert_trivial`, no element may change its thread."""
    type = distributed_type(as_block(value, "the value").dtype, value.shape, layout)
    if type == value.type and layout.encoding:
        return value
    if assert_trivial and value.type.layout.encoding and layout.encoding and not is_free(value, layout):
        raise CompileError(f"the conversion from {value.type.layout} to {layout} is not trivial")
    return converted(ttg.ConvertLayoutOp, value, type)


@builtin
def set_auto_layout(value: tensor, layout: DistributedLayout) -> tensor:
    """Decide the layout of a tensor that has `AutoLayout`, and so of those that it is computed from."""
    given = as_block(value, "the value").type.layout
    if given.encoding:
        raise CompileError(f"the value already has {given}; use convert_layout to change that")
    result = convert_layout(value, layout)
    current().pins.append(maker_of(result))
    return result


def in_layout(value: tensor, layout: DistributedLayout) -> tensor | None:
    """The tensor in that layout, if it can have it at no cost."""
    if value.type.layout == layout:
        return value
    if not value.type.layout.encoding:
        return set_auto_layout(value, layout)
    return convert_layout(value, layout) if is_free(value, layout) else None


def stretched(value: tensor, shape: Sequence[int]) -> tensor:
    if value.shape == shape:
        return value
    if len(value.shape) != len(shape):
        raise CompileError(
            f"cannot broadcast between {list(value.shape)} and {list(shape)}; "
            "the ranks must match, so add a dimension as in x[:, None]"
        )
    if any(size not in (1, wanted) for size, wanted in zip(value.shape, shape)):
        raise CompileError(f"cannot broadcast the shape {list(value.shape)} to {list(shape)}")
    return converted(tt.BroadcastOp, value, distributed_type(value.dtype, shape, value.type.layout))


def aligned(*values: tensor | None) -> list[Any]:
    """The tensors in one shape and layout. A None stays None."""
    blocks = [each for each in values if each is not None and each.shape]
    if not blocks:
        return list(values)
    ranked = [each.shape for each in blocks if len(each.shape) == len(blocks[0].shape)]
    shape = [max(sizes) for sizes in zip(*ranked)]
    layout = max((each.type.layout for each in blocks), key=_firmness)

    def align(value: tensor) -> tensor:
        if not value.shape:
            return splat(value, shape, layout)
        result = in_layout(stretched(value, shape), layout)
        if result is None:
            raise CompileError(
                f"the layouts differ: {layout} and {value.type.layout}; use convert_layout on one operand"
            )
        return result

    return [None if each is None else align(each) for each in values]


def _firmness(layout: DistributedLayout) -> tuple[bool, bool]:
    return layout.encoding is not None, not isinstance(layout, AutoLayout)
