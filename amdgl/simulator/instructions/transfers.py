"""Loads, stores and atomics, which move rows of bytes between registers and any address space."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from amdgl.machine import Operand, Register
from amdgl.simulator.decoder import RESULT, SOURCE0, SOURCE1, SOURCE2, Decoder, Reader, Writer
from amdgl.simulator.families import Family, Queue
from amdgl.simulator.footprints import steps
from amdgl.simulator.formats import DTYPES, MASK32, Array, join_fields, split_fields
from amdgl.simulator.instructions import messages
from amdgl.simulator.instructions.addressing import (
    Locator,
    access_size,
    buffer_reader,
    lds_locator,
    memory_locator,
)
from amdgl.simulator.instructions.atomics import find_atomic
from amdgl.simulator.memory import gather, rows_for, scatter
from amdgl.simulator.wave import EVERY_LANE, NULL, Operation, Run, Wave
from amdgl.simulator.worlds import Data, assign, certain_in_active_lanes, combine, evaluate


class Transfer(NamedTuple):
    """An instruction's operands by their role. A `2addr` instruction has two locators."""

    result: Operand | None
    data: list[tuple[Operand, int]]
    """Each with its field."""
    locators: list[Locator]


def _parse(decoder: Decoder, size: int, returns: bool, writes: bool) -> Transfer:
    operands = list(decoder.operands)
    if decoder.name.startswith("buffer_"):  # One operand is both the data and the result.
        locator = memory_locator(decoder, operands[1:], size, writes)
        return Transfer(operands[0] if returns else None, [(operands[0], RESULT)] * writes, [locator])
    result = operands.pop(0) if returns else None
    if not decoder.name.startswith("ds_"):
        data = [(operands.pop(1), SOURCE1)] if writes else []
        return Transfer(result, data, [memory_locator(decoder, operands, size, writes)])
    if "addtid" in decoder.name or "gds" in decoder.modifiers:
        raise decoder.unknown()
    offsets = [decoder.number("offset")]
    if "_2addr" in decoder.name:
        stride = size * (64 if "stride64" in decoder.name else 1)
        offsets = [decoder.number(name) * stride for name in ("offset0", "offset1")]
    locators = [lds_locator(decoder, operands[0], offset, size, not writes) for offset in offsets]
    return Transfer(result, list(zip(operands[1:], (SOURCE1, SOURCE2))), locators)


def _issuer(decoder: Decoder) -> Callable[[Wave], Operation]:
    """Put the instruction on its queues. Call this once the decoder knows what the instruction writes."""
    registers = decoder.writes
    queue = decoder.load_queue = Queue.LDS if decoder.name.startswith("ds_") else Queue.MEMORY
    is_counted = queue == Queue.LDS or bool(registers) or decoder.family.counts_stores

    def issue(wave: Wave) -> Operation:
        return wave.issue(queue, registers, is_counted)

    def issue_flat(wave: Wave) -> Operation:
        issue(wave)
        return wave.issue(Queue.LDS)

    return issue_flat if decoder.name.startswith("flat_") else issue


def _side_by_side(*parts: Array) -> Array:
    return np.concatenate(parts, axis=1)


def _short_type(name: str, size: int) -> np.dtype[Any]:
    return DTYPES[f"{'i' if '_i8' in name or '_i16' in name else 'u'}{8 * size}"]


def extend_to_dwords(rows: Array, name: str) -> Array:
    """Widen bytes or halves as the type in a mnemonic says."""
    return rows.view(_short_type(name, rows.shape[1])).astype(np.uint32).view(np.uint8)


def _result_writer(decoder: Decoder, operand: Operand, size: int) -> Writer:
    name = decoder.name
    if size >= 4:
        return decoder.rows_writer(operand, size=size)
    half = int("d16_hi" in name)
    keeps_other_half = "d16" in name and not decoder.clears_high_half
    write = decoder.writer(operand, "u16", half) if keeps_other_half else decoder.writer(operand, "u32")
    is_shifted = half and not keeps_other_half
    read_type = _short_type(name, size)

    def write_short(wave: Wave, rows: Array, where: Array | None) -> None:
        values = rows.view(read_type)[:, 0]
        if size == 1 and "d16" in name:
            values = values.astype(np.uint16)
        write(wave, values.astype(np.uint32) << 16 if is_shifted else values, where)

    return write_short


