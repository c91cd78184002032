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
from amdgl.simulator.formats import MASK32, Array, bit_field
from amdgl.simulator.memory import DoubtfulBytes, Place, byte_index, subset
from amdgl.simulator.races import Access, LdsHistory
from amdgl.simulator.wave import Clock, Operation, Wave, join
from amdgl.simulator.worlds import Data
from amdgl.targets import TARGETS, Target

MASKING_DISTANCE = 1 << 20
PENDING_BITS = 29


def is_masking(addresses: Any) -> Any:
    """Whether an address is so far from any allocation that it can only mean "skip this lane"."""
    is_far = (addresses >= MASKING_DISTANCE) & (addresses <= MASK32 - MASKING_DISTANCE)
    return is_far | (addresses == MASK32)


def conflict_cycles(target: Target, place: Place, reads: bool) -> int:
    """The cycles beyond one a pass: a bank gives one word a cycle, to all lanes that want it."""
    if len(place.offsets) < 2:
        return 0
    starts, size = place.offsets[:, 0], place.offsets.shape[1]
    lanes = place.part.tobytes() if isinstance(place.part, np.ndarray) else b""
    return _conflict_cycles(target.name, size, reads, lanes, (starts - (starts[0] & ~3)).tobytes())


@lru_cache(maxsize=1 << 14)
def _conflict_cycles(arch: str, size: int, reads: bool, lanes: bytes, addresses: bytes) -> int:
    target = TARGETS[arch]
    banks, passes = FAMILIES[target.family].lds_passes(target, size, reads)
    first_words = np.frombuffer(addresses, np.int64) // target.lds_bank_bytes
    words = byte_index(first_words, -(-size // target.lds_bank_bytes))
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
        self.mbarrier_bytes = np.zeros(size, bool)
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
        return Place(self, lanes, byte_index(addresses, size))

    def load(self, operation: Operation, index: Array) -> Data:
        if self.history:
            self.history.read(operation, index)
        return self.get(operation, index)

    def store(self, operation: Operation, index: Array, data: Data) -> None:
        if self.history:
            self.history.write(operation, index, data.value, self.contents)
        for address in self._mbarriers_among(index):
            del self.mbarriers[address]
            self.mbarrier_bytes[address : address + 8] = False
        self.put(index, data)

    def begin_update(self, operation: Operation, index: Array) -> Data:
        if self.history:
            self.history.read(operation, index, Access.UPDATE)
        return self.get(operation, index)

    def end_update(self, operation: Operation, index: Array, data: Data) -> None:
        self.put(index, data)

    def finish(self) -> None:
        """Report the races that were held back in case their bytes were an mbarrier."""
        for address, report in self.history.suspects.items() if self.history else ():
            if address not in self.former_mbarriers:
                raise report

    def _mbarriers_among(self, index: Array) -> list[int]:
        if not self.mbarriers or not np.count_nonzero(is_hit := self.mbarrier_bytes.take(index)):
            return []
        return sorted(set((index[is_hit] & ~7).tolist()))

    def poll(self, operation: Operation, index: Array) -> None:
        """Let a load acquire the mbarriers that it reads."""
        wave = operation.wave
        wave.last_polled = index
        for address in self._mbarriers_among(index):
            if released := self.mbarriers[address].acquire(operation.clock()):
                wave.clock = join(wave.clock, released)

    def arrive(self, operation: Operation, addresses: Array, counts: list[int]) -> list[int]:
        """Arrive on mbarriers in turn, releasing the operation and those before it. Return the old states."""
        wave = operation.wave
        if (addresses % 8).any():
            raise wave.error(
                f"arrives on LDS byte {addresses[addresses % 8 > 0][0]}, which is not 8-byte aligned"
            )
        cells = np.unique(addresses)
        index = byte_index(cells, 8)
        words = self.load(operation, index).certain(wave, "an mbarrier").view(np.uint64)
        states = dict(zip(cells.tolist(), words.ravel().tolist()))
        clock = operation.clock()
        clock[operation.agent] = operation.time
        for address in states:
            mbarrier = self.mbarriers.setdefault(address, Mbarrier(clock))
            mbarrier.arrived = join(mbarrier.arrived, clock)
        old_states = []
        for address, count in zip(addresses.tolist(), counts):
            old_states.append(state := states[address])
            low = state - count & MASK32
            if low >> PENDING_BITS - 1 & 1:  # The borrow has stepped the phase down.
                low = low >> PENDING_BITS << PENDING_BITS | bit_field(state, 32, 16)
                self.mbarriers[address].phases.append(self.mbarriers[address].arrived)
            states[address] = state & ~MASK32 | low
        self.contents[index] = np.array(list(states.values()), np.uint64).view(np.uint8).reshape(-1, 8)
        self.mbarrier_bytes[index] = True
        self.former_mbarriers.update(states)
        return old_states

    def describe_mbarrier(self, address: int) -> str:
        state = int.from_bytes(self.contents[address : address + 8].tobytes(), "little")
        missing, count = bit_field(state, 0, PENDING_BITS) + 1, bit_field(state, 32, 16) + 1
        completed = len(self.mbarriers[address].phases) if address in self.mbarriers else 0
        return (
            f"the mbarrier at LDS byte {address}, whose phase {completed} lacks {missing} of {count} arrivals"
        )
