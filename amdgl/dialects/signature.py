"""The names that a kernel's signature and its metadata give to types."""

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from amdgl.dialects.types import PointerType, TensorDescType, bit_width

_FLOAT_NAMES = {
    "f16": "fp16",
    "f32": "fp32",
    "f64": "fp64",
    "f8E4M3FN": "fp8e4nv",
    "f8E5M2": "fp8e5",
    "f8E4M3FNUZ": "fp8e4b8",
    "f8E5M2FNUZ": "fp8e5b16",
}


def signature_name(type: Attribute, signed: bool = True) -> str:
    """The type as a Triton signature spells it."""
    if isinstance(type, PointerType):
        return f"*{signature_name(type.pointee_type)}"
    if isinstance(type, TensorDescType):
        return f"tensordesc<{signature_name(type.element_type)}{list(type.shape)}>"
    if isinstance(type, builtin.IntegerType | builtin.IndexType):
        return f"{'i' if signed else 'u'}{bit_width(type)}"
    return _FLOAT_NAMES.get(type.name, type.name)
