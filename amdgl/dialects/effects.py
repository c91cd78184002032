"""The traits by which an op says what it does to memory.

Each names a field of the op. A memdesc there means LDS, and a pointer or a descriptor global memory. They are
xDSL's memory effects too. An op that declares one access declares all that it makes; one that declares none
is taken to write all the memory that it is given.
"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any, ClassVar

from xdsl.ir import Operation, SSAValue
from xdsl.traits import (
    EffectInstance,
    IsTerminator,
    MemoryAllocEffect,
    MemoryEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    OpTrait,
    Pure,
    RecursiveMemoryEffect,
    RegionBranchOpTrait,
    is_side_effect_free,
)
from xdsl.utils.exceptions import VerifyException

from amdgl.dialects.traits import trait_of, values_of
from amdgl.dialects.types import BARRIER_TOKEN, MemDescType, TensorDescType, is_pointer


class AccessKind(Enum):
    READ = "read"
    WRITE = "write"
    SIGNAL = "mbarrier operation"
    """An arrival at an mbarrier, a poll of it or a rise in its count. These never race with each other."""


class Queue(Enum):
    """What an access waits in after its op has run. Each has a hardware counter."""

    COPY = "async copy"
    TDM = "TDM copy"


def is_memdesc(value: SSAValue) -> bool:
    return type(value.type) is MemDescType


def is_address(value: SSAValue) -> bool:
    return is_pointer(value.type) or isinstance(value.type, TensorDescType)


@dataclass(frozen=True)
class Effect(OpTrait):
    """An access to the memory that a field names."""

    kind: ClassVar[AccessKind] = AccessKind.WRITE
    field: str
    elementwise: bool = False
    """Each thread touches only its own elements. In LDS those are the ones that it holds of the op's first
    tensor. In global memory they are at its pointers, plus the op's `offsets` and under its `mask`."""

    def values(self, op: Operation) -> Sequence[SSAValue]:
        return values_of(op, self.field)

    def verify(self, op: Operation) -> None:
        if not hasattr(op, self.field):
            raise VerifyException(f"it declares an effect on '{self.field}', and has no such field")
        for value in self.values(op):
            if not (is_memdesc(value) or is_address(value) or value.type == BARRIER_TOKEN):
                raise VerifyException(f"'{self.field}' must be a memdesc, a pointer or a descriptor")


class Reads(Effect, MemoryReadEffect):
    kind = AccessKind.READ


class Writes(Effect, MemoryWriteEffect):
    pass


class Updates(Effect, MemoryEffect):
    """Reads and writes."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return MemoryReadEffect.get_effects(op) | MemoryWriteEffect.get_effects(op)


class Signals(Updates):
    """Works on an mbarrier."""

    kind = AccessKind.SIGNAL


class Arrives(Signals):
    """Arrives at an mbarrier, which hands the earlier accesses to the waves that wait there."""


class Allocates(Effect, MemoryAllocEffect):
    """Makes a buffer, and writes it if the op has anything to put there."""

    def values(self, op: Operation) -> Sequence[SSAValue]:
        return super().values(op) if op.operands else ()


class NoAccess(OpTrait):
    """The op has side effects, but neither reads nor writes through its operands."""


@dataclass(frozen=True)
class Async(OpTrait):
    """The op's accesses go on after it, until a wait on the queue. Each op of the TDM queue is a group."""

    queue: Queue
    instructions: Callable[[Any], int] = lambda op: 0
    """How many instructions of that queue every wave is sure to issue. Too few is safe, but waits longer."""


@dataclass(frozen=True)
class Waits(OpTrait):
    """Waits until no more of the queue is in flight than the property `count` says, or for its tokens."""

    queue: Queue
    count: str
    counts_groups: bool = True
    """Otherwise it counts instructions, and its tokens mean nothing."""


@dataclass(frozen=True)
class WorkgroupBarrier(OpTrait):
    """The waves meet, after each has finished its accesses to these address spaces of `ttg.barrier`."""

    finishes: Callable[[Any], Set[str]]


class SchedulingHint(OpTrait):
    """Only steers LLVM's scheduler or the hardware's."""


@dataclass(frozen=True)
class ViewOf(Pure):
    """The result is a memdesc that lies somewhere within that of a field. The subclasses say where."""

    field: str


@dataclass(frozen=True)
class StageOf(ViewOf):
    """The buffer of a multi-buffer that the operand `index` picks."""

    index: str


@dataclass(frozen=True)
class WindowOf(ViewOf):
    """A box of the same tile, which starts at the property `offsets`, or else where the source does."""

    offsets: str | None = None


class BytesOf(ViewOf):
    """The bytes from the source's first on, with another type."""


def view_source(value: SSAValue, kind: type[ViewOf] = ViewOf) -> SSAValue | None:
    """The memdesc that this one is declared to be a view of."""
    view = trait_of(value.owner, kind) if isinstance(value.owner, Operation) else None
    return getattr(value.owner, view.field) if view else None


def queue_of(op: Operation) -> Queue | None:
    return trait.queue if (trait := trait_of(op, Async)) else None


_ONLY_HAND_ON = (IsTerminator, RegionBranchOpTrait, RecursiveMemoryEffect, NoAccess)


@cache
def declared_effects(cls: type[Operation]) -> list[Effect]:
    """Signals come last, as an op arrives after its other accesses."""
    return sorted(cls.get_traits_of_type(Effect), key=lambda each: (isinstance(each, Signals), each.field))


def effects_on(op: Operation, is_wanted: Callable[[SSAValue], bool]) -> list[tuple[SSAValue, Effect]]:
    """The op's own effects on `is_memdesc` or `is_address` values, not those of its regions."""
    if effects := declared_effects(type(op)):
        return [(value, effect) for effect in effects for value in effect.values(op) if is_wanted(value)]
    given = list(filter(is_wanted, op._operands))
    if not given or any(trait_of(op, each) for each in _ONLY_HAND_ON):
        return []
    # A pure op is believed, unless it makes something other than a memdesc out of one.
    if is_side_effect_free(op) and (is_address(given[0]) or any(map(is_memdesc, op.results))):
        return []
    return [(value, Updates("")) for value in given]
