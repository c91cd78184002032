"""Numbers and vectors of numbers whose operators write LLVM IR. They behave much as NumPy's arrays do.

A *kind* is `u8` to `u64`, `i8` to `i64`, `f32`, `f64` or `mask`, a flag. A Python number or a NumPy array
takes the kind of the value that it meets. No operation is undefined: shift counts wrap at the width.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from amdgl.simulator.native.emitter import emitter

Number: TypeAlias = "Value | int | float | np.ndarray"

_FLOAT_TYPES = {"f16": "half", "f32": "float", "f64": "double"}


def bits_of(kind: str) -> int:
    return 1 if kind == "mask" else int(kind[1:])


def llvm_type(kind: str, lanes: int = 0) -> str:
    element = _FLOAT_TYPES.get(kind) or f"i{bits_of(kind)}"
    return f"<{lanes} x {element}>" if lanes else element


def _literal(number: float, kind: str) -> str:
    if kind in _FLOAT_TYPES:
        return "0x" + struct.pack(">d", np.float32(number) if kind == "f32" else number).hex()
    return str(int(number) % (1 << bits_of(kind)))


def constant(number: float | np.ndarray, kind: str, lanes: int = 0) -> Value:
    element = llvm_type(kind)
    if isinstance(number, np.ndarray):
        items = ", ".join(f"{element} {_literal(each, kind)}" for each in number.tolist())
        return Value(f"<{items}>", kind, len(number))
    text = _literal(number, kind)
    return Value(f"splat ({element} {text})" if lanes else text, kind, lanes)


def as_value(number: Number, like: Value | None = None) -> Value:
    if isinstance(number, Value):
        return number
    kind = {"b": "mask", "f": "f64"}.get(np.asarray(number).dtype.kind, "i64")
    if like is None:
        return constant(number, kind)
    if like.kind != "mask" and (kind != "f64" or like.is_float):
        kind = like.kind
    elif like.lanes and kind == "i64":
        kind = "i32"
    return constant(number, kind, like.lanes)


def narrowed(number: Number, kind: str) -> Value:
    """Host code's integers have 64 bits, and would make a vector that they meet as wide."""
    return as_value(number).astype(kind)


def _common_kind(first: Value, second: Value) -> str:
    if first.is_float != second.is_float:
        return first.kind if first.is_float else second.kind
    if first.kind != second.kind and first.bits == second.bits:
        return "u64" if first.bits == 64 else f"i{2 * first.bits}"
    return first.kind if first.bits >= second.bits else second.kind


def alike(first: Number, second: Number) -> tuple[Value, Value]:
    left = as_value(first, second if isinstance(second, Value) else None)
    right = as_value(second, left)
    kind, lanes = _common_kind(left, right), max(left.lanes, right.lanes)
    return left.astype(kind).splat(lanes), right.astype(kind).splat(lanes)


def _arithmetic(unsigned: str, floating: str = "") -> Callable[[Number, Number], Value]:
    def compute(first: Number, second: Number) -> Value:
        left, right = alike(first, second)
        return left.like(f"{floating if left.is_float else unsigned} {left}, {right.text}")

    return compute


def _comparison(test: str) -> Callable[[Number, Number], Value]:
    def compare(first: Number, second: Number) -> Value:
        left, right = alike(first, second)
        if left.is_float:
            name = "fcmp une" if test == "ne" else f"fcmp o{test}"
        else:
            name = f"icmp {test}" if test in ("eq", "ne") else f"icmp {'s' if left.is_signed else 'u'}{test}"
        return left.like(f"{name} {left}, {right.text}", "mask")

    return compare


def _shift(is_left: bool) -> Callable[[Number, Number], Value]:
    def shift(number: Number, count: Number) -> Value:
        value = as_value(number, count if isinstance(count, Value) else None)
        value, count = alike(value, as_value(count, value).astype(value.kind) & value.bits - 1)
        return value.like(
            f"{'shl' if is_left else 'ashr' if value.is_signed else 'lshr'} {value}, {count.text}"
        )

    return shift


def _division(name: str) -> Callable[[Number, Number], Value]:
    """Of integers without a sign. A divisor of 0 counts as 1."""

    def divide(first: Number, second: Number) -> Value:
        left, right = alike(first, second)
        return left.like(f"{name} {left}, {where(right == 0, 1, right).text}")

    return divide


def _reflected(compute: Callable[[Number, Number], Value]) -> Callable[[Number, Number], Value]:
    return lambda right, left: compute(left, right)


