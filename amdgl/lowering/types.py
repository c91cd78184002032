"""The LLVM values that stand for a value of the IR: always a flat list."""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from amdgl.diagnostics import CompileError
from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import bit_width, layout_of
from amdgl.lowering.builder.values import BF16, F16, F32, F64, GLOBAL_POINTER, I32

Representation = TypeVar("Representation", bound=Callable[[Any], list[ir.Type]])

_REPRESENTATIONS: dict[type[Attribute], Callable[[Any], list[ir.Type]]] = {}
_FIXED_TYPES = {
    builtin.Float16Type: F16,
    builtin.BFloat16Type: BF16,
    builtin.Float32Type: F32,
    builtin.Float64Type: F64,
    builtin.IndexType: I32,
    tt.PointerType: GLOBAL_POINTER,
}


def represents(*classes: type[Attribute]) -> Callable[[Representation], Representation]:
    """Register the function that lists the LLVM types of a value of one of these types."""

    def register(function: Representation) -> Representation:
        _REPRESENTATIONS.update(dict.fromkeys(classes, function))
        return function

    return register


def llvm_types(ir_type: Attribute) -> list[ir.Type]:
    representation = _REPRESENTATIONS.get(type(ir_type))
    return representation(ir_type) if representation else [scalar_type(ir_type)]


def scalar_type(ir_type: Attribute) -> ir.Type:
    """The LLVM type of a scalar, or of one element of a tensor or a memdesc. An fp8 is an `i8`."""
    if isinstance(ir_type, builtin.TensorType | ttg.MemDescType):
        ir_type = ir_type.element_type
    if type(ir_type) in _FIXED_TYPES:
        return _FIXED_TYPES[type(ir_type)]
    if isinstance(ir_type, builtin.FixedBitwidthType):
        return ir.IntType(bit_width(ir_type))
    raise CompileError(f"a value of type {ir_type} cannot be lowered")


@represents(builtin.TensorType)
def _tensor(tensor: builtin.TensorType) -> list[ir.Type]:
    return [scalar_type(tensor)] * layout_of(tensor).num_registers


@represents(ttg.AsyncTokenType)
def _token(token: Attribute) -> list[ir.Type]:
    return []
