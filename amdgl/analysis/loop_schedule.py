"""Which ops of a loop run ahead of the rest, and by how many iterations.

An op of stage s runs `last stage - s` iterations early. No op has a lower stage than those that it depends
on, in its own iteration or the one before, and only ops that write nothing run early. A load never
overtakes a write that it may depend on.
"""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import product

from xdsl.ir import Operation, OpResult, SSAValue

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import reachable
from amdgl.analysis.global_memory.conflicts import Conflicts
from amdgl.analysis.global_memory.effects import Access, accesses_in, accesses_of
from amdgl.analysis.layout.inference import is_view
from amdgl.analysis.plans.global_access import plan_global_access
from amdgl.dialects import llvm, scf, tt, ttg
from amdgl.dialects.effects import declared_effects, effects_on, is_memdesc, queue_of
from amdgl.dialects.loop_hints import NUM_STAGES
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.queries import attribute_of, error, is_pure, may_write, target_of
from amdgl.dialects.types import is_tensor, shape_of

STAGE = "loop.stage"
LAST_STAGE = "tt.scheduled_max_stage"

Load = tt.LoadOp | tt.DescriptorLoad
_KeptInPlace = tt.Dot | ttg.LocalAllocOp | ttg.LocalLoadOp | llvm.AssumeOp
_REGISTER_BITS = 32
_MOST_STAGES = 64
"""Each stage copies the loop's body once more."""


def check_stages(loop: Operation, count: object) -> int:
    if not isinstance(count, int) or not 0 <= count <= _MOST_STAGES:
        raise error(loop, f"a loop cannot have {count} stages; give a number from 1 to {_MOST_STAGES}")
    return count


def passes_operand_on(op: Operation) -> bool:
    """Whether the op may stand between a load and the dot that it is an operand of."""
    return isinstance(op, ElementwiseOp | ttg.ConvertLayoutOp) or is_view(op)


def factors_of(dot: Operation) -> list[SSAValue]:
    """A dot's operands and their scales, without the accumulator."""
    return [*dot.operands[:2], *dot.operands[3:]]


class LoopBody:
    """The ops directly inside a loop, and what each depends on."""

    def __init__(self, loop: scf.ForOp) -> None:
        self.loop = loop
        self.ops = list(loop.body.block.ops)[:-1]

    def inputs(self, op: Operation) -> list[SSAValue]:
        """The values of the loop that the op uses, in its regions too."""
        block = self.loop.body.block
        operands = (operand for inner in op.walk() for operand in inner.operands)
        return [each for each in operands if each.owner is block or each.owner.parent is block]

    def producers(self, op: Operation) -> list[Operation]:
        """The ops that make the op's inputs, in this iteration or an earlier one."""
        values = reachable(self.inputs(op), self._yielded_for)
        return self.makers(values)

    def makers(self, values: Iterable[SSAValue]) -> list[Operation]:
        return [
            each.op
            for each in values
            if isinstance(each, OpResult) and each.op.parent is self.loop.body.block
        ]

    def _yielded_for(self, value: SSAValue) -> list[SSAValue]:
        return [self.loop.yielded_for(value)] if value in self.loop.iter_args else []

    @cached_property
    def dots(self) -> list[Operation]:
        return [op for op in self.loop.walk() if isinstance(op, tt.Dot)]

    @cached_property
    def is_pipelinable(self) -> bool:
        """Not with an inner loop, nor with an op that synchronizes or shows the order of events."""
        return all(map(_tolerates_reordering, self.loop.body.walk()))


def _only_writes_global_memory(op: Operation) -> bool:
    if not declared_effects(type(op)) or effects_on(op, is_memdesc) or queue_of(op):
        return False
    return any(access.writes for access in accesses_of(op))


def _tolerates_reordering(op: Operation) -> bool:
    if _only_writes_global_memory(op):
        # An atomic whose result is read may take a lock.
        return not any(each.first_use for each in op.results)
    if isinstance(op, tt.LoadOp):
        return not op.is_volatile
    return is_pure(op) or isinstance(op, Load | _KeptInPlace | scf.IfOp | tt.MapElementwiseOp)


def overtaken_write(load: Operation, body: LoopBody, trips: int, conflicts: Conflicts) -> Access | None:
    """A write that the op may depend on, and would overtake if it ran that many trips early."""
    reads = accesses_in(load)
    is_before = True
    for op in body.ops if reads else ():
        is_before &= op is not load
        distances = range(0 if is_before else 1, trips + 1)
        for write, read, distance in product(accesses_in(op), reads, distances):
            if conflicts.may_meet(write, read, body.loop, distance):
                return write
    return None


def assign_stages(
    body: LoopBody, last: int, axis: AxisAnalysis, conflicts: Conflicts
) -> dict[Operation, int]:
    """The stages of the ops that run early. A load runs one stage after the loads that give its address."""

    @cache
    def may_run_early(op: Operation) -> bool:
        is_kept = any(isinstance(inner, _KeptInPlace) or may_write(inner) for inner in op.walk())
        return not is_kept and not overtaken_write(op, body, last, conflicts)

    needs = {load: reachable(body.producers(load), body.producers) for load in _worth_moving(body, axis)}
    stages: dict[Operation, int] = {}
    moved: list[Operation] = []
    # A load needs more than any load that it depends on, so those come first.
    for load in sorted(needs, key=lambda load: len(needs[load])):
        if load not in needs[load] and all(map(may_run_early, [load, *needs[load]])):
            depth = max((stages[other] + 1 for other in moved if other in needs[load]), default=0)
            stage = min(depth, last - 1)
            stages.update({op: min(stages.get(op, last), stage) for op in [load, *needs[load]]})
            moved.append(load)
    return stages


def _worth_moving(body: LoopBody, axis: AxisAnalysis) -> Iterator[Operation]:
    """The loads that dots multiply, the rows and columns beside them, and those behind their addresses. With
    `tt.num_stages`, all of tensors."""
    wanted = body.makers(factor for dot in body.dots for factor in factors_of(dot))
    wanted += [op for op in body.ops if body.dots and _loads_one_line(op)]
    if attribute_of(body.loop, NUM_STAGES) is not None:
        wanted += [op for op in body.ops if isinstance(op, Load) and is_tensor(op.results[0].type)]
    needed = reachable(wanted, lambda op: [] if isinstance(op, tt.Dot) else body.makers(body.inputs(op)))
    return (op for op in body.ops if op in needed and isinstance(op, Load) and not _is_too_narrow(op, axis))


def _loads_one_line(op: Operation) -> bool:
    """Such as the scales of a product. They take few registers, and waiting for them also waits for every
    older load, and so for the next tiles."""
    if not isinstance(op, tt.LoadOp) or not is_tensor(op.result.type):
        return False
    return sum(size > 1 for size in shape_of(op.result.type)) <= 1


def _is_too_narrow(load: Operation, axis: AxisAnalysis) -> bool:
    """Each element of a narrow load holds a whole register in flight, where all loads go through those."""
    if not isinstance(load, tt.LoadOp) or target_of(load).pipelines_with_async_copy:
        return False
    return is_tensor(load.ptr.type) and plan_global_access(axis, load).width.bits < _REGISTER_BITS