class Value:
    """A scalar if `lanes` is 0."""

    __slots__ = ("kind", "lanes", "text")
    __array_ufunc__ = None  # NumPy leaves `array + value` to the value.

    def __init__(self, text: str, kind: str, lanes: int = 0) -> None:
        self.text, self.kind, self.lanes = text, kind, lanes

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise SyntaxError("Python cannot branch on a value of host code; use `where`, `when` or `@native`")

    @property
    def type(self) -> str:
        return llvm_type(self.kind, self.lanes)

    @property
    def bits(self) -> int:
        return bits_of(self.kind)

    @property
    def is_float(self) -> bool:
        return self.kind[0] == "f"

    @property
    def is_signed(self) -> bool:
        return self.kind[0] == "i"

    def like(self, instruction: str, kind: str | None = None) -> Value:
        """The result of an instruction, which has as many lanes."""
        return Value(emitter().compute(instruction), kind or self.kind, self.lanes)

    __add__, __sub__ = _arithmetic("add", "fadd"), _arithmetic("sub", "fsub")
    __mul__, __truediv__ = _arithmetic("mul", "fmul"), _arithmetic("", "fdiv")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _shift(True), _shift(False)
    __floordiv__, __mod__ = _division("udiv"), _division("urem")
    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__
    __rsub__, __rtruediv__ = _reflected(__sub__), _reflected(__truediv__)
    __rlshift__, __rrshift__ = _reflected(__lshift__), _reflected(__rshift__)
    __rfloordiv__, __rmod__ = _reflected(__floordiv__), _reflected(__mod__)
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")
    __eq__, __ne__ = _comparison("eq"), _comparison("ne")  # type: ignore[assignment]

    def __invert__(self) -> Value:
        return self ^ constant(-1, self.kind, self.lanes)

    def __neg__(self) -> Value:
        return self.like(f"fneg {self}") if self.is_float else 0 - self

    def __abs__(self) -> Value:
        return intrinsic("fabs", self) if self.is_float else maximum(self, -self)

    def astype(self, kind: str) -> Value:
        """Convert. A float that an integer cannot hold gives any integer."""
        if kind == self.kind:
            return self
        if kind == "mask":
            return self != 0
        target, grows = llvm_type(kind, self.lanes), bits_of(kind) > self.bits
        if self.is_float and kind not in _FLOAT_TYPES:
            whole = self.like(f"fpto{'s' if kind[0] == 'i' else 'u'}i {self} to {target}", kind)
            return whole.like(f"freeze {whole}")
        if self.is_float:
            name = "fpext" if grows else "fptrunc"
        elif kind in _FLOAT_TYPES:
            name = "sitofp" if self.is_signed else "uitofp"
        elif bits_of(kind) == self.bits:
            return Value(self.text, kind, self.lanes)
        else:
            name = "trunc" if not grows else "sext" if self.is_signed else "zext"
        return self.like(f"{name} {self} to {target}", kind)

    def view(self, kind: str, lanes: int | None = None) -> Value:
        """The same bits as another kind, or as another number of lanes."""
        lanes = self.lanes if lanes is None else lanes
        return Value(emitter().compute(f"bitcast {self} to {llvm_type(kind, lanes)}"), kind, lanes)

    def splat(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        one = emitter().compute(f"insertelement {llvm_type(self.kind, 1)} poison, {self}, i32 0")
        return Value(one, self.kind, 1).shuffle(np.zeros(lanes, int))

    def shuffle(self, sources: np.ndarray) -> Value:
        picks = constant(sources % self.lanes, "i32")
        text = emitter().compute(f"shufflevector {self}, {self.type} poison, {picks}")
        return Value(text, self.kind, len(sources))

    def __getitem__(self, lane: Value | int) -> Value:
        index = as_value(lane % self.lanes)
        return Value(emitter().compute(f"extractelement {self}, {index}"), self.kind)

    def reduce(self, name: str) -> Value:
        """With `or`, `and`, `add`, `umax` or `smin`, for example."""
        function = emitter().declare(
            f"llvm.vector.reduce.{name}.{_suffix(self)}", llvm_type(self.kind), [self.type]
        )
        return Value(emitter().call(function, llvm_type(self.kind), [str(self)]), self.kind)


def _suffix(value: Value) -> str:
    return f"{f'v{value.lanes}' if value.lanes else ''}{'f' if value.is_float else 'i'}{value.bits}"


def intrinsic(name: str, first: Value, *rest: Value) -> Value:
    """Call one of LLVM's functions whose result is like its first argument."""
    arguments = (first, *rest)
    function = emitter().declare(
        f"llvm.{name}.{_suffix(first)}", first.type, [each.type for each in arguments]
    )
    return Value(emitter().call(function, first.type, list(map(str, arguments))), first.kind, first.lanes)


def where(flags: Number, yes: Number, no: Number) -> Value:
    flags = as_value(flags).astype("mask")
    if not isinstance(yes, Value) and not isinstance(no, Value):
        yes = as_value(yes, flags)
    yes, no = alike(yes, no)
    yes, no = (each.splat(max(flags.lanes, each.lanes)) for each in (yes, no))
    return yes.like(f"select {flags}, {yes}, {no}")


def minimum(first: Number, second: Number) -> Value:
    """The second, if they are unordered."""
    left, right = alike(first, second)
    return where(left < right, left, right)


def maximum(first: Number, second: Number) -> Value:
    left, right = alike(first, second)
    return where(left > right, left, right)


def clip(value: Value, least: float, most: float) -> Value:
    return minimum(maximum(value, least), most)


def isnan(value: Value) -> Value:
    return value != value


def signbit(value: Value) -> Value:
    return value.view(f"i{value.bits}") < 0


def leading_zeros(value: Value) -> Value:
    return intrinsic("ctlz", value, constant(0, "mask"))


def trailing_zeros(value: Value) -> Value:
    return intrinsic("cttz", value, constant(0, "mask"))


floor, ceil, trunc, rint = (partial(intrinsic, name) for name in ("floor", "ceil", "trunc", "rint"))
sqrt, fma, copysign = (partial(intrinsic, name) for name in ("sqrt", "fma", "copysign"))
bit_count, reverse_bits = partial(intrinsic, "ctpop"), partial(intrinsic, "bitreverse")
