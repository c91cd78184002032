"""The tensor data mover, which copies whole tiles between global memory and LDS."""

from amdgl.diagnostics import HazardError
from amdgl.simulator import queues
from amdgl.simulator.checks.global_races import COPY
from amdgl.simulator.decoder import Decoder
from amdgl.simulator.instructions.addressing import bits_at, check_multicast
from amdgl.simulator.memory import mbarriers
from amdgl.simulator.memory.device import access_rows
from amdgl.simulator.memory.local import access_lds, is_in_lds
from amdgl.simulator.memory.rows import LOAD, STORE, gather, measure, scatter
from amdgl.simulator.native.control import copy_bytes, fill_bytes, stack
from amdgl.simulator.native.functions import Static, native
from amdgl.simulator.native.records import U32, Array
from amdgl.simulator.state import Queue, Wave

# The fields of a descriptor: the first bit and the width, in its four groups laid end to end.
_GROUPS = ((0, 4), (4, 8), (12, 4), (16, 4))
"""The first dword and the number of dwords."""
_SWITCH, _WIDE_INDICES, _GATHERS, _LDS_ADDRESS = (0, 2), (30, 1), (31, 1), (32, 32)
_GLOBAL_ADDRESS, _TYPE = (64, 57), (126, 2)
_MULTICAST, _LOG_SIZE, _ARRIVES, _ITERATES, _PADS = (128, 16), (144, 2), (146, 1), (147, 1), (148, 1)
_PAD_INTERVAL, _PAD_AMOUNT, _MBARRIER = (150, 3), (153, 7), (160, 16)
_SIZES = ((176, 32), (208, 32), (384, 32), (416, 32), (560, 32))
_TILE = ((240, 16), (256, 16), (272, 16), (496, 16), (592, 16))
_STRIDES = ((288, 48), (336, 48), (448, 48), (512, 48))
_ROW_INDICES, _ROW_INDEX_BITS = 384, 256
_OUTER_AXES = (1, 2, 3, 4)
_DWORDS = 22
_OUTSIDE = -1


def _field(descriptor: Array[U32], place: tuple[int, int]) -> int:
    return bits_at(descriptor, *place)


def _too_large(wave: Wave, *sides: int) -> HazardError:
    tile = list(sides)
    while not tile[0]:
        del tile[0]
    return wave.hazard("out-of-bounds", f"copies a tile of {tile}, which no LDS can hold")


@native
def _count_rows(wave: Wave, descriptor: Array[U32], most_elements: int) -> int:
    """A *row* runs along the tile's innermost axis. Outer axes whose side is 0 do not count."""
    if _field(descriptor, _GATHERS):
        rows, bits = _field(descriptor, _TILE[1]), 16 << _field(descriptor, _WIDE_INDICES)
        if rows * bits > _ROW_INDEX_BITS:
            raise wave.error(f"gathers or scatters {rows} rows, but {bits}-bit indices name fewer")
        return rows
    count, product = 1, 1
    for axis in _OUTER_AXES:
        product = min(product * _field(descriptor, _TILE[axis]), most_elements + 1)
        count = product if _field(descriptor, _TILE[axis]) else count
    if count * _field(descriptor, _TILE[0]) > most_elements:
        raise _too_large(
            wave,
            _field(descriptor, _TILE[4]),
            _field(descriptor, _TILE[3]),
            _field(descriptor, _TILE[2]),
            _field(descriptor, _TILE[1]),
            _field(descriptor, _TILE[0]),
        )
    return count


@native
def _row_offset(descriptor: Array[U32], row: int) -> int:
    """In elements, or `_OUTSIDE` the tensor."""
    if _field(descriptor, _GATHERS):
        wide, short = (
            bits_at(descriptor, _ROW_INDICES + 32 * (row & 7), 32),
            bits_at(descriptor, _ROW_INDICES + 16 * row, 16),
        )
        named = wide if _field(descriptor, _WIDE_INDICES) else short
        is_inside = named < _field(descriptor, _SIZES[1])
        return named * _field(descriptor, _STRIDES[0]) if is_inside else _OUTSIDE
    offset = 0
    for axis in _OUTER_AXES:
        side = _field(descriptor, _TILE[axis])
        if side:
            if row % side >= _field(descriptor, _SIZES[axis]):
                return _OUTSIDE
            offset += row % side * _field(descriptor, _STRIDES[axis - 1])
            row //= side
    return offset


