"""Reads a linked code object into a `Program`.

The text of the instructions comes from a *listing*: the compiler's own, or else `llvm-objdump`'s. Every
address in them becomes a label, since a program says nothing of where an instruction lies.
"""

import re
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import msgpack

from amdgl.diagnostics import SimulationError
from amdgl.machine import elf
from amdgl.machine.disassembly import disassemble
from amdgl.machine.line_table import read_places
from amdgl.machine.program import Argument, DataSection, Instruction, KernelInfo, Listed, Program
from amdgl.machine.reader import ENTRY_SEQUENCE
from amdgl.targets import TARGETS, Target

_ADDED_LITERAL = re.compile(r"(s_add(?:c_u32|_u32|_nc_u64|_co_u32|_co_ci_u32) (\S+), \2, )\S+")
_DESCRIPTOR_BYTES = 64
_DESCRIPTOR_FIELDS = {  # first bit, width
    "group_segment_fixed_size": (0, 32),
    "private_segment_fixed_size": (32, 32),
    "kernarg_size": (64, 32),
    "float_round_mode_32": (396, 2),
    "float_round_mode_16_64": (398, 2),
    "float_denorm_mode_32": (400, 2),
    "float_denorm_mode_16_64": (402, 2),
    "fp16_overflow": (410, 1),
    "system_sgpr_private_segment_wavefront_offset": (416, 1),
    "user_sgpr_count": (417, 5),
    "system_sgpr_workgroup_id_x": (423, 1),
    "system_sgpr_workgroup_id_y": (424, 1),
    "system_sgpr_workgroup_id_z": (425, 1),
    "system_sgpr_workgroup_info": (426, 1),
    "user_sgpr_private_segment_buffer": (448, 1),
    "user_sgpr_dispatch_ptr": (449, 1),
    "user_sgpr_queue_ptr": (450, 1),
    "user_sgpr_kernarg_segment_ptr": (451, 1),
    "user_sgpr_dispatch_id": (452, 1),
    "user_sgpr_flat_scratch_init": (453, 1),
    "user_sgpr_private_segment_size": (454, 1),
    "uses_dynamic_stack": (459, 1),
    "user_sgpr_kernarg_preload_length": (464, 7),
    "user_sgpr_kernarg_preload_offset": (471, 9),
}


def read_code_object(image: bytes, listing: Sequence[Listed] | None = None) -> Program:
    try:
        return _read(image, listing)
    except (ValueError, LookupError, TypeError, StopIteration, struct.error) as error:
        raise SimulationError(f"the file is not a linked AMDGPU code object ({error})") from None


def _read(image: bytes, listing: Sequence[Listed] | None) -> Program:
    sections, symbols = elf.read_linked(image)
    if any(section.type == elf.RELA for section in sections):
        raise SimulationError("the code object needs relocating when it is loaded; give its assembly instead")
    metadata = msgpack.unpackb(dict(elf.notes(sections))[b"AMDGPU"])
    program = Program()
    program.set_target(metadata.get("amdhsa.target") or _chip_in_header(image))
    if program.arch not in TARGETS:
        raise SimulationError(f"the code is for '{program.arch}'; amdgl knows {', '.join(TARGETS)}")
    target, code = TARGETS[program.arch], next(each for each in sections if each.name == b".text")
    entries = {kernel[".name"]: symbols[kernel[".name"].encode()] for kernel in metadata["amdhsa.kernels"]}
    if listing is None:
        listing = disassemble(image, code, target)
    else:
        listing = sorted({*listing, *_entry_sequences(code, listing, entries.values())})

    addresses, texts = [code.address + offset for offset, _ in listing], [text for _, text in listing]
    labels = {_label(address): address for address in _name_addresses(code, addresses, texts)} | entries
    program.listing = tuple(listing)
    program.instructions = list(map(Instruction, texts))
    program.find_places = partial(read_places, image, addresses)
    for section in sections:
        is_data = section.flags & (elf.ALLOC | elf.EXECUTE) == elf.ALLOC
        if is_data and section.type in (elf.PROGBITS, elf.NOBITS):
            program.sections[section.name.decode()] = DataSection(section.data)
    for label, address in labels.items():
        section = _section_at(sections, address)
        if section is code:
            program.labels[label] = bisect_left(addresses, address)
        else:
            program.data_symbols[label] = section.name.decode(), address - section.address
    for kernel in metadata["amdhsa.kernels"]:
        section = _section_at(sections, address := symbols[kernel[".symbol"].encode()])
        descriptor = section.data[address - section.address :][:_DESCRIPTOR_BYTES]
        program.kernels[kernel[".name"]] = _kernel_info(kernel, _descriptor_fields(descriptor, target))
    return program


