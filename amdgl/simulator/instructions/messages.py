"""`tt.print` and `tt.assert`, which report by a store to an LDS address that hardware ignores."""

import math
import struct
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from amdgl.runtime.grid import Ids
from amdgl.runtime.kernel import MESSAGE_PORT, Message
from amdgl.runtime.printing import Printout, failed_assertion
from amdgl.simulator.state import Wave

RECORD = struct.Struct("<IIQ")
"""The message's number, the element's index, and its bits."""


class Sent(Exception):
    """A wave has stored to the port. It can go on once its request has been read."""

    def __init__(self, wave: Wave) -> None:
        self.wave = wave


class Port:
    """Puts tensors together from the elements that lanes send, in whatever order the waves run."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        self.printouts: list[Printout] = []
        self.lines: list[str] = []
        self._unfinished: deque[Printout] = deque()
        self._by_turn: dict[tuple[Ids, int, int], Printout] = {}
        self._turns: Counter[tuple[Ids, int, int]] = Counter()
        """How often a program has sent an element of a message."""

    def listen(self, wave: Wave) -> None:
        """A failed assertion ends the launch."""
        request, lanes = wave.request(0), wave.dispatch.lanes
        rows = request.data.numpy(lanes * RECORD.size).reshape(lanes, -1)
        for row in rows[request.addresses.numpy(lanes) == MESSAGE_PORT]:
            number, element, bits = RECORD.unpack(row.tobytes())
            if number >= len(self.messages):
                continue
            message = self.messages[number]
            element %= math.prod(message.shape)
            if message.kind == "assert":
                raise wave.error(failed_assertion(message, element))
            printout = self._printout_for(wave.cluster.program_ids(), number, element)
            printout.bits.flat[element], printout.is_printed.flat[element] = bits, True
        while self._unfinished and self._unfinished[0].is_printed.all():
            self._finish_oldest()

    def flush(self) -> None:
        while self._unfinished:
            self._finish_oldest()

    def _printout_for(self, program: Ids, number: int, element: int) -> Printout:
        self._turns[program, number, element] += 1
        key, message = (program, number, self._turns[program, number, element]), self.messages[number]
        if key not in self._by_turn:
            blank = np.zeros(message.shape, np.uint64), np.zeros(message.shape, bool)
            self._by_turn[key] = Printout(message, program, *blank)
            self._unfinished.append(self._by_turn[key])
        return self._by_turn[key]

    def _finish_oldest(self) -> None:
        self.printouts.append(self._unfinished.popleft())
        self.lines += self.printouts[-1].lines()
