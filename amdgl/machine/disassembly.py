"""Turns a linked code object into the assembly text that `read_assembly` reads.

`llvm-objdump` gives the instructions and their source lines. Every address in them becomes a label, since
assembly text says nothing of where an instruction lies.
"""

import io
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack
from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from amdgl.diagnostics import SimulationError
from amdgl.targets import TARGETS, Target
from amdgl.toolchain import find_objdump

_LISTED = re.compile(r"\t(.*?)\s*// ([0-9A-F]+): ((?:[0-9A-F]{8} ?)+).*")
_SOURCE_LINE = re.compile(r"; (.+):(\d+)")
_ADDED_LITERAL = re.compile(
    r"(s_add(?:c_u32|_u32|_nc_u64|_co_u32|_co_ci_u32) (\S+), \2, )(?:lit(?:64)?\()?(-?\w+)\)?"
)
_SCALE_PREFIXES = (0xCC35, 0xCC3A)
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


@dataclass
class _Listed:
    """One instruction of the listing."""

    address: int
    words: list[int]
    text: str
    source: tuple[str, int] | None


def disassemble(image: bytes) -> str:
    try:
        return "\n".join(_assembly_lines(image)) + "\n"
    except (ELFError, ValueError, LookupError, TypeError, struct.error) as error:
        raise SimulationError(f"the file is not a linked AMDGPU code object ({error})") from None


def _assembly_lines(image: bytes) -> Iterator[str]:
    elf: Any = ELFFile(io.BytesIO(image))
    if elf["e_machine"] != "EM_AMDGPU" or elf["e_type"] != "ET_DYN":
        raise ValueError(f"it is {elf['e_type']} for {elf['e_machine']}")
    if any(section["sh_type"] == "SHT_RELA" for section in elf.iter_sections()):
        raise SimulationError(
            "the code object needs relocating when it is loaded; simulate its assembly instead"
        )
    notes = (note for segment in elf.iter_segments("PT_NOTE") for note in segment.iter_notes())
    metadata = msgpack.unpackb({note["n_name"]: note["n_descdata"] for note in notes}["AMDGPU"])
    arch = metadata["amdhsa.target"].partition(":")[0].rpartition("-")[2]
    if arch not in TARGETS:
        raise SimulationError(f"the code is for '{arch}'; the simulator runs {', '.join(TARGETS)}")
    symbols = {
        symbol.name: symbol["st_value"]
        for table in elf.iter_sections("SHT_DYNSYM")
        for symbol in table.iter_symbols()
    }

    def file_offset(address: int) -> int:
        (offset,) = elf.address_offsets(address)
        return offset

    listing = _list(image, arch)
    if prefixes := [
        each for each in listing if each.text.startswith(".long") and each.words[0] >> 16 in _SCALE_PREFIXES
    ]:
        listing = _list(
            _with_older_scale_prefixes(image, [file_offset(each.address) for each in prefixes]), arch
        )
    labels = {address: [_label(address)] for address in _name_addresses(listing)}
    kernels = metadata["amdhsa.kernels"]
    for kernel in kernels:
        labels.setdefault(symbols[kernel[".name"]], []).append(_quoted(kernel[".name"]))

    yield f'\t.amdgcn_target "amdgcn-amd-amdhsa--{arch}"'
    yield from _code_lines(listing, labels)
    for section in elf.iter_sections():
        is_data = section["sh_flags"] & (SH_FLAGS.SHF_ALLOC | SH_FLAGS.SHF_EXECINSTR) == SH_FLAGS.SHF_ALLOC
        if is_data and section["sh_type"] in ("SHT_PROGBITS", "SHT_NOBITS"):
            yield f"\t.section {section.name}"
            yield from _data_lines(section["sh_addr"], section.data(), labels)
    for kernel in kernels:
        start = file_offset(symbols[kernel[".symbol"]])
        yield from _descriptor_lines(kernel[".name"], image[start : start + _DESCRIPTOR_BYTES], TARGETS[arch])
    yield from _metadata_lines(kernels)


def _list(image: bytes, arch: str) -> list[_Listed]:
    if not (objdump := find_objdump()):
        raise SimulationError(
            "running a code object needs llvm-objdump; install it, set AMDGL_OBJDUMP, or give the assembly"
        )
    features = ["--mattr=+real-true16"] if TARGETS[arch].has_half_registers else []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.hsaco")
        path.write_bytes(image)
        command = [objdump, "--disassemble", "--line-numbers", f"--mcpu={arch}", *features, str(path)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    listing, source = [], None
    for line in result.stdout.splitlines():
        if match := _LISTED.fullmatch(line):
            listing.append(
                _Listed(int(match[2], 16), [int(word, 16) for word in match[3].split()], match[1], source)
            )
        elif match := _SOURCE_LINE.fullmatch(line):
            source = match[1], int(match[2])
    if result.returncode or not listing:
        raise SimulationError(f"{objdump} cannot disassemble code for {arch}: {result.stderr.strip()[:200]}")
    return listing


def _with_older_scale_prefixes(image: bytes, offsets: list[int]) -> bytes:
    """LLVM 22 reads a scaled WMMA only if the unused third source of its prefix is v0; later ones write 0."""
    patched = bytearray(image)
    for offset in offsets:
        (sources,) = struct.unpack_from("<I", patched, offset + 4)
        struct.pack_into("<I", patched, offset + 4, sources & ~(0x1FF << 18) | 0x100 << 18)
    return bytes(patched)


def _label(address: int) -> str:
    return f".L{address:x}"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\\n]', lambda match: f"\\{ord(match[0]):03o}", text) + '"'


