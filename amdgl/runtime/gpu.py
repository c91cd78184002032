"""The GPU that launches go to within `simulate_triton`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakSet

from amdgl.runtime.kernel import Kernel
from amdgl.runtime.tensors import pointees
from amdgl.simulator import simulate
from amdgl.targets import Target

if TYPE_CHECKING:
    import torch

COMPUTE_UNITS = 8
"""Far fewer than a chip has, so that a persistent kernel goes round its loop even on a test's small input."""
MEMORY_BYTES = 16 << 30
SETTINGS = tuple(simulate.__kwdefaults__ or ())
"""The keywords of `simulate`."""


def registers_per_cu(target: Target) -> int:
    return target.simds_per_cu * target.vgprs_per_simd * target.wave_size


def threads_per_cu(target: Target) -> int:
    return target.simds_per_cu * target.max_waves_per_simd * target.wave_size


@dataclass(eq=False)
class SimulatedGpu:
    target: Target
    settings: Mapping[str, Any]
    launches: Counter[str] = field(default_factory=Counter)
    """How often each kernel has run."""
    milliseconds: float = 0.0
    """The clock that events and benchmarks read. It counts the modelled cycles of timed launches."""
    is_timed: bool = False
    """Timing is slow, so it is on only within a benchmark, and from the first event that is recorded."""

    current: ClassVar["SimulatedGpu | None"] = None
    """That of the innermost `simulate_triton`."""
    exposed: ClassVar["WeakSet[torch.UntypedStorage]"] = WeakSet()
    """The storages whose `data_ptr()` was asked for, so that a kernel may get it in a table of pointers."""

    def launch(self, kernel: Kernel, grid: Sequence[int], *arguments: object, **settings: Any) -> None:
        mapped = pointees(arguments, self.exposed)
        defaults = {"mapped": mapped, "timing": self.is_timed, "compute_units": COMPUTE_UNITS}
        settings = {**defaults, **self.settings, **settings}
        counts = simulate(kernel, grid, *arguments, **settings)
        self.launches[kernel.metadata.name] += 1
        if counts.profile:
            self.milliseconds += counts.cycles / (1000 * self.target.timing.clock_mhz)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        outer, SimulatedGpu.current = SimulatedGpu.current, self
        try:
            yield
        finally:
            SimulatedGpu.current = outer
