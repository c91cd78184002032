"""When each op of a pipelined loop runs: its stage picks the iteration, its turn the place in the body."""

from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import TypeVar

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from amdgl.analysis.loop_schedule import LAST_STAGE, NUM_STAGES, STAGE, LoopBody, check_stages
from amdgl.dialects import scf
from amdgl.dialects.queries import attribute_of, error
from amdgl.transforms.editing import insert_before

NewOp = TypeVar("NewOp", bound=Operation)


class Turn(IntEnum):
    """The parts of the pipelined body, in order."""

    COMPUTE_FROM_REGISTERS = auto()
    WAIT = auto()
    """Before the copies, so that one barrier both publishes a buffer and frees another."""
    LOAD = auto()
    """Before the copies too: on gfx9, waiting for a load also waits for every older copy."""
    COPY = auto()
    COMPUTE = auto()
    STORE = auto()


@dataclass
class Schedule:
    loop: scf.ForOp
    rewriter: PatternRewriter
    last: int
    stages: dict[Operation, int]
    turns: dict[Operation, Turn] = field(default_factory=dict)

    @staticmethod
    def take_from(loop: scf.ForOp, rewriter: PatternRewriter) -> "Schedule":
        """Read the marks on a loop and remove them. An op without a mark is in the last stage."""
        body, last = LoopBody(loop), check_stages(loop, attribute_of(loop, LAST_STAGE))
        stages = {op: attribute_of(op, STAGE, last) for op in body.ops}
        cure = "let tritonamdgpu-schedule-loops mark the loop"
        if not body.is_pipelinable:
            raise error(loop, f"this loop has ops that cannot be pipelined; {cure}")
        for op, stage in stages.items():
            if stage not in range(last + 1) or any(
                stages[each] != min(stages[each], stage) for each in body.producers(op)
            ):
                raise error(op, f"{STAGE} must lie between that of the op's inputs and {LAST_STAGE}; {cure}")
        for op in (loop, *body.ops):
            for key in (STAGE, LAST_STAGE, NUM_STAGES):
                op.attributes.pop(key, None)
            rewriter.notify_op_modified(op)
        turns = {op: Turn.COMPUTE if stage == last else Turn.LOAD for op, stage in stages.items()}
        return Schedule(loop, rewriter, last, stages, turns)

    @property
    def overlaps(self) -> bool:
        return any(stage < self.last for stage in self.stages.values())

    def in_order(self) -> list[Operation]:
        return sorted(LoopBody(self.loop).ops, key=self.turns.__getitem__)

    def users(self, value: SSAValue) -> list[Operation]:
        """The ops directly inside the loop that use a value, the yield included, in the body's order."""
        block = self.loop.body.block
        found = {block.find_ancestor_op_in_block(use.operation) for use in value.uses}
        return [op for op in block.ops if op in found]

    def add(self, op: NewOp, before: Operation, stage: int, turn: Turn) -> NewOp:
        """Insert an op into the body, with the source location of `before` unless it has one."""
        insert_before(self.rewriter, before, op)
        self.stages[op], self.turns[op] = stage, turn
        return op
