"""Finds out whether LDS bytes that were never written matter.

The kernel runs in one main world, and in a few others that differ only in what unwritten LDS holds. A
register or byte is *in doubt* while the worlds disagree on it, and only instructions that touch something in
doubt run again in the other worlds. So a select, a mask or a matrix product drops exactly the doubt that it
drops on hardware, with no rule of its own, and each report has a witness: two contents of LDS that give
different outcomes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from amdgl.diagnostics import HazardError
from amdgl.simulator.formats import Array
from amdgl.simulator.wave import EXEC, Operation, Step, Wave, registers_in

MAIN_FILL = 0xFF
"""Unwritten bytes in the main world: NaN in most float formats, and -1."""
OTHER_WORLDS = 3

Result = TypeVar("Result")


@cache
def other_fills(size: int) -> Array:
    """Unwritten bytes in the other worlds: zero, large positive numbers, and noise."""
    noise = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    return np.stack([np.zeros(size, np.uint8), np.full(size, 0x77, np.uint8), noise])


def byte_range(addresses: Array) -> str:
    """Name the first run of some byte addresses, and count the rest."""
    addresses = np.unique(addresses)
    run = int((addresses - addresses[0] == np.arange(len(addresses))).sum())
    first = f"bytes {addresses[0]}..{addresses[run - 1]}" if run > 1 else f"byte {addresses[0]}"
    return first if run == len(addresses) else f"{first} and {len(addresses) - run} more"


class Origin(NamedTuple):
    """A load of unwritten bytes."""

    load: Operation
    addresses: Array

    def report(self, user: Wave, use: str) -> HazardError:
        loader = self.load.wave
        message = (
            f"wave {loader.number} reads LDS {byte_range(self.addresses)}, which nothing has written, "
            f"and that affects {use} at {user.code.line(user.current)} (wave {user.number})\n"
            f"  in {loader.group}, at `{loader.code.instructions[self.load.pc].text}`"
        )
        return HazardError("uninitialized", message, loader.code.location(self.load.pc))


class Doubt(NamedTuple):
    """What a register holds in the other worlds."""

    variants: Sequence[int | bytes]
    origin: Origin


@dataclass(slots=True)
class Data:
    """An array in the main world and, if it may be in doubt, in the others."""

    value: Array
    variants: Sequence[Array] = ()
    origin: Origin | None = None

    def in_world(self, world: int | None) -> Array:
        return self.value if world is None or self.origin is None else self.variants[world]

    def map(self, function: Callable[[Array], Array]) -> "Data":
        return Data(function(self.value), [function(variant) for variant in self.variants], self.origin)

    def certain(self, wave: Wave, use: str) -> Array:
        """The value, for a use that must not depend on unwritten bytes."""
        if self.origin and any((variant != self.value).any() for variant in self.variants):
            raise self.origin.report(wave, use)
        return self.value


def combine(function: Callable[..., Array], parts: Sequence[Data]) -> Data:
    """Apply a function of several arrays in each world."""
    value = function(*[part.value for part in parts])
    for doubtful in parts:
        if doubtful.origin:
            variants = [function(*[part.in_world(world) for part in parts]) for world in range(OTHER_WORLDS)]
            return Data(value, variants, doubtful.origin)
    return Data(value)


def _current_step(wave: Wave) -> Step:
    return wave.code.decode(wave.current, wave.mode)


def _origin_among(wave: Wave, registers: int) -> Origin | None:
    return next((wave.doubts[register].origin for register in registers_in(registers & wave.doubtful)), None)


def _in_other_worlds(wave: Wave, step: Step, action: Callable[[int], Result]) -> list[Result]:
    """Do something with the registers of each other world, and leave them as they were."""
    doubtful = list(registers_in(step.touches & wave.doubtful))
    saved = {register: wave.get(register) for register in (*doubtful, *registers_in(step.writes))}
    results = []
    for world in range(OTHER_WORLDS):
        for register in doubtful:
            wave.set(register, wave.doubts[register].variants[world])
        results.append(action(world))
        for register, contents in saved.items():
            wave.set(register, contents)
    return results


def evaluate(wave: Wave, read: Callable[[Wave], Array]) -> Data:
    """Compute something from the registers of the current instruction."""
    if wave.doubtful and (origin := _origin_among(wave, (step := _current_step(wave)).reads)):
        return Data(read(wave).copy(), _in_other_worlds(wave, step, lambda _: read(wave).copy()), origin)
    return Data(read(wave))


def certain_in_active_lanes(wave: Wave, read: Callable[[Wave], Array], use: str) -> Array:
    if wave.doubtful:
        evaluate(wave, read).map(lambda values: values[wave.lanes]).certain(wave, use)
    return read(wave)


def assign(wave: Wave, write: Callable[[Wave, Array, Array | None], None], data: Data) -> None:
    """Write data to the active lanes of the registers of the current instruction."""
    if data.origin is None and not (wave.doubtful and wave.doubtful & _current_step(wave).writes):
        write(wave, data.value, wave.where)
    else:
        _update(
            wave,
            _current_step(wave),
            lambda world: write(wave, data.in_world(world), wave.where),
            data.origin,
        )


def _update(wave: Wave, step: Step, effect: Callable[[int | None], Any], origin: Origin | None) -> None:
    """Apply an effect in every world, and note which of the written registers are now in doubt."""
    written = list(registers_in(step.writes))

    def outcome(world: int | None) -> list[int | bytes]:
        effect(world)
        return [wave.get(register) for register in written]

    others = _in_other_worlds(wave, step, outcome)
    for register, contents, *variants in zip(written, outcome(None), *others):
        cause = origin or _origin_among(wave, 1 << register)
        if cause is None or variants.count(contents) == OTHER_WORLDS:
            wave.doubts.pop(register, None)
            wave.doubtful &= ~(1 << register)
        elif register in (EXEC, EXEC + 1):
            raise cause.report(wave, "a branch")
        else:
            wave.doubts[register] = Doubt(variants, cause)
            wave.doubtful |= 1 << register


# How each class of instruction runs when a register that it touches is in doubt.


def replay(wave: Wave, step: Step) -> None:
    """Arithmetic changes only registers, so it can run once in each world."""
    _update(wave, step, lambda _: step.run(wave), _origin_among(wave, step.reads))


def follow(wave: Wave, step: Step) -> Any:
    """A vector memory instruction tells its addresses from its data itself."""
    return step.run(wave)


def forbid(use: str) -> Callable[[Wave, Step], Any]:
    """For instructions all of whose inputs must be certain."""

    def run(wave: Wave, step: Step) -> Any:
        if origin := _origin_among(wave, step.reads):
            raise origin.report(wave, use)
        for register in registers_in(step.writes & wave.doubtful):
            del wave.doubts[register]
        wave.doubtful &= ~step.writes
        return step.run(wave)

    return run
