"""Ops that amdgl reads but does not compile, each with what to do instead."""

from xdsl.ir import Operation

from amdgl.dialects import ttg
from amdgl.dialects.queries import error
from amdgl.lowering.context import Context, lowers

_HALF_PIPELINED = "it is left from Triton's pipeliner; give the IR from before or after that pass"
_REASONS: dict[type[Operation], str] = {
    ttg.GlobalScratchAllocOp: "kernels get no global scratch memory; pass a buffer as an argument",
    ttg.PredicateStageOp: _HALF_PIPELINED,
    ttg.MaskOp: _HALF_PIPELINED,
}


@lowers(*_REASONS)
def refuse(ctx: Context, op: Operation) -> None:
    raise error(op, f"'{op.name}' cannot be compiled: {_REASONS[type(op)]}")
