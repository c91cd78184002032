"""Has `torch.compile` write Triton kernels for the simulated GPU.

Inductor sees the tensors on the CPU, where they are. It is told to use Triton for that device, and that the
device has the GPU's properties.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch._dynamo import device_interface
from torch._inductor import config, utils
from torch._inductor.runtime import benchmarking, hints, triton_helpers

from amdgl.runtime.triton_simulation.timing import milliseconds_of
from amdgl.runtime.triton_simulation.torch_cuda import properties_of
from amdgl.targets import Target

_SETTINGS = {
    "cpu_backend": "triton",
    "compile_threads": 1,  # Other processes would not know of the simulation.
    "use_static_cuda_launcher": False,
    # What these caches hold would pass for the CPU's, or for a real GPU's.
    "fx_graph_cache": False,
    "autotune_local_cache": False,
}


def _device_properties(target: Target) -> hints.DeviceProperties:
    properties = properties_of(target)
    shared = {
        name: value for name, value in vars(properties).items() if name in hints.DeviceProperties._fields
    }
    return hints.DeviceProperties(type="hip", index=0, cc=target.name, **shared)


def _benchmark(benchmarker: object, fn: Callable[[], object], **settings: object) -> float:
    return milliseconds_of(fn)


def _forget_compiled_code() -> None:
    torch._dynamo.reset_code_caches()
    utils.clear_caches()


@contextmanager
def installed(target: Target) -> Iterator[None]:
    class Interface(device_interface.CudaInterface):
        current_device = staticmethod(torch.cuda.current_device)
        set_device = staticmethod(torch.cuda.set_device)
        synchronize = staticmethod(torch.cuda.synchronize)
        get_device_properties = staticmethod(torch.cuda.get_device_properties)
        get_raw_stream = exchange_device = maybe_exchange_device = staticmethod(lambda device: 0)

        class Worker(device_interface.CudaInterface.Worker):
            get_device_properties = staticmethod(torch.cuda.get_device_properties)

    device_interface.get_registered_device_interfaces()  # The first call fills the table.
    with (
        config.patch(_SETTINGS),
        patch.dict(device_interface.device_interfaces, {"cuda": Interface, "cuda:0": Interface}),
        patch.object(hints.DeviceProperties, "create", lambda device: _device_properties(target)),
        patch.object(triton_helpers, "set_driver_to_cpu", lambda: None),
        patch.object(benchmarking.Benchmarker, "benchmark", _benchmark),
    ):
        _forget_compiled_code()
        try:
            yield
        finally:
            _forget_compiled_code()
