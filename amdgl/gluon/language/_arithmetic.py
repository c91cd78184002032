"""Operators and elementwise arithmetic. `//` and `%` round toward zero, as the hardware does."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, TypeGuard

from xdsl.ir import Operation, SSAValue

from amdgl.diagnostics import CompileError
from amdgl.dialects import arith, tt
from amdgl.gluon.builder import current, emit, require
from amdgl.gluon.language._casts import cast, promoted
from amdgl.gluon.language._tensor import (
    TensorLike,
    aligned,
    constant,
    is_number,
    method,
    result_of,
    tensor,
    to_tensor,
)
from amdgl.gluon.language._types import dtype, float32, int1, int64
from amdgl.gluon.language._values import COMPARISONS, builtin, unwrap

_Binary = Callable[[TensorLike, TensorLike], tensor]


class PropagateNan(Enum):
    """Whether a minimum or maximum with one NaN is NaN (`ALL`) or the other operand (`NONE`)."""

    NONE = 0
    ALL = 0xFFFF


# For each operation, its op for signed integers, for unsigned ones and for floats.
_OPS: dict[str, tuple[Callable[[SSAValue, SSAValue], Operation] | None, ...]] = {
    "+": (arith.AddIOp, arith.AddIOp, arith.AddFOp),
    "-": (arith.SubIOp, arith.SubIOp, arith.SubFOp),
    "*": (arith.MulIOp, arith.MulIOp, arith.MulFOp),
    "//": (arith.DivSIOp, arith.DivUIOp, None),
    "%": (arith.RemSIOp, arith.RemUIOp, arith.RemFOp),
    "&": (arith.AndIOp, arith.AndIOp, None),
    "|": (arith.OrIOp, arith.OrIOp, None),
    "^": (arith.XOrIOp, arith.XOrIOp, None),
    "<<": (arith.ShLIOp, arith.ShLIOp, None),
    ">> signed": (arith.ShRSIOp, arith.ShRSIOp, None),
    ">> unsigned": (arith.ShRUIOp, arith.ShRUIOp, None),
    "minimum NONE": (arith.MinSIOp, arith.MinUIOp, arith.MinNumFOp),
    "minimum ALL": (arith.MinSIOp, arith.MinUIOp, arith.MinimumFOp),
    "maximum NONE": (arith.MaxSIOp, arith.MaxUIOp, arith.MaxNumFOp),
    "maximum ALL": (arith.MaxSIOp, arith.MaxUIOp, arith.MaximumFOp),
}


def binary(operation: str, left: TensorLike, right: TensorLike) -> tensor:
    left, right = promoted(left, right, divides=operation in ("//", "%"))
    signed, unsigned, floating = _OPS[operation]
    kind = floating if left.dtype.is_floating() else signed if left.dtype.is_int_signed() else unsigned
    if kind is None:
        raise CompileError(f"{operation.split()[0]} takes integers, not {left.dtype}")
    return result_of(kind(left.handle, right.handle), left.type)


def compare(relation: str, left: TensorLike, right: TensorLike) -> tensor:
    left, right = promoted(left, right)
    kind = arith.CmpFOp if left.dtype.is_floating() else arith.CmpIOp
    if left.dtype.is_floating():
        prefix = "u" if relation == "ne" else "o"
    else:
        prefix = "" if relation in ("eq", "ne") else "s" if left.dtype.is_int_signed() else "u"
    return result_of(kind(prefix + relation, left.handle, right.handle), left.type.with_element_ty(int1))


def _wrapping(operation: str, left: TensorLike, right: TensorLike, is_checked: bool) -> tensor:
    """A sum, difference or product. A debug build traps if an integer narrower than 64 bits wraps."""
    if not (is_checked and current().checks_overflow):
        return binary(operation, left, right)
    left, right = promoted(left, right)
    result = binary(operation, left, right)
    if result.dtype.is_int() and result.dtype.int_bitwidth < 64:
        exact = binary(operation, cast(left, int64), cast(right, int64))
        fits = compare("eq", exact, cast(result, int64))
        emit(tt.AssertOp(fits.handle, f"{result.dtype} overflow in {operation}"))
    return result


def is_pointer(value: object) -> TypeGuard[tensor]:
    return isinstance(value, tensor) and value.dtype.is_ptr()


def _offset(value: TensorLike) -> tensor:
    """The IR reads offsets as signed."""
    offset = to_tensor(value)
    require(offset.dtype.is_int(), f"a pointer moves by an integer, not by a {offset.dtype}")
    return cast(offset, int64) if offset.dtype.is_int_unsigned() else offset


@builtin
def add(x: TensorLike, y: TensorLike, sanitize_overflow: bool = True) -> tensor:
    """`x + y`. A pointer advances by whole elements."""
    base, distance = (x, y) if is_pointer(x) else (y, x)
    if not is_pointer(base):
        return _wrapping("+", x, y, sanitize_overflow)
    pointer, offset = aligned(base, _offset(distance))
    return result_of(tt.AddPtrOp(pointer.handle, offset.handle), pointer.type)


@builtin
def sub(x: TensorLike, y: TensorLike, sanitize_overflow: bool = True) -> tensor:
    """`x - y`."""
    return add(x, binary("-", 0, _offset(y))) if is_pointer(x) else _wrapping("-", x, y, sanitize_overflow)


@builtin
def mul(x: TensorLike, y: TensorLike, sanitize_overflow: bool = True) -> tensor:
    """`x * y`."""
    return _wrapping("*", x, y, sanitize_overflow)


def divide(left: TensorLike, right: TensorLike) -> tensor:
    left, right = (
        cast(each, float32) if each.dtype.is_int() else each for each in promoted(left, right, divides=True)
    )
    return result_of(arith.DivFOp(left.handle, right.handle), left.type)


def _shift_right(left: TensorLike, right: TensorLike) -> tensor:
    deciding = left if isinstance(left, tensor) else to_tensor(right)
    return binary(">> signed" if deciding.dtype.is_int_signed() else ">> unsigned", left, right)


@builtin
def minimum(x: TensorLike, y: TensorLike, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The smaller of each pair of elements."""
    return binary(f"minimum {propagate_nan.name}", x, y)


