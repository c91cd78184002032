"""The part of MLIR's `llvm` dialect that Triton leaves in TTIR and TTGIR."""

from xdsl.dialects.builtin import i64

from amdgl.dialects import kinds
from amdgl.dialects.fields import Operand
from amdgl.dialects.op import Op, dialect
from amdgl.dialects.properties import Choice, Text, numbered
from amdgl.dialects.traits import WRITES


class AssumeOp(Op):
    """Promises that a condition holds: `tl.assume`."""

    name = "llvm.intr.assume"
    traits = WRITES
    syntax = "$cond attrs : type(cond)"
    cond: Operand = Operand(kinds.I1)


class FenceOp(Op):
    """Orders this thread's accesses among the threads of a scope; without one, of the whole system."""

    name = "llvm.fence"
    syntax = "{syncscope ( $syncscope )} $ordering attrs"
    ordering: Choice = Choice(numbered("acquire release acq_rel seq_cst", 4), type=i64)
    syncscope: Text = Text(default="")

    @property
    def drains_lds(self) -> bool:
        """Whether it is a fence on LDS alone that waits for the wave's accesses."""
        is_between_waves = self.syncscope not in ("wavefront", "singlethread")
        return self.orders_only_lds and self.ordering != "acquire" and is_between_waves

    @property
    def orders_only_lds(self) -> bool:
        return str(self.attributes.get("llvm.mmra")) == '#llvm.mmra_tag<"amdgpu-synchronize-as":"local">'


DIALECT = dialect("llvm", globals())
