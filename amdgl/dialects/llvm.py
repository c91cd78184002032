"""The part of MLIR's `llvm` dialect that Triton's front ends emit."""

from amdgl.dialects import kinds
from amdgl.dialects.fields import (
    Operand,
)
from amdgl.dialects.op import Op, dialect
from amdgl.dialects.traits import (
    WRITES,
)


class AssumeOp(Op):
    """Promises that a condition holds: `tl.assume`."""

    name = "llvm.intr.assume"
    traits = WRITES
    syntax = "$cond attrs : type(cond)"
    cond: Operand = Operand(kinds.I1)


DIALECT = dialect("llvm", globals())
