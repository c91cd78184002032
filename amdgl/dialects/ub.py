"""MLIR's `ub` dialect."""

from amdgl.dialects.fields import Result
from amdgl.dialects.op import Op, dialect
from amdgl.dialects.traits import REPEATABLE


class PoisonOp(Op):
    """A value that nothing may depend on."""

    name = "ub.poison"
    traits = REPEATABLE
    syntax = "attrs : type(result)"
    result: Result = Result()


DIALECT = dialect("ub", globals())
