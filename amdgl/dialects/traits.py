"""The usual sets of traits, all made of xDSL's. An op that declares no effects may have any."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation, OpTraits
from xdsl.irdl import lazy_traits_def, traits_def
from xdsl.traits import (
    EffectInstance,
    HasParent,
    IsTerminator,
    MemoryAllocEffect,
    MemoryEffect,
    MemoryEffectKind,
    MemoryFreeEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    OpTrait,
    Pure,
    RecursiveMemoryEffect,
    RegionBranchTerminatorOpTrait,
    ReturnLike,
)


@dataclass(frozen=True)
class WritesIf(MemoryEffect):
    """The effects of an op that counts as a write only sometimes, as a volatile load does."""

    condition: Callable[[Any], bool]
    reads: bool = False

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        (trait,) = op.get_traits_of_type(cls)
        if trait.condition(op):
            return {EffectInstance(MemoryEffectKind.READ), EffectInstance(MemoryEffectKind.WRITE)}
        return {EffectInstance(MemoryEffectKind.READ)} if trait.reads else set()


PURE = traits_def(Pure())
READS = traits_def(MemoryReadEffect())
WRITES = traits_def(MemoryWriteEffect())
READS_AND_WRITES = traits_def(MemoryReadEffect(), MemoryWriteEffect())
ALLOCATES = traits_def(MemoryAllocEffect())
FREES = traits_def(MemoryFreeEffect())
EFFECTS_OF_BODY = traits_def(RecursiveMemoryEffect())
TERMINATOR = traits_def(IsTerminator(), Pure())


def returns_to(parents: Callable[[], Sequence[type[Operation]]]) -> OpTraits:
    """A terminator that hands its operands to the op around it, which may be defined later."""
    return lazy_traits_def(
        lambda: (*TERMINATOR, ReturnLike(), RegionBranchTerminatorOpTrait(), HasParent(*parents()))
    )


def inherited(declared: Sequence[OpTraits]) -> OpTraits:
    """As in IRDL, the traits of a class and its bases add up. But effects replace those of a base."""

    def combined() -> tuple[OpTrait, ...]:
        traits: list[OpTrait] = []
        for each in declared:
            has_effects = any(isinstance(trait, MemoryEffect) for trait in traits)
            traits += [trait for trait in each if not (has_effects and isinstance(trait, MemoryEffect))]
        return tuple(traits)

    return OpTraits(combined)
