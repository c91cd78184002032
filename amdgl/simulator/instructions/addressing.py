"""How each kind of memory instruction finds its bytes."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from amdgl.machine import Operand, Special
from amdgl.simulator.decoder import SOURCE0, Decoder, Reader, ScalarReader, is_absent
from amdgl.simulator.formats import MASK32, Array, any_set, bit_field
from amdgl.simulator.lds import conflict_cycles
from amdgl.simulator.memory import PRIVATE_APERTURE, SHARED_APERTURE, Place, subset
from amdgl.simulator.wave import EVERY_LANE, Wave
from amdgl.simulator.worlds import certain_in_active_lanes

Locator = Callable[[Wave, Any], list[Place]]
"""Gives the places of some lanes, all of which are active."""

_ADDRESS = np.dtype(np.int64)
_SCRATCH_APERTURE_BITS = 57


def access_size(name: str) -> int:
    """The bytes a lane, from the type in a mnemonic."""
    return int(re.findall(r"_(?:[biuf]|bf)(\d+)", name)[-1]) // 8 * (2 if "_pk_" in name else 1)


def _addresses(wave: Wave, read: Reader, lanes: Any) -> Array:
    return certain_in_active_lanes(wave, read, "an address")[lanes]


def register_words(decoder: Decoder, operand: Operand, count: int) -> Callable[[Wave], int]:
    """Read consecutive scalar registers as one integer."""
    if is_absent(operand):
        return lambda wave: 0
    first = decoder.scalar_register(operand, count)
    return lambda wave: _joined(wave.scalars[first : first + count])


def _joined(words: Sequence[int]) -> int:
    return int.from_bytes(struct.pack(f"<{len(words)}I", *words), "little")


def lds_locator(
    decoder: Decoder, operand: Operand, offset: int, size: int, reads: bool, field: int = SOURCE0
) -> Locator:
    """Loops and programs repeat their LDS addresses, so the code remembers what each pattern gave."""
    read, target, pc = decoder.stored(operand, "u32", field), decoder.code.target, decoder.pc
    uses_banks = decoder.name.startswith("ds_")
    can_mask = uses_banks or not reads  # Nothing says that an async store skips a lane.
    patterns, form = decoder.code.patterns, (offset, size, reads, uses_banks)

    def locate(wave: Wave, lanes: Any) -> list[Place]:
        lds, registers = (
            wave.group.lds,
            certain_in_active_lanes(wave, read, "an address") if wave.doubtful else read(wave),
        )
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


def _address_parts(
    decoder: Decoder, vector: Operand, base: Operand, size: int, base_kind: str
) -> tuple[ScalarReader, Reader]:
    """What all lanes share, and what each adds: a 64-bit address, or a 32-bit offset from a scalar base."""
    offset, scale = decoder.number("offset"), size if "scale_offset" in decoder.modifiers else 1
    if is_absent(base) and base_kind == "i64":
        return (lambda wave: offset), decoder.stored(vector, "i64", SOURCE0)
    is_signed = decoder.family.has_signed_lane_offsets or base_kind == "i32"
    read, read_base = (
        decoder.stored(vector, "i32" if is_signed else "u32", SOURCE0),
        decoder.scalar(base, base_kind),
    )
    factor = np.array(scale, np.int64)
    return (lambda wave: read_base(wave) + offset), (lambda wave: read(wave) * factor)


def memory_locator(decoder: Decoder, operands: Sequence[Operand], size: int, writes: bool) -> Locator:
    """For the address operands of a global, cluster, flat, scratch or buffer instruction."""
    space = decoder.name.partition("_")[0]
    if space == "buffer":
        return _buffer_locator(decoder, operands, size, writes)
    vector, base = (*operands, Special("off"))[:2]
    read_base, read_offsets = _address_parts(
        decoder, vector, base, size, "i32" if space == "scratch" else "i64"
    )

    def read(wave: Wave) -> Array:
        return read_offsets(wave) + read_base(wave)

    def locate_global(wave: Wave, lanes: Any) -> list[Place]:
        if wave.doubtful:
            certain_in_active_lanes(wave, read, "an address")
        offsets = read_offsets(wave) if lanes is EVERY_LANE else read_offsets(wave)[lanes]
        return [wave.launch.memory.place(wave, read_base(wave), offsets, lanes, size, writes)]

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
def _buffer_extent(is_wide: bool, *words: int) -> tuple[int, int] | None:
    """The base address and size of a raw buffer."""
    resource = _joined(words)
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
    first, is_wide = decoder.scalar_register(operand, 4), decoder.family.has_wide_buffer_sizes

    def read_buffer(wave: Wave) -> tuple[int, int]:
        if extent := _buffer_extent(is_wide, *wave.scalars[first : first + 4]):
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
    # A wide buffer counts the scalar offset against its size, and its offsets do not wrap.
    wrapping_offset = np.array(0 if is_wide else offset & MASK32, np.uint32)
    scalar_offset, wraps = offset * is_wide, bool(wrapping_offset)
    piece = size if "atomic" in decoder.name else min(size, 4)

    def read_offsets(wave: Wave) -> Array:
        offsets = read_lane_offset(wave)
        return (offsets + wrapping_offset if wraps else offsets).astype(_ADDRESS)

    def read_addresses(wave: Wave) -> Array:
        """Or -1 out of range, where the offset cannot matter."""
        (base, room), offsets = read_buffer(wave), read_offsets(wave)
        shift = read_scalar(wave) + scalar_offset
        return np.where(offsets + piece + shift * is_wide <= room, offsets + (base + shift), -1)

    def locate(wave: Wave, lanes: Any) -> list[Place]:
        if not wave.exec:
            return []
        if wave.doubtful:
            certain_in_active_lanes(wave, read_addresses, "an address")
        (base, room), shift = read_buffer(wave), read_scalar(wave) + scalar_offset
        offsets = read_offsets(wave) if lanes is EVERY_LANE else read_offsets(wave)[lanes]
        room -= shift * is_wide
        place, base = wave.launch.memory.place, base + shift
        if (reach := offsets.item(offsets.argmax())) + size <= room:
            return [place(wave, base, offsets, lanes, size, writes, reach=reach)]
        if offsets.item(offsets.argmin()) + piece > room:
            return []
        is_whole = offsets <= room - size
        places = [place(wave, base, offsets[is_whole], subset(lanes, is_whole), size, writes)]
        if size == piece or not any_set((offsets <= room - piece) ^ is_whole):
            return places
        for first in range(0, size - piece, piece):
            if not any_set(fits := ~is_whole & (offsets <= room - first - piece)):
                break
            part = subset(lanes, fits), slice(first, first + piece)
            places.append(place(wave, base + first, offsets[fits], part, piece, writes))
        return places

    return locate
