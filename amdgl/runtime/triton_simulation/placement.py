"""Gives torch a "cuda" device whose tensors are kept, and computed on, by the CPU.

Each storage remembers which side it is on. So a transfer copies, as it would, and a function that asks
`is_cuda` takes its Triton path for one tensor and its reference path for another. A storage of unknown
origin, such as a gradient from the autograd engine, counts as the GPU's.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.utils._device
from torch import Tensor
from torch._ops import OpOverload, OpOverloadPacket
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack, redispatch_function

from amdgl.runtime.gpu import SimulatedGpu

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
GARBAGE = 0x55
"""Fills an `empty` tensor, which could otherwise hold the right result from an earlier run."""

_ANSWERS_ON_GPU: dict[object, object] = {
    Tensor.device.__get__: GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: 0,
}
_ALLOCATORS = (torch.empty, torch.empty_like, torch.empty_strided, Tensor.new_empty, Tensor.new_empty_strided)
_AUTOGRAD = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)


def _storages(values: Sequence[object]) -> Iterator[torch.UntypedStorage]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _storages(value)
        elif isinstance(value, Tensor) and torch._C._has_storage(value):
            yield value.untyped_storage()


def _is_on_gpu(storage: torch.UntypedStorage) -> bool:
    """Memory that torch cannot resize is borrowed, as by `from_numpy`, and so the host's."""
    return storage.device == CPU and getattr(storage, "is_on_gpu", storage.resizable())


def _any_on_gpu(*values: object) -> bool:
    return any(map(_is_on_gpu, _storages(values)))


def _names_gpu(device: object) -> bool:
    if isinstance(device, str):
        return device.startswith("cuda")
    return device.type == "cuda" if isinstance(device, torch.device) else type(device) is int


def _on_cpu(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call with the CPU wherever it names the GPU."""
    if function is Tensor.cuda or function is Tensor.pin_memory:
        return args[0]
    if function is Tensor.to and len(args) > 1 and _names_gpu(args[1]):
        args = (args[0], CPU, *args[2:])
    if _names_gpu(kwargs.get("device")):
        kwargs = {**kwargs, "device": CPU}
    return function(*args, **{name: value for name, value in kwargs.items() if name != "pin_memory"})


def _goes_to_gpu(function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | None:
    """The side on which a call asks for its result, if it asks."""
    if function is Tensor.cuda or function is Tensor.cpu:
        return function is Tensor.cuda
    place = args[1] if function in (Tensor.to, Tensor.type_as) and len(args) > 1 else kwargs.get("device")
    if isinstance(place, Tensor):
        return _any_on_gpu(place)
    return _names_gpu(place) if isinstance(place, str | int | torch.device) else None


def _placed(function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call, and note where its results are: where it asks, or else with its inputs."""
    inputs = list(_storages([args, list(kwargs.values())]))
    asked = _goes_to_gpu(function, args, kwargs)
    result = _on_cpu(function, args, kwargs)
    if asked is not None and isinstance(result, Tensor):
        for storage in _storages([result]):
            if (storage in inputs or not storage.resizable()) and _is_on_gpu(storage) != asked:
                result = result.clone()
    for storage in _storages([result]):
        if storage not in inputs and not hasattr(storage, "is_on_gpu") and storage.device == CPU:
            is_on_gpu = any(map(_is_on_gpu, inputs)) if asked is None else asked
            storage.is_on_gpu = is_on_gpu
            if is_on_gpu and function in _ALLOCATORS:
                storage.fill_(GARBAGE)
    return result


class CudaOnCpu(TorchFunctionMode):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__()
        self.stack = stack
        self.custom_ops: set[OpOverload] = set()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.device or func is torch._C._nn._parse_to:  # These only read a device's name.
            return func(*args, **kwargs)
        if torch.compiler.is_compiling():  # Dynamo traces this method, with tensors that have no storage.
            return _on_cpu(func, args, kwargs)
        if func in _ANSWERS_ON_GPU and _any_on_gpu(args[0]):
            return _ANSWERS_ON_GPU[func]
        if func is Tensor.data_ptr:
            SimulatedGpu.exposed.update(each for each in _storages(args) if each.device == CPU)
        if func is Tensor.record_stream:
            return None
        if func in _AUTOGRAD or self._adopt_custom_op(func):
            with self:  # These run the user's code, and torch turns a mode off while it handles a call.
                return redispatch_function(func, types, args, kwargs)
        return _placed(func, args, _with_default_device(func, kwargs))

    def _adopt_custom_op(self, function: object) -> bool:
        """If the function is a library's op, let the GPU's tensors reach its CUDA kernel."""
        if isinstance(function, OpOverloadPacket):
            adopted = [self._adopt_custom_op(getattr(function, name)) for name in function.overloads()]
            return any(adopted)
        if not isinstance(function, OpOverload) or function.namespace in ("aten", "prim", "prims"):
            return False
        if function not in self.custom_ops and function.has_kernel_for_dispatch_key(torch.DispatchKey.CUDA):
            self.custom_ops.add(function)
            library = self.stack.enter_context(torch.library._scoped_library(function.namespace, "FRAGMENT"))
            library.impl(function, _kernel_by_side(function), "CPU", with_keyset=True, allow_override=True)
        return True


def _kernel_by_side(op: OpOverload) -> Callable[..., object]:
    on_gpu = torch.library.get_kernel(op, "CUDA")
    has_own = op.has_kernel_for_dispatch_key(torch.DispatchKey.CPU)
    on_cpu = torch.library.get_kernel(op, "CPU") if has_own else on_gpu

    def kernel(keys: torch.DispatchKeySet, *args: object, **kwargs: object) -> object:
        return (on_gpu if _any_on_gpu(*args) else on_cpu).call_boxed(keys, *args, **kwargs)

    return kernel


def _with_default_device(function: object, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Torch fills the default device in beneath every other mode, which is too late for ours."""
    default = torch.utils._device.CURRENT_DEVICE
    if default and kwargs.get("device") is None and function in torch.utils._device._device_constructors():
        return {**kwargs, "device": default}
    return kwargs


@contextmanager
def installed() -> Iterator[None]:
    with ExitStack() as stack:
        if not any(isinstance(mode, CudaOnCpu) for mode in _get_current_function_mode_stack()):
            stack.enter_context(CudaOnCpu(stack))
        yield