def _chip_in_header(image: bytes) -> str:
    """The metadata of hand-written code often names no target."""
    number = image[elf.FLAGS_OFFSET]
    return next((name for name in TARGETS if TARGETS[name].elf_machine == number), f"ELF machine {number:#x}")


def _section_at(sections: Sequence[elf.Section], address: int) -> elf.Section:
    loaded = [each for each in sections if each.flags & elf.ALLOC and each.address <= address]
    return max(loaded, key=lambda section: section.address)


def _entry_sequences(
    code: elf.Section, listing: Sequence[Listed], entries: Iterable[int]
) -> Iterator[Listed]:
    """A compiler's listing lacks the instructions that it emitted as data."""
    listed = {offset for offset, _ in listing}
    for entry in entries:
        offset = entry - code.address
        for words, text in ENTRY_SEQUENCE.items():
            if offset not in listed and code.data.startswith(struct.pack(f"<{len(words)}I", *words), offset):
                yield offset, text
                offset += 4 * len(words)


def _label(address: int) -> str:
    return f".L{address:x}"


def _name_addresses(code: elf.Section, addresses: list[int], texts: list[str]) -> Iterator[int]:
    """Replace the distances in branches, and those added to the program counter, by labels."""
    for index, (address, text) in enumerate(zip(addresses, texts)):
        if text.startswith(("s_branch", "s_cbranch_")):
            target = address + 4 + 4 * struct.unpack_from("<h", code.data, address - code.address)[0]
            texts[index] = f"{text.partition(' ')[0]} {_label(target)}"
            yield target
        elif text.startswith(("s_get_pc_i64", "s_getpc_b64")):
            following = enumerate(map(_ADDED_LITERAL.fullmatch, texts[index + 1 : index + 8]), index + 1)
            additions = [(position, match[1]) for position, match in following if match]
            if not additions:  # Hand-written code may add a register, or nothing.
                continue
            first, start = additions[0]
            target = address + 4 + struct.unpack_from("<i", code.data, addresses[first] + 4 - code.address)[0]
            relocations = ["rel64"] if "u64" in start else ["rel32@lo", "rel32@hi"]
            for (position, start), relocation in zip(additions, relocations):
                texts[position] = f"{start}{_label(target)}@{relocation}+{addresses[position] - address}"
            yield target


def _descriptor_fields(descriptor: bytearray, target: Target) -> dict[str, int]:
    bits = int.from_bytes(descriptor, "little")

    def field(first: int, width: int) -> int:
        return bits >> first & (1 << width) - 1

    fields = {key: field(*place) for key, place in _DESCRIPTOR_FIELDS.items()}
    fields["next_free_vgpr"] = target.vgpr_count_unit * (field(384, 6) + 1)
    if target.has_named_barriers:
        fields |= {"user_sgpr_count": field(417, 6), "named_barrier_count": field(366, 3)}
    if target.has_workgroup_processors:
        fields |= {"workgroup_processor_mode": field(413, 1), "wavefront_size32": field(458, 1)}
    if target.matrix_cores == "mfma":
        fields["accum_offset"] = 4 * (field(352, 6) + 1)
    return fields


def _kernel_info(note: dict[str, Any], descriptor: dict[str, int]) -> KernelInfo:
    arguments = [
        Argument(each[".offset"], each[".size"], each[".value_kind"]) for each in note.get(".args", ())
    ]
    fields: dict[str, Any] = {key[1:]: value for key, value in note.items() if type(value) is int}
    if ".cluster_dims" in note:
        fields["cluster_dims"] = tuple(note[".cluster_dims"])
    return KernelInfo(note[".name"], descriptor, arguments, fields)
