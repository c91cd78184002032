"""Conversions that pack, unpack or scale: all that involve 8-, 6- and 4-bit floats.

Each reads a few values a lane, multiplies or divides them by a power of two, and rounds them once.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np

from amdgl.simulator.decoder import Decoder
from amdgl.simulator.formats import FLOATS, NEAREST, decode, decode_scale, encode, width
from amdgl.simulator.forms import SOURCE0, Slot, unknown, unsupported
from amdgl.simulator.instructions.lanes import Dpp
from amdgl.simulator.instructions.vector import SDWA_PARTS
from amdgl.simulator.native.control import fill_bytes, loop, stack
from amdgl.simulator.native.values import Value, where

_NAME = re.compile(r"v_cvt_(scale_|scalef32_)?(?:pk(8|16|32|)_)?([a-z]+\d+)_([a-z]+\d+)")


def convert(decoder: Decoder) -> None:
    match = _NAME.fullmatch(decoder.name)
    if not match:
        raise unknown()
    if "clamp" in decoder.modifiers:
        raise unsupported("clamp")
    scaling, packing = match[1], match[2]
    count = 1 if packing is None else int(packing or 2)
    result, source = decoder.target_format(match[3]), decoder.target_format(match[4])
    output, *inputs = decoder.operands
    scale = _scale(decoder, inputs.pop(), len(inputs), source, scaling == "scale_") if scaling else None
    dpp, lanes, bits = Dpp(decoder), decoder.lanes, width(result)
    read = _reader(decoder, inputs, source, count, dpp)
    rounding = decoder.rounding(result) if result == "f16" else NEAREST

    dwords = -(-count * bits // 32)
    words = stack("u32", (dwords + 1) * lanes)
    fill_bytes(words, 0, 4 * dwords * lanes)
    for index in loop(count):
        values = read(index)
        if scale is not None:
            values = values / scale if source in FLOATS else values * scale
        codes = encode(values, result, decoder.saturates, rounding).astype("u32")
        word, shift = words + (index * bits >> 5) * lanes, index * bits & 31
        word.store(0, word.load(0, lanes) | codes << shift)
        if 32 % bits:
            word.store(lanes, codes >> 1 >> 31 - shift)

    size, parts = count * bits // 8, decoder.flags("op_sel")
    if size >= 4:
        decoder.write_registers(output, words, dwords, dpp.lanes)
    else:
        part = parts[2] + 2 * parts[3] if size == 1 else int(any(parts[len(inputs) + (scale is not None) :]))
        decoder.write(output, f"u{8 * size}", words.load(0, lanes), part, lanes=dpp.lanes)


def _reader(
    decoder: Decoder, inputs: Sequence[Slot], kind: str, count: int, dpp: Dpp
) -> Callable[[Value], Value]:
    """Read one of `count` values a lane, which come from two operands, or all from a part of one."""
    if len(inputs) == 2:
        low, high = (decoder.source(operand, kind, field) for field, operand in enumerate(inputs))
        return lambda index: where(index, high, dpp.shuffled(low))
    (operand,), bits = inputs, width(kind)
    if count * bits > 32:
        return lambda index: decode(decoder.field_at(operand, SOURCE0, bits, count, index), kind)
    parts = decoder.flags("op_sel")
    _, part = SDWA_PARTS.get(str(decoder.modifiers.get("src0_sel")), (0, decoder.number("byte_sel")))
    part = 0 if operand.half else (part or parts[0] + 2 * parts[1]) % (32 // (count * bits))
    codes = dpp.shuffled(decoder.stored(operand, f"u{count * bits}", SOURCE0, part).astype("u32"))
    return lambda index: decode(codes >> index * bits, kind)


def _scale(decoder: Decoder, operand: Slot, field: int, kind: str, is_byte: bool) -> Value:
    """The scale is the exponent of an f32, or an E8M0 byte that the two half-waves share."""
    codes = decoder.stored(operand, "u32", field)
    if not is_byte:
        return decode_scale(codes >> 23, "e8m0")
    bytes_by_half = {(8, 0): (0, 0), (8, 8): (0, 1), (4, 0): (0, 1), (6, 0): (0, 1)}
    selection = width(kind), decoder.number("scale_sel")
    if selection not in bytes_by_half:
        raise unsupported(f"scale_sel:{selection[1]}")
    shifts = 8 * np.take(bytes_by_half[selection], decoder.lane // 16)
    return decode_scale(codes.shuffle(decoder.lane % 16) >> shifts, "e8m0")
