"""MLIR's `math` dialect, on scalars and on tensors with encodings."""

from amdgl.dialects import kinds
from amdgl.dialects.arith import FloatBinaryOp, FloatUnaryOp
from amdgl.dialects.fields import Operand, Result
from amdgl.dialects.op import ElementwiseOp, dialect
from amdgl.dialects.properties import ArithFlags


class FmaOp(ElementwiseOp):
    """`a * b + c`, rounded once."""

    name = "math.fma"
    syntax = "$a , $b , $c {fastmath $fastmath} attrs : type(result)"
    a: Operand = Operand(kinds.FLOATS)
    b: Operand = Operand(like=lambda op: op.a.type)
    c: Operand = Operand(like=lambda op: op.a.type)
    result: Result = Result(like=lambda op: op.a.type)
    fastmath: ArithFlags = ArithFlags()


class _IntegerUnaryOp(ElementwiseOp):
    syntax = "$operand attrs : type(result)"
    operand: Operand = Operand(kinds.INTEGERS)
    result: Result = Result(like=lambda op: op.operand.type)


class AbsIOp(_IntegerUnaryOp):
    """The magnitude of a signed integer."""

    name = "math.absi"


class CtPopOp(_IntegerUnaryOp):
    """The number of set bits."""

    name = "math.ctpop"


class CountLeadingZerosOp(_IntegerUnaryOp):
    """The number of zeros above the highest set bit."""

    name = "math.ctlz"


class CountTrailingZerosOp(_IntegerUnaryOp):
    """The number of zeros below the lowest set bit."""

    name = "math.cttz"


class AbsFOp(FloatUnaryOp):
    """Clears the sign."""

    name = "math.absf"


class CeilOp(FloatUnaryOp):
    """Rounds up to an integer."""

    name = "math.ceil"


class FloorOp(FloatUnaryOp):
    """Rounds down to an integer."""

    name = "math.floor"


class TruncOp(FloatUnaryOp):
    """Rounds toward zero, to an integer."""

    name = "math.trunc"


class RoundOp(FloatUnaryOp):
    """Rounds to the nearest integer, halves away from zero."""

    name = "math.round"


class RoundEvenOp(FloatUnaryOp):
    """Rounds to the nearest integer, halves to even."""

    name = "math.roundeven"


class SqrtOp(FloatUnaryOp):
    """The square root."""

    name = "math.sqrt"


class RsqrtOp(FloatUnaryOp):
    """The reciprocal of the square root."""

    name = "math.rsqrt"


class ExpOp(FloatUnaryOp):
    """The power of e."""

    name = "math.exp"


class Exp2Op(FloatUnaryOp):
    """The power of 2."""

    name = "math.exp2"


class LogOp(FloatUnaryOp):
    """The natural logarithm."""

    name = "math.log"


class Log2Op(FloatUnaryOp):
    """The logarithm to base 2."""

    name = "math.log2"


class SinOp(FloatUnaryOp):
    """The sine, of radians."""

    name = "math.sin"


class CosOp(FloatUnaryOp):
    """The cosine, of radians."""

    name = "math.cos"


class TanhOp(FloatUnaryOp):
    """The hyperbolic tangent."""

    name = "math.tanh"


class ErfOp(FloatUnaryOp):
    """The error function."""

    name = "math.erf"


class PowFOp(FloatBinaryOp):
    """`lhs` to the power `rhs`."""

    name = "math.powf"


class CopySignOp(FloatBinaryOp):
    """The magnitude of `lhs` with the sign of `rhs`."""

    name = "math.copysign"


DIALECT = dialect("math", globals())
