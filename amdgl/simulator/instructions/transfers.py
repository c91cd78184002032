"""Loads, stores and atomics, which move rows of bytes between registers and any address space."""

import re
from collections.abc import Sequence

import numpy as np

from amdgl.machine import Constant
from amdgl.runtime.kernel import MESSAGE_PORT
from amdgl.simulator import queues
from amdgl.simulator.checks.clocks import acquire_fence, release_fence
from amdgl.simulator.checks.global_races import ORDINARY
from amdgl.simulator.decoder import Decoder
from amdgl.simulator.formats import MASK32
from amdgl.simulator.forms import RESULT, SOURCE1, SOURCE2, Site, Slot, unknown, unsupported
from amdgl.simulator.instructions import messages
from amdgl.simulator.instructions.addressing import access_memory, access_size, read_buffer, rows_in_lds
from amdgl.simulator.instructions.atomics import apply_atomic, find_atomic
from amdgl.simulator.memory import mbarriers
from amdgl.simulator.memory.device import access_rows
from amdgl.simulator.memory.local import access_lds
from amdgl.simulator.memory.rows import LOAD, STORE, UPDATE, gather, scatter
from amdgl.simulator.native.control import copy_bytes, fill_bytes, stack, table, when
from amdgl.simulator.native.faults import stop
from amdgl.simulator.native.functions import Routine, Static, native
from amdgl.simulator.native.records import U8, U16, U32, Array
from amdgl.simulator.native.values import Value, clip, constant, where
from amdgl.simulator.state import Queue

_LANES_AT_ONCE = 8
_MOST_ATOMIC_DWORDS = 4


def _transposed(values: Value, rows: int) -> Value:
    return values.shuffle(np.arange(values.lanes).reshape(rows, -1).T.ravel())


@native
def _registers_to_rows(
    data: Array[U32], registers: Array[U32], count: Static[int], lanes: Static[int]
) -> None:
    tile = stack("u32", count * _LANES_AT_ONCE)
    for lane in range(0, lanes, _LANES_AT_ONCE):
        for index in tuple(range(count)):
            tile.store(index * _LANES_AT_ONCE, registers.load(index * lanes + lane, _LANES_AT_ONCE))
        data.store(lane * count, _transposed(tile.load(0, count * _LANES_AT_ONCE), count))


@native
def _rows_to_registers(
    registers: Array[U32], data: Array[U32], count: Static[int], lanes: Static[int]
) -> None:
    tile = stack("u32", count * _LANES_AT_ONCE)
    for lane in range(0, lanes, _LANES_AT_ONCE):
        tile.store(0, _transposed(data.load(lane * count, count * _LANES_AT_ONCE), _LANES_AT_ONCE))
        for index in tuple(range(count)):
            registers.store(index * lanes + lane, tile.load(index * _LANES_AT_ONCE, _LANES_AT_ONCE))


def _roles(decoder: Decoder, returns: bool, writes: bool) -> tuple[list[tuple[Slot, int]], list[Slot]]:
    """The operands with data, each with its field, and those with the address. A result is the first."""
    operands = list(decoder.operands)
    if decoder.name.startswith("buffer_"):  # One operand is both the data and the result.
        return [(operands[0], RESULT)] * writes, operands[1:]
    del operands[: int(returns)]
    if not decoder.name.startswith("ds_"):
        return [(operands.pop(1), SOURCE1)] if writes else [], operands
    if "addtid" in decoder.name or "gds" in decoder.modifiers:
        raise unknown()
    return list(zip(operands[1:], (SOURCE1, SOURCE2))), operands[:1]


def _lds_offsets(decoder: Decoder, size: int) -> list[Value]:
    if "_2addr" not in decoder.name:
        return [decoder.offset()]
    stride = size * (64 if "stride64" in decoder.name else 1)
    return [decoder.offset(name) * stride for name in ("offset0", "offset1")]


def _issue(decoder: Decoder, returns: bool) -> None:
    queue = Queue.MEMORY if returns else decoder.family.store_queue
    queue = decoder.load_queue = Queue.LDS if decoder.name.startswith("ds_") else queue
    queues.issue(decoder.wave, queue, returns)
    if decoder.name.startswith("flat_"):
        queues.issue(decoder.wave, Queue.LDS, False)


def short_kind(name: str, size: int) -> str:
    return f"{'i' if '_i8' in name or '_i16' in name else 'u'}{8 * size}"


def clear_data(decoder: Decoder, stride: int) -> None:
    """Bytes that a load leaves out are zero."""
    with decoder.each_run():
        fill_bytes(decoder.request.data, 0, stride * decoder.lanes)


