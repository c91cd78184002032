"""Floats with Python's operators, so that `formulas.py` reads as formulas.

Operators round each step as written. LLVM fuses nothing, so an error bound holds on every target.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from llvmlite import ir

from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.values import F64, I32, Value, bits_of
from amdgl.lowering.compute.casts import resize_float

Choice = TypeVar("Choice")


@dataclass(frozen=True, eq=False)
class Real:
    """An f32 or an f64. Comparisons are false for a NaN, and give an `i1`."""

    build: Builder
    value: Value

    @property
    def is_double(self) -> bool:
        return bool(self.value.type == F64)

    def by_width(self, single: Choice, double: Choice) -> Choice:
        return double if self.is_double else single

    @property
    def mantissa_bits(self) -> int:
        return self.by_width(23, 52)

    def like(self, other: "Term | Value") -> "Real":
        """A number, or an LLVM value, as a term of the same function."""
        if isinstance(other, Real):
            return other
        return Real(
            self.build, other if isinstance(other, Value) else self.build.const(self.value.type, other)
        )

    def call(self, intrinsic: str, *others: "Term | Value") -> "Real":
        arguments = [self.like(other).value for other in others]
        return self.like(
            self.build.intrinsic(f"llvm.{intrinsic}", self.value.type, self.value, *arguments, pure=True)
        )

    def to(self, type: ir.Type) -> "Real":
        return self.like(resize_float(self.build, self.value, type))

    def from_integer(self, integer: Value, signed: bool = True) -> "Real":
        return self.like(self.build.cast("sitofp" if signed else "uitofp", integer, self.value.type))

    @property
    def bits(self) -> Value:
        return self.build.bitcast(self.value, ir.IntType(bits_of(self.value.type)))

    @property
    def is_negative(self) -> Value:
        """Whether the sign bit is set."""
        return self.build.icmp("slt", self.bits, 0)

    def compare(self, predicate: str, other: "Term") -> Value:
        return self.build.fcmp(predicate, self.value, self.like(other).value)

    def unless(self, condition: Value, other: "Term") -> "Real":
        return self.like(self.build.select(condition, self.like(other).value, self.value))

    def fma(self, factor: "Term", addend: "Term") -> "Real":
        return self.call("fma", factor, addend)

    def with_sign_of(self, other: "Real") -> "Real":
        return self.call("copysign", other)

    def clamped(self, low: float, high: float) -> "Real":
        """A NaN stays one."""
        return self.unless(self < low, low).unless(self > high, high)

    def over(self, divisor: "Real") -> "Real":
        """A quotient to about 2 ULP, for a divisor whose reciprocal is not subnormal."""
        return self / divisor if self.is_double else self * divisor.call("amdgcn.rcp")

    def nearest_integer(self, factor: float) -> tuple["Real", Value]:
        """The product rounded to an integer, as a float and as an `i32`. It must be below 2^21."""
        rounder = 1.5 * 2.0**self.mantissa_bits
        shifted = self.fma(factor, rounder)
        integer = self.build.sub(shifted.bits, self.like(rounder).bits)
        return shifted - rounder, self.build.trunc(integer, I32)

    def polynomial(self, coefficients: Sequence[float]) -> "Real":
        """The lowest power comes first."""
        result = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = result.fma(self, coefficient)
        return result

    def __add__(self, other: "Term") -> "Real":
        return self.like(self.build.fadd(self.value, self.like(other).value, contract=False))

    def __sub__(self, other: "Term") -> "Real":
        return self.like(self.build.fsub(self.value, self.like(other).value, contract=False))

    def __mul__(self, other: "Term") -> "Real":
        return self.like(self.build.fmul(self.value, self.like(other).value, contract=False))

    def __truediv__(self, other: "Term") -> "Real":
        return self.like(self.build.fdiv(self.value, self.like(other).value))

    def __rsub__(self, other: float) -> "Real":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Real":
        return self.like(other) / self

    def __neg__(self) -> "Real":
        return self.like(self.build.fneg(self.value))

    def __abs__(self) -> "Real":
        return self.call("fabs")

    def __lt__(self, other: "Term") -> Value:
        return self.compare("olt", other)

    def __gt__(self, other: "Term") -> Value:
        return self.compare("ogt", other)


Term = Real | float
