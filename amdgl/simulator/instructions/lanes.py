"""Moves between lanes and between registers. Each is a table of the lane that every lane reads."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from amdgl.machine import Special
from amdgl.simulator.decoder import RESULT, SOURCE0, SOURCE1, Decoder, Reader, Writer
from amdgl.simulator.families import Queue
from amdgl.simulator.formats import Array, bit_field
from amdgl.simulator.wave import Run, Wave
from amdgl.simulator.worlds import assign, evaluate

ROW = 16
NO_LANE = -1


def _within_row(lane: Array, column: Array) -> Array:
    return np.where((column >= 0) & (column < ROW), lane // ROW * ROW + column, NO_LANE)


def _from_list(lane: Array, picks: tuple[int, ...]) -> Array:
    return lane - lane % len(picks) + np.take(picks, lane % len(picks))


_DPP_CONTROLS: dict[str, Callable[[Array, Any], Array]] = {
    "quad_perm": _from_list,
    "dpp8": _from_list,
    "row_shl": lambda lane, count: _within_row(lane, lane % ROW + count),
    "row_shr": lambda lane, count: _within_row(lane, lane % ROW - count),
    "row_ror": lambda lane, count: _within_row(lane, (lane - count) % ROW),
    "row_share": _within_row,
    "row_newbcast": _within_row,
    "row_xmask": np.bitwise_xor,
    "row_mirror": lambda lane, _: lane ^ 15,
    "row_half_mirror": lambda lane, _: lane ^ 7,
    "row_bcast": lambda lane, last: lane // (last + 1) * (last + 1) - 1,
    "wave_shl": lambda lane, _: np.where(lane + 1 < len(lane), lane + 1, NO_LANE),
    "wave_shr": lambda lane, _: lane - 1,
    "wave_rol": lambda lane, _: np.roll(lane, -1),
    "wave_ror": lambda lane, _: np.roll(lane, 1),
}


class Dpp:
    """Takes an instruction's first source from other lanes, if it has a DPP control."""

    def __init__(self, decoder: Decoder) -> None:
        self.applies = decoder.instruction.mnemonic.endswith("_dpp")
        if not self.applies:
            return
        lane, modifiers = np.arange(decoder.lanes), decoder.modifiers
        (control,) = modifiers.keys() & _DPP_CONTROLS.keys()
        self.sources = _DPP_CONTROLS[control](lane, modifiers[control])
        self.exists = self.sources != NO_LANE
        self.reads_inactive = bool(decoder.number("fi"))
        self.fills_zero = "bound_ctrl" in modifiers or control == "dpp8"
        rows, banks = decoder.number("row_mask", 0xF), decoder.number("bank_mask", 0xF)
        self.is_enabled = (rows >> lane // ROW & banks >> lane // 4 % 4 & 1).astype(bool)
        self.takes_every_lane = bool(self.exists.all() and self.is_enabled.all())

    def _has_source(self, wave: Wave) -> Array:
        return (
            self.exists
            if self.reads_inactive or wave.where is None
            else self.exists & wave.active[self.sources]
        )

    def shuffled(self, read: Reader) -> Reader:
        def read_shuffled(wave: Wave) -> Array:
            values = read(wave)[self.sources]
            if wave.where is not None or not self.takes_every_lane:
                values[~self._has_source(wave)] = 0
            return values

        return read_shuffled if self.applies else read

    def limited(self, write: Writer) -> Writer:
        def write_enabled(wave: Wave, values: Array, where: Array | None) -> None:
            if where is not None or not self.takes_every_lane:
                where = wave.active & self.is_enabled
                where = where if self.fills_zero else where & self._has_source(wave)
            write(wave, values, where)

        return write_enabled if self.applies else write


def read_lane(decoder: Decoder) -> Run:
    output, source, *position = decoder.operands
    read, write = decoder.stored(source, "u32", SOURCE0), decoder.scalar_writer(output)
    if position:
        lane = decoder.scalar(position[0])
        return lambda wave: write(wave, int(read(wave)[lane(wave) % wave.size]))
    return lambda wave: write(wave, read(wave).item(wave.active.argmax()))


def write_lane(decoder: Decoder) -> Run:
    output, source, position = decoder.operands
    read, lane = decoder.stored(source, "u32", SOURCE0), decoder.scalar(position)
    write, only = decoder.writer(output, "u32"), np.identity(decoder.lanes, bool)
    return lambda wave: write(wave, read(wave), only[lane(wave) % wave.size])


def swap(decoder: Decoder) -> Run:
    """Exchange two registers, or the odd rows of lanes of the first with the even rows of the second."""
    kind, distance = f"u{decoder.name[-2:]}", int(re.findall(r"v_(?:permlane(\d+))?", decoder.name)[0] or 0)
    first, second = decoder.operands[:2]
    read_first, read_second = decoder.stored(first, kind, RESULT), decoder.stored(second, kind, SOURCE0)
    write_first, write_second = decoder.writer(first, kind), decoder.writer(second, kind, field=SOURCE0)
    lane = np.arange(decoder.lanes)
    partner, first_takes, second_takes = lane ^ distance, lane & distance == distance, lane & distance == 0

    def run(wave: Wave) -> None:
        from_first, from_second = read_first(wave)[partner], read_second(wave)[partner]
        write_first(wave, from_second, wave.active & first_takes)
        write_second(wave, from_first, wave.active & second_takes)

    return run


def _nibble_picks(lane: Array, low: Array, high: Array) -> Array:
    return lane & -ROW | np.where(lane & 8, high, low) >> lane % 8 * 4 & 15


def _within_group(move: Callable[[Array, Array], Array]) -> Callable[[Array, Array, Array], Array]:
    """A lane whose source would lie outside its group keeps its own value."""

    def sources(lane: Array, amount: Array, size: Array) -> Array:
        position = move(lane % size, amount.astype(np.int64))
        return np.where((position >= 0) & (position < size), lane - lane % size + position, lane)

    return sources


_ROW_PERMUTES: dict[str, Callable[..., Array]] = {
    "v_permlane16_b32": _nibble_picks,
    "v_permlanex16_b32": lambda lane, low, high: _nibble_picks(lane, low, high) ^ ROW,
    "v_permlane16_var_b32": lambda lane, picks: lane & -ROW | picks % ROW,
    "v_permlanex16_var_b32": lambda lane, picks: (lane & -ROW | picks % ROW) ^ ROW,
}
_GROUP_PERMUTES: dict[str, Callable[..., Array]] = {
    "v_permlane_bcast_b32": lambda lane, position, size: lane - lane % size + position % size,
    "v_permlane_up_b32": _within_group(np.subtract),
    "v_permlane_down_b32": _within_group(np.add),
    "v_permlane_xor_b32": _within_group(np.bitwise_xor),
}


@lru_cache(maxsize=256)
def _permutation(sources_of: Callable[..., Array], lanes: int, *controls: bytes) -> Array:
    return sources_of(np.arange(lanes), *[np.frombuffer(control, np.uint32) for control in controls]) % lanes


def permute(decoder: Decoder) -> Run:
    sources_of = _ROW_PERMUTES.get(decoder.name) or _GROUP_PERMUTES.get(decoder.name)
    if sources_of is None:
        raise decoder.unknown()
    output, *inputs = decoder.operands
    read, *controls = (decoder.stored(operand, "u32", field) for field, operand in enumerate(inputs))
    write = decoder.writer(output, "u32")
    reads_inactive, fills_zero = decoder.flags("op_sel")[:2] if decoder.name in _ROW_PERMUTES else (1, 0)

    def run(wave: Wave) -> None:
        sources = _permutation(sources_of, wave.size, *[control(wave).tobytes() for control in controls])
        if reads_inactive or wave.where is None:
            write(wave, read(wave)[sources], wave.where)
        else:
            has_source = wave.active[sources]
            write(
                wave,
                read(wave)[sources] * has_source,
                wave.active if fills_zero else wave.active & has_source,
            )

    return run


def relative_move(decoder: Decoder) -> Run:
    """Move from or to a vector register whose number M0 offsets."""
    output, source = decoder.operands
    offsets_source, offsets_result = "movrels" in decoder.name, "d_b32" in decoder.name
    target = decoder.vector_bytes(output, RESULT, writes=True).start // 4
    origin = decoder.vector_bytes(source, SOURCE0).start // 4 if offsets_source else 0
    read, read_offset = decoder.stored(source, "u32", SOURCE0), decoder.scalar(Special("m0"))

    def run(wave: Wave) -> None:
        registers, offset = wave.dwords, read_offset(wave)
        start, end = origin + offset * offsets_source, target + offset * offsets_result
        if max(start, end) >= len(registers):
            raise wave.hazard("out-of-bounds", f"offsets a vector register by {offset}")
        np.copyto(registers[end], registers[start] if offsets_source else read(wave), where=wave.active)

    return run


def _swizzle_sources(decoder: Decoder) -> Array:
    lane, pattern = np.arange(decoder.lanes), decoder.modifiers.get("offset", 0)
    words: list[Any] = [pattern] if isinstance(pattern, int) else re.findall(r"\w+", str(pattern))[1:]
    match words:
        case ["QUAD_PERM", *picks]:
            return _from_list(lane, tuple(map(int, picks)))
        case ["SWAP", distance]:
            return lane ^ int(distance)
        case ["REVERSE", size]:
            return lane ^ int(size) - 1
        case ["BROADCAST", size, position]:
            return lane & -int(size) | int(position)
        case ["ROTATE", direction, count]:
            return lane & 32 | (lane + int(count) * (-1 if int(direction) else 1)) % 32
        case ["BITMASK_PERM", letters]:  # Each bit is preserved, inverted, 0 or 1.
            kept, flipped = (
                int("".join("01"[each in chosen] for each in letters), 2) for chosen in ("pi", "i1")
            )
            return lane & (32 | kept) ^ flipped
        case [int(fields)] if fields < 0x8000:
            return (lane & (32 | fields & 31) | bit_field(fields, 5, 5)) ^ bit_field(fields, 10, 5)
    raise decoder.unsupported("this pattern")


def shuffle(decoder: Decoder) -> Run:
    """Move values between lanes through the LDS crossbar. No LDS is touched, but the result is in flight."""
    output, *inputs = decoder.operands
    read = decoder.stored(inputs[-1], "u32", SOURCE0 if len(inputs) == 1 else SOURCE1)
    if len(inputs) == 1:
        fixed = _swizzle_sources(decoder)
        partners: Reader = lambda wave: fixed  # noqa: E731
    else:
        read_address, offset = decoder.stored(inputs[0], "u32", SOURCE0), decoder.number("offset")
        partners = lambda wave: (read_address(wave) + offset) // 4 % wave.size  # noqa: E731
    reads_inactive = "_fi_" in decoder.name

    def pull(wave: Wave) -> Array:
        values = read(wave) if reads_inactive or wave.where is None else read(wave) * wave.active
        return values[partners(wave)]

    def push(wave: Wave) -> Array:
        values = np.zeros(wave.size, np.uint32)
        values[partners(wave)[wave.lanes]] = read(wave)[wave.lanes]
        return values

    move, write = push if decoder.name == "ds_permute_b32" else pull, decoder.writer(output, "u32")
    decoder.load_queue, registers = Queue.LDS, decoder.writes

    def run(wave: Wave) -> None:
        assign(wave, write, evaluate(wave, move))
        wave.issue(Queue.LDS, registers)

    return run