def _put_data(decoder: Decoder, operand: Slot, field: int, size: int) -> None:
    with decoder.each_run():
        data = decoder.request.data
        if size >= 4:
            registers = decoder.registers(operand, field, size // 4)
            _registers_to_rows(data, registers, size // 4, decoder.lanes)
        else:
            part = 2 // size if "d16_hi" in decoder.name and not operand.half else 0
            data.view(f"u{8 * size}").store(0, decoder.stored(operand, f"u{8 * size}", field, part))


def _write_result(decoder: Decoder, size: int) -> None:
    name, operand, lanes = decoder.name, decoder.operands[0], decoder.lanes
    with decoder.each_run():
        if size >= 4:
            registers = stack("u32", size // 4 * lanes)
            _rows_to_registers(registers, decoder.request.data, size // 4, lanes)
            decoder.write_registers(operand, registers, size // 4)
        else:
            _write_short(decoder, operand, decoder.request.data.view(short_kind(name, size)).load(0, lanes))


def _write_short(decoder: Decoder, operand: Slot, values: Value) -> None:
    half = int("d16_hi" in decoder.name)
    if "d16" not in decoder.name:
        decoder.write(operand, "u32", values)
    elif decoder.clears_high_half:
        decoder.write(operand, "u32", values.astype("u16").astype("u32") << 16 * half)
    else:
        decoder.write(operand, "u16", values, half)


def _transpose_elements(decoder: Decoder, bits: int, size: int) -> None:
    """The lanes exchange the elements that they have loaded, on the way to the registers."""
    if bits not in (4, 6, 8, 16) or size * 8 % bits or size < 4:
        raise unknown()
    lanes, count, is_lds = decoder.lanes, size * 8 // bits, decoder.name.startswith("ds_")
    source, position = decoder.family.transposed_lanes(
        16 if bits == 8 and not is_lds else bits, *np.indices((lanes, count))
    )
    if source.max() >= lanes or position.max() >= count:
        raise unknown()
    first_bits = table(((source * count + position) * bits).astype(np.uint16))
    with decoder.each_run():
        rows = stack("u8", size * lanes + 1)
        _pick_fields(rows, decoder.request.data, first_bits, lanes * count, bits)
        _rows_to_registers(
            decoder.registers(decoder.operands[0], RESULT, size // 4, True), rows, size // 4, lanes
        )


@native
def _pick_fields(
    target: Array[U8], source: Array[U8], first_bits: Array[U16], count: int, bits: Static[int]
) -> None:
    held, length = 0, 0
    for index in range(count):
        word = (source + (first_bits[index] >> 3)).view("u16")[0]
        if bits >= 8:
            target.view(_unsigned(bits))[index] = word
        else:
            held |= (word >> (first_bits[index] & 7) & (1 << bits) - 1) << length
            target[index * bits >> 3] = held
            held, length = held >> 8 * (length + bits >> 3), length + bits & 7
            target[(index + 1) * bits >> 3] = held


def _unsigned(bits: int) -> str:
    return f"u{bits}"


def load(decoder: Decoder) -> None:
    """All lanes take part in a transposing load, or none."""
    size, wave = access_size(decoder.name), decoder.wave
    transposes = re.search(r"_tr(\d+)_", decoder.name)
    _, address = _roles(decoder, returns=True, writes=False)
    offsets = _lds_offsets(decoder, size)
    stride, lanes = size * len(offsets), constant(1, "mask", decoder.lanes) if transposes else None
    if size < 4 and len(offsets) > 1:
        raise unknown()
    _issue(decoder, True)
    with when(decoder.exec):
        clear_data(decoder, stride)
        if not decoder.name.startswith("ds_"):
            access_memory(decoder, address, size, LOAD, gather.routine(), lanes=lanes)
        for index, offset in enumerate(offsets if decoder.name.startswith("ds_") else ()):
            rows = rows_in_lds(
                decoder, address[0], offset, size, True, stride=stride, first_place=index * size, lanes=lanes
            )
            access_lds(wave, rows, LOAD, gather.routine())
            if size <= 8 and decoder.target.has_mbarriers and not transposes:
                mbarriers.poll(wave, rows)
        if transposes:
            _transpose_elements(decoder, int(transposes[1]), size)
        else:
            _write_result(decoder, stride)


def store(decoder: Decoder) -> None:
    size, wave = access_size(decoder.name), decoder.wave
    data, address = _roles(decoder, returns=False, writes=True)
    _issue(decoder, False)
    if not decoder.name.startswith("ds_"):
        _put_data(decoder, *data[0], size)
        access_memory(decoder, address, size, STORE, scatter.routine())
        return
    for (operand, field), offset in zip(data, _lds_offsets(decoder, size), strict=True):
        _put_data(decoder, operand, field, size)
        access_lds(wave, rows_in_lds(decoder, address[0], offset, size, False), STORE, scatter.routine())
    if size == messages.RECORD.size:
        with when(wave.dispatch.has_messages):
            is_sent = decoder.request.addresses.load(0, decoder.lanes) == MESSAGE_PORT
            with when(is_sent.reduce("or")):
                stop(messages.Sent, wave)


def _put_operands(decoder: Decoder, data: Sequence[tuple[Slot, int]], dwords: int) -> None:
    with decoder.each_run():
        registers, position = stack("u32", dwords * decoder.lanes), 0
        for operand, field in data:
            size = operand.registers * decoder.lanes
            copy_bytes(registers + position, decoder.registers(operand, field), 4 * size)
            position += size
        _registers_to_rows(decoder.request.data, registers, dwords, decoder.lanes)


def _write_old_values(decoder: Decoder, size: int, dwords: int) -> None:
    """They have taken the place of the first operand. A lane that dropped out gets zero."""
    lanes = decoder.lanes
    has_value = decoder.request.lengths.load(0, lanes)
    with decoder.each_run():
        registers = stack("u32", dwords * lanes)
        _rows_to_registers(registers, decoder.request.data, dwords, lanes)
        for first in range(0, size // 4 * lanes, lanes):
            registers.store(first, where(has_value, registers.load(first, lanes), 0))
        decoder.write_registers(decoder.operands[0], registers, size // 4)


def atomic(decoder: Decoder) -> None:
    name, size = decoder.name, access_size(decoder.name, (4, 8))
    if (action := find_atomic(name)) is None:
        raise unknown()
    has_return_bit = not decoder.modifiers.keys().isdisjoint(("sc0", "glc"))
    returns = "_rtn_" in name or "RETURN" in str(decoder.modifiers.get("th")) or has_return_bit
    data, address = _roles(decoder, returns, writes=True)
    dwords = sum(operand.registers for operand, _ in data)
    if not 0 < dwords <= _MOST_ATOMIC_DWORDS or 4 * dwords % size:
        raise unsupported()
    mover: Routine = apply_atomic.routine(*action, size, 4 * dwords // size)
    _issue(decoder, returns)
    _put_operands(decoder, data, dwords)
    if name.startswith("ds_"):
        rows = rows_in_lds(decoder, address[0], decoder.offset(), size, False, stride=4 * dwords)
        access_lds(decoder.wave, rows, UPDATE, mover)
    else:
        access_memory(decoder, address, size, UPDATE, mover, 4 * dwords)
    if returns:
        _write_old_values(decoder, size, dwords)


def arrive(decoder: Decoder) -> None:
    """Each active lane arrives on an mbarrier: now, or after the wave's async loads."""
    is_async = "async" in decoder.name
    data, address = _roles(decoder, returns=not is_async, writes=True)
    if is_async:
        queues.issue(decoder.wave, Queue.ASYNC_LOAD, False)
    else:
        _issue(decoder, True)
    with decoder.each_run():
        counts = decoder.stored(data[0][0], "u32", SOURCE1) if data else 1
        decoder.request.data.view("u64").store(0, counts, decoder.lanes)
    mbarriers.arrive(decoder.wave, rows_in_lds(decoder, address[0], decoder.offset(), 8, False))
    if not is_async:
        _write_old_values(decoder, 8, 2)


def maintain_cache(decoder: Decoder) -> None:
    """There are no caches, but the instruction counts as a load or a store, and may be a fence."""
    if decoder.family.store_queue == Queue.MEMORY or decoder.name == "global_inv":
        queues.issue(decoder.wave, Queue.MEMORY, False)
    if "gl0" in decoder.name or ("inv" in decoder.name and "scope" in decoder.modifiers):
        decoder.wave.invalidated = decoder.wave.cluster.time
    # Where there are no scopes, L1 is the furthest cache that programs do not share.
    if "l1" in decoder.name or decoder.family.has_device_scope(decoder.modifiers):
        if re.search(r"_wb(?!inv.)", decoder.name):
            release_fence(decoder.wave)
        if "inv" in decoder.name:
            acquire_fence(decoder.wave)


def _is_constant(site: Site, position: int) -> int:
    return isinstance(site.operand(position), Constant)


def scalar_load(decoder: Decoder) -> None:
    name, (result, base, extra), wave = decoder.name, decoder.operands, decoder.wave
    size = access_size(name, (1, 2, 4, 8, 12, 16, 32, 64))
    count, piece = max(size // 4, 1), min(size, 4)
    scaled = decoder.scalar(extra) * (size if "scale_offset" in decoder.modifiers else 1)
    start = where(decoder.parameter(_is_constant, extra.position), decoder.scalar(extra, "i32"), scaled)
    start += decoder.offset()
    address, room = (
        read_buffer(decoder, base) if "buffer" in name else (decoder.scalar(base, "i64"), MASK32 << 8)
    )
    decoder.load_queue = Queue.SCALAR
    queues.issue(wave, Queue.SCALAR, True)
    rows, data, length = wave.cluster.far, decoder.request.data, clip(room - start, 0, size) & -piece
    fill_bytes(data, 0, size)
    with when(length):
        rows.clear(length, size)  # type: ignore[arg-type]
        rows.append(address + start & -piece, 0)  # type: ignore[arg-type]
        # LLVM widens a scalar load as far as its alignment allows.
        access_rows(wave, rows, min(1 << (size - 1).bit_length(), 16), LOAD, ORDINARY, gather.routine())
    words = data.view(short_kind(name, piece)).load(0, count)
    decoder.scalar_registers(result, count, writes=True).store(0, words)
