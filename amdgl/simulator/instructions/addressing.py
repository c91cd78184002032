"""How each kind of memory instruction finds its bytes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from amdgl.simulator.checks.banks import count_conflicts
from amdgl.simulator.checks.global_races import ATOMIC, ORDINARY
from amdgl.simulator.decoder import Decoder
from amdgl.simulator.formats import MASK32, bit_field
from amdgl.simulator.forms import ABSENT, SOURCE0, Slot, unknown, unsupported
from amdgl.simulator.memory.device import access_flat, access_global
from amdgl.simulator.memory.local import access_scratch, locate_in_lds
from amdgl.simulator.memory.rows import ROW_SIZES, UPDATE, Rows
from amdgl.simulator.native.control import table, when
from amdgl.simulator.native.faults import stop
from amdgl.simulator.native.functions import Routine, native
from amdgl.simulator.native.records import Array
from amdgl.simulator.native.values import Number, Value, clip, minimum, where
from amdgl.simulator.state import Wave

_RAW_CHECK = 3
"""The range check that compares offsets with the size in bytes."""
_SWIZZLES, _ADDS_LANE = 63, 119
"""Bits of a buffer resource."""


def access_size(name: str, sizes: Sequence[int] = ROW_SIZES) -> int:
    """The bytes a lane, from the type in a mnemonic."""
    size = int(re.findall(r"_(?:[biuf]|bf)(\d+)", name)[-1]) // 8 * (2 if "_pk_" in name else 1)
    if size not in sizes:
        raise unknown()
    return size


def bits_at(words: Array[Any], first: Any, count: int) -> Any:
    """A field of up to 57 bits in some scalar registers."""
    return bit_field((words.view("u8") + (first >> 3)).view("i64")[0], first & 7, count)


def ask(decoder: Decoder, addresses: Value, lengths: Number, takes_part: Value) -> None:
    """Fill in the request of the current run."""
    decoder.request.addresses.store(0, where(takes_part, addresses.astype("i64"), 0))
    decoder.request.lengths.store(0, where(takes_part, lengths, 0))


def rows_in_lds(
    decoder: Decoder,
    operand: Slot,
    offset: Value,
    size: int,
    reads: bool,
    field: int = SOURCE0,
    stride: int = 0,
    first_place: int = 0,
    lanes: Value | None = None,
) -> Rows:
    """`lanes` are the flags of those that take part, which are the active ones by default."""
    uses_banks = decoder.name.startswith("ds_")
    with decoder.each_run():
        addresses = decoder.stored(operand, "u32", field) + offset.astype("u32")
        ask(decoder, addresses, size, decoder.active if lanes is None else lanes)
    can_mask = uses_banks or not reads  # Nothing says that an async store skips a lane.
    rows = locate_in_lds(decoder.wave, size, stride or size, first_place, can_mask)
    if uses_banks:
        banks, passes = decoder.family.lds_passes(decoder.target, size, reads)
        count_conflicts(decoder.wave, rows, banks, table(passes.astype(np.uint8)), size | reads << 8)
    return rows


def _addresses(decoder: Decoder, vector: Slot, base: Slot, size: int, base_kind: str) -> Value:
    """Each lane has a 64-bit address, or a 32-bit offset from a scalar base."""
    if base.is_absent and base_kind == "i64":
        return decoder.source(vector, "i64", SOURCE0) + decoder.offset()
    is_signed = decoder.family.has_signed_lane_offsets or base_kind == "i32"
    offsets = decoder.source(vector, "i32" if is_signed else "u32", SOURCE0).astype("i64")
    scale = size if "scale_offset" in decoder.modifiers else 1
    return offsets * scale + (decoder.scalar(base, base_kind) + decoder.offset())


def access_memory(
    decoder: Decoder,
    operands: Sequence[Slot],
    size: int,
    kind: int,
    mover: Routine,
    stride: int = 0,
    lanes: Value | None = None,
    manner: int = ORDINARY,
) -> None:
    """For the address operands of a global, cluster, flat, scratch or buffer instruction."""
    space, wave, stride = decoder.name.partition("_")[0], decoder.wave, stride or size
    if manner == ORDINARY and (kind == UPDATE or decoder.family.has_device_scope(decoder.modifiers)):
        manner = ATOMIC

    def access(space: str) -> None:
        with decoder.each_run():
            takes_part = decoder.active if lanes is None else lanes
            if space == "buffer":
                _ask_buffer(decoder, operands, size, size if kind == UPDATE else min(size, 4), takes_part)
            elif space == "private":
                ask(decoder, _private_addresses(decoder, operands), size, takes_part)
            else:
                vector, base = (*operands, ABSENT)[:2]
                addresses = _addresses(decoder, vector, base, size, "i32" if space == "scratch" else "i64")
                ask(decoder, addresses, size, takes_part)
        if space == "cluster":
            check_multicast(wave, decoder.scalar(Slot("m0")))
        if space in ("scratch", "private"):
            access_scratch(wave, -1, size, stride, kind, mover)
        else:
            (access_flat if space == "flat" else access_global)(wave, size, stride, kind, manner, mover)

    if space != "buffer" or not decoder.family.has_buffer_scratch:
        access(space)
        return
    words = decoder.scalar_registers(operands[1], 4)
    is_private = bits_at(words, _SWIZZLES, 1) & bits_at(words, _ADDS_LANE, 1)
    with when(is_private != 0):
        access("private")
    with when(is_private == 0):
        access("buffer")


def _private_addresses(decoder: Decoder, operands: Sequence[Slot]) -> Value:
    """The resource's base and the scalar offset count the bytes of all lanes, and the rest those of one."""
    vector, resource, scalar = operands
    if "idxen" in decoder.modifiers:
        raise unsupported("idxen")
    start = bits_at(decoder.scalar_registers(resource, 4), 0, 48) + decoder.scalar(scalar)
    with when(start % (4 * decoder.lanes)):
        stop(decoder.wave.error, "uses a scalar offset into scratch that mixes up the lanes")
    return decoder.source(vector, "i32", SOURCE0).astype("i64") + (start // decoder.lanes + decoder.offset())


@native
def check_multicast(wave: Wave, control: int) -> None:
    """Multicast only merges the requests of several workgroups, so its mask is all there is to check."""
    mask, count = bit_field(control, 0, 16), wave.dispatch.num_ctas
    if count > 1 and mask and (mask >> count or not mask >> wave.group.rank & 1):
        raise wave.error(
            f"uses the multicast mask {mask:#x}, which omits its workgroup or exceeds the cluster"
        )


def read_buffer(decoder: Decoder, operand: Slot) -> tuple[Value, Value]:
    """Read a raw buffer's resource as its base address and size."""
    words = decoder.scalar_registers(operand, 4)
    if decoder.family.has_wide_buffer_sizes:
        base, size = bits_at(words, 0, 57), bits_at(words, 57, 45)
        is_structured = bits_at(words, 108, 14) | bits_at(words, 124, 1)
    elif decoder.family.has_range_check_modes:
        base, size = bits_at(words, 0, 48), where(bits_at(words, 108, 6), bits_at(words, 64, 32), 0)
        is_structured = bits_at(words, 62, 2) | bits_at(words, 119, 1) | bits_at(words, 124, 2) ^ _RAW_CHECK
    else:
        base, size = bits_at(words, 0, 48), where(bits_at(words, 111, 4), bits_at(words, 64, 32), 0)
        is_structured = bits_at(words, _SWIZZLES, 1) | bits_at(words, _ADDS_LANE, 1)
    is_needed = (decoder.exec != 0) | decoder.name.startswith("s_")
    with when((is_structured | bits_at(words, 126, 2) != 0) & is_needed):
        stop(decoder.wave.error, "uses a buffer resource that is not a raw buffer")
    return base, size


def _ask_buffer(decoder: Decoder, operands: Sequence[Slot], size: int, piece: int, takes_part: Value) -> None:
    """Pieces beyond the buffer's size are left out: they read as zero and are not written."""
    vector, resource, scalar = operands
    if "idxen" in decoder.modifiers:
        raise unsupported("idxen")
    (base, room), shift = read_buffer(decoder, resource), decoder.scalar(scalar)
    offsets = decoder.stored(vector, "u32", SOURCE0)
    if decoder.family.has_wide_buffer_sizes:  # The scalar offset counts against the size, and nothing wraps.
        shift += decoder.offset()
        room -= shift
    else:
        offsets += decoder.offset().astype("u32")
        if decoder.family.has_range_check_modes:
            room -= shift
    near, beyond = clip(room, 0, MASK32).astype("u32"), clip(room - MASK32, 0, size).astype("u32")
    lengths = minimum(minimum(near - minimum(offsets, near), size) + beyond, size) & -piece
    ask(decoder, offsets.astype("i64") + (base + shift), lengths, takes_part & (lengths != 0))
