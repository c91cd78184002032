"""A driver for Triton that loads and launches kernels in the simulator."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import triton
from triton.backends.amd.driver import HIPDriver
from triton.backends.driver import decompose_descriptor
from triton.compiler import ASTSource, CompiledKernel
from triton.compiler.compiler import max_shared_mem

from amdgl.diagnostics import SimulationError
from amdgl.machine import read_assembly
from amdgl.runtime.arguments import HostAddress
from amdgl.runtime.gpu import COMPUTE_UNITS, SimulatedGpu, registers_per_cu, threads_per_cu
from amdgl.runtime.kernel import Metadata
from amdgl.runtime.tensors import FLOAT_TYPES
from amdgl.simulator import load_kernel
from amdgl.targets import Target

Signature = str | tuple["Signature", ...]

_INIT_HANDLES = CompiledKernel._init_handles


class Utilities:
    """Stands in for Triton's calls of the HIP runtime."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def get_device_properties(self, device: int | None = None) -> dict[str, int | str]:
        return {
            "arch": self.target.name,
            "warpSize": self.target.wave_size,
            "max_shared_mem": self.target.lds_bytes,
            "max_num_regs": registers_per_cu(self.target),
            "max_threads_per_sm": threads_per_cu(self.target),
            "multiprocessor_count": COMPUTE_UNITS,
            "cooperativeLaunch": True,
        }

    def load_binary(self, *binary: object) -> tuple[None, None, int, int, int]:
        """`_load` does the work. With no module, Triton has nothing to unload once the driver is gone."""
        return None, None, 0, 0, self.target.max_threads

    def unload_module(self, module: object) -> None:
        pass


class Driver(HIPDriver):
    def __init__(self, target: Target) -> None:
        self.utils, self.launcher_cls = Utilities(target), Launcher

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        pass

    def get_current_stream(self, device: int | None = None) -> int:
        return 0


def _load(compiled: CompiledKernel) -> None:
    """Make the kernel's function handle, which Triton passes to the launcher, a `Kernel`."""
    if compiled.function is not None:
        return
    _INIT_HANDLES(compiled)
    metadata = Metadata.from_json(json.dumps(compiled.metadata._asdict(), default=vars))
    compiled.function = load_kernel(compiled.asm.get("amdgcn", compiled.kernel), metadata=metadata)
    notes = read_assembly(compiled.function.asm["amdgcn"]).kernels[metadata.name].metadata
    compiled.n_regs = notes["vgpr_count"]
    compiled.n_spills = int(str(notes["private_segment_fixed_size"])) // 4


class Launcher:
    def __init__(self, source: ASTSource, metadata: Any) -> None:
        self.signature = tuple(source.signature.values())
        self.has_tdm = bool(getattr(metadata, "tensordesc_meta", None))

    def __call__(
        self, x: int, y: int, z: int, stream: int, function: Any, packed: object, *rest: Any
    ) -> None:
        description, on_enter, on_exit, *values = rest
        if not SimulatedGpu.current:
            raise SimulationError("a kernel that was loaded within simulate_triton cannot run outside it")
        if on_enter:
            on_enter(description)
        SimulatedGpu.current.launch(function, (x, y, z), *self._flatten(self.signature, values))
        if on_exit:
            on_exit(description)

    def _flatten(self, signature: Signature, value: Any) -> Iterator[object]:
        """The arguments of `simulate` that one of Triton's stands for."""
        if isinstance(signature, tuple):
            for part, each in zip(signature, value):
                yield from self._flatten(part, each)
        elif signature.startswith("tensordesc") and not self.has_tdm:
            yield from decompose_descriptor(value)
        elif signature.startswith("*") and isinstance(value, int):
            yield HostAddress(value)
        elif signature in FLOAT_TYPES:
            yield FLOAT_TYPES[signature].type(value)
        elif signature != "constexpr":
            yield value


@contextmanager
def installed(target: Target) -> Iterator[None]:
    driver = Driver(target)
    with (
        patch.multiple(triton.runtime.driver, _active=driver, _default=driver),
        patch.object(CompiledKernel, "_init_handles", _load),
    ):
        max_shared_mem.cache_clear()
        try:
            yield
        finally:
            max_shared_mem.cache_clear()
