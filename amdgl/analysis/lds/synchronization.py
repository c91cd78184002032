"""What the ops that wait, arrive and meet mean."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.lds.effects import Access, Kind, Queue
from amdgl.dialects import amdg, gpu, rocdl, ttg
from amdgl.dialects.attributes import to_python
from amdgl.dialects.types import AsyncTokenType

MOST_GROUPS = 256
"""A wait that leaves more groups is counted as leaving these, which is safe and bounds the analyses."""

BARRIERS = (ttg.BarrierOp, gpu.BarrierOp, rocdl.SBarrierOp, amdg.CondBarrierOp)

_GROUP_WAITS: dict[type[Operation], Queue] = {ttg.AsyncWaitOp: Queue.COPY, amdg.AsyncTDMWait: Queue.TDM}
_QUEUES = _GROUP_WAITS | {amdg.AsyncWaitOp: Queue.COPY, amdg.AsyncTDMIntrinsicWait: Queue.TDM}
WAITS = tuple(_QUEUES)


class Wait(NamedTuple):
    queue: Queue
    allowed: int
    """How many groups, or instructions, may stay in flight."""
    counts_groups: bool
    tokens: Sequence[SSAValue]
    """If there are any, they say what is awaited, and `allowed` does not."""


def wait_of(op: Operation) -> Wait | None:
    if (queue := _QUEUES.get(type(op))) is None:
        return None
    (count,) = op.properties.values()  # Each kind of wait has a name of its own for it.
    counts_groups = type(op) in _GROUP_WAITS
    return Wait(
        queue, min(to_python(count), MOST_GROUPS), counts_groups, op.operands if counts_groups else ()
    )


def makes_token(op: Operation) -> bool:
    return any(type(result.type) is AsyncTokenType for result in op.results)


def is_arrival(access: Access) -> bool:
    return access.kind is Kind.SIGNAL and not isinstance(access.op, amdg.WaitBarrierOp | amdg.ExpectBarrierOp)


def finishes_lds(barrier: Operation) -> bool:
    """Whether each wave finishes its own LDS instructions before it meets the others."""
    if isinstance(barrier, ttg.BarrierOp):
        return "local" in barrier.addr_space
    return not isinstance(barrier, rocdl.SBarrierOp)
