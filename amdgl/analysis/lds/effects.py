"""What each op does to LDS: which bytes it reads or writes, when, and from which waves.

An op that takes a memdesc and is not listed here is taken to read and write all of it.
"""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import count
from math import prod

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from amdgl.analysis.flow import Flow
from amdgl.analysis.lds.aliasing import VIEW_OPS, Aliases, View
from amdgl.analysis.lds.scratch import scratch_size
from amdgl.analysis.lds.slots import Slot, Slots
from amdgl.analysis.plans.tdm import Transfer, plan_tdm
from amdgl.dialects.queries import layout_of
from amdgl.dialects.types import MemDescType
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import identity, log2, union


class Kind(Enum):
    READ = "read"
    WRITE = "write"
    SIGNAL = "mbarrier operation"
    """An arrival at an mbarrier, a poll of it or a rise in its count. These never race with each other."""


class Queue(Enum):
    """What an access waits in after its op has run."""

    COPY = "async copy"
    TDM = "TDM copy"


@dataclass(frozen=True)
class Effect:
    kind: Kind
    queue: Queue | None = None
    follows_layout: bool = False
    """Whether each wave touches just the elements that the op's tensor gives it."""


EFFECTS = {
    "ttg.local_alloc": Effect(Kind.WRITE, follows_layout=True),
    "ttg.local_store": Effect(Kind.WRITE, follows_layout=True),
    "ttg.local_load": Effect(Kind.READ, follows_layout=True),
    "ttg.local_gather": Effect(Kind.READ),
    "amdg.local_load_packed_transposed": Effect(Kind.READ),
    "ttg.async_copy_global_to_local": Effect(Kind.WRITE, Queue.COPY, follows_layout=True),
    "amdg.buffer_load_to_local": Effect(Kind.WRITE, Queue.COPY, follows_layout=True),
    "amdg.async_copy_local_to_global": Effect(Kind.READ, Queue.COPY, follows_layout=True),
    "amdg.async_tdm_copy_global_to_local": Effect(Kind.WRITE, Queue.TDM),
    "amdg.async_tdm_fused_copy_global_to_local": Effect(Kind.WRITE, Queue.TDM),
    "amdg.async_tdm_gather": Effect(Kind.WRITE, Queue.TDM),
    "amdg.async_tdm_copy_local_to_global": Effect(Kind.READ, Queue.TDM),
    "amdg.async_tdm_scatter": Effect(Kind.READ, Queue.TDM),
    "amdg.arrive_barrier": Effect(Kind.SIGNAL),
    "amdg.wait_barrier": Effect(Kind.SIGNAL),
    "amdg.expect_barrier": Effect(Kind.SIGNAL),
    "amdg.async_copy_mbarrier_arrive": Effect(Kind.SIGNAL, Queue.COPY),
}
CLUSTER_ARRIVAL = "amdg.cluster_barrier_arrive"
"""Touches no LDS, but tells other workgroups that this one's copies are over."""
_ANY_OTHER = Effect(Kind.WRITE)
_ONLY_NAME_MEMORY = (*VIEW_OPS, "ttg.local_dealloc", "arith.select", "tt.call")


@dataclass(frozen=True, eq=False)
class Access:
    op: Operation
    kind: Kind
    queue: Queue | None = None
    memdesc: SSAValue | None = None
    views: tuple[View, ...] = field(default=(), repr=False)
    slot: Slot | None = None
    is_scratch: bool = False
    number: int = field(default_factory=count().__next__)
    """Rises in the order in which accesses are found, which is the program's."""

    @cached_property
    def layout(self) -> DistributedLayout | None:
        """Says which wave touches each element, if that is known."""
        if self.is_scratch or self.kind is Kind.SIGNAL:
            return None
        if self.queue is Queue.TDM:
            return _tdm_layout(
                next(each for each in plan_tdm(self.op).transfers if each.buffer is self.memdesc)
            )
        if not EFFECTS.get(self.op.name, _ANY_OTHER).follows_layout:
            return None
        types = (value.type for value in (*self.op.operands, *self.op.results))
        return layout_of(next(each for each in types if isinstance(each, TensorType)))

    @property
    def buffers(self) -> list[Operation]:
        """The ops whose `allocation.offset` the access counts from."""
        if self.is_scratch:
            return [self.op]
        return [view.allocation for view in self.views if view.allocation is not None]


def _tdm_layout(transfer: Transfer) -> DistributedLayout | None:
    if transfer.rows is not None:
        return None
    elsewhere = union(transfer.warp + transfer.block)
    own = tuple(bit for bit in identity(log2(prod(transfer.shape))) if not bit & elsewhere)
    return DistributedLayout(transfer.shape, own, (), transfer.warp, transfer.block)


class LdsEffects:
    """`LdsEffects(module)[op]` lists the op's own accesses, not those of its regions or its callee."""

    def __init__(self, module: Operation) -> None:
        self.flow = Flow(module)
        self.aliases = Aliases(self.flow)
        self._slots = Slots(self.flow)
        self._accesses: dict[Operation, tuple[Access, ...]] = {}

    def __getitem__(self, op: Operation) -> tuple[Access, ...]:
        if op not in self._accesses:
            self._accesses[op] = self._find(op)
        return self._accesses[op]

    def _find(self, op: Operation) -> tuple[Access, ...]:
        if op.name == "ttg.local_alloc":
            return (self._access(op, op.results[0], EFFECTS[op.name]),) if op.operands else ()
        if op.name == CLUSTER_ARRIVAL:
            return (Access(op, Kind.READ),)
        scratch = (Access(op, Kind.WRITE, is_scratch=True),) if scratch_size(op) else ()
        memdescs = [value for value in op.operands if type(value.type) is MemDescType]
        if (
            not memdescs
            or op.name in _ONLY_NAME_MEMORY
            or op.regions
            or op.has_trait(IsTerminator, value_if_unregistered=False)
        ):
            return scratch
        effect = EFFECTS.get(op.name, _ANY_OTHER)
        effects = [effect] * len(memdescs)
        if effect.queue is Queue.TDM and getattr(op, "barrier", None) is not None:
            effects[-1] = Effect(Kind.SIGNAL, Queue.TDM)
        return scratch + tuple(self._access(op, *each) for each in zip(memdescs, effects))

    def _access(self, op: Operation, memdesc: SSAValue, effect: Effect) -> Access:
        return Access(op, effect.kind, effect.queue, memdesc, self.aliases[memdesc], self._slots[memdesc])
