"""How each kind of memory instruction finds its bytes."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from amdgl.assembly import Operand, Special
from amdgl.simulator.decoder import SOURCE0, Decoder, Reader, is_absent
from amdgl.simulator.formats import MASK32, Array, any_set, bit_field
from amdgl.simulator.lds import conflict_cycles
from amdgl.simulator.memory import PRIVATE_APERTURE, SHARED_APERTURE, Place, subset
from amdgl.simulator.wave import EVERY_LANE, Wave
from amdgl.simulator.worlds import certain_in_active_lanes

Locator = Callable[[Wave, Any], list[Place]]
"""Gives the places of some lanes, all of which are active."""

_SCRATCH_APERTURE_BITS = 57


def access_size(name: str) -> int:
    """The bytes a lane, from the type in a mnemonic."""
    return int(re.findall(r"_(?:[biuf]|bf)(\d+)", name)[-1]) // 8 * (2 if "_pk_" in name else 1)


def _addresses(wave: Wave, read: Reader, lanes: Any) -> Array:
    addresses = certain_in_active_lanes(wave, read, "an address")
    return addresses if lanes is EVERY_LANE else addresses[lanes]


def register_words(decoder: Decoder, operand: Operand, count: int) -> Callable[[Wave], int]:
    """Read consecutive scalar registers as one integer."""
    if is_absent(operand):
        return lambda wave: 0
    first, pack = decoder.scalar_register(operand, count), struct.Struct(f"<{count}I").pack
    return lambda wave: int.from_bytes(pack(*wave.scalars[first : first + count]), "little")


def lds_locator(
    decoder: Decoder, operand: Operand, offset: int, size: int, reads: bool, field: int = SOURCE0
) -> Locator:
    """Loops and programs repeat their LDS addresses, so the code remembers what each pattern gave."""
    read, target, pc = decoder.stored(operand, "u32", field), decoder.code.target, decoder.pc
    uses_banks = decoder.name.startswith("ds_")
    can_mask = uses_banks or not reads  # Nothing says that an async store skips a lane.
    patterns, form = decoder.code.patterns, (offset, size, reads, uses_banks)

    def locate(wave: Wave, lanes: Any) -> list[Place]:
        lds, registers = wave.group.lds, certain_in_active_lanes(wave, read, "an address")
        key = registers.tobytes(), form, lds.size, None if lanes is EVERY_LANE else wave.exec
        if (pattern := patterns.get(key)) is None:
            place = lds.place(
                wave, registers[lanes].astype(np.int64) + offset & MASK32, lanes, size, can_mask
            )
            cycles = conflict_cycles(target, place, reads) if uses_banks else 0
            pattern = patterns.keep(key, (place.part, place.footprint, cycles))
        part, footprint, cycles = pattern
        wave.launch.conflict_cycles[pc] += cycles
        return [Place(lds, part, footprint)]

    return locate


def _linear_addresses(decoder: Decoder, vector: Operand, base: Operand, size: int, base_kind: str) -> Reader:
    """A 64-bit address for each lane, or a scalar base and a 32-bit offset for each lane."""
    offset, scale = decoder.number("offset"), size if "scale_offset" in decoder.modifiers else 1
    if is_absent(base) and base_kind == "i64":
        read_address = decoder.stored(vector, "i64", SOURCE0)
        return (lambda wave: read_address(wave) + offset) if offset else read_address
    is_signed = decoder.family.has_signed_lane_offsets or base_kind == "i32"
    read, read_base = (
        decoder.stored(vector, "i32" if is_signed else "u32", SOURCE0),
        decoder.scalar(base, base_kind),
    )
    if scale == 1:
        return lambda wave: read(wave).astype(np.int64) + (read_base(wave) + offset)
    return lambda wave: read(wave).astype(np.int64) * scale + (read_base(wave) + offset)


def memory_locator(decoder: Decoder, operands: Sequence[Operand], size: int, writes: bool) -> Locator:
    """For the address operands of a global, cluster, flat, scratch or buffer instruction."""
    space = decoder.name.partition("_")[0]
    if space == "buffer":
        return _buffer_locator(decoder, operands, size, writes)
    vector, base = (*operands, Special("off"))[:2]
    read = _linear_addresses(decoder, vector, base, size, "i32" if space == "scratch" else "i64")

    def locate_global(wave: Wave, lanes: Any) -> list[Place]:
        return [wave.launch.memory.place(wave, 0, _addresses(wave, read, lanes), lanes, size, writes)]

    def locate_multicast(wave: Wave, lanes: Any) -> list[Place]:
        check_multicast(wave, read_mask(wave))
        return locate_global(wave, lanes)

    def locate_scratch(wave: Wave, lanes: Any) -> list[Place]:
        return [wave.scratch.place(wave, _addresses(wave, read, lanes), lanes, size)]

    def locate_flat(wave: Wave, lanes: Any) -> list[Place]:
        addresses = _addresses(wave, read, lanes)
        is_shared = addresses >> 32 == SHARED_APERTURE >> 32
        is_private = addresses >> _SCRATCH_APERTURE_BITS == PRIVATE_APERTURE >> _SCRATCH_APERTURE_BITS
        is_global = ~(is_shared | is_private)
        places = [
            wave.launch.memory.place(wave, 0, addresses[is_global], subset(lanes, is_global), size, writes)
        ]
        for memory, is_inside in ((wave.group.lds, is_shared), (wave.scratch, is_private)):
            if is_inside.any():
                places.append(
                    memory.place(wave, addresses[is_inside] & MASK32, subset(lanes, is_inside), size)
                )
        return places

    read_mask = decoder.scalar(Special("m0" if space == "cluster" else "null"))
    return {"scratch": locate_scratch, "flat": locate_flat, "cluster": locate_multicast}.get(
        space, locate_global
    )


def check_multicast(wave: Wave, control: int) -> None:
    """Multicast only merges the requests of several workgroups, so its mask is all there is to check."""
    mask, count = bit_field(control, 0, 16), wave.launch.num_ctas
    if count > 1 and mask and (mask >> count or not mask >> wave.group.rank & 1):
        raise wave.error(
            f"uses the multicast mask {mask:#x}, which omits its workgroup or exceeds the cluster"
        )


@lru_cache(maxsize=1024)
def _buffer_extent(resource: int, is_wide: bool) -> tuple[int, int] | None:
    """The base address and size of a raw buffer."""
    if is_wide:
        base, size = bit_field(resource, 0, 57), bit_field(resource, 57, 45)
        is_structured = bit_field(resource, 108, 14) or bit_field(resource, 124, 1)
    else:
        is_bound = bit_field(resource, 111, 4) != 0
        base, size = bit_field(resource, 0, 48), bit_field(resource, 64, 32) * is_bound
        is_structured = bit_field(resource, 63, 1) or bit_field(resource, 119, 1)
    return None if is_structured or resource >> 126 else (base, size)


def buffer_reader(decoder: Decoder, operand: Operand) -> Callable[[Wave], tuple[int, int]]:
    """Read a buffer resource as its base address and size."""
    read, is_wide = register_words(decoder, operand, 4), decoder.family.has_wide_buffer_sizes

    def read_buffer(wave: Wave) -> tuple[int, int]:
        if extent := _buffer_extent(read(wave), is_wide):
            return extent
        raise wave.error("uses a buffer resource that is not a raw buffer")

    return read_buffer


def _buffer_locator(decoder: Decoder, operands: Sequence[Operand], size: int, writes: bool) -> Locator:
    """Dwords beyond the buffer's size have no place: they read as zero and are not written."""
    vector, resource, scalar = operands
    if "idxen" in decoder.modifiers:
        raise decoder.unsupported("idxen")
    read_lane_offset, read_scalar = decoder.stored(vector, "u32", SOURCE0), decoder.scalar(scalar)
    read_buffer, offset = buffer_reader(decoder, resource), decoder.number("offset")
    is_wide = decoder.family.has_wide_buffer_sizes
    wrap = -1 if is_wide else MASK32
    piece = size if "atomic" in decoder.name else min(size, 4)

    def read_offsets(wave: Wave) -> Array:
        offsets = read_lane_offset(wave).astype(np.int64)
        return offsets + offset & wrap if offset else offsets

    def read_addresses(wave: Wave) -> Array:
        """Or -1 out of range, where the offset cannot matter."""
        (base, room), offsets = read_buffer(wave), read_offsets(wave)
        shift = read_scalar(wave)
        return np.where(offsets + piece + shift * is_wide <= room, offsets + (base + shift), -1)

    def locate(wave: Wave, lanes: Any) -> list[Place]:
        if not wave.exec:
            return []
        if wave.doubtful:
            certain_in_active_lanes(wave, read_addresses, "an address")
        (base, room), shift, offsets = read_buffer(wave), read_scalar(wave), read_offsets(wave)[lanes]
        room -= shift * is_wide
        place, base = wave.launch.memory.place, base + shift
        if offsets.item(offsets.argmax()) + size <= room:
            return [place(wave, base, offsets, lanes, size, writes)]
        is_whole = offsets <= room - size
        places = []
        if any_set(is_whole):
            places.append(place(wave, base, offsets[is_whole], subset(lanes, is_whole), size, writes))
        for first in range(0, size - piece, piece):
            if not any_set(fits := ~is_whole & (offsets <= room - first - piece)):
                break
            part = subset(lanes, fits), slice(first, first + piece)
            places.append(place(wave, base + first, offsets[fits], part, piece, writes))
        return places

    return locate
