"""`tt.print` and `tt.assert`, which report by a store to an LDS address that hardware ignores."""

import math
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from amdgl.runtime.arguments import FLOAT_TYPES
from amdgl.runtime.kernel import MESSAGE_PORT, Message
from amdgl.simulator.formats import signed
from amdgl.simulator.state import Wave

RECORD = struct.Struct("<IIQ")
"""The message's number, the element's index, and its bits."""


class Sent(Exception):
    """A wave has stored to the port. It can go on once its request has been read."""

    def __init__(self, wave: Wave) -> None:
        self.wave = wave


def listen(wave: Wave, messages: Sequence[Message]) -> Iterator[str]:
    """Give the lines that the lanes print. A failed assertion ends the launch."""
    request, lanes = wave.request(0), wave.dispatch.lanes
    rows = request.data.numpy(lanes * RECORD.size).reshape(lanes, -1)
    for row in rows[request.addresses.numpy(lanes) == MESSAGE_PORT]:
        number, element, bits = RECORD.unpack(row.tobytes())
        if number >= len(messages):
            continue
        message = messages[number]
        element %= math.prod(message.shape)
        coordinates = np.unravel_index(element, message.shape) if message.shape else ()
        index = ", ".join(
            f"{each:{len(str(extent - 1))}}" for each, extent in zip(coordinates, message.shape)
        )
        if message.kind == "assert":
            raise wave.error(f"fails an assertion{f' at idx ({index})' if index else ''}: {message.text}")
        yield f"pid {wave.cluster.program_ids()} idx ({index}) {message.text}{_format_value(message, bits)}"


def _format_value(message: Message, bits: int) -> str:
    if message.type is None:
        return ""
    dtype, is_pointer = FLOAT_TYPES.get(message.type), message.type.startswith("*")
    count = 64 if is_pointer else int(message.type[1:]) if dtype is None else 8 * dtype.itemsize
    bits %= 1 << count
    if message.hex or is_pointer:
        return f"0x{bits:0{-(-count // 4)}x}"
    if dtype is not None:
        return f"{float(np.frombuffer(bits.to_bytes(dtype.itemsize, 'little'), dtype)[0]):f}"
    return str(signed(bits, count) if message.type.startswith("i") and count > 1 else bits)
