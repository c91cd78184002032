"""The part of MLIR's `rocdl` dialect that Triton's scheduling passes leave in TTGIR."""

from xdsl.dialects.builtin import i16, i32
from xdsl.irdl import traits_def

from amdgl.dialects.attributes import to_python
from amdgl.dialects.effects import SchedulingHint, WorkgroupBarrier
from amdgl.dialects.fields import Result
from amdgl.dialects.op import Op, dialect
from amdgl.dialects.properties import Choices, Integer
from amdgl.dialects.traits import PURE

_CLASSES = """non_mem_non_sideeffect valu salu mfma_wmma all_vmem vmem_read vmem_write
    all_ds ds_read ds_write transcendental ldsdma"""
INSTRUCTION_CLASSES = {name: 1 << bit for bit, name in enumerate(_CLASSES.split())}


class SBarrierOp(Op):
    """The workgroup barrier instruction, with no fence."""

    name = "rocdl.s.barrier"
    traits = traits_def(WorkgroupBarrier(lambda op: set()))
    syntax = "attrs"


class SetPrioOp(Op):
    """Sets the wave's scheduling priority."""

    name = "rocdl.s.setprio"
    traits = traits_def(SchedulingHint())
    syntax = "$priority attrs"
    priority: Integer = Integer(type=i16)


class _SchedulingOp(Op):
    traits = traits_def(SchedulingHint())
    mask: Choices = Choices(INSTRUCTION_CLASSES)

    @property
    def mask_bits(self) -> int:
        """The mask as LLVM's intrinsic takes it."""
        return to_python(self.properties["mask"])


class SchedBarrierOp(_SchedulingOp):
    """Only instructions of the classes in the mask may be moved across this point."""

    name = "rocdl.sched.barrier"
    syntax = "$mask attrs"


class SchedGroupBarrierOp(_SchedulingOp):
    """Asks the scheduler for `size` instructions of the classes in the mask at this point."""

    name = "rocdl.sched.group.barrier"
    syntax = "$mask , $size , $group_id attrs"
    size: Integer = Integer()
    group_id: Integer = Integer(key="groupId")


class IglpOptOp(Op):
    """Selects one of LLVM's strategies for interleaving a loop's instructions."""

    name = "rocdl.iglp.opt"
    syntax = "$variant attrs"
    variant: Integer = Integer()


class ThreadIdXOp(Op):
    """This thread's index in the workgroup."""

    name = "rocdl.workitem.id.x"
    traits = PURE
    syntax = "attrs : type(result)"
    result: Result = Result(like=lambda op: i32)


DIALECT = dialect("rocdl", globals())
