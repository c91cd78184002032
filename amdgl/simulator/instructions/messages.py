"""`tt.print` and `tt.assert`, which report by a store to an LDS address that hardware ignores."""

import struct

import numpy as np

from amdgl.runtime.arguments import FLOAT_TYPES
from amdgl.runtime.kernel import MESSAGE_PORT, Message
from amdgl.simulator.formats import Array, signed
from amdgl.simulator.wave import Wave

RECORD = struct.Struct("<IIQ")
"""The message's number, the element's index, and its bits."""


def listen(wave: Wave, addresses: Array, rows: Array) -> None:
    """Print what the active lanes store to the port. A failed assertion ends the launch."""
    launch = wave.launch
    for row in rows[wave.active & (addresses == MESSAGE_PORT)]:
        number, element, bits = RECORD.unpack(row.tobytes())
        if number >= len(launch.metadata.messages):
            continue
        message = launch.metadata.messages[number]
        coordinates = np.unravel_index(element, message.shape) if message.shape else ()
        index = ", ".join(
            f"{each:{len(str(extent - 1))}}" for each, extent in zip(coordinates, message.shape)
        )
        if message.kind == "assert":
            raise wave.error(f"fails an assertion{f' at idx ({index})' if index else ''}: {message.text}")
        line = f"pid {wave.group.cluster.ids} idx ({index}) {message.text}{_format_value(message, bits)}"
        launch.printed.append(line)
        if launch.output:
            launch.output(line)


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
