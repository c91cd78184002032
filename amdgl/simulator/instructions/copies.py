"""Copies between global memory and LDS: async copies, direct-to-LDS loads and the tensor data mover."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from amdgl.machine import Register, Special
from amdgl.simulator.decoder import RESULT, SOURCE1, Decoder
from amdgl.simulator.families import Queue
from amdgl.simulator.footprints import Footprint
from amdgl.simulator.formats import MASK32, Array, bit_field
from amdgl.simulator.instructions import transfers
from amdgl.simulator.instructions.addressing import (
    access_size,
    check_multicast,
    lds_locator,
    memory_locator,
    register_words,
)
from amdgl.simulator.lds import is_masking
from amdgl.simulator.memory import Place, gather, rows_for, subset
from amdgl.simulator.races import READ, WRITE
from amdgl.simulator.wave import EVERY_LANE, Operation, Run, Wave
from amdgl.simulator.worlds import Data


def _copy_in(operation: Operation, sources: list[Place], size: int) -> Data:
    for source in sources:
        operation.wave.launch.memory.note_copy(operation, READ, source.footprint)
    return gather(operation, sources, size)


def _copy_out(operation: Operation, source: Place, target: Place) -> None:
    target.space.store(operation, target.footprint, source.space.load(operation, source.footprint))
    operation.wave.launch.memory.note_copy(operation, WRITE, target.footprint)


def async_copy(decoder: Decoder) -> Run:
    """The instruction's offset moves both addresses. A masking LDS address skips a lane of a load only."""
    size, loads = access_size(decoder.name), "_load_" in decoder.name
    operands = list(decoder.operands)
    local = operands.pop(0 if loads else 1)
    locate_local = lds_locator(
        decoder, local, decoder.number("offset"), size, not loads, RESULT if loads else SOURCE1
    )
    locate = memory_locator(decoder, operands, size, writes=not loads)

    def run(wave: Wave) -> None:
        operation, lds = wave.issue(Queue.ASYNC_LOAD if loads else Queue.ASYNC_STORE), wave.group.lds
        (near,) = locate_local(wave, wave.lanes)
        far = locate(wave, near.part)
        if loads:
            lds.store(operation, near.footprint, rows_for(near, _copy_in(operation, far, size)))
        else:
            _copy_out(operation, near, far[0])

    return run


def buffer_load(decoder: Decoder) -> Run:
    return direct_load(decoder) if "lds" in decoder.modifiers else transfers.load(decoder)


def direct_load(decoder: Decoder) -> Run:
    """The lanes write one run of LDS, from M0 on. Short values fill a dword, and 12 bytes leave a gap."""
    name, target = decoder.name, decoder.code.target
    size = access_size(name)
    written, stride = max(size, 4), 4 if size <= 4 else 16
    if size == 8 or 8 * stride not in target.async_load_bits:
        raise decoder.error(f"{target.name} has no direct-to-LDS load of {size} bytes a lane")
    locate, read_m0 = (
        memory_locator(decoder, decoder.operands, size, writes=False),
        decoder.scalar(Special("m0")),
    )
    lane_offsets = np.arange(decoder.lanes) * stride + decoder.number("offset")
    address_mask = (1 << (target.lds_bytes - 1).bit_length()) - 1
    patterns, pc = decoder.code.patterns, decoder.pc

    def locate_in_lds(wave: Wave, base: int) -> tuple[Any, Footprint]:
        lds, lanes = wave.group.lds, wave.lanes
        addresses = (lane_offsets + (base & address_mask) & MASK32)[lanes]
        if is_masking(base):  # Only the low bits of M0 count, so they too must be out of range.
            is_kept = addresses + written <= lds.size
            addresses, lanes = addresses[is_kept], subset(lanes, is_kept)
        if len(addresses) and addresses[0] % 4:
            raise wave.error(f"loads to LDS byte {addresses[0]}, which is not a multiple of 4")
        place = lds.place(wave, addresses, lanes, written)
        return place.part, place.footprint

    def run(wave: Wave) -> None:
        operation, lds, base = wave.issue(Queue.MEMORY), wave.group.lds, read_m0(wave)
        key = "direct", pc, base, wave.exec, lds.size
        near = Place(lds, *(patterns.get(key) or patterns.keep(key, locate_in_lds(wave, base))))
        if len(near.footprint.starts):
            data = rows_for(near, _copy_in(operation, locate(wave, near.part), size))
            if size < 4:
                data = Data(transfers.extend_to_dwords(data.value, name))
            lds.store(operation, near.footprint, data)

    return run


# The fields of a TDM descriptor: the first bit and the width, in its four groups laid end to end.
_GROUP_STARTS = (0, 128, 384, 512)
_SWITCH, _WIDE_INDICES, _GATHERS, _LDS_ADDRESS = (0, 2), (30, 1), (31, 1), (32, 32)
_GLOBAL_ADDRESS, _TYPE = (64, 57), (126, 2)
_MULTICAST, _LOG_SIZE, _ARRIVES, _ITERATES, _PADS = (128, 16), (144, 2), (146, 1), (147, 1), (148, 1)
_PAD_INTERVAL, _PAD_AMOUNT, _MBARRIER = (150, 3), (153, 7), (160, 16)
_SIZES = ((176, 32), (208, 32), (384, 32), (416, 32), (560, 32))
_TILE = ((240, 16), (256, 16), (272, 16), (496, 16), (592, 16))
_STRIDES = ((288, 48), (336, 48), (448, 48), (512, 48))
_ROW_INDICES, _ROW_INDEX_BITS = 384, 256


