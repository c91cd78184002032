"""WMMA and MFMA. Products are summed in f64, and the result is rounded once.

All their operands follow one scheme. Of a matrix with `side` rows (for A) or columns (for B and the
accumulator), lane l holds number `l % side`. Along the other dimension, the groups of `side` lanes take
turns, each for a *run* of consecutive elements.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from amdgl.machine import Constant, Operand
from amdgl.simulator.decoder import RESULT, SOURCE2, UNBANKED, Decoder, Reader, is_vector
from amdgl.simulator.formats import DTYPES, Array, decode, narrow, values_of, width
from amdgl.simulator.wave import Run, Wave

_WMMA = re.compile(r"v_wmma_(scale_|scale16_)?(f32|f16|bf16|bf16f32|i32)_(16|32)x16x(\d+)_(\w+)")
_MFMA = re.compile(r"v_mfma_(scale_)?([fi]\d\d)_(\d+)x\d+x(\d+)_(?:(\d+)b_)?(\w+)")
_MFMA_FORMATS = ("fp8", "bf8", "fp6", "bf6", "fp4")
_SCALE_FORMATS = {"E8": "e8m0", "E4M3": "fp8"}
_XF32_MASK = 0xFFFFE000


@cache
def _positions(lanes: int, side: int, length: int, run: int, blocks: int = 1) -> Array:
    """For `[block, row or column, other index]`, the position in an operand's `[lane, element]`."""
    groups = lanes // (side * blocks)
    by_lane = np.arange(blocks * side * length).reshape(groups, blocks, side, -1, run)
    return by_lane.transpose(1, 2, 3, 0, 4).reshape(blocks, side, length)


def _stacked(positions: Array, lanes: int, count: int) -> Array:
    """The positions of `count` matrices that follow each other in every lane's elements."""
    each = positions.size // lanes
    first = positions // each * each * count + positions % each
    return np.concatenate([first + each * index for index in range(count)])


class Factor(NamedTuple):
    """A or B."""

    kind: str
    positions: Array
    scale: Reader | None = None


def _factor_reader(decoder: Decoder, field: int, factor: Factor) -> Reader:
    kind, positions, scale = factor
    stored = "f32" if kind == "xf32" else decoder.target_format(kind)
    size = positions.size // decoder.lanes * width(stored) // 8
    operand = decoder.operands[1 + field]
    if kind in DTYPES and not scale:
        read_values = decoder.values(operand, kind, field, size)
        return lambda wave: read_values(wave).astype(np.float64).take(positions)
    read = decoder.rows(operand, field, size=size)

    def read_factor(wave: Wave) -> Array:
        rows = read(wave)
        if kind == "xf32":
            rows = (rows.view(np.uint32) & _XF32_MASK).view(np.uint8)
        values = decode(rows, stored).take(positions)
        return values * scale(wave) if scale else values

    return read_factor


def _addend_reader(decoder: Decoder, kind: str) -> Reader:
    operand = decoder.operands[3]
    if is_vector(operand):
        read = decoder.values(operand, kind, SOURCE2)
        return lambda wave: read(wave).astype(np.float64)
    read_one = decoder.stored(operand, "f32" if kind == "bf16" else kind, SOURCE2)
    return lambda wave: read_one(wave).astype(np.float64)[:, None]


def _multiply(
    decoder: Decoder,
    factors: list[Factor],
    result: str,
    result_positions: Array,
    accumulate: Callable[[Wave, Array], Array],
) -> Run:
    """`result_positions` is indexed by block, column and row. EXEC does not apply."""
    left, right = (_factor_reader(decoder, field, factor) for field, factor in enumerate(factors))
    registers = decoder.values(decoder.operands[0], result, RESULT, writes=True)
    by_lane = result_positions.ravel().argsort().reshape(decoder.lanes, -1)
    clamps = "clamp" in decoder.modifiers

    def run(wave: Wave) -> None:
        total = accumulate(wave, (right(wave) @ left(wave).swapaxes(1, 2)).take(by_lane))
        if result == "i32":
            total = (total.clip(-(2**31), 2**31 - 1) if clamps else total).astype(np.int64)
        registers(wave)[...] = narrow(total, result) if result == "bf16" else total

    return run


def _wmma_scale(decoder: Decoder, field: int, rows: int, block: int) -> Reader | None:
    """One lane holds the scales of a row or column, a byte for each `block` values."""
    operand, letter = decoder.operands[4 + field], "ab"[field]
    name = str(decoder.modifiers.get(f"matrix_{letter}_scale_fmt", "E8")).rpartition("_")[2]
    if name not in _SCALE_FORMATS:
        raise decoder.unsupported(f"{name} scales")
    values = values_of(_SCALE_FORMATS[name])
    if operand == Constant(0):
        return None
    if not is_vector(operand):
        read_scalar = decoder.scalar(operand)
        return lambda wave: values[read_scalar(wave) & 0xFF]
    first = 16 if rows == 16 and str(decoder.modifiers.get(f"matrix_{letter}_scale")).endswith("ROW1") else 0
    read = decoder.rows(operand, UNBANKED)
    return lambda wave: values[read(wave)[first : first + rows]].repeat(block, axis=1)