@builtin
def maximum(x: TensorLike, y: TensorLike, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The larger of each pair of elements."""
    return binary(f"maximum {propagate_nan.name}", x, y)


@builtin
def clamp(
    x: TensorLike, min: TensorLike, max: TensorLike, propagate_nan: PropagateNan = PropagateNan.NONE
) -> tensor:
    """Each element, brought into the range from `min` to `max`."""
    x, min, max = promoted(x, min, max)
    if x.dtype.is_int():
        return minimum(maximum(x, min), max)
    return result_of(tt.ClampFOp(x.handle, min.handle, max.handle, propagate_nan.name.lower()), x.type)


@builtin
def where(condition: TensorLike, x: TensorLike, y: TensorLike) -> tensor:
    """`x` where the condition holds, `y` elsewhere. Both are computed."""
    if not (is_pointer(x) and is_pointer(y) and x.dtype == y.dtype):
        x, y = promoted(x, y)
    x, y = aligned(x, y)
    condition = cast(condition, int1)
    if condition.shape:
        x, y, condition = aligned(x, y, condition)
    return result_of(arith.SelectOp(condition.handle, x.handle, y.handle), x.type)


@method
def cdiv(x: Any, div: Any) -> TensorLike:
    """`x / div`, rounded up."""
    return (x + (div - 1)) // div


@method
def logical_and(self: TensorLike, other: TensorLike) -> tensor:
    return binary("&", cast(self, int1), cast(other, int1))


@method
def logical_or(self: TensorLike, other: TensorLike) -> tensor:
    return binary("|", cast(self, int1), cast(other, int1))


@method
def __neg__(self: tensor) -> tensor:
    return result_of(arith.NegFOp(self.handle), self.type) if self.dtype.is_floating() else sub(0, self)


@method
def __pos__(self: tensor) -> tensor:
    return self


@method
def __invert__(self: tensor) -> tensor:
    element: dtype = self.dtype
    require(element.is_int(), f"~ takes integers, not {element}")
    return binary("^", self, constant(-1, element))


@method
def __not__(self: tensor) -> tensor:
    return __invert__(cast(self, int1))


def _define_operator(name: str, apply: _Binary, step: int = 1) -> None:
    def operator(self: tensor, other: object) -> object:
        other = unwrap(other)
        return (
            apply(*(self, other)[::step]) if is_number(other) or isinstance(other, tensor) else NotImplemented
        )

    setattr(tensor, name, operator)


_SYMBOLS = {"floordiv": "//", "mod": "%", "and": "&", "or": "|", "xor": "^", "lshift": "<<"}
_OPERATORS: dict[str, _Binary] = {
    "add": add,
    "sub": sub,
    "mul": mul,
    "truediv": divide,
    "rshift": _shift_right,
}
_OPERATORS |= {name: partial(binary, symbol) for name, symbol in _SYMBOLS.items()}
for _name, _apply in _OPERATORS.items():
    _define_operator(f"__{_name}__", _apply)
    _define_operator(f"__r{_name}__", _apply, step=-1)
for _name in COMPARISONS:
    _define_operator(f"__{_name}__", partial(compare, _name))
