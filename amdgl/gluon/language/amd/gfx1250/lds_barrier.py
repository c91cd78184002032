"""Barriers in LDS with tokens: `arrive` gives one, and `wait` takes it, so no phase need be computed."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from amdgl.dialects import amdg
from amdgl.dialects.types import BARRIER_TOKEN
from amdgl.gluon.builder import current, emit, require
from amdgl.gluon.language._shared import as_view, shared_memory_descriptor, shared_memory_descriptor_type
from amdgl.gluon.language._types import int64
from amdgl.gluon.language._values import base_type, base_value, builtin
from amdgl.gluon.language.amd._copies import as_count
from amdgl.gluon.language.amd.gfx1250.mbarrier import MBarrierLayout


@dataclass(frozen=True)
class barrier_token_type(base_type):
    def __repr__(self) -> str:
        return "a barrier token"


class barrier_token(base_value):
    """Stands for one arrival: its barrier, and the phase that it was made in."""

    type = barrier_token_type()

    def __init__(self, handle: SSAValue) -> None:
        self.handle = handle

    def __repr__(self) -> str:
        return repr(self.type)


def _handle(barrier: shared_memory_descriptor) -> SSAValue:
    return as_view(barrier, "the barrier").handle


@builtin
def allocate_lds_barrier() -> shared_memory_descriptor:
    """One barrier, for `lds_barrier.init`. Each workgroup of a cluster has its own."""
    layout = MBarrierLayout([[0]] * (current().num_ctas.bit_length() - 1))
    type = shared_memory_descriptor_type(int64, [1], layout, [1])
    return shared_memory_descriptor(emit(amdg.AllocBarrierOp(type.to_ir())).result, **vars(type))


@builtin
def init(bar: shared_memory_descriptor, count: int | None = None) -> None:
    """Set up a barrier whose phases take `count` arrivals: by default, one from every thread."""
    emit(amdg.InitBarrierOp(_handle(bar), None if count is None else as_count(count, "the count", least=1)))


@builtin
def arrive(bar: shared_memory_descriptor, count: int = 1) -> barrier_token:
    """Each thread arrives `count` times. It must await the token before it arrives there again."""
    op = amdg.ArriveBarrierOp(_handle(bar), as_count(count, "the count", least=1), BARRIER_TOKEN)
    return barrier_token(emit(op).result)


@builtin
def wait(token: barrier_token) -> None:
    """Wait until the phase of the token's arrival is over."""
    require(isinstance(token, barrier_token), f"wait takes the token that arrive gives, not {token!r}")
    emit(amdg.WaitBarrierOp(token.handle))


@builtin
def expect(bar: shared_memory_descriptor, n: int, per_wave: bool = False) -> None:
    """Make this phase wait for `n` more arrivals a thread (async copies) or, with `per_wave`, a wave (TDM).

    Call it before the copy starts, and before `arrive`.
    """
    require(isinstance(per_wave, bool), f"per_wave must be True or False at compile time, not {per_wave!r}")
    emit(amdg.ExpectBarrierOp(_handle(bar), as_count(n, "the count", least=1), per_wave))


@builtin
def invalidate(bar: shared_memory_descriptor) -> None:
    """Wait for all waves, and end the barrier's life. Its memory can then be used again."""
    emit(amdg.InvalBarrierOp(_handle(bar)))
