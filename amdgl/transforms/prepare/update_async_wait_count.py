"""Turns waits for groups and tokens into waits for instructions. No later pass may move or change a copy."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.lds.synchronization import wait_of
from amdgl.analysis.lds.wait_counts import WaitCount, count_waits
from amdgl.dialects import amdg, ttg
from amdgl.dialects.attributes import to_attribute
from amdgl.dialects.queries import location_of, walk
from amdgl.transforms.base import Pass, rewrite_each

IN_FLIGHT = "ttg.in_flight"
"""On a counted wait: the locations, as `file:line:column`, of the copies that it may leave running."""


@dataclass
class CountInstructions(RewritePattern):
    counts: dict[Operation, WaitCount]

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: ttg.AsyncWaitOp | amdg.AsyncTDMWait, rewriter: PatternRewriter, /
    ) -> None:
        instructions, in_flight = self.counts[op]
        is_tdm = isinstance(op, amdg.AsyncTDMWait)
        counted = (amdg.AsyncTDMIntrinsicWait if is_tdm else amdg.AsyncWaitOp)(
            tuple(op.operands), instructions
        )
        counted.attributes.update(op.attributes)
        counted.attributes["ttg.num_tdm_ops" if is_tdm else "ttg.num_commit_groups"] = to_attribute(op.num)
        if places := dict.fromkeys(filter(None, map(location_of, in_flight))):
            counted.attributes[IN_FLIGHT] = to_attribute([str(place) for place in places])
        rewriter.replace(op, counted)


@dataclass(frozen=True)
class UpdateAsyncWaitCount(Pass):
    """Gives each `ttg.async_wait` and `amdg.async_tdm_wait` the most instructions that may stay in flight.

    That is the least, over all paths, that follow an awaited copy in its own direction. The new op keeps the
    author's number, and lists the copies that it leaves in flight.
    """

    name = "tritonamdgpu-update-async-wait-count"

    single_queue: bool = False
    """Count as Triton does, as if loads and stores retired in one order. That is not safe where they mix."""

    def run(self, module: ModuleOp) -> None:
        waits = (wait for wait in map(wait_of, walk(module)) if wait and wait.counts_groups)
        for queue in dict.fromkeys(wait.queue for wait in waits):
            counts = count_waits(module, queue, self.single_queue)
            rewrite_each(counts, CountInstructions(counts))
