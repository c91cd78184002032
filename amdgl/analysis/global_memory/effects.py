"""The accesses to global memory that ops declare."""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from amdgl.dialects.effects import AccessKind, Effect, Queue, effects_on, is_address, queue_of
from amdgl.dialects.queries import walk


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
        return getattr(self.op, "mask", None) if self.is_elementwise else None

    @property
    def kind(self) -> AccessKind:
        return AccessKind.WRITE if self.writes else AccessKind.READ


def accesses_of(op: Operation) -> list[Access]:
    """The op's own accesses, not those of its regions."""
    return [_access(op, *each) for each in effects_on(op, is_address)]


def _access(op: Operation, address: SSAValue, effect: Effect) -> Access:
    offsets = getattr(op, "offsets", None) if effect.elementwise else None
    return Access(op, address, effect.kind is AccessKind.WRITE, queue_of(op), offsets, effect.elementwise)


def accesses_in(root: Operation) -> list[Access]:
    return [access for op in walk(root) for access in accesses_of(op)]


def releases(op: Operation) -> bool:
    """Whether this is an atomic that publishes all that the program has done before it."""
    return getattr(op, "sem", None) in ("release", "acq_rel")


def acquires(op: Operation) -> bool:
    """Whether this is an atomic that all later accesses of the program come after."""
    return getattr(op, "sem", None) in ("acquire", "acq_rel")
