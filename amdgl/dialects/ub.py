"""MLIR's `ub` dialect."""

from amdgl.dialects.fields import Result
from amdgl.dialects.op import PURE, Op, dialect


class PoisonOp(Op):
    """A value that nothing may depend on."""

    name = "ub.poison"
    traits = PURE
    syntax = "attrs : type(result)"
    result = Result()


DIALECT = dialect("ub", globals())
