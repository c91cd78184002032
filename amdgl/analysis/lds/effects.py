"""The accesses to LDS that ops declare: which bytes each reads or writes, when, and from which waves."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from math import prod

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from amdgl.analysis.flow import Flow
from amdgl.analysis.lds.aliasing import Aliases, View
from amdgl.analysis.lds.scratch import scratch_size
from amdgl.analysis.lds.slots import Slot, Slots
from amdgl.analysis.plans.tdm import TDM_TRANSFERS, Transfer, plan_tdm
from amdgl.dialects import amdg, tt
from amdgl.dialects.effects import AccessKind, Arrives, Effect, Queue, effects_on, is_memdesc, queue_of
from amdgl.dialects.queries import layout_of
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import identity, log2, union


@dataclass(frozen=True, eq=False)
class Access:
    op: Operation
    kind: AccessKind
    queue: Queue | None = None
    memdesc: SSAValue | None = None
    views: tuple[View, ...] = field(default=(), repr=False)
    slot: Slot | None = None
    is_scratch: bool = False
    is_elementwise: bool = False
    is_arrival: bool = False
    number: int = field(default_factory=count().__next__)
    """Rises in the order in which accesses are found, which is the program's."""

    @cached_property
    def layout(self) -> DistributedLayout | None:
        """Says which wave touches each element, if that is known."""
        if self.is_scratch or self.kind is AccessKind.SIGNAL:
            return None
        if isinstance(self.op, TDM_TRANSFERS):
            transfers = plan_tdm(self.op).transfers
            return _tdm_layout(next(each for each in transfers if each.buffer is self.memdesc))
        if not self.is_elementwise:
            return None
        types = (value.type for value in (*self.op.operands, *self.op.results))
        return next((layout_of(each) for each in types if isinstance(each, TensorType)), None)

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
        if isinstance(op, amdg.ClusterBarrierArriveOp):
            # It touches no LDS, but tells other workgroups that this one's copies are over.
            return (Access(op, AccessKind.READ),)
        scratch = (Access(op, AccessKind.WRITE, is_scratch=True),) if scratch_size(op) else ()
        effects = () if isinstance(op, tt.CallOp) else effects_on(op, is_memdesc)
        return scratch + tuple(self._access(op, *each) for each in effects)

    def _access(self, op: Operation, memdesc: SSAValue, effect: Effect) -> Access:
        return Access(
            op,
            effect.kind,
            queue_of(op),
            memdesc,
            self.aliases[memdesc],
            self._slots[memdesc],
            is_elementwise=effect.elementwise,
            is_arrival=isinstance(effect, Arrives),
        )
