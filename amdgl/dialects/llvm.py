"""The part of MLIR's `llvm` dialect that Triton's front ends emit."""

from amdgl.dialects import kinds
from amdgl.dialects.fields import Operand
from amdgl.dialects.op import WRITES, Op, dialect


class AssumeOp(Op):
    """Promises that a condition holds: `tl.assume`."""

    name = "llvm.intr.assume"
    traits = WRITES
    syntax = "$cond attrs : type(cond)"
    cond = Operand(kinds.I1)


DIALECT = dialect("llvm", globals())