class Axis(NamedTuple):
    """Of a tile, which takes those of `indices` that are below `size`. The stride is in elements."""

    indices: Sequence[int]
    size: int
    stride: int


def _tile_axes(wave: Wave, descriptor: int) -> tuple[Axis, ...]:
    sizes, tile, strides = (
        [descriptor >> first & (1 << count) - 1 for first, count in group]
        for group in (_SIZES, _TILE, _STRIDES)
    )
    if bit_field(descriptor, *_GATHERS):
        bits = 32 if bit_field(descriptor, *_WIDE_INDICES) else 16
        if tile[1] * bits > _ROW_INDEX_BITS:
            raise wave.error(f"gathers or scatters {tile[1]} rows, but {bits}-bit indices name fewer")
        rows = tuple(bit_field(descriptor, _ROW_INDICES + bits * row, bits) for row in range(tile[1]))
        return Axis(range(tile[0]), min(sizes[0], tile[0]), 1), Axis(rows, sizes[1], strides[0])
    rank = max((axis + 1 for axis, side in enumerate(tile) if side), default=1)
    if math.prod(tile[:rank]) > wave.code.target.lds_bytes:
        raise wave.hazard("out-of-bounds", f"copies a tile of {tile[rank - 1 :: -1]}, which no LDS can hold")
    return tuple(
        Axis(range(side), min(size, side), stride)
        for side, size, stride in zip(tile[:rank], sizes, [1, *strides])
    )


@lru_cache(maxsize=64)
def _tile_elements(axes: tuple[Axis, ...], size: int) -> tuple[Array, Array]:
    """For a tile's elements in the order of LDS: the offset in global memory, and whether it is in bounds."""
    offsets, is_inside = np.zeros(1, np.int64), np.ones(1, bool)
    for axis in axes:
        indices = np.array(axis.indices, np.int64)
        offsets = np.add.outer(indices * (axis.stride * size), offsets).ravel()
        is_inside = np.logical_and.outer(indices < axis.size, is_inside).ravel()
    return offsets, is_inside


def _tile_in_lds(wave: Wave, descriptor: int, count: int, size: int) -> Place:
    """Where a load puts `count` elements."""
    lds, patterns, start = wave.group.lds, wave.code.patterns, bit_field(descriptor, *_LDS_ADDRESS)
    interval = 8 << bit_field(descriptor, *_PAD_INTERVAL)
    padding = (4 + 4 * bit_field(descriptor, *_PAD_AMOUNT)) * bit_field(descriptor, *_PADS)
    if (pattern := patterns.get(key := ("tile", start, count, size, interval, padding, lds.size))) is None:
        local = np.arange(count) * size
        place = lds.place(wave, start + local + local // interval * padding, EVERY_LANE, size)
        pattern = patterns.keep(key, (place.part, place.footprint))
    return Place(lds, *pattern)


def _move_tile(operation: Operation, descriptor: int, loads: bool) -> None:
    wave = operation.wave
    lds, memory, size = wave.group.lds, wave.launch.memory, 1 << bit_field(descriptor, *_LOG_SIZE)
    offsets, is_inside = _tile_elements(_tile_axes(wave, descriptor), size)
    base = bit_field(descriptor, *_GLOBAL_ADDRESS)
    if not loads:
        local = bit_field(descriptor, *_LDS_ADDRESS) + is_inside.nonzero()[0] * size
        near = lds.place(wave, local, EVERY_LANE, size, can_mask=False)
        _copy_out(
            operation, near, memory.place(wave, base, offsets[is_inside], EVERY_LANE, size, writes=True)
        )
        return
    check_multicast(wave, bit_field(descriptor, *_MULTICAST))
    near = _tile_in_lds(wave, descriptor, len(offsets), size)
    offsets, is_inside = offsets[near.part], is_inside[near.part]
    far = memory.place(wave, base, offsets[is_inside], EVERY_LANE, size, writes=False)
    rows = np.zeros(len(offsets), f"u{size}")
    rows[is_inside] = _copy_in(operation, [far], size).value.view(rows.dtype)[:, 0]
    lds.store(operation, near.footprint, Data(rows.view(np.uint8).reshape(-1, size)))


def tensor_copy(decoder: Decoder) -> Run:
    loads = "_load_" in decoder.name
    groups = [
        (register_words(decoder, operand, operand.count if isinstance(operand, Register) else 0), start)
        for operand, start in zip(decoder.operands, _GROUP_STARTS)
    ]

    def run(wave: Wave) -> None:
        operation, descriptor = wave.issue(Queue.TENSOR), sum(read(wave) << start for read, start in groups)
        switch = bit_field(descriptor, *_SWITCH)
        if switch == 0:
            return
        if switch != 1 or bit_field(descriptor, *_TYPE) != 2:
            raise wave.error("uses a TDM descriptor whose count is not 1 or whose type is not 2")
        if bit_field(descriptor, *_ITERATES) and not bit_field(descriptor, *_GATHERS):
            raise wave.error("uses an iterating TDM descriptor, which the simulator cannot run")
        _move_tile(operation, descriptor, loads)
        if bit_field(descriptor, *_ARRIVES):
            cell = wave.group.lds.place(
                wave, np.array([8 * bit_field(descriptor, *_MBARRIER)]), EVERY_LANE, 8
            )
            wave.group.lds.arrive(operation, cell.footprint.starts.tolist(), [1])

    return run
