"""The part of MLIR's `gpu` dialect that Triton uses."""

from xdsl.irdl import traits_def

from amdgl.dialects.effects import WorkgroupBarrier
from amdgl.dialects.op import Op, dialect


class BarrierOp(Op):
    """An older spelling of `ttg.barrier all`."""

    name = "gpu.barrier"
    traits = traits_def(WorkgroupBarrier(lambda op: {"local", "global_read", "global_write"}))
    syntax = "attrs"


DIALECT = dialect("gpu", globals())
