"""WMMA and MFMA. Products are summed in f64, and the result is rounded once.

All their operands follow one scheme. Of a matrix with `side` rows (for A) or columns (for B and the
accumulator), lane l holds number `l % side`. Along the other dimension, the groups of `side` lanes take
turns, each for a *run* of consecutive elements. On RDNA 3, A and B are the exception: each group has all.

Operands are widened into arrays in the order of registers: element after element, each with all its lanes.
The `side` values at one index of the other dimension are then neighbours, and a table says where they start.
"""

import re
from typing import NamedTuple

import numpy as np

from amdgl.machine import Constant
from amdgl.simulator.decoder import Decoder
from amdgl.simulator.formats import (
    decode,
    decode_scale,
    encode,
    flush_denormals,
    flush_short_denormals,
    limits_of,
    width,
)
from amdgl.simulator.forms import RESULT, SOURCE2, UNBANKED, Site, Slot, unknown, unsupported
from amdgl.simulator.instructions.integers import low_bits
from amdgl.simulator.native.control import copy_bytes, loop, stack, table, when
from amdgl.simulator.native.faults import stop
from amdgl.simulator.native.functions import Static, native
from amdgl.simulator.native.records import F64, U16, Array
from amdgl.simulator.native.values import Value, clip, constant, intrinsic, where

_WMMA = re.compile(r"v_wmma_(scale_|scale16_)?(f32|f16|bf16|bf16f32|i32)_(16|32)x16x(4|16|32|64|128)_(\w+)")
_MFMA = re.compile(r"v_mfma_(scale_)?(f32|f64|i32)_(4|16|32)x\d+x(1|2|4|8|16|32|64|128)_(?:(2|4|16)b_)?(\w+)")
_MFMA_FORMATS = ("fp8", "bf8", "fp6", "bf6", "fp4")
_SCALE_FORMATS = {"E8": "e8m0", "E4M3": "fp8"}
_XF32_MASK = 0xFFFFE000
_ROWS_AT_ONCE, _COLUMNS_AT_ONCE = 4, 8


def _starts(lanes: int, side: int, length: int, run: int, blocks: int = 1) -> np.ndarray:
    """For `[block, other index]`, where its row or column 0 lies."""
    groups, index = lanes // (side * blocks), np.arange(length)
    if length % (run * groups):
        raise unknown()
    element, group = index // (run * groups) * run + index % run, index // run % groups
    return element * lanes + (group * blocks + np.arange(blocks)[:, None]) * side


def _stacked(starts: np.ndarray, side: int, count: int) -> np.ndarray:
    """The starts of `count` matrices that follow each other in every lane's elements."""
    return np.concatenate([starts + index * starts.size * side for index in range(count)])


class Factor(NamedTuple):
    """A or B."""

    values: Array[F64]
    starts: np.ndarray


def _values(codes: Value, kind: str) -> Value:
    return low_bits(codes.astype("i32"), 4, kind == "i4") if kind in ("i4", "u4") else decode(codes, kind)


def _widen(
    decoder: Decoder, field: int, kind: str, starts: np.ndarray, side: int, sources: np.ndarray | None = None
) -> Factor:
    """`sources` are the lanes that the values come from."""
    lanes, stored = decoder.lanes, "f32" if kind == "xf32" else decoder.target_format(kind)
    count = int(starts.max()) // lanes + 1
    values = stack("f64", count * lanes)
    for index in loop(count):
        codes = decoder.field_at(decoder.operands[1 + field], field, width(stored), count, index)
        codes = codes & _XF32_MASK if kind == "xf32" else codes
        codes = flush_short_denormals(codes, kind) if decoder.flushes_in_dots(kind) else codes
        values.store(index * lanes, _values(codes if sources is None else codes.shuffle(sources), stored))
    return Factor(values, starts)