@cache
def _transposed_positions(family: Family, lanes: int, bits: int, size: int, is_lds: bool) -> Array:
    count = size * 8 // bits
    lane, element = np.indices((lanes, count))
    source, position = family.transposed_lanes(16 if bits == 8 and not is_lds else bits, lane, element)
    return source * count + position


def _transposed_load(decoder: Decoder, bits: int, size: int, result: Operand, locate: Locator) -> Run:
    """Each lane loads a piece, and then the lanes exchange elements. All lanes take part, or none."""
    is_lds = decoder.name.startswith("ds_")
    positions = _transposed_positions(decoder.family, decoder.lanes, bits, size, is_lds)
    registers = decoder.values(result, f"u{max(bits, 8)}", RESULT, writes=True)
    issue = _issuer(decoder)

    def write(wave: Wave, rows: Array, _: Array | None) -> None:
        elements = split_fields(rows, bits).take(positions)
        registers(wave)[...] = elements if bits >= 8 else join_fields(elements, bits)

    def run(wave: Wave) -> None:
        operation = issue(wave)
        if wave.exec:
            assign(wave, write, gather(operation, locate(wave, EVERY_LANE), size))

    return run


def load(decoder: Decoder) -> Run:
    size, is_lds = access_size(decoder.name), decoder.name.startswith("ds_")
    locators = _parse(decoder, size, returns=True, writes=False).locators
    if match := re.search(r"_tr(\d+)_", decoder.name):
        return _transposed_load(decoder, int(match[1]), size, decoder.operands[0], locators[0])
    write, issue = _result_writer(decoder, decoder.operands[0], size * len(locators)), _issuer(decoder)
    may_poll = is_lds and size <= 8 and decoder.code.target.has_mbarriers

    def run(wave: Wave) -> None:
        operation, parts = issue(wave), []
        for locate in locators:
            places = locate(wave, wave.lanes)
            parts.append(gather(operation, places, size))
            if may_poll:
                wave.group.lds.poll(operation, places[0].footprint)
        assign(wave, write, parts[0] if len(parts) == 1 else combine(_side_by_side, parts))

    return run


def store(decoder: Decoder) -> Run:
    size = access_size(decoder.name)
    transfer = _parse(decoder, size, returns=False, writes=True)
    first = 2 if "d16_hi" in decoder.name else 0
    readers = [
        decoder.rows(operand, field, 0 if isinstance(operand, Register) and operand.half else first, size)
        for operand, field in transfer.data
    ]
    pairs, issue = list(zip(transfer.locators, readers, strict=True)), _issuer(decoder)
    may_report = decoder.name.startswith("ds_") and size == messages.RECORD.size
    read_address = decoder.stored(decoder.operands[0], "u32", SOURCE0) if may_report else None
    offset = decoder.number("offset")

    def run(wave: Wave) -> None:
        operation = issue(wave)
        for locate, read in pairs:
            scatter(operation, locate(wave, wave.lanes), evaluate(wave, read))
        if read_address and wave.launch.metadata.messages:
            messages.listen(wave, read_address(wave) + offset, readers[0](wave))

    return run


def _all_rows(readers: Sequence[Reader]) -> Reader:
    return lambda wave: _side_by_side(*[read(wave) for read in readers])


