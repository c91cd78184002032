"""Turns waits for groups and tokens into waits for instructions. No later pass may move or change a copy."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from amdgl.analysis.lds.copy_history import TDM_COUNTER, CopyHistory, async_counter
from amdgl.analysis.lds.wait_counts import count_waits
from amdgl.dialects import amdg
from amdgl.dialects.attributes import to_attribute
from amdgl.dialects.queries import location_of
from amdgl.transforms.base import Pass

IN_FLIGHT = "ttg.in_flight"
"""On a counted wait: the locations, as `file:line:column`, of the copies that it may leave running."""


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
        translations = (
            (async_counter(module), amdg.AsyncWaitOp, "ttg.num_commit_groups"),
            (TDM_COUNTER, amdg.AsyncTDMIntrinsicWait, "ttg.num_tdm_ops"),
        )
        for counter, counted_wait, authors_number in translations:
            for wait, count in count_waits(CopyHistory(module, counter), self.single_queue).items():
                new = counted_wait(
                    tuple(wait.operands),
                    count.instructions,
                    location=wait.location,
                    attributes={**wait.attributes, authors_number: wait.num},
                )
                places = dict.fromkeys(filter(None, map(location_of, count.in_flight)))
                if places:
                    new.attributes[IN_FLIGHT] = to_attribute([str(place) for place in places])
                Rewriter.replace_op(wait, new)
