"""Launches what Triton compiled through Triton's own launcher, on a real GPU where there is one."""

from contextlib import nullcontext

import numpy as np

import amdgl


def gpu_for(arch):
    """Within it, Triton has that GPU. The simulated one leaves the choice of compiler to `use_in_triton`."""
    import torch

    has_gpu = torch.version.hip and torch.cuda.is_available()
    if has_gpu and torch.cuda.get_device_properties().gcnArchName.partition(":")[0] == arch:
        return nullcontext()
    return amdgl.simulate_triton(arch, "triton")


def launch_through_triton(compiled, grid, *arguments):
    """Takes the arguments of `amdgl.simulate`. The arrays are contiguous, and do not overlap."""
    import torch
    from triton.tools.tensor_descriptor import TensorDescriptor

    copies = []

    def upload(value):
        if isinstance(value, amdgl.TensorDescriptor):
            return TensorDescriptor(upload(value.base), value.shape, value.strides, list(value.block_shape))
        if not isinstance(value, np.ndarray):
            return value.item()
        host = value.view(np.uint8)
        copies.append((host, device := torch.from_numpy(host).cuda()))
        return device.view(getattr(torch, value.dtype.name))

    remaining = map(upload, arguments)
    values = [None if kind == "constexpr" else next(remaining) for kind in compiled.src.signature.values()]
    compiled[(*grid, 1, 1)](*values)
    for host, device in copies:
        host[...] = device.cpu().numpy()
