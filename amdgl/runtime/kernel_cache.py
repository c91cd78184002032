"""Keeps the kernels of Gluon launches on disk, as JSON: reading an entry runs nothing.

The key holds the IR, the options, the toolchain and amdgl's source.
"""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from importlib.metadata import version

from amdgl.cache import DiskCache, digest, source_digest
from amdgl.codegen import generate
from amdgl.compiler import KernelStages
from amdgl.diagnostics import Location, Remark
from amdgl.machine.program import Listed
from amdgl.options import Options
from amdgl.pipeline import Pipeline
from amdgl.runtime.kernel import Kernel, Metadata
from amdgl.targets import find_target
from amdgl.toolchain import find_generator, find_lld, ocml_candidates

_DISK = DiskCache("kernels")


def cached_kernel(ir: str, options: Options, compile: Callable[[], Kernel]) -> Kernel:
    """The kernel that `compile` makes from this IR with these options, by amdgl's own code alone."""
    pipeline = options.get("pipeline") or Pipeline()
    if pipeline.observers:
        return compile()
    settings = repr(sorted({**options, "pipeline": pipeline}.items()))
    key = digest(source_digest(), *(ascii(part).encode() for part in (ir, settings, _toolchain(options))))
    if entry := _DISK.read(key):
        return _decoded(entry, key, options)
    kernel = compile()
    _DISK.write(key, _encoded(kernel))
    code = _StoredCode(
        kernel.asm["hsaco"], _listing_of(kernel), key, partial(kernel.asm.__getitem__, "amdgcn")
    )
    return Kernel(
        kernel.metadata, KernelStages(kernel.asm["ttgir"], kernel.asm["llir"], code), kernel.remarks
    )


@dataclass(frozen=True)
class _StoredCode:
    """The assembly has an entry of its own, since it is made only when it is first read."""

    hsaco: bytes
    listing: tuple[Listed, ...] | None
    key: bytes
    make_assembly: Callable[[], str]

    @cached_property
    def assembly(self) -> str:
        key = digest(self.key, b"assembly")
        if not (entry := _DISK.read(key)):
            _DISK.write(key, entry := self.make_assembly().encode())
        return entry.decode()


@cache
def _library_versions() -> list[str]:
    return [version("llvmlite"), version("xdsl")]


def _toolchain(options: Options) -> list[object]:
    generator = find_generator(options.get("code_generator"))
    paths = [generator.path, generator.assembler, find_lld() or "", *map(str, ocml_candidates())]
    files = {path: os.stat(path) for path in paths if os.path.isfile(path)}
    return [_library_versions(), *((path, each.st_size, each.st_mtime_ns) for path, each in files.items())]


def _listing_of(kernel: Kernel) -> tuple[Listed, ...] | None:
    return getattr(kernel.asm, "listing", None)


def _encoded(kernel: Kernel) -> bytes:
    record = {
        "metadata": kernel.metadata.to_json(),
        "remarks": [asdict(each) for each in kernel.remarks],
        "ttgir": kernel.asm["ttgir"],
        "llir": kernel.asm["llir"],
        "hsaco": b64encode(kernel.asm["hsaco"]).decode(),
        "listing": _listing_of(kernel),
    }
    return json.dumps(record).encode()


def _decoded(entry: bytes, key: bytes, options: Options) -> Kernel:
    record = json.loads(entry)
    metadata = Metadata.from_json(record["metadata"])
    remarks = tuple(
        Remark(each["message"], each["location"] and Location(**each["location"]))
        for each in record["remarks"]
    )
    make_assembly = partial(_assembly_of, record["llir"], metadata.arch, options.get("code_generator"))
    listing = record["listing"] and tuple(map(tuple, record["listing"]))
    code = _StoredCode(b64decode(record["hsaco"]), listing, key, make_assembly)
    return Kernel(metadata, KernelStages(record["ttgir"], record["llir"], code), remarks)


def _assembly_of(llvm_ir: str, arch: str, generator: str | None) -> str:
    return generate(llvm_ir, find_target(arch), generator).assembly