def wmma(decoder: Decoder) -> Run:
    if not (match := _WMMA.fullmatch(decoder.name)):
        raise decoder.unknown()
    scaled, rows, depth, inputs = match[1], int(match[3]), int(match[4]), match[5]
    result, addend = ("bf16", "f32") if match[2] == "bf16f32" else (match[2], match[2])
    negations, high_negations = decoder.flags("neg_lo"), decoder.flags("neg_hi")
    sign = 1
    if inputs == "iu8":
        kinds = ["i8" if is_signed else "u8" for is_signed in negations[:2]]
    elif negations[:2] != high_negations[:2]:
        raise decoder.unsupported("half of an operand negated")
    else:
        sign = (-1) ** sum(negations[:2])
        formats = [str(decoder.modifiers.get(f"matrix_{letter}_fmt", "FP8"))[-3:].lower() for letter in "ab"]
        kinds = {"f8f6f4": formats, "f4": ["fp4", "fp4"]}.get(inputs, (inputs.split("_") * 2)[:2])

    factors = []
    for field, (kind, count) in enumerate(zip(kinds, (rows, 16))):
        run = 32 if width(kind) < 8 else {4: 2, 128: 16}.get(depth, 8)
        positions = _stacked(_positions(32, 16, depth, run), 32, count // 16).reshape(1, count, depth)
        scale = _wmma_scale(decoder, field, count, 16 if scaled == "scale16_" else 32) if scaled else None
        factors.append(Factor(kind, positions, scale))
    read_addend = _addend_reader(decoder, addend)

    def accumulate(wave: Wave, product: Array) -> Array:
        start = abs(read_addend(wave)) if high_negations[2] else read_addend(wave)
        return (product if sign > 0 else -product) + (-start if negations[2] else start)

    multiply = _multiply(decoder, factors, result, _positions(32, 16, rows, 8), accumulate)

    def run_whole_wave(wave: Wave) -> None:
        if wave.where is None:
            multiply(wave)
        elif wave.exec:
            raise wave.error("runs a WMMA instruction while some of its lanes are inactive")

    return run_whole_wave


def _mfma_scale(decoder: Decoder, field: int, operand: Operand, side: int) -> Reader:
    """A lane's byte scales 32 values of its row or column. An inline float gives its exponent."""
    shift = 8 * (decoder.flags("op_sel")[field] + 2 * decoder.flags("op_sel_hi")[field])
    if isinstance(operand, Constant) and isinstance(operand.value, float):
        shift = 23
    read, values = decoder.stored(operand, "u32", field), values_of("e8m0")
    return lambda wave: values[read(wave) >> shift & 0xFF].reshape(-1, side).T.repeat(32, axis=1)


def mfma(decoder: Decoder) -> Run:
    if not (match := _MFMA.fullmatch(decoder.name)):
        raise decoder.unknown()
    result, side, depth, blocks, inputs = match[2], int(match[3]), int(match[4]), int(match[5] or 1), match[6]
    broadcast, chosen_block, lane_pattern = (decoder.number(name) for name in ("cbsz", "abid", "blgp"))
    is_mixed = inputs == "f8f6f4"
    kinds = (
        [_MFMA_FORMATS[broadcast], _MFMA_FORMATS[lane_pattern]] if is_mixed else (inputs.split("_") * 2)[:2]
    )
    each = side * depth * blocks // 64

    factors = []
    for field, kind in enumerate(kinds):
        positions = _positions(64, side, depth, 16 if is_mixed and width(kind) == 8 else each, blocks)
        if field == 0 and not is_mixed:  # Groups of blocks share the A of one of them.
            positions = positions[
                np.arange(blocks) >> broadcast << broadcast | chosen_block % (1 << broadcast)
            ]
        elif not is_mixed:
            positions = _lane_pattern(lane_pattern)[positions // each] * each + positions % each
        scale = _mfma_scale(decoder, field, decoder.operands[4 + field], side) if match[1] else None
        factors.append(Factor(kind, positions, scale))

    run = 1 if result == "f64" else 4
    if side == 4:
        result_positions = _positions(64, side, side, run, blocks)
    else:
        result_positions = _stacked(_positions(64, side, side, run), 64, blocks)
    read_addend, negations = _addend_reader(decoder, result), decoder.flags("neg")
    sign, addend_sign = (-1) ** sum(negations[:2]), (-1) ** negations[2]

    def accumulate(wave: Wave, product: Array) -> Array:
        return (
            sign * product + addend_sign * read_addend(wave)
            if any(negations)
            else product + read_addend(wave)
        )

    return _multiply(decoder, factors, result, result_positions, accumulate)


def _lane_pattern(pattern: int) -> Array:
    """The lanes that B comes from: unchanged, either half, rotated by 16, or one of the four quarters."""
    lane = np.arange(64)
    return [lane, lane % 32, lane % 32 + 32, (lane + 16) % 64, *(lane % 16 + 16 * each for each in range(4))][
        pattern
    ]
