"""Barriers in LDS. Each is a buffer of one int64, whose phase flips after a set number of arrivals."""

from amdgl.dialects import amdg
from amdgl.gluon.builder import emit
from amdgl.gluon.language._casts import cast
from amdgl.gluon.language._layouts import Bases, SwizzledSharedLayout
from amdgl.gluon.language._shared import as_view, shared_memory_descriptor
from amdgl.gluon.language._tensor import TensorLike, result_of, tensor
from amdgl.gluon.language._types import int32
from amdgl.gluon.language._values import builtin
from amdgl.gluon.language.amd._copies import as_count


class MBarrierLayout(SwizzledSharedLayout):
    """The layout of a barrier's buffer."""

    def __init__(self, cga_layout: Bases | None = None) -> None:
        super().__init__(1, 1, 1, [0], cga_layout or [])


@builtin
def init(mbarrier: shared_memory_descriptor, count: int) -> None:
    """Set up a barrier whose phase flips after `count` arrivals."""
    emit(amdg.InitBarrierOp(as_view(mbarrier, "the barrier").handle, as_count(count, "the count", least=1)))


@builtin
def wait(mbarrier: shared_memory_descriptor, phase: TensorLike) -> None:
    """Wait until the barrier has left that phase, 0 or 1."""
    emit(amdg.WaitBarrierOp(as_view(mbarrier, "the barrier").handle, cast(phase, int32).handle))


@builtin
def arrive(mbarrier: shared_memory_descriptor, *, count: int = 1) -> tensor:
    """Each thread arrives `count` times. Gives the phase before that."""
    op = amdg.ArriveBarrierOp(as_view(mbarrier, "the barrier").handle, as_count(count, "the count", least=1))
    return result_of(op, int32)
