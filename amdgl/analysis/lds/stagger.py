"""Where some waves run a barrier behind the others, as in a ping-pong schedule, and which those are."""

from xdsl.ir import Operation

from amdgl.analysis.dataflow import FlowGraph, Node
from amdgl.dialects import amdg, arith, rocdl, ttg
from amdgl.dialects.queries import constant_of, warp_size_of


def leading_warps(graph: FlowGraph) -> dict[Node, int]:
    """The staggered nodes, each with a mask of the warps that are known to run ahead there."""
    staggered, leading, mask = graph.between_pairs(amdg.CondBarrierOp), {}, 0
    is_specialized = any(isinstance(node.op, ttg.WarpSpecializeOp) for node in graph.nodes)
    for node in graph.nodes:
        if node in staggered:
            leading[node] = mask
        elif isinstance(node.op, amdg.CondBarrierOp) and not is_specialized:
            mask = _passing_warps(node.op)
    return leading


def _passing_warps(barrier: amdg.CondBarrierOp) -> int:
    test = barrier.pred.owner
    if isinstance(test, arith.CmpIOp) and isinstance(test.lhs.owner, rocdl.ThreadIdXOp):
        first_held = constant_of(test.rhs)
        if test.predicate == "uge" and isinstance(first_held, int) and first_held in range(1024):
            return (1 << first_held // warp_size_of(barrier)) - 1
    return 0


def is_issued_by(copy: Operation, warps: int) -> bool:
    """Whether no warp outside the mask takes part in a copy."""
    hint = copy.warp_used_hint if isinstance(copy, amdg.AsyncTDMCopyGlobalToLocalOp) else None
    return hint is not None and not hint & ~warps
