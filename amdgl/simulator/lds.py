"""A workgroup's LDS: bounds, bank conflicts and mbarriers.

An mbarrier is 8 bytes like any others: the pending count in bits 28:0, the phase in 31:29 and the count to
reload in 47:32. They become one when something arrives on them, and stop being one when they are overwritten.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from operator import le
from typing import Any

import numpy as np

from amdgl.simulator.families import FAMILIES
from amdgl.simulator.footprints import Footprint, steps
from amdgl.simulator.formats import MASK32, Array, bit_field
from amdgl.simulator.memory import DoubtfulBytes, Place, subset
from amdgl.simulator.races import UPDATE, LdsHistory
from amdgl.simulator.wave import Clock, Operation, Wave, join, lane_bits
from amdgl.simulator.worlds import Data
from amdgl.targets import TARGETS, Target

MASKING_DISTANCE = 1 << 20
PENDING_BITS = 29
BLOCK_BYTES = 2
_MBARRIER_BLOCKS = (1 << 8 // BLOCK_BYTES) - 1


def is_masking(addresses: Any) -> Any:
    """Whether an address is so far from any allocation that it can only mean "skip this lane"."""
    is_far = (addresses >= MASKING_DISTANCE) & (addresses <= MASK32 - MASKING_DISTANCE)
    return is_far | (addresses == MASK32)


def footprint_of(starts: Array, size: int) -> Footprint:
    footprint = Footprint(starts, size, 0)
    if len(starts):
        blocks = footprint.index // BLOCK_BYTES
        first = blocks.item(blocks.argmin())
        footprint.blocks = lane_bits(np.bincount((blocks - first).ravel()).astype(bool)) << first
        footprint.fills_blocks = not (size % BLOCK_BYTES or np.count_nonzero(starts % BLOCK_BYTES))
    return footprint


@lru_cache(maxsize=256)
def _mbarrier_footprint(addresses: tuple[int, ...]) -> Footprint:
    return footprint_of(np.array(addresses, np.int64), 8)


def conflict_cycles(target: Target, place: Place, reads: bool) -> int:
    """The cycles beyond one a pass: a bank gives one word a cycle, to all lanes that want it."""
    starts, size = place.footprint.starts, place.footprint.size
    if len(starts) < 2:
        return 0
    lanes = place.part.tobytes() if isinstance(place.part, np.ndarray) else b""
    return _conflict_cycles(target.name, size, reads, lanes, (starts - (starts[0] & ~3)).tobytes())


@lru_cache(maxsize=1 << 14)
def _conflict_cycles(arch: str, size: int, reads: bool, lanes: bytes, addresses: bytes) -> int:
    target = TARGETS[arch]
    banks, passes = FAMILIES[target.family].lds_passes(target, size, reads)
    first_words = np.frombuffer(addresses, np.int64) // target.lds_bank_bytes
    words = first_words[:, None] + steps(-(-size // target.lds_bank_bytes))
    passes = passes[np.frombuffer(lanes, np.int64)] if lanes else passes
    requests = np.unique(passes[:, None] << 32 | words & MASK32)
    depths = np.zeros((passes.max() + 1, banks), np.int64)
    np.add.at(depths, (requests >> 32, requests % banks), 1)
    return int(np.maximum(depths.max(axis=1) - 1, 0).sum())


@dataclass
class Mbarrier:
    arrived: Clock
    """What the arrivals so far have released."""
    phases: list[Clock] = field(default_factory=list)
    """The same at the end of each completed phase."""

    def acquire(self, clock: Clock) -> Clock | None:
        """What a poll learns.

        It sees only the parity of the phase. Unless the wave knows better, an earlier phase of the same
        parity could have given the same answer, so it learns only what that phase releases.
        """
        seen = len(self.phases)
        while seen >= 2 and not all(map(le, self.phases[seen - 2], clock)):
            seen -= 2
        return self.phases[seen - 1] if seen else None


class Lds(DoubtfulBytes):
    def __init__(self, size: int, checks: bool) -> None:
        super().__init__(size, starts_in_doubt=checks)
        self.size = size
        self.history = LdsHistory(size) if checks else None
        self.mbarriers: dict[int, Mbarrier] = {}
        self.mbarrier_blocks = 0
        """Of every mbarrier that there has been."""
        self.former_mbarriers: set[int] = set()

    def place(self, wave: Wave, addresses: Array, lanes: Any, size: int, can_mask: bool = True) -> Place:
        """Lanes with a masking address drop out."""
        if len(addresses) and addresses[addresses.argmax()] + size > self.size:
            if can_mask:
                is_kept = ~is_masking(addresses)
                addresses, lanes = addresses[is_kept], subset(lanes, is_kept)
            if len(outside := addresses[addresses + size > self.size]):
                first = int(outside[0].astype(np.int32))
                raise wave.hazard(
                    "out-of-bounds",
                    f"touches LDS bytes {first}..{first + size - 1}, but the workgroup has {self.size}",
                )
        return Place(self, lanes, footprint_of(addresses, size))

    def load(self, operation: Operation, footprint: Footprint) -> Data:
        if self.history:
            self.history.read(operation, footprint)
        return self.get(operation, footprint)

    def store(self, operation: Operation, footprint: Footprint, data: Data) -> None:
        if self.history:
            self.history.write(operation, footprint, data.value, self)
        if self.mbarriers:
            for address in self._mbarriers_in(footprint.blocks):
                del self.mbarriers[address]
        self.put(footprint, data)

    def begin_update(self, operation: Operation, footprint: Footprint) -> Data:
        if self.history:
            self.history.read(operation, footprint, UPDATE)
        return self.get(operation, footprint)

    def end_update(self, operation: Operation, footprint: Footprint, data: Data) -> None:
        self.put(footprint, data)

    def finish(self) -> None:
        """Report the races that were held back in case their bytes were an mbarrier."""
        for address, report in self.history.suspects.items() if self.history else ():
            if address not in self.former_mbarriers:
                raise report

    def _mbarriers_in(self, blocks: int) -> list[int]:
        if not self.mbarrier_blocks & blocks:
            return []
        return sorted(
            [address for address in self.mbarriers if blocks >> address // BLOCK_BYTES & _MBARRIER_BLOCKS]
        )

    def poll(self, operation: Operation, footprint: Footprint) -> None:
        """Let a load acquire the mbarriers that it reads."""
        wave = operation.wave
        wave.last_polled = footprint.starts
        for address in self._mbarriers_in(footprint.blocks) if self.mbarriers else ():
            if released := self.mbarriers[address].acquire(operation.clock()):
                wave.clock = join(wave.clock, released)

    def arrive(self, operation: Operation, addresses: list[int], counts: list[int]) -> list[int]:
        """Arrive on mbarriers in turn, releasing the operation and those before it. Return the old states."""
        wave, cells = operation.wave, tuple(sorted(set(addresses)))
        for address in cells:
            if address % 8:
                raise wave.error(f"arrives on LDS byte {address}, which is not 8-byte aligned")
        footprint = _mbarrier_footprint(cells)
        words = self.load(operation, footprint).certain(wave, "an mbarrier").view(np.uint64)
        states = dict(zip(cells, words.ravel().tolist()))
        clock = operation.clock()
        clock[operation.agent] = operation.time
        for address in states:
            mbarrier = self.mbarriers.setdefault(address, Mbarrier(clock))
            mbarrier.arrived = join(mbarrier.arrived, clock)
        old_states = []
        for address, count in zip(addresses, counts):
            old_states.append(state := states[address])
            low = state - count & MASK32
            if low >> PENDING_BITS - 1 & 1:  # The borrow has stepped the phase down.
                low = low >> PENDING_BITS << PENDING_BITS | bit_field(state, 32, 16)
                self.mbarriers[address].phases.append(self.mbarriers[address].arrived)
            states[address] = state & ~MASK32 | low
        self.write(footprint, np.array(list(states.values()), np.uint64)[:, None])
        self.mbarrier_blocks |= footprint.blocks
        self.former_mbarriers.update(states)
        return old_states

    def describe_mbarrier(self, address: int) -> str:
        state = int.from_bytes(self.contents[address : address + 8].tobytes(), "little")
        missing, count = bit_field(state, 0, PENDING_BITS) + 1, bit_field(state, 32, 16) + 1
        completed = len(self.mbarriers[address].phases) if address in self.mbarriers else 0
        return (
            f"the mbarrier at LDS byte {address}, whose phase {completed} lacks {missing} of {count} arrivals"
        )
