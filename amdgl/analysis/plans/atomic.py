"""Of the threads that hold the same element, one performs an atomic. The others then learn its result."""

from math import prod

from xdsl.ir import Operation

from amdgl.dialects import amdg, tt, ttg
from amdgl.dialects.queries import error, layout_of, num_ctas_of, num_warps_of, shape_of
from amdgl.dialects.traits import Scratch, attach
from amdgl.dialects.types import byte_width, is_tensor

READ_MODIFY_WRITES = (tt.AtomicRMWOp, tt.AtomicCASOp, amdg.BufferAtomicRMWOp, amdg.BufferAtomicCASOp)


def always_matches(op: Operation) -> bool:
    """Whether the op is a poll that ends only with a match, so that every thread knows its result."""
    return isinstance(op, tt.AtomicPollOp) and op.timeout is None


def is_result_needed(op: Operation) -> bool:
    """Whether threads that repeat an element must be told what the atomic found."""
    return any(result.first_use for result in op.results) and not always_matches(op)


def shared_result_bytes(op: Operation) -> int:
    """The LDS that hands the result to other waves: none if no one reads it, or no waves repeat."""
    (result,) = op.results
    waves_repeat = layout_of(result.type).repeats[1] if is_tensor(result.type) else num_warps_of(op) > 1
    if not waves_repeat or not is_result_needed(op):
        return 0
    return prod(shape_of(result.type)) * byte_width(result.type)


def _global_result_bytes(op: Operation) -> int:
    (result,) = op.results
    ctas_repeat = layout_of(result.type).repeats[2] if is_tensor(result.type) else num_ctas_of(op) > 1
    if ctas_repeat and is_result_needed(op):
        raise error(op, "the result of an atomic cannot be shared between CTAs; give each its own elements")
    return shared_result_bytes(op)


attach(
    Scratch(_global_result_bytes, has_barrier=lambda op: True),
    *READ_MODIFY_WRITES,
    tt.AtomicLoadOp,
    tt.AtomicPollOp,
)
attach(Scratch(shared_result_bytes, has_barrier=lambda op: True), ttg.LocalAtomicScatterRMWOp)
