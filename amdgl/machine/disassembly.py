"""Has `llvm-objdump` list the instructions of a code object."""

import re
import struct
import subprocess
import tempfile
from pathlib import Path

from amdgl.diagnostics import SimulationError
from amdgl.machine.elf import FLAGS_OFFSET, Section
from amdgl.machine.program import Listed
from amdgl.targets import TARGETS, Target
from amdgl.toolchain import find_objdump

_LISTED = re.compile(r"\t(.*?)\s*// ([0-9A-F]+): ")
_SCALE_PREFIXES = (0xCC35, 0xCC3A)


def disassemble(image: bytes, code: Section, target: Target) -> list[Listed]:
    # An older objdump would refuse the number of a revision, though it knows the instructions.
    image = image[:FLAGS_OFFSET] + bytes([TARGETS[target.chip].elf_machine]) + image[FLAGS_OFFSET + 1 :]
    listing = _list(image, code, target)
    prefixes = [
        code.offset + offset
        for offset, text in listing
        if text.startswith(".long") and struct.unpack_from("<H", code.data, offset + 2)[0] in _SCALE_PREFIXES
    ]
    return _list(_with_older_scale_prefixes(image, prefixes), code, target) if prefixes else listing


def _list(image: bytes, code: Section, target: Target) -> list[Listed]:
    if not (objdump := find_objdump()):
        raise SimulationError(
            "reading a code object needs llvm-objdump; install it, set AMDGL_OBJDUMP, or give the assembly"
        )
    features = ["--mattr=+real-true16"] if target.has_half_registers else []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.hsaco")
        path.write_bytes(image)
        command = [objdump, "--disassemble", f"--mcpu={target.chip}", *features, str(path)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    matches = filter(None, map(_LISTED.match, result.stdout.splitlines()))
    listing = [(int(match[2], 16) - code.address, match[1]) for match in matches]
    if result.returncode or not listing:
        raise SimulationError(
            f"{objdump} cannot disassemble code for {target.name}: {result.stderr.strip()[:200]}"
        )
    return listing


def _with_older_scale_prefixes(image: bytes, offsets: list[int]) -> bytes:
    """LLVM 22 reads a scaled WMMA only if the unused third source of its prefix is v0; later ones write 0."""
    patched = bytearray(image)
    for offset in offsets:
        (sources,) = struct.unpack_from("<I", patched, offset + 4)
        struct.pack_into("<I", patched, offset + 4, sources & ~(0x1FF << 18) | 0x100 << 18)
    return bytes(patched)
