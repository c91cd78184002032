"""The part of MLIR's `gpu` dialect that Triton uses."""

from amdgl.dialects.op import Op, dialect


class BarrierOp(Op):
    """An older spelling of `ttg.barrier all`."""

    name = "gpu.barrier"
    syntax = "attrs"


DIALECT = dialect("gpu", globals())
