"""The types of scalars and tensors. The IR's integers have no sign, so only these know it."""

import re
import sys
from collections.abc import Sequence
from enum import Enum
from math import prod
from typing import Any, NamedTuple

from xdsl.dialects import builtin as ir
from xdsl.ir import Attribute

from amdgl.diagnostics import CompileError
from amdgl.dialects.types import PointerType, tensor_type
from amdgl.gluon.builder import current, require
from amdgl.gluon.language._layouts import DistributedLayout
from amdgl.gluon.language._values import Tuple, base_type, unwrap
from amdgl.layouts.encodings import is_power_of_two

MAX_ELEMENTS = 1 << 20


class _Float(NamedTuple):
    bits: int
    mantissa: int
    bias: int
    ir: Attribute | None


_FLOATS = {
    "fp8e4b15": _Float(8, 3, 15, None),
    "fp8e4nv": _Float(8, 3, 7, ir.f8E4M3FN),
    "fp8e4b8": _Float(8, 3, 8, ir.f8E4M3FNUZ),
    "fp8e5": _Float(8, 2, 15, ir.f8E5M2),
    "fp8e5b16": _Float(8, 2, 16, ir.f8E5M2FNUZ),
    "fp16": _Float(16, 10, 15, ir.f16),
    "bf16": _Float(16, 7, 127, ir.bf16),
    "fp32": _Float(32, 23, 127, ir.f32),
    "fp64": _Float(64, 52, 1023, ir.f64),
}
_SIGNED = {f"int{bits}": bits for bits in (8, 16, 32, 64)}
_UNSIGNED = {"int1": 1} | {f"uint{bits}": bits for bits in (8, 16, 32, 64)}
_INTEGERS = _SIGNED | _UNSIGNED
_NAMES = (*_INTEGERS, *_FLOATS, "void")


class dtype(base_type):
    """The type of a scalar. Each has a test of its own name too, such as `is_fp16()` or `is_int32()`."""

    SIGNEDNESS = Enum("SIGNEDNESS", "SIGNED UNSIGNED", start=0)
    KIND = Enum("KIND", "BOOLEAN INTEGRAL FLOATING", start=0)
    SINT_TYPES, UINT_TYPES, FP_TYPES = list(_SIGNED), list(_UNSIGNED), list(_FLOATS)
    STANDARD_FP_TYPES, OTHER_TYPES = ["fp16", "bf16", "fp32", "fp64"], ["void"]
    _ir: Attribute | None = None

    def __init__(self, name: str) -> None:
        self._brief = name = unwrap(name)
        require(name in _NAMES, f"'{name}' is no type; there are {', '.join(_NAMES)}")
        self.primitive_bitwidth = 0
        if name in _FLOATS:
            self.primitive_bitwidth, self.fp_mantissa_width, self.exponent_bias, self._ir = _FLOATS[name]
        elif name in _INTEGERS:
            self.primitive_bitwidth = self.int_bitwidth = _INTEGERS[name]
            self.int_signedness = self.SIGNEDNESS(int(name in _UNSIGNED))
            self._ir = ir.IntegerType(self.int_bitwidth)
        self.itemsize = self.primitive_bitwidth // 8

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return isinstance(other, dtype | self.__class__) and self.name == other.name

    def __hash__(self) -> int:
        return hash((self.name,))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Pass for Triton's scalar type too, or Python code would find `tl.float16 == gl.float16` false."""
        triton = sys.modules.get("triton.language.core")
        return triton.dtype if triton and type(self) is dtype else type(self)

    def __reduce__(self) -> Any:
        return (dtype, (self.name,)) if type(self) is dtype else super().__reduce__()

    def __repr__(self) -> str:
        return self._brief

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        """As Triton spells it. Messages show the shorter `repr`."""
        return self._brief

    @property
    def cache_key_part(self) -> str:
        return self.name

    def codegen_name(self) -> str:
        return re.sub("^fp", "float", re.sub("^bf", "bfloat", self.name))

    @staticmethod
    def is_dtype(type_str: str) -> bool:
        return type_str in _NAMES

    def to_ir(self) -> Attribute:
        if self._ir is None:
            raise CompileError(f"AMD GPUs have no values of type {self}")
        return self._ir

    @property
    def scalar(self) -> "dtype":
        return self

    def with_element_ty(self, element_ty: "dtype") -> "dtype":
        return element_ty

    def is_floating(self) -> bool:
        return self._brief in _FLOATS

    def is_fp8(self) -> bool:
        """As in Triton, this alone also holds for pointers to such floats, and for tensors of either."""
        return "fp8" in self._brief

    def is_standard_floating(self) -> bool:
        return self.is_floating() and not self.is_fp8()

    def is_int(self) -> bool:
        return self._brief in _INTEGERS

    def is_int_signed(self) -> bool:
        return self._brief in _SIGNED

    def is_int_unsigned(self) -> bool:
        return self._brief in _UNSIGNED

    def is_bool(self) -> bool:
        return self._brief == "int1"

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_const(self) -> bool:
        return isinstance(self, pointer_type) and self.const

    def kind(self) -> Enum:
        return self.KIND(0 if self.is_bool() else 1 if self.is_int() else 2)

    def get_int_min_value(self) -> int:
        return -(1 << self.int_bitwidth - 1) if self.is_int_signed() else 0

    def get_int_max_value(self) -> int:
        return self.get_int_min_value() + (1 << self.int_bitwidth) - 1