def _apply_scales(factor: Factor, scales: Array[F64], side: int, block: int) -> None:
    """`scales` has, for each `block` indices of each matrix, the scales of its `side` rows or columns."""
    starts = table(factor.starts.astype(np.uint16))
    for index in loop(factor.starts.size):
        scaled = factor.values.load(starts[index], side) * scales.load(index // block * side, side)
        factor.values.store(starts[index], scaled)


def _multiply_add(left: Value, right: Value, addend: Value) -> Value:
    return intrinsic("fmuladd", left.splat(right.lanes), right, addend)


@native
def _product(
    result: Array[F64],
    left: Array[F64],
    right: Array[F64],
    starts: Array[U16],
    side: Static[int],
    depth: Static[int],
) -> None:
    """Of one block. `starts` has those of A, then of B, and then of the result's rows."""
    columns = min(side, _COLUMNS_AT_ONCE)
    for row in range(0, side, _ROWS_AT_ONCE):
        for column in range(0, side, columns):
            first = second = third = fourth = constant(0.0, "f64", columns)
            for index in range(depth):
                factors, others = (
                    left + starts[index] + row,
                    right.load(starts[depth + index] + column, columns),
                )
                first = _multiply_add(factors.load(0, 0), others, first)
                second = _multiply_add(factors.load(1, 0), others, second)
                third = _multiply_add(factors.load(2, 0), others, third)
                fourth = _multiply_add(factors.load(3, 0), others, fourth)
            rows = starts + (2 * depth + row)
            result.store(rows[0] + column, first)
            result.store(rows[1] + column, second)
            result.store(rows[2] + column, third)
            result.store(rows[3] + column, fourth)


class Accumulator(NamedTuple):
    kind: str
    addend_kind: str
    starts: np.ndarray
    """For `[block, row]`."""
    negates_product: bool
    negates_addend: bool
    is_absolute: bool = False
    half: int | None = None
    """Where a 16-bit value lies, if each has a register to itself."""
    flushes: bool = False


def _multiply(decoder: Decoder, left: Factor, right: Factor, accumulator: Accumulator) -> None:
    """EXEC does not apply."""
    (blocks, side), depth, lanes = accumulator.starts.shape, left.starts.shape[1], decoder.lanes
    right_starts = np.broadcast_to(right.starts, left.starts.shape)
    starts = table(np.hstack([left.starts, right_starts, accumulator.starts]).astype(np.uint16))
    count, kind = blocks * side * side // lanes, accumulator.kind
    products = stack("f64", count * lanes)
    for block in loop(blocks):
        _product(products, left.values, right.values, starts + block * (2 * depth + side), side, depth)

    def total(index: Value) -> Value:
        product, addend = products.load(index * lanes, lanes), _addend(decoder, accumulator, count, index)
        values = addend - product if accumulator.negates_product else addend + product
        if kind == "i32":
            return (
                clip(values, *limits_of(kind)).astype(kind)
                if "clamp" in decoder.modifiers
                else values.astype("i64")
            )
        codes = encode(values, kind)
        return flush_denormals(codes.view("f32")).view("u32") if accumulator.flushes else codes

    dwords = count * width(kind) // 32 if accumulator.half is None else count
    registers = stack("u32", dwords * lanes)  # The result may overlap a part of the addend.
    target = decoder.registers(decoder.operands[0], RESULT, dwords, writes=True)
    for index in loop(min(count, dwords)):
        if accumulator.half is not None:
            shift = 16 * accumulator.half
            kept = target.load(index * lanes, lanes) & 0xFFFF0000 >> shift
            registers.store(index * lanes, kept | total(index).astype("u32") << shift)
        elif width(kind) == 16:
            registers.store(
                index * lanes, total(2 * index).astype("u32") | total(2 * index + 1).astype("u32") << 16
            )
        elif width(kind) == 32:
            registers.store(index * lanes, total(index))
        else:
            codes = total(index)
            registers.store(2 * index * lanes, codes)
            registers.store((2 * index + 1) * lanes, codes >> 32)
    copy_bytes(target, registers, 4 * dwords * lanes)


def _addend(decoder: Decoder, accumulator: Accumulator, count: int, index: Value) -> Value:
    operand, kind = decoder.operands[3], accumulator.addend_kind
    if operand.is_vector and accumulator.half is not None:
        codes = decoder.field_at(operand, SOURCE2, 32, count, index) >> 16 * accumulator.half
    elif operand.is_vector:
        codes = decoder.field_at(operand, SOURCE2, width(kind), count, index)
    else:
        kind = "f32" if kind == "bf16" else kind
        codes = decoder.stored(operand, kind, SOURCE2)
    values = decode(codes, kind)
    values = (flush_denormals(values) if accumulator.flushes else values).astype("f64")
    values = abs(values) if accumulator.is_absolute else values
    return -values if accumulator.negates_addend else values


def _is_zero(site: Site, position: int) -> int:
    return site.operand(position) == Constant(0)


def _scale_wmma_factor(decoder: Decoder, field: int, factor: Factor, block: int) -> None:
    """One lane holds the scales of a row or column, a byte for each `block` values."""
    operand, letter = decoder.operands[4 + field], "ab"[field]
    name = str(decoder.modifiers.get(f"matrix_{letter}_scale_fmt", "E8")).rpartition("_")[2]
    if name not in _SCALE_FORMATS:
        raise unsupported(f"{name} scales")
    matrices, count = len(factor.starts), factor.starts.shape[1] // block
    first = int(matrices == 1 and str(decoder.modifiers.get(f"matrix_{letter}_scale")).endswith("ROW1"))
    scales = stack("f64", matrices * count * 16)
    for index in loop(count):
        if operand.is_vector:
            values = decode_scale(decoder.field_at(operand, UNBANKED, 8, count, index), _SCALE_FORMATS[name])
        else:
            value = decode_scale(decoder.scalar(operand).astype("u32"), _SCALE_FORMATS[name])
            values = where(decoder.parameter(_is_zero, operand.position), 1.0, value).splat(decoder.lanes)
        for matrix in range(matrices):
            scales.store((matrix * count + index) * 16, values.shuffle(np.arange(16) + 16 * (first + matrix)))
    _apply_scales(factor, scales, 16, block)


def _require_equal_halves(decoder: Decoder, field: int) -> None:
    operand, lanes = decoder.operands[1 + field], decoder.lanes
    registers = decoder.registers(operand, field)
    for index in loop(operand.registers):
        low, high = (registers.load(index * lanes + first, 16) for first in (0, 16))
        with when((low != high).reduce("or")):
            stop(decoder.wave.error, f"gives a WMMA instruction different {'AB'[field]}s in its two halves")


def wmma(decoder: Decoder) -> None:
    if not (match := _WMMA.fullmatch(decoder.name)):
        raise unknown()
    scaled, rows, depth, inputs = match[1], int(match[3]), int(match[4]), match[5]
    result, addend = ("bf16", "f32") if match[2] == "bf16f32" else (match[2], match[2])
    negations, high_negations = decoder.flags("neg_lo"), decoder.flags("neg_hi")
    duplicates = decoder.family.duplicates_wmma_inputs
    if result == "i32":
        kinds = [inputs.replace("iu", "i" if is_signed else "u") for is_signed in negations[:2]]
    elif negations[:2] != high_negations[:2]:
        raise unsupported("half of an operand negated")
    else:
        formats = [str(decoder.modifiers.get(f"matrix_{letter}_fmt", "FP8"))[-3:].lower() for letter in "ab"]
        kinds = {"f8f6f4": formats, "f4": ["fp4", "fp4"]}.get(inputs, (inputs.split("_") * 2)[:2])

    with when(decoder.exec):
        with when(~decoder.is_every_lane(decoder.exec)):
            stop(decoder.wave.error, "runs a WMMA instruction while some of its lanes are inactive")
        factors = []
        for field, (kind, count) in enumerate(zip(kinds, (rows, 16))):
            if duplicates:
                _require_equal_halves(decoder, field)
                starts = np.arange(depth)[None] * decoder.lanes
            else:
                run = {4: 2, 128: 32 if width(kind) < 8 else 16}.get(depth, 8)
                starts = _stacked(_starts(decoder.lanes, 16, depth, run), 16, count // 16)
            factors.append(_widen(decoder, field, kind, starts, 16))
            if scaled:
                _scale_wmma_factor(decoder, field, factors[-1], 16 if scaled == "scale16_" else 32)
        starts = _stacked(_starts(decoder.lanes, 16, 16, 1 if duplicates else 8), 16, rows // 16)
        half = decoder.flags("op_sel")[2] if duplicates and width(result) == 16 else None
        negates = result != "i32" and negations[0] != negations[1]
        accumulator = Accumulator(
            result, addend, starts, negates, bool(negations[2]), bool(high_negations[2]), half
        )
        _multiply(decoder, factors[0], factors[1], accumulator)


def _is_inline_float(site: Site, position: int) -> int:
    return isinstance(operand := site.operand(position), Constant) and isinstance(operand.value, float)


def _scale_mfma_factor(decoder: Decoder, field: int, operand: Slot, factor: Factor, side: int) -> None:
    """A lane's byte scales 32 values of its row or column. An inline float gives its exponent."""
    if factor.starts.size // 32 * side != decoder.lanes:
        raise unknown()
    byte = decoder.flags("op_sel")[field] + 2 * decoder.flags("op_sel_hi")[field]
    shift = where(decoder.parameter(_is_inline_float, operand.position), 23, 8 * byte)
    scales = stack("f64", decoder.lanes)
    scales.store(0, decode_scale(decoder.stored(operand, "u32", field) >> shift, "e8m0"))
    _apply_scales(factor, scales, side, 32)


def mfma(decoder: Decoder) -> None:
    if not (match := _MFMA.fullmatch(decoder.name)):
        raise unknown()
    result, side, depth, blocks, inputs = match[2], int(match[3]), int(match[4]), int(match[5] or 1), match[6]
    broadcast, chosen_block, lane_pattern = (decoder.number(name) % 16 for name in ("cbsz", "abid", "blgp"))
    lanes, is_mixed = decoder.lanes, inputs == "f8f6f4"
    kinds = (
        [_MFMA_FORMATS[broadcast], _MFMA_FORMATS[lane_pattern]] if is_mixed else (inputs.split("_") * 2)[:2]
    )
    if side * blocks > lanes or side * depth * blocks < lanes:
        raise unknown()

    factors = []
    for field, kind in enumerate(kinds):
        run = 16 if is_mixed and kind in ("fp8", "bf8") else side * depth * blocks // lanes
        sources = _lane_pattern(lane_pattern) if field == 1 and lane_pattern and not is_mixed else None
        factor = _widen(decoder, field, kind, _starts(lanes, side, depth, run, blocks), side, sources)
        if match[1]:
            _scale_mfma_factor(decoder, field, decoder.operands[4 + field], factor, side)
        if field == 0 and not is_mixed:  # Groups of blocks share the A of one of them.
            shared = np.arange(blocks) >> broadcast << broadcast | chosen_block % (1 << broadcast)
            factor = factor._replace(starts=factor.starts[shared])
        factors.append(factor)

    run = 1 if result == "f64" else 4
    if side == 4:
        starts = _starts(lanes, side, side, run, blocks)
    else:
        starts = _stacked(_starts(lanes, side, side, run), side, blocks)
    negations = decoder.flags("neg")
    accumulator = Accumulator(
        result,
        result,
        starts,
        negations[0] != negations[1],
        bool(negations[2]),
        flushes=decoder.flushes_in_dots(kinds[0]),
    )
    _multiply(decoder, factors[0], factors[1], accumulator)


def _lane_pattern(pattern: int) -> np.ndarray:
    """The lanes that B comes from: unchanged, either half, rotated by 16, or one of the four quarters."""
    lane = np.arange(64)
    return [lane, lane % 32, lane % 32 + 32, (lane + 16) % 64, *(lane % 16 + 16 * each for each in range(4))][
        pattern
    ]
