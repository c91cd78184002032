"""Which tensors must share a layout, where any layout would do.

An operand or a result that is in no tie is an *anchor*: its op depends on the layout that it has now, as a
dot or a large load does.
"""

from dataclasses import dataclass
from math import prod

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.carried import Use, carried_values
from amdgl.analysis.flow import is_region_branch
from amdgl.analysis.layout.inference import REARRANGING
from amdgl.dialects import arith, tt, ttg, ub
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.queries import num_warps_of, warp_size_of
from amdgl.dialects.types import is_tensor, shape_of

_REPEATABLE = (ElementwiseOp, arith.ConstantOp, ub.PoisonOp, tt.MakeRangeOp, tt.SplatOp, *REARRANGING)
_ONE_LAYOUT = (tt.ScanOp, tt.MapElementwiseOp, tt.UnsplatOp, tt.AssertOp, ttg.LocalAllocOp, ttg.LocalStoreOp)
_THROUGH_LDS = (ttg.LocalLoadOp, tt.DescriptorLoadOp, tt.DescriptorStoreOp, tt.DescriptorReduceOp)
_EACH_ITS_OWN = (tt.PrintOp, tt.DescriptorGatherOp, tt.DescriptorScatterOp)


@dataclass(frozen=True, eq=False)
class Tie:
    """Operands and values with one layout; across an op that rearranges, related by `layout_rules`."""

    op: Operation
    uses: list[Use]
    values: list[SSAValue]
    is_repeatable: bool = False
    """Whether a second copy in another layout would give the same values."""

    @property
    def operands(self) -> list[SSAValue]:
        return [op.operands[index] for op, index in self.uses]


def carried_ties(op: Operation) -> list[Tie]:
    """One tie for each value that a loop or a branch carries, of any type."""
    return [Tie(op, uses, values, True) for uses, values in carried_values(op)]


def _is_small_access(op: Operation) -> bool:
    """A load or store that leaves threads idle in any layout, or a row of one element a thread."""
    if not isinstance(op, tt.LoadOp | tt.StoreOp):
        return False
    shape, threads = shape_of(op.ptr.type), num_warps_of(op) * warp_size_of(op)
    return prod(shape) < threads or prod(shape) == max(shape) == threads


def ties_of(op: Operation) -> list[Tie]:
    if is_region_branch(op):
        return [tie for tie in carried_ties(op) if is_tensor(tie.values[0].type)]
    uses = [(op, index) for index, operand in enumerate(op.operands) if is_tensor(operand.type)]
    values: list[SSAValue] = [result for result in op.results if is_tensor(result.type)]
    if not uses and not values:
        return []
    if isinstance(op, _REPEATABLE):
        return [Tie(op, uses, values, getattr(op, "pure", True))]
    if _is_small_access(op):
        return [Tie(op, uses, values, isinstance(op, tt.LoadOp) and not op.is_volatile)]
    if isinstance(op, _ONE_LAYOUT + _THROUGH_LDS):
        return [Tie(op, uses, values)]
    if isinstance(op, _EACH_ITS_OWN):
        return [Tie(op, [use], []) for use in uses] + [Tie(op, [], [value]) for value in values]
    if isinstance(op, tt.ReduceOp):
        return [Tie(op, uses, [])]
    if isinstance(op, tt.HistogramOp):
        return [Tie(op, uses, []), Tie(op, [], values)]
    if isinstance(op, tt.GatherOp) and not op.efficient_layout:
        return [Tie(op, uses[:1], []), Tie(op, uses[1:], values)]
    return []