@native
def _list_pieces(wave: Wave, descriptor: Array[U32], loads: bool, most_elements: int) -> None:
    """Cut the tile into pieces of up to 16 bytes. A load fills those outside the tensor with zeros."""
    near, far, log_size = wave.cluster.near, wave.cluster.far, _field(descriptor, _LOG_SIZE)
    length = _field(descriptor, _TILE[0]) << log_size
    inside = min(length, _field(descriptor, _SIZES[0]) << log_size)
    interval_bits = 3 + _field(descriptor, _PAD_INTERVAL)
    padding = (4 + 4 * _field(descriptor, _PAD_AMOUNT)) * _field(descriptor, _PADS) * loads
    alignment = 16 | length | inside | (1 << interval_bits if padding else 0)
    piece, start = alignment & -alignment, _field(descriptor, _LDS_ADDRESS)
    near.clear(piece, piece)
    far.clear(piece, piece)
    for row in range(_count_rows(wave, descriptor, most_elements)):
        offset = _row_offset(descriptor, row)
        first, end = _field(descriptor, _GLOBAL_ADDRESS) + (offset << log_size), inside * (offset != _OUTSIDE)
        for byte in range(0, length if loads else end, piece):
            local = row * length + byte
            address, place = start + local + (local >> interval_bits) * padding, near.count * piece
            if address + piece <= wave.dispatch.lds_bytes or is_in_lds(wave, address, piece, loads):
                near.append(address, place)
                if byte < end:
                    far.append(first + byte, place)
    measure(near)


@native
def _copy_tile(wave: Wave, descriptor: Array[U32], loads: Static[bool], most_elements: int) -> None:
    near, far, switch = wave.cluster.near, wave.cluster.far, _field(descriptor, _SWITCH)
    if switch == 0:
        return
    if switch != 1 or _field(descriptor, _TYPE) != 2:
        raise wave.error("uses a TDM descriptor whose count is not 1 or whose type is not 2")
    if _field(descriptor, _ITERATES) and not _field(descriptor, _GATHERS):
        raise wave.error("uses an iterating TDM descriptor, which the simulator cannot run")
    _list_pieces(wave, descriptor, loads, most_elements)
    if loads:
        check_multicast(wave, _field(descriptor, _MULTICAST))
        fill_bytes(wave.request(0).data, 0, near.count * near.size)
        access_rows(wave, far, 1, LOAD, COPY, gather.routine())
        access_lds(wave, near, STORE, scatter.routine())
    else:
        access_lds(wave, near, LOAD, gather.routine())
        access_rows(wave, far, 1, STORE, COPY, scatter.routine())
    mbarrier = 8 * _field(descriptor, _MBARRIER)
    if _field(descriptor, _ARRIVES) and is_in_lds(wave, mbarrier, 8, False):
        near.clear(8, 8)
        near.append(mbarrier, 0)
        measure(near)
        for run in range(wave.runs):
            wave.request(run).data.view("u32")[0] = 1
        mbarriers.arrive(wave, near)


def tensor_copy(decoder: Decoder) -> None:
    descriptor = stack("u32", _DWORDS)
    fill_bytes(descriptor, 0, 4 * _DWORDS)
    for operand, (first, count) in zip(decoder.operands, _GROUPS):
        if not operand.is_absent:
            copy_bytes(descriptor + first, decoder.scalar_registers(operand, count), 4 * count)
    queues.issue(decoder.wave, Queue.TENSOR, False)
    _copy_tile(decoder.wave, descriptor, "_load_" in decoder.name, decoder.target.lds_bytes)
