"""What the ops that wait and meet mean."""

from collections.abc import Sequence, Set
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from amdgl.dialects.effects import Queue, Waits, WorkgroupBarrier
from amdgl.dialects.traits import trait_of
from amdgl.dialects.types import TOKEN, AsyncTokenType

MOST_GROUPS = 256
"""A wait that leaves more groups is counted as leaving these, which is safe and bounds the analyses."""


class Wait(NamedTuple):
    queue: Queue
    allowed: int
    """How many groups, or instructions, may stay in flight."""
    counts_groups: bool
    tokens: Sequence[SSAValue]
    """If there are any, they say what is awaited, and `allowed` does not."""


def wait_of(op: Operation) -> Wait | None:
    if (trait := trait_of(op, Waits)) is None:
        return None
    tokens = [each for each in op.operands if each.type == TOKEN] if trait.counts_groups else ()
    return Wait(trait.queue, min(getattr(op, trait.count), MOST_GROUPS), trait.counts_groups, tokens)


def makes_token(op: Operation) -> bool:
    return any(type(result.type) is AsyncTokenType for result in op.results)


def is_wait(op: Operation | None) -> bool:
    return op is not None and trait_of(op, Waits) is not None


def is_barrier(op: Operation | None) -> bool:
    return op is not None and trait_of(op, WorkgroupBarrier) is not None


def finished_at(op: Operation) -> Set[str]:
    """The address spaces in which each wave finishes its accesses before it meets the others at a barrier."""
    return trait.finishes(op) if (trait := trait_of(op, WorkgroupBarrier)) else set()