for _name in _NAMES:
    setattr(dtype, f"is_{_name}", lambda self, name=_name: self._brief == name)


class pointer_type(dtype):
    """The address of a scalar in global memory. Nothing is stored through one that is `const`."""

    def __init__(self, element_ty: dtype, address_space: str = "global", const: bool = False) -> None:
        self.element_ty, self.address_space, self.const = unwrap(element_ty), address_space, const
        require(isinstance(self.element_ty, dtype), f"a pointer points to a dtype, not to {element_ty!r}")
        self._brief = f"{'const_' * const}pointer<{self.element_ty}>"
        self.primitive_bitwidth = 64

    __hash__ = dtype.__hash__

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        is_alike = isinstance(other, pointer_type) and self.address_space == other.address_space
        return is_alike and (self.element_ty, self.const) == (other.element_ty, other.const)

    def to_ir(self) -> Attribute:
        return PointerType(self.element_ty.to_ir(), "constant" if self.const else self.address_space)


def whole_numbers(values: object, what: str) -> Tuple:
    """Check that a sequence holds compile-time integers."""
    values = unwrap(values)
    if not isinstance(values, tuple | list) or not all(hasattr(each, "__index__") for each in values):
        raise CompileError(
            f"{what} must be integers known at compile time, not {values!r}; "
            "a variable is one only if it is declared as `name: gl.constexpr = ...`"
        )
    return Tuple(map(int, values))


class block_type(dtype):
    """A shape and an element type."""

    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty, self.shape = unwrap(element_ty), whole_numbers(shape, "the sizes of a shape")
        self.numel = prod(self.shape)
        if not isinstance(self.element_ty, dtype):
            raise CompileError(f"a tensor's elements need a dtype, such as gl.float32, not {element_ty!r}")
        if not self.shape or not all(map(is_power_of_two, self.shape)):
            raise CompileError(
                f"each size of a tensor must be a power of two, but the shape is {list(self.shape)}"
            )
        require(self.numel <= MAX_ELEMENTS, f"a tensor holds at most {MAX_ELEMENTS} elements")
        self._brief = f"{self.element_ty}{list(self.shape)}"

    @property
    def name(self) -> str:
        return f"<{list(map(str, self.shape))}, {self.element_ty}>"

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * self.element_ty.itemsize

    def get_block_shapes(self) -> Tuple:
        return self.shape

    def with_element_ty(self, element_ty: dtype) -> "block_type":
        return block_type(element_ty, self.shape)


class distributed_type(block_type):
    """The type of a tensor in registers."""

    __hash__ = dtype.__hash__

    def __init__(self, element_ty: dtype, shape: Sequence[int], layout: DistributedLayout) -> None:
        super().__init__(element_ty, shape)
        self.layout = layout = unwrap(layout)
        if not isinstance(layout, DistributedLayout):
            raise CompileError(f"a tensor needs a distributed layout, such as BlockedLayout, not {layout!r}")
        if layout.encoding and layout.encoding.rank != len(self.shape):
            raise CompileError(
                f"the shape {list(self.shape)} needs a layout of rank {len(self.shape)}, not {layout}"
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, distributed_type) and (self._brief, self.layout) == (
            other._brief,
            other.layout,
        )

    def __repr__(self) -> str:
        return f"{self._brief} in {self.layout}"

    @property
    def name(self) -> str:
        return f"<{list(map(str, self.shape))}, {self.element_ty}, {self.layout}>"

    def to_ir(self) -> Attribute:
        if self.layout.encoding is None:
            current().has_open_layouts = True
        return tensor_type(self.shape, self.element_ty.to_ir(), self.layout.encoding)

    def with_element_ty(self, element_ty: dtype) -> "distributed_type":
        return distributed_type(element_ty, self.shape, self.layout)


void = dtype("void")
int1 = dtype("int1")
int8, int16, int32, int64 = map(dtype, _SIGNED)
uint8, uint16, uint32, uint64 = (dtype(f"u{name}") for name in _SIGNED)
float8e4b15, float8e4nv, float8e4b8, float8e5, float8e5b16, float16, bfloat16, float32, float64 = map(
    dtype, _FLOATS
)
FP8_TYPES = (float8e4b15, float8e4nv, float8e4b8, float8e5, float8e5b16)


def integer_type(bits: int, signed: bool) -> dtype:
    return dtype(f"int{bits}" if signed or bits == 1 else f"uint{bits}")
