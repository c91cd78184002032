"""Stages of a loop that two groups of warps run one stage apart."""

from collections.abc import Iterator
from contextlib import contextmanager

from amdgl.dialects import rocdl
from amdgl.gluon.builder import emit
from amdgl.gluon.language._memory import one_of
from amdgl.gluon.language._values import builtin
from amdgl.transforms.loops.warp_pipeline import BORDER
from amdgl.transforms.prepare.convert_warp_pipeline import PRIORITY


@builtin
@contextmanager
def warp_pipeline_stage(label: str | None = None, *, priority: int | None = None) -> Iterator[None]:
    """Make the body of a `with` one stage. Waits and barriers stand between stages; `priority` is 0 to 3."""
    one_of(priority, (None, 0, 1, 2, 3), "a stage's priority")
    yield
    marks = {BORDER: str(label or "cluster")} | ({} if priority is None else {PRIORITY: priority})
    emit(rocdl.SchedBarrierOp("none", attributes=marks))
