"""The LLVM types and values that lowering makes, where `llvmlite.ir` has none or a slow one."""

import math
import re
import struct
from collections.abc import Mapping, Sequence
from functools import cache

from llvmlite import ir

from amdgl.targets.matrix import MatrixInstruction


class BFloatType(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BFloatType)

    def __hash__(self) -> int:
        return hash(BFloatType)


VOID = ir.VoidType()
I1, I8, I16, I32, I64 = (ir.IntType(width) for width in (1, 8, 16, 32, 64))
F16, BF16, F32, F64 = ir.HalfType(), BFloatType(), ir.FloatType(), ir.DoubleType()
GLOBAL_POINTER, LDS_POINTER, CONSTANT_POINTER, BUFFER_RESOURCE = (
    ir.PointerType(addrspace=space) for space in (1, 3, 4, 8)
)

_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_POINTER_BITS = {3: 32, 5: 32, 8: 128}


@cache
def vector_type(element: ir.Type, count: int) -> ir.Type:
    """`count` elements in one value; a single one stays a scalar."""
    return element if count == 1 else ir.VectorType(element, count)


def bits_of(type: ir.Type) -> int:
    if isinstance(type, ir.IntType):
        return type.width
    if isinstance(type, ir.VectorType):
        return type.count * bits_of(type.element)
    if isinstance(type, ir.PointerType):
        return _POINTER_BITS.get(type.addrspace, 64)
    return _FLOAT_BITS[str(type)]


def stored_type(element: ir.Type) -> ir.Type:
    """Outside a register, an `i1` takes a byte."""
    return I8 if element == I1 else element


def is_float(type: ir.Type) -> bool:
    return str(type) in _FLOAT_BITS


class Value(ir.Value):
    """A value together with what the builder knows about it. Equal values are the same object."""

    operands: Sequence["Value"] = ()
    constant: int | float | None = None
    """A scalar constant's number. Integers are signed, but an `i1` is 0 or 1."""
    possible_bits = -1
    """The bits of an integer that may be set."""
    may_signal = True
    """Whether a float, or any element of a vector, may be a signalling NaN that needs its lower half."""
    sum_of: tuple["Value", int] | None = None
    """The base and the constant (bytes, for a pointer) whose wrapping sum this is."""
    terms: Sequence["Value"] = ()
    """The two integers, neither a constant, whose wrapping sum this is."""
    factors: Sequence["Value"] = ()
    resize_of: "Value | None" = None
    """The integer of another width that has the same low bits."""
    element_of: tuple["Value", int] | None = None
    elements: list["Value"] | None = None
    """The scalars that this vector was made of."""
    bitcast_of: "Value | None" = None

    def __init__(self, type: ir.Type, reference: str) -> None:
        self.type = type
        self.reference = reference

    def get_reference(self) -> str:
        return self.reference

    @property
    def typed(self) -> str:
        return f"{self.type} {self.reference}"

    @property
    def is_constant(self) -> bool:
        return self.reference[0] != "%"

    def __repr__(self) -> str:
        return f"<{self.typed}>"


class Instruction(Value):
    """`text` is for printing and value numbering. What later steps ask is in the other fields."""

    intrinsic: str | None = None
    """The name of the intrinsic that it calls."""
    matrix: MatrixInstruction | None = None
    """The instruction of the matrix cores that it is."""
    metadata: Mapping[str, ir.Value] = {}
    debug_location = ""

    def __init__(self, type: ir.Type, name: str, text: str, operands: Sequence[Value], pure: bool) -> None:
        self.type = type
        self.reference = name
        self.text = text
        self.operands = operands
        self.pure = pure

    @property
    def opcode(self) -> str:
        return self.text[: self.text.find(" ")]

    def __str__(self) -> str:
        text = self.text if self.type is VOID else f"{self.reference} = {self.text}"
        for name, node in self.metadata.items():
            text += f", !{name} {node.get_reference()}"
        return text + self.debug_location


def float_bits(type: ir.Type, number: float) -> int:
    """The encoding of `number`, rounded to nearest even."""
    if type == BF16:
        single = float_bits(F32, number)
        return single >> 16 | 0x40 if math.isnan(number) else (single + 0x7FFF + (single >> 16 & 1)) >> 16
    code = {16: "<e", 32: "<f", 64: "<d"}[bits_of(type)]
    try:
        return int.from_bytes(struct.pack(code, number), "little")
    except OverflowError:
        return float_bits(type, math.copysign(math.inf, number))


def float_from_bits(type: ir.Type, bits: int) -> float:
    if type == BF16:
        return float_from_bits(F32, bits << 16)
    width = bits_of(type)
    return struct.unpack({16: "<e", 32: "<f", 64: "<d"}[width], bits.to_bytes(width // 8, "little"))[0]


def float_literal(type: ir.Type, bits: int) -> str:
    if bits_of(type) == 16:
        return f"0x{'R' if type == BF16 else 'H'}{bits:04X}"
    if type == F32 and bits >> 23 & 0xFF == 0xFF:  # Widened by hand, to keep a NaN's payload.
        bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
    elif type == F32:
        bits = float_bits(F64, float_from_bits(F32, bits))
    return f"0x{bits:016X}"


def quoted(text: str) -> str:
    """A string of LLVM IR. All that could be taken for syntax, here or by an edit of the text, is escaped."""
    plain = re.compile(r"[\w =,.:$&~+-]", re.ASCII)
    escaped = (
        chr(byte) if plain.match(chr(byte)) else f"\\{byte:02X}" for byte in text.encode(errors="replace")
    )
    return f'"{"".join(escaped)}"'