def atomic(decoder: Decoder) -> Run:
    name, size = decoder.name, access_size(decoder.name)
    if (action := find_atomic(name)) is None:
        raise decoder.unknown()
    returns = "_rtn_" in name or "RETURN" in str(decoder.modifiers.get("th"))
    result, data, (locate,) = _parse(decoder, size, returns or "sc0" in decoder.modifiers, writes=True)
    read = _all_rows([decoder.rows(operand, field) for operand, field in data])
    write, issue = _result_writer(decoder, result, size) if result else None, _issuer(decoder)

    def run(wave: Wave) -> None:
        operation, operands = issue(wave), evaluate(wave, read)
        seen = Data(np.zeros((wave.size, size), np.uint8))
        for place in locate(wave, wave.lanes):
            if not len(starts := place.footprint.starts):
                continue
            if np.count_nonzero(starts % size):
                raise wave.error(f"runs an atomic on an address that is not a multiple of {size}")
            found = place.space.begin_update(operation, place.footprint)
            outcome = combine(partial(action.apply, starts), [found, rows_for(place, operands)])
            place.space.end_update(operation, place.footprint, outcome.map(lambda both: both[1]))
            if write:
                seen = combine(partial(_with_rows, place.part), [seen, outcome.map(lambda both: both[0])])
        if write:
            assign(wave, write, seen)

    return run


def _with_rows(part: Array, rows: Array, new_rows: Array) -> Array:
    rows = rows.copy()
    rows[part] = new_rows
    return rows


def arrive(decoder: Decoder) -> Run:
    """Each active lane arrives on an mbarrier: now, or after the wave's async loads."""
    is_async = "async" in decoder.name
    result, data, (locate,) = _parse(decoder, 8, returns=not is_async, writes=True)
    ones = np.ones(decoder.lanes, np.uint32)
    read_counts: Reader = decoder.stored(data[0][0], "u32", SOURCE1) if data else lambda wave: ones
    write, issue = _result_writer(decoder, result, 8) if result else None, _issuer(decoder)

    def run(wave: Wave) -> None:
        operation = wave.issue(Queue.ASYNC_LOAD) if is_async else issue(wave)
        (place,), states = locate(wave, wave.lanes), np.zeros(wave.size, np.uint64)
        counts = certain_in_active_lanes(wave, read_counts, "an mbarrier")[place.part].tolist()
        states[place.part] = wave.group.lds.arrive(operation, place.footprint.starts.tolist(), counts)
        if write:
            assign(wave, write, Data(states.view(np.uint8).reshape(-1, 8)))

    return run


def maintain_cache(decoder: Decoder) -> Run:
    """There are no caches, but the instruction counts as a load or a store."""
    is_counted = decoder.family.counts_stores or decoder.name == "global_inv"

    def run(wave: Wave) -> None:
        if is_counted:
            wave.issue(Queue.MEMORY)

    return run


def scalar_load(decoder: Decoder) -> Run:
    name, (result, base, extra) = decoder.name, decoder.operands
    size, offset = access_size(name), decoder.number("offset")
    count, piece = max(size // 4, 1), min(size, 4)
    first = decoder.scalar_register(result, count, writes=True)
    is_register = decoder.constant(extra, "i32") is None
    read_extra = decoder.scalar(extra, "u32" if is_register else "i32")
    scale = size if is_register and "scale_offset" in decoder.modifiers else 1
    read_pointer = decoder.scalar(base, "i64")
    read_buffer = (
        buffer_reader(decoder, base) if "buffer" in name else lambda wave: (read_pointer(wave), MASK32 << 8)
    )
    unpack = struct.Struct(f"<{count}{_short_type(name, piece).char}").unpack
    decoder.load_queue, registers = Queue.SCALAR, decoder.writes

    def run(wave: Wave) -> None:
        operation, memory = wave.issue(Queue.SCALAR, registers), wave.launch.memory
        (address, room), start = read_buffer(wave), read_extra(wave) * scale + offset
        found = b""
        if length := min(max(room - start, 0) // piece * piece, size):
            # LLVM widens a scalar load as far as its alignment allows.
            place = memory.place(
                wave, address + start & -piece, steps(1), EVERY_LANE, length, False, min(size, 16)
            )
            found = memory.load(operation, place.footprint).value.tobytes()
        if first != NULL:
            wave.scalars[first : first + count] = [word & MASK32 for word in unpack(found.ljust(size, b"\0"))]

    return run