def _name_addresses(listing: list[_Listed]) -> Iterator[int]:
    """Replace the distances in branches, and those added to the program counter, by labels."""
    for index, instruction in enumerate(listing):
        mnemonic, after = instruction.text.split()[0], instruction.address + 4
        if mnemonic.startswith(("s_branch", "s_cbranch_")):
            target = after + 4 * ((instruction.words[0] & 0xFFFF ^ 0x8000) - 0x8000)
            instruction.text = f"{mnemonic} {_label(target)}"
            yield target
        elif mnemonic in ("s_get_pc_i64", "s_getpc_b64"):
            following = (
                (each, _ADDED_LITERAL.fullmatch(each.text)) for each in listing[index + 1 : index + 8]
            )
            additions = [(each, match) for each, match in following if match]
            relocations = ["rel64+4"] if "u64" in additions[0][0].text else ["rel32@lo+4", "rel32@hi+12"]
            target = after + (int(additions[0][1][3], 0) & 0xFFFFFFFF ^ 0x80000000) - 0x80000000
            for (addition, match), relocation in zip(additions, relocations):
                addition.text = f"{match[1]}{_label(target)}@{relocation}"
            yield target


def _code_lines(listing: list[_Listed], labels: Mapping[int, list[str]]) -> Iterator[str]:
    files: dict[str, int] = {}
    source = None
    for instruction in listing:
        yield from (f"{label}:" for label in labels.get(instruction.address, ()))
        if instruction.source and instruction.source != source:
            file, line = source = instruction.source
            if file not in files:
                yield f"\t.file {files.setdefault(file, len(files) + 1)} {_quoted(file)}"
            yield f"\t.loc {files[file]} {line} 0"
        yield f"\t{instruction.text}"


def _data_lines(start: int, contents: bytes, labels: Mapping[int, list[str]]) -> Iterator[str]:
    cuts = sorted({start, *(address for address in labels if start <= address < start + len(contents))})
    for address, end in zip(cuts, [*cuts[1:], start + len(contents)]):
        yield from (f"{label}:" for label in labels.get(address, ()))
        yield (
            '\t.ascii "' + "".join(f"\\{byte:03o}" for byte in contents[address - start : end - start]) + '"'
        )


def _descriptor_lines(name: str, descriptor: bytes, target: Target) -> Iterator[str]:
    bits = int.from_bytes(descriptor, "little")

    def field(first: int, width: int) -> int:
        return bits >> first & (1 << width) - 1

    fields = {key: field(*place) for key, place in _DESCRIPTOR_FIELDS.items()}
    fields["next_free_vgpr"] = target.vgpr_granule * (field(384, 6) + 1)
    if target.has_named_barriers:
        fields |= {"user_sgpr_count": field(417, 6), "named_barrier_count": field(366, 3)}
    if target.matrix_cores == "mfma":
        fields["accum_offset"] = 4 * (field(352, 6) + 1)
    yield f"\t.amdhsa_kernel {_quoted(name)}"
    yield from (f"\t\t.amdhsa_{key} {value}" for key, value in fields.items())
    yield "\t.end_amdhsa_kernel"


def _metadata_lines(kernels: list[dict[str, Any]]) -> Iterator[str]:
    """The fields that a launch needs, indented as LLVM does."""
    yield "\t.amdgpu_metadata"
    yield "amdhsa.kernels:"
    for kernel in kernels:
        yield "  - .args:"
        for argument in kernel.get(".args", ()):
            yield f"      - .offset: {argument['.offset']}"
            yield from (f"        {key}: {argument[key]}" for key in (".size", ".value_kind"))
        yield f"    .max_flat_workgroup_size: {kernel['.max_flat_workgroup_size']}"
        yield from (f"    {key}: {kernel[key]}" for key in kernel if key.endswith(("_count", "_fixed_size")))
        if ".cluster_dims" in kernel:
            yield "    .cluster_dims:"
            yield from (f"      - {extent}" for extent in kernel[".cluster_dims"])
    yield "\t.end_amdgpu_metadata"
