"""The usual sets of xDSL's traits, and amdgl's own on layouts, scratch and axes. `effects` has the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.ir import Operation, OpTraits, SSAValue
from xdsl.irdl import lazy_traits_def, traits_def
from xdsl.traits import (
    EffectInstance,
    HasParent,
    IsTerminator,
    MemoryAllocEffect,
    MemoryEffect,
    MemoryEffectKind,
    MemoryWriteEffect,
    OpTrait,
    Pure,
    RecursiveMemoryEffect,
    RegionBranchTerminatorOpTrait,
    ReturnLike,
)

Trait = TypeVar("Trait", bound=OpTrait)


_FOUND: dict[tuple[type, type], Any] = {}


def trait_of(op: Operation, kind: type[Trait]) -> Trait | None:
    """As `op.get_trait`, which searches all of the op's traits each time."""
    key = type(op), kind
    if key not in _FOUND:
        _FOUND[key] = op.get_trait(kind)
    return _FOUND[key]


def attach(trait: OpTrait, *classes: type[Operation]) -> None:
    """Give ops a trait from outside their dialect, as one that needs a plan must be."""
    for cls in classes:
        cls.traits.add_trait(trait)
    _FOUND.clear()


def values_of(op: Operation, field: str) -> Sequence[SSAValue]:
    """The values of an operand or a result, be it single, optional or variadic."""
    held = getattr(op, field)
    return (held,) if isinstance(held, SSAValue) else held or ()


@dataclass(frozen=True)
class WritesIf(MemoryEffect):
    """The op counts as a write only sometimes, as a volatile load does."""

    condition: Callable[[Any], bool]

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        trait = trait_of(op, cls)
        return {EffectInstance(MemoryEffectKind.WRITE)} if trait and trait.condition(op) else set()


@dataclass(frozen=True)
class SameLayout(OpTrait):
    """Any layout will do, if the op's tensors all have it. Without this, they keep the layouts they have."""

    groups: tuple[str, ...] = ()
    """If there are any, each is the names of some fields that share a layout, with spaces between."""
    repeatable: bool = False
    """Whether the op is cheap enough to run again for a second layout. One that writes never is."""
    unless: Callable[[Any], bool] | None = None


class SameLayoutIfSmall(SameLayout):
    """For an access that is worth coalescing only if it has work for every thread."""


class OwnLayouts(SameLayout):
    """Any layout will do for each tensor, whatever the others have."""


@dataclass(frozen=True)
class Scratch(OpTrait):
    """The op borrows so many bytes of LDS while it runs. Its lowering finds them at `ctx.scratch(op)`."""

    size: Callable[[Any], int]
    has_barrier: Callable[[Any], bool] = lambda op: False
    """Whether all waves are sure to pass a barrier after the op's last write, and then only read."""


@dataclass(frozen=True)
class AxisTransfer(OpTrait):
    """`function(op, *operands)` gives the `AxisInfo` of the op's only result from those of its operands."""

    function: Callable[..., Any]


PURE = traits_def(Pure())
WRITES = traits_def(MemoryWriteEffect())
ALLOCATES = traits_def(MemoryAllocEffect())
REPEATABLE = traits_def(Pure(), SameLayout(repeatable=True))
EFFECTS_OF_BODY = traits_def(RecursiveMemoryEffect())
TERMINATOR = traits_def(IsTerminator(), Pure())


def returns_to(parents: Callable[[], Sequence[type[Operation]]]) -> OpTraits:
    """A terminator that hands its operands to the op around it, which may be defined later."""
    return lazy_traits_def(
        lambda: (*TERMINATOR, ReturnLike(), RegionBranchTerminatorOpTrait(), HasParent(*parents()))
    )


def inherited(declared: Sequence[OpTraits]) -> OpTraits:
    """As in IRDL, the traits of a class and its bases add up. But effects, and layouts, replace a base's."""

    def combined() -> tuple[OpTrait, ...]:
        traits: list[OpTrait] = []
        for each in declared:
            settled = tuple(
                kind for kind in (MemoryEffect, SameLayout) if any(isinstance(own, kind) for own in traits)
            )
            traits += [trait for trait in each if not isinstance(trait, settled)]
        return tuple(traits)

    return OpTraits(combined)
