"""Lets a loop's descriptor stores run on into the next iteration.

Stores of one type share a buffer. Its token, which the loop carries, is that of the last store from it, and
is awaited before the buffer is written again and after the loop. That orders them among themselves only, so
they stay as they are if another access of the loop may touch their memory, or an atomic releases them.
"""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from amdgl.analysis.global_memory.aliasing import Aliasing
from amdgl.analysis.global_memory.effects import accesses_in, releases
from amdgl.analysis.loop_schedule import LoopBody
from amdgl.dialects import amdg, tt, ttg
from amdgl.dialects.types import MemDescType
from amdgl.transforms.editing import add_carried, place_before
from amdgl.transforms.optimize.convert_tensor_ops import buffer_type, start_transfer


def defer_stores(rewriter: PatternRewriter, body: LoopBody, start: Operation, aliasing: Aliasing) -> None:
    """The first tokens are made before `start`, where their waits have none of the loop's loads to await."""
    loop = body.loop
    stores: dict[MemDescType, list[tt.DescriptorStore]] = {}
    for op in body.ops:
        if isinstance(op, tt.DescriptorStore):
            stores.setdefault(buffer_type(op), []).append(op)
    after: list[Operation] = []
    for type, group in stores.items():
        others = [each for each in accesses_in(loop) if each.op not in group]
        if any(
            releases(other.op) or aliasing.may_alias(store.desc, other.address)
            for store in group
            for other in others
        ):
            continue
        buffer = place_before(rewriter, start, ttg.LocalAllocOp(result=type))
        token = add_carried(loop, place_before(rewriter, start, amdg.AsyncTDMWait(num=0)))
        for store in group:
            ops: list[Operation] = [amdg.AsyncTDMWait([token], 0), ttg.LocalStoreOp(store.src, buffer)]
            ops += start_transfer(store, buffer)
            for op in ops:
                op.location = store.location
            rewriter.replace(store, ops, [])
            token = ops[-1].results[0]
        loop.yield_op.operands = [*loop.yield_op.operands, token]
        after += [amdg.AsyncTDMWait([loop.results[-1]], 0), ttg.LocalDeallocOp(buffer)]
    if after:
        rewriter.insert(after, InsertPoint.after(loop))
