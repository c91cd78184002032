"""IRDL constraints for operands and results, each with the words that an error uses for it."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import builtin
from xdsl.ir import Attribute
from xdsl.irdl import AttrConstraint
from xdsl.utils.exceptions import VerifyException

from amdgl.dialects.types import (
    AsyncTokenType,
    BarrierTokenType,
    MemDescType,
    PointerType,
    TensorDescType,
    element_type,
    is_float,
    is_integer,
    is_pointer,
    is_tensor,
)


@dataclass(frozen=True)
class Kind(AttrConstraint):
    description: str
    accepts: Callable[[Attribute], bool]

    def verify(self, attr: Attribute, constraint_context: object) -> None:
        if not self.accepts(attr):
            raise VerifyException(f"it must be {self.description}, not {attr}")

    def mapping_type_vars(self, type_var_mapping: object) -> "Kind":
        return self


def _scalar_or_tensor(description: str, accepts: Callable[[Attribute], bool]) -> Kind:
    return Kind(description, lambda of: not isinstance(of, MemDescType | TensorDescType) and accepts(of))


def _tensor(description: str, accepts: Callable[[Attribute], bool]) -> Kind:
    return Kind(description, lambda of: is_tensor(of) and accepts(of))


def instance(description: str, cls: type) -> Kind:
    return Kind(description, lambda of: type(of) is cls)


def tensor_of(*names: str) -> Kind:
    """A tensor whose element is one of the named builtin types."""
    elements = [getattr(builtin, name) for name in names]
    return _tensor(f"a tensor of {' or '.join(names)}", lambda of: element_type(of) in elements)


def _is_number(of: Attribute) -> bool:
    return is_integer(of) or is_float(of)


def _is_value(of: Attribute) -> bool:
    return _is_number(of) or is_pointer(of)


ANY = Kind("of any type", lambda of: True)
I1 = Kind("i1", lambda of: of == builtin.i1)
I32 = Kind("i32", lambda of: of == builtin.i32)
I64 = Kind("i64", lambda of: of == builtin.i64)
INTEGER = Kind("an integer", lambda of: isinstance(of, builtin.IntegerType | builtin.IndexType))
POINTER = instance("a pointer", PointerType)
MEMDESC = instance("a memdesc", MemDescType)
DESCRIPTOR = instance("a tensor descriptor", TensorDescType)
ASYNC_TOKEN = instance("an async token", AsyncTokenType)
MEMDESC_OR_BARRIER_TOKEN = Kind(
    "a memdesc or a barrier token", lambda of: isinstance(of, MemDescType | BarrierTokenType)
)

BOOLS = _scalar_or_tensor("i1 or a tensor of i1", lambda of: element_type(of) == builtin.i1)
I64S = _scalar_or_tensor("i64 or a tensor of i64", lambda of: element_type(of) == builtin.i64)
INTEGERS = _scalar_or_tensor("an integer or a tensor of integers", is_integer)
FLOATS = _scalar_or_tensor("a float or a tensor of floats", is_float)
NUMBERS = _scalar_or_tensor("a number or a tensor of numbers", _is_number)
POINTERS = _scalar_or_tensor("a pointer or a tensor of pointers", is_pointer)
VALUES = _scalar_or_tensor("a number, a pointer or a tensor of them", _is_value)

TENSOR = _tensor("a tensor", _is_value)
INTEGER_TENSOR = _tensor("a tensor of integers", is_integer)
FLOAT_TENSOR = _tensor("a tensor of floats", is_float)
NUMBER_TENSOR = _tensor("a tensor of numbers", _is_number)
POINTER_TENSOR = _tensor("a tensor of pointers", is_pointer)
FLOAT_OR_BYTE_TENSOR = _tensor(
    "a tensor of floats or i8", lambda of: is_float(of) or element_type(of) == builtin.i8
)
