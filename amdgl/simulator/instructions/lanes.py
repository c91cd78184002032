"""Moves between lanes and between registers. Each is a table of the lane that every lane reads."""

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from amdgl.simulator.decoder import Decoder, lane_bits
from amdgl.simulator.formats import bit_field
from amdgl.simulator.forms import RESULT, SOURCE0, SOURCE1, Site, Slot, unknown, unsupported
from amdgl.simulator.native.control import loop, spill, take, when
from amdgl.simulator.native.faults import Text, stop
from amdgl.simulator.native.values import Value, as_value, constant, maximum, trailing_zeros, where
from amdgl.simulator.queues import issue
from amdgl.simulator.state import Queue

Array = np.ndarray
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
        self.applies = decoder.half.has_dpp
        self.lanes = decoder.exec
        """A bit for each lane that gets a result."""
        if not self.applies:
            return
        lane, modifiers = decoder.lane, decoder.modifiers
        (control,) = modifiers.keys() & _DPP_CONTROLS.keys()
        self.sources = _DPP_CONTROLS[control](lane, modifiers[control])
        self.has_source = constant(self.sources != NO_LANE, "mask")
        if not decoder.number("fi"):
            self.has_source &= decoder.active.astype("u8").shuffle(self.sources) != 0
        rows, banks = decoder.number("row_mask", 0xF), decoder.number("bank_mask", 0xF)
        self.lanes &= lane_bits(constant(rows >> lane // ROW & banks >> lane // 4 % 4 & 1, "mask"))
        if "bound_ctrl" not in modifiers and control != "dpp8":
            self.lanes &= lane_bits(self.has_source)

    def shuffled(self, values: Value) -> Value:
        return where(self.has_source, values.shuffle(self.sources), 0) if self.applies else values


def read_lane(decoder: Decoder) -> None:
    output, source, *position = decoder.operands
    lane = decoder.scalar(position[0]) if position else trailing_zeros(decoder.exec)
    decoder.write_scalar(output, decoder.stored(source, "u32", SOURCE0)[lane])


def write_lane(decoder: Decoder) -> None:
    output, source, position = decoder.operands
    value, lane = decoder.scalar(source), decoder.scalar(position) % decoder.lanes
    decoder.registers(output, RESULT, writes=True)[lane] = value


def swap(decoder: Decoder) -> None:
    """Exchange two registers, or the odd rows of lanes of the first with the even rows of the second."""
    kind, distance = f"u{decoder.name[-2:]}", int(re.findall(r"v_(?:permlane(\d+))?", decoder.name)[0] or 0)
    (first, second), lane = decoder.operands[:2], decoder.lane
    from_first = decoder.stored(first, kind, RESULT).shuffle(lane ^ distance)
    from_second = decoder.stored(second, kind, SOURCE0).shuffle(lane ^ distance)
    first_takes, second_takes = (
        decoder.exec & lane_bits(constant(lane & distance == side, "mask")) for side in (distance, 0)
    )
    decoder.write(first, kind, from_second, lanes=first_takes)
    decoder.write(second, kind, from_first, field=SOURCE0, lanes=second_takes)


def _nibble_picks(lane: Value, low: Value, high: Value) -> Value:
    return lane & -ROW | where(lane & 8, high, low) >> lane * 4 & 15


def _within_group(move: Callable[[Value, Value], Value]) -> Callable[[Value, Value, Value], Value]:
    """A lane whose source would lie outside its group keeps its own value."""

    def sources(lane: Value, amount: Value, size: Value) -> Value:
        position = move((lane % size).astype("i64"), amount)
        return where((position >= 0) & (position < size), lane - lane % size + position, lane)

    return sources


_ROW_PERMUTES: dict[str, Callable[..., Value]] = {
    "v_permlane16_b32": _nibble_picks,
    "v_permlanex16_b32": lambda lane, low, high: _nibble_picks(lane, low, high) ^ ROW,
    "v_permlane16_var_b32": lambda lane, picks: lane & -ROW | picks % ROW,
    "v_permlanex16_var_b32": lambda lane, picks: (lane & -ROW | picks % ROW) ^ ROW,
}
_GROUP_PERMUTES: dict[str, Callable[..., Value]] = {
    "v_permlane_bcast_b32": lambda lane, position, size: lane - lane % size + position % size,
    "v_permlane_up_b32": _within_group(operator.sub),
    "v_permlane_down_b32": _within_group(operator.add),
    "v_permlane_xor_b32": _within_group(operator.xor),
}


def permute(decoder: Decoder) -> None:
    sources_of = _ROW_PERMUTES.get(decoder.name) or _GROUP_PERMUTES.get(decoder.name)
    if sources_of is None:
        raise unknown()
    output, *inputs = decoder.operands
    values, *controls = (decoder.stored(operand, "u32", field) for field, operand in enumerate(inputs))
    reads_inactive, fills_zero = decoder.flags("op_sel")[:2] if decoder.name in _ROW_PERMUTES else (1, 0)
    sources, lanes = sources_of(constant(decoder.lane, "u32"), *controls), decoder.exec
    if not reads_inactive:
        values = where(decoder.active, values, 0)
        if not fills_zero:
            lanes &= lane_bits(lanes.splat(decoder.lanes) >> sources % decoder.lanes & 1 != 0)
    decoder.write(output, "u32", take(values, sources), lanes=lanes)


def relative_move(decoder: Decoder) -> None:
    """Move from or to a vector register whose number M0 offsets."""
    (output, source), offset, lanes = decoder.operands, decoder.scalar(Slot("m0")), decoder.lanes
    offsets_source, offsets_result = "movrels" in decoder.name, "d_b32" in decoder.name
    target = decoder.registers(output, RESULT, writes=True) + offset * lanes * offsets_result
    origin = decoder.registers(source, SOURCE0) + offset * lanes if offsets_source else target
    end = decoder.file.vectors + decoder.wave.dispatch.vector_registers * lanes
    with when(maximum(origin.as_integer(), target.as_integer()) >= end.as_integer()):
        stop(decoder.wave.hazard, "out-of-bounds", Text("offsets a vector register by {}", (offset,)))
    values = origin.load(0, lanes) if offsets_source else decoder.stored(source, "u32", SOURCE0)
    target.store(0, where(decoder.active, values, target.load(0, lanes)))


def _swizzle_sources(decoder: Decoder) -> Array | Value:
    lane = decoder.lane
    if "offset" not in decoder.modifiers:
        fields = decoder.parameter(_swizzle_masks).astype("u32")
        return (lane & (32 | fields & 31) | bit_field(fields, 5, 5)) ^ bit_field(fields, 10, 5)
    words: list[Any] = re.findall(r"\w+", str(decoder.modifiers["offset"]))[1:]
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
    raise unsupported("this pattern")


def _swizzle_masks(site: Site) -> int:
    if not 0 <= site.number("offset") < 0x8000:
        raise unsupported("this pattern")
    return site.number("offset")


def shuffle(decoder: Decoder) -> None:
    """Move values between lanes through the LDS crossbar. No LDS is touched, but the result is in flight."""
    output, *inputs = decoder.operands
    with decoder.each_run():
        values = decoder.stored(inputs[-1], "u32", SOURCE0 if len(inputs) == 1 else SOURCE1)
        if len(inputs) == 1:
            partners = _swizzle_sources(decoder)
        else:
            partners = decoder.stored(inputs[0], "u32", SOURCE0) + decoder.offset().astype("u32") >> 2
        if decoder.name == "ds_permute_b32":
            values = _push(decoder, values, as_value(partners))
        else:
            values = values if "_fi_" in decoder.name else where(decoder.active, values, 0)
            values = take(values, partners) if isinstance(partners, Value) else values.shuffle(partners)
        decoder.write(output, "u32", values)
    decoder.load_queue = Queue.LDS
    issue(decoder.wave, Queue.LDS, True)


def _push(decoder: Decoder, values: Value, partners: Value) -> Value:
    sources, targets, results = spill(values), spill(partners), spill(values & 0)
    for lane in loop(decoder.lanes):
        with when(decoder.exec >> lane & 1):
            results[targets[lane] % decoder.lanes] = sources[lane]
    return results.load(0, decoder.lanes)
