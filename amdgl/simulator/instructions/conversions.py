"""Conversions that pack, unpack or scale: all that involve 8-, 6- and 4-bit floats.

Each reads a few values a lane, multiplies or divides them by a power of two, and rounds them once.
"""

import re
from collections.abc import Sequence

import numpy as np

from amdgl.machine import Operand, Register
from amdgl.simulator.decoder import SOURCE0, Decoder, Reader, then
from amdgl.simulator.formats import (
    NEAREST,
    SMALL_FLOATS,
    Array,
    decode,
    encode,
    values_of,
    width,
)
from amdgl.simulator.instructions.lanes import Dpp
from amdgl.simulator.instructions.vector import SDWA_PARTS
from amdgl.simulator.wave import Run, Wave

_NAME = re.compile(r"v_cvt_(scale_|scalef32_)?(?:pk(\d*)_)?([a-z]+\d+)_([a-z]+\d+)")


def convert(decoder: Decoder) -> Run:
    match = _NAME.fullmatch(decoder.name)
    if not match:
        raise decoder.unknown()
    if "clamp" in decoder.modifiers:
        raise decoder.unsupported("clamp")
    scaling, packing = match[1], match[2]
    count = 1 if packing is None else int(packing or 2)
    result, source = decoder.target_format(match[3]), decoder.target_format(match[4])
    output, *inputs = decoder.operands
    narrows = source not in SMALL_FLOATS
    scale = (
        _scale_reader(decoder, inputs.pop(), len(inputs), source, scaling == "scale_") if scaling else None
    )
    dpp = Dpp(decoder)
    read = _values_reader(decoder, inputs, source, count, dpp)

    size = count * width(result) // 8
    parts = decoder.flags("op_sel")
    part = {1: parts[2] + 2 * parts[3], 2: int(any(parts[len(inputs) + (scale is not None) :]))}.get(size, 0)
    write = dpp.limited(decoder.rows_writer(output, part * size, size))
    saturates = decoder.saturates
    rounding = decoder.rounding(result) if result == "f16" else NEAREST

    def run(wave: Wave) -> None:
        values = read(wave)
        if scale:
            values = values / scale(wave) if narrows else values * scale(wave)
        write(wave, encode(values, result, saturates, rounding), wave.where)

    return run


def _values_reader(decoder: Decoder, inputs: Sequence[Operand], kind: str, count: int, dpp: Dpp) -> Reader:
    """Read `count` values a lane: one from each of two operands, or all from a part of one."""
    if len(inputs) == 2:
        low, high = (decoder.source(operand, kind, field) for field, operand in enumerate(inputs))
        low = dpp.shuffled(low)
        return lambda wave: np.array([low(wave), high(wave)]).T
    (operand,), size = inputs, count * width(kind) // 8
    parts = decoder.flags("op_sel")
    _, part = SDWA_PARTS.get(str(decoder.modifiers.get("src0_sel")), (0, decoder.number("byte_sel")))
    first = (part or parts[0] + 2 * parts[1]) * size % 4
    if isinstance(operand, Register) and operand.half:
        first = 0
    return then(dpp.shuffled(decoder.rows(operand, SOURCE0, first, size)), lambda rows: decode(rows, kind))


def _scale_reader(decoder: Decoder, operand: Operand, field: int, kind: str, is_byte: bool) -> Reader:
    """The scale is the exponent of an f32, or an E8M0 byte that the two half-waves share."""
    read, powers = decoder.stored(operand, "u32", field), values_of("e8m0")
    lane = np.arange(decoder.lanes)
    shift: Array | int = 23
    if is_byte:
        bytes_by_half = {(8, 0): (0, 0), (8, 8): (0, 1), (4, 0): (0, 1), (6, 0): (0, 1)}
        selection = width(kind), decoder.number("scale_sel")
        if selection not in bytes_by_half:
            raise decoder.unsupported(f"scale_sel:{selection[1]}")
        shift, lane = 8 * np.take(bytes_by_half[selection], lane // 16), lane % 16
    return lambda wave: powers[read(wave)[lane] >> shift & 0xFF][:, None]
