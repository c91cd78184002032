"""Makes a `Kernel` of code that any compiler has written."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from amdgl.diagnostics import SimulationError
from amdgl.machine.code_object import read_code_object
from amdgl.machine.loading import path_of, read_code, read_file, read_program
from amdgl.machine.printer import print_assembly
from amdgl.machine.program import Listed
from amdgl.runtime.kernel import Kernel, Metadata, TdmTile
from amdgl.simulator.code import find_kernel


@dataclass(frozen=True, eq=False)
class _CodeObjectStages(Mapping[str, Any]):
    """`Kernel.asm`, whose assembly is printed when it is read."""

    hsaco: bytes
    listing: tuple[Listed, ...]

    def __getitem__(self, stage: str) -> Any:
        if stage == "amdgcn":
            return print_assembly(read_code_object(self.hsaco, self.listing))
        return {"hsaco": self.hsaco}[stage]

    def __iter__(self) -> Iterator[str]:
        return iter(("hsaco", "amdgcn"))

    def __len__(self) -> int:
        return 2


def load_kernel(
    source: str | bytes | os.PathLike[str],
    *,
    name: str | None = None,
    metadata: Metadata | str | os.PathLike[str] | None = None,
    shared: int | None = None,
    num_warps: int | None = None,
    num_ctas: int | None = None,
    tensordesc_meta: list[TdmTile] | None = None,
) -> Kernel:
    """Load assembly or a code object for `simulate`. A code object needs `llvm-objdump`.

    Args:
        source: A path, assembly text, or the bytes of a code object.
        name: The kernel, if the code has several.
        metadata: amdgl's or Triton's JSON file. The default is the one beside `source`, if there is one.
        shared: The bytes of dynamic LDS. Without it or metadata, the kernel gets all that the target has.
        num_warps, num_ctas, tensordesc_meta: As in Triton. They override the metadata; the first two default
            to what the code was compiled for.
    """
    code, path = read_code(source), path_of(source)
    if metadata is None and path and path.with_suffix(".json").is_file():
        metadata = path.with_suffix(".json")
    if metadata is not None and not isinstance(metadata, Metadata):
        metadata = Metadata.from_json(read_file(Path(metadata)), str(metadata))

    program = read_program(code)
    stages = {"amdgcn": code} if isinstance(code, str) else _CodeObjectStages(code, program.listing)
    target, kernel = find_kernel(program, name or (metadata.name if metadata else None))

    if metadata is None:
        threads = kernel.metadata.get("max_flat_workgroup_size")
        cluster = kernel.metadata.get("cluster_dims")
        metadata = Metadata(
            name=kernel.name,
            arch=target.name,
            num_warps=threads // target.wave_size if isinstance(threads, int) else 1,
            num_ctas=cluster[0] if isinstance(cluster, tuple) else 1,
            warp_size=target.wave_size,
            shared=target.lds_bytes - kernel.descriptor.get("group_segment_fixed_size", 0),
        )
    elif (metadata.name, metadata.arch) != (kernel.name, target.name):
        raise SimulationError(
            f"the metadata is that of {metadata.name} for {metadata.arch}, "
            f"but the code is {kernel.name} for {target.name}"
        )
    given: dict[str, Any] = {
        "shared": shared,
        "num_warps": num_warps,
        "num_ctas": num_ctas,
        "tensordesc_meta": tensordesc_meta,
    }
    return Kernel(
        replace(metadata, **{key: value for key, value in given.items() if value is not None}), stages
    )
