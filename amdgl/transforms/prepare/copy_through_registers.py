"""Replaces each async load that the hardware cannot do. After this pass, every load's plan is legal."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.transfer_plan import plan_copy
from amdgl.diagnostics import remark
from amdgl.dialects import amdg, tt, ttg, ub
from amdgl.dialects.queries import location_of, target_of
from amdgl.transforms.base import Pass, rewrite


@dataclass
class LoadAndStoreIllegalCopy(RewritePattern):
    axis: AxisAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: ttg.AsyncCopyGlobalToLocalOp | amdg.BufferLoadToLocalOp, rewriter: PatternRewriter, /
    ) -> None:
        target = target_of(op)
        if (
            isinstance(op, amdg.BufferLoadToLocalOp)
            and target.async_load_bits
            and not target.has_buffer_load_to_lds
        ):
            return  # The lowering refuses it, since a load by pointers would do better.
        plan = plan_copy(op, self.axis)
        if plan.is_legal:
            return
        remark(f"this copy goes through registers: {plan.reason}; {plan.cure}", location_of(op))
        load: Operation
        if isinstance(op, amdg.BufferLoadToLocalOp):
            operands = (op.ptr, op.offsets, op.stride, op.mask, op.other)
            load = amdg.BufferLoadOp(*operands, cache_policy=op.cache_policy, contiguity=op.contiguity)
            load.attributes.update(op.attributes)
            store = ttg.LocalStoreOp(load, op.dest)
        else:
            load = tt.LoadOp(
                op.src, op.mask, op.other, cache_policy=op.cache_policy, is_volatile=op.is_volatile
            )
            store = ttg.LocalStoreOp(load, op.result)
        if op.token.uses:
            rewriter.replace(op, [load, store, ub.PoisonOp(op.token.type)])
        else:
            rewriter.replace(op, [load, store], [None])


@dataclass(frozen=True)
class CopyThroughRegisters(Pass):
    """Turns an async load that the target cannot do into an ordinary load and a `ttg.local_store`.

    A remark says what limited the copy and what would lift the limit. Run it before LDS is allocated,
    barriers are inserted and waits are counted.
    """

    name = "amdgl-copy-through-registers"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, LoadAndStoreIllegalCopy(AxisAnalysis(module)), repeat=False)
