"""What each op does to global memory. An op that is not listed reads and writes all that it is given."""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator, is_side_effect_free

from amdgl.analysis.lds.effects import Kind, Queue
from amdgl.dialects import amdg, tt, ttg
from amdgl.dialects.types import TensorDescType, is_pointer


@dataclass(frozen=True)
class Effect:
    writes: bool
    queue: Queue | None = None
    """What the access waits in after its op has run."""


_READ, _WRITE = Effect(writes=False), Effect(writes=True)
_EFFECTS: dict[type[Operation], Effect | None] = {
    **dict.fromkeys((tt.LoadOp, amdg.BufferLoadOp, tt.AtomicLoadOp, tt.AtomicPollOp), _READ),
    **dict.fromkeys((tt.StoreOp, amdg.BufferStoreOp, tt.AtomicStoreOp), _WRITE),
    **dict.fromkeys((tt.AtomicRMWOp, tt.AtomicCASOp, amdg.BufferAtomicRMWOp, amdg.BufferAtomicCASOp), _WRITE),
    **dict.fromkeys((tt.DescriptorLoadOp, tt.DescriptorGatherOp), _READ),
    **dict.fromkeys((tt.DescriptorStoreOp, tt.DescriptorScatterOp, tt.DescriptorReduceOp), _WRITE),
    ttg.AsyncCopyGlobalToLocalOp: Effect(False, Queue.COPY),
    amdg.BufferLoadToLocalOp: Effect(False, Queue.COPY),
    amdg.AsyncCopyLocalToGlobalOp: Effect(True, Queue.COPY),
    amdg.AsyncTDMCopyGlobalToLocalOp: Effect(False, Queue.TDM),
    amdg.AsyncTDMFusedCopyGlobalToLocalOp: Effect(False, Queue.TDM),
    amdg.AsyncTDMGatherOp: Effect(False, Queue.TDM),
    amdg.AsyncTDMCopyLocalToGlobalOp: Effect(True, Queue.TDM),
    amdg.AsyncTDMScatterOp: Effect(True, Queue.TDM),
    **dict.fromkeys((amdg.TDMPrefetchOp, tt.PrintOp, ttg.LocalAllocOp, ttg.LocalStoreOp), None),
}


@dataclass(frozen=True, eq=False)
class Access:
    op: Operation
    address: SSAValue
    """A pointer, a tensor of pointers or a descriptor."""
    writes: bool = True
    queue: Queue | None = None
    offsets: SSAValue | None = None
    """Added to a buffer op's pointer, in elements."""
    is_elementwise: bool = False
    """Whether each thread touches just the elements that its own pointers name."""

    @property
    def mask(self) -> SSAValue | None:
        return getattr(self.op, "mask", None)

    @property
    def kind(self) -> Kind:
        return Kind.WRITE if self.writes else Kind.READ


def is_address(value: SSAValue) -> bool:
    return is_pointer(value.type) or isinstance(value.type, TensorDescType)


def accesses_of(op: Operation) -> list[Access]:
    """The op's own accesses, not those of its regions."""
    addresses = list(filter(is_address, op.operands))
    if not addresses or op.regions or op.has_trait(IsTerminator, value_if_unregistered=False):
        return []
    if type(op) not in _EFFECTS:
        return [] if is_side_effect_free(op) else [Access(op, address) for address in addresses]
    effect = _EFFECTS[type(op)]
    if effect is None:
        return []
    if not is_pointer(addresses[0].type):
        return [Access(op, descriptor, effect.writes, effect.queue) for descriptor in addresses]
    # Any other pointer is data that the op moves.
    address = op.ptr if isinstance(op, amdg.BufferStoreOp) else addresses[0]
    offsets = getattr(op, "offsets", None)
    return [Access(op, address, effect.writes, effect.queue, offsets, is_elementwise=True)]


def accesses_in(root: Operation) -> list[Access]:
    return [access for op in root.walk() for access in accesses_of(op)]


def releases(op: Operation) -> bool:
    """Whether this is an atomic that publishes all that the program has done before it."""
    return getattr(op, "sem", None) in ("release", "acq_rel")


def acquires(op: Operation) -> bool:
    """Whether this is an atomic that all later accesses of the program come after."""
    return getattr(op, "sem", None) in ("acquire", "acq_rel")
