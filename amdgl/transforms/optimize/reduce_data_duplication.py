"""Gives a dot's operand an LDS buffer of its own, where converting it would take several rounds.

A conversion keeps its scratch small, and pays two barriers a round for that. A whole buffer needs two in all.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.flow import reachable
from amdgl.analysis.lds.aliasing import buffer_bytes
from amdgl.analysis.lds.bank_conflicts import Use, choose_shared_layout
from amdgl.analysis.loop_schedule import factors_of, passes_operand_on
from amdgl.analysis.plans.convert import ThroughLds, plan_convert_op
from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import layout_of, target_of, walk
from amdgl.dialects.types import MemDescType, bit_width
from amdgl.layouts import shared_linear_encoding
from amdgl.transforms.base import Pass, rewrite_each


@dataclass
class ConvertInOneRound(RewritePattern):
    allocated_bytes: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ttg.ConvertLayoutOp, rewriter: PatternRewriter, /) -> None:
        plan, target = plan_convert_op(op), target_of(op)
        if not isinstance(plan, ThroughLds) or not plan.crosses_waves or len(plan.rounds.source) == 1:
            return
        uses = [Use(layout_of(op.src.type), is_load=False), Use(layout_of(op.result.type), is_load=True)]
        shared = choose_shared_layout(uses, bit_width(op.src.type), target)
        type = MemDescType(shared.shape, op.src.type.element_type, shared_linear_encoding(shared), False)
        if self.allocated_bytes + buffer_bytes(type) <= target.lds_bytes // 2:
            buffer = ttg.LocalAllocOp(op.src, type)
            rewriter.replace(op, [buffer, ttg.LocalLoadOp(buffer, op.result.type)])


def _makers(values: Iterable[SSAValue]) -> list[Operation]:
    return [each.op for each in values if isinstance(each, OpResult) and passes_operand_on(each.op)]


@dataclass(frozen=True)
class ReduceDataDuplication(Pass):
    """Turns the conversion of a dot's operand into `local_alloc` and `local_load` if it would take several
    rounds through LDS, and half of LDS stays free. This serves the operands that are not pipelined."""

    name = "tritongpu-reduce-data-duplication"

    def run(self, module: ModuleOp) -> None:
        ops = walk(module)
        factors = [factor for op in ops if isinstance(op, tt.Dot) for factor in factors_of(op)]
        if makers := reachable(_makers(factors), lambda op: _makers(op.operands)):
            allocated = sum(buffer_bytes(op.result.type) for op in ops if isinstance(op, ttg.LocalAllocOp))
            rewrite_each(makers, ConvertInOneRound(allocated))
