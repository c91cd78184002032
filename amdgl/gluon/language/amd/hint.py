"""Hints for LLVM's instruction scheduler."""

from amdgl.dialects import rocdl
from amdgl.gluon.builder import emit
from amdgl.gluon.language._memory import one_of
from amdgl.gluon.language._values import builtin


@builtin
def sched_barrier(allow: str | list[str] | tuple[str, ...] | None = None) -> None:
    """Keep instructions from moving across this point, but for the classes in `allow`, such as "valu"."""
    names = [each for each in (allow if isinstance(allow, tuple | list) else [allow]) if each is not None]
    emit(
        rocdl.SchedBarrierOp(
            [one_of(each, rocdl.INSTRUCTION_CLASSES, "an instruction class") for each in names]
        )
    )
