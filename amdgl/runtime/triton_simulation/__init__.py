"""`amdgl.simulate_triton`: Triton and torch find a GPU, and the simulator runs what is launched on it.

Each module here stands in for one part of the two libraries, through a context manager that puts the
original back. None uses Triton's knobs, which test suites reset.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any, Literal, get_args

from amdgl.diagnostics import SimulationError
from amdgl.options import checked_options
from amdgl.runtime.gpu import SETTINGS, SimulatedGpu
from amdgl.runtime.triton_backend import Stages
from amdgl.targets import find_target

Compiler = Literal["ttir", "ttgir", "triton"]


@contextmanager
def simulate_triton(
    arch: str, compiler: Compiler = "ttir", *, autotune: bool = True, **options: Any
) -> Iterator[SimulatedGpu]:
    """Within the block, Triton's launches run in the simulator, and torch's "cuda" device is the CPU.

    Args:
        compiler: amdgl from Triton's "ttir" or from its "ttgir", or "triton" alone.
        autotune: Without it, `triton.autotune` takes the first configuration that fits the GPU.
        options: Keywords of `simulate`, and options of `compile`, which outrank those of a launch.
    """
    if compiler not in get_args(Compiler):
        raise SimulationError(f"the compiler {compiler!r} is none of {', '.join(get_args(Compiler))}")
    if missing := [name for name in ("torch", "triton") if not find_spec(name)]:
        raise SimulationError(f"simulate_triton needs {' and '.join(missing)}: pip install 'amdgl[triton]'")
    settings = {name: options.pop(name) for name in SETTINGS if name in options}
    gpu = SimulatedGpu(find_target(arch), settings)
    chosen = checked_options({"code_generator": "triton", **options})
    if compiler == "triton" and options:
        raise SimulationError(f"Triton's compiler does not take amdgl's options: {', '.join(options)}")
    stages = None if compiler == "triton" else Stages(compiler, chosen, is_simulated=True)

    import triton

    if triton.knobs.runtime.interpret:
        raise SimulationError("with TRITON_INTERPRET set, no kernel would reach the simulator; unset it")

    from amdgl.runtime.triton_simulation import (
        compiling,
        driver,
        inductor,
        placement,
        timing,
        torch_cuda,
        torch_features,
    )

    with ExitStack() as stack:
        stack.enter_context(gpu.as_current())
        stack.enter_context(compiling.installed(gpu.target, stages, autotune))
        stack.enter_context(driver.installed(gpu.target))
        stack.enter_context(timing.installed(autotune))
        stack.enter_context(torch_cuda.installed(gpu.target))
        stack.enter_context(torch_features.installed())
        stack.enter_context(inductor.installed(gpu.target))
        stack.enter_context(placement.installed())
        yield gpu
