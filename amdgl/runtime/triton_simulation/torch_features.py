"""Features of torch that deal with a device's name themselves, where `placement` does not see it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.utils import checkpoint

_AUTOCAST = torch.autocast.__init__
_IS_AUTOCAST_ENABLED, _GET_AUTOCAST_DTYPE = torch.is_autocast_enabled, torch.get_autocast_dtype
_RESTORE_LOCATION = torch.serialization.default_restore_location


def _autocast(
    self: torch.autocast, device_type: str, dtype: torch.dtype | None = None, *args: Any, **kwargs: Any
) -> None:
    if device_type == "cuda":
        device_type, dtype = "cpu", dtype or torch.float16
    _AUTOCAST(self, device_type, dtype, *args, **kwargs)


def _ask_cpu(query: Callable[[str], object], device_type: str = "cuda") -> object:
    return query("cpu" if device_type == "cuda" else device_type)


def _restore_location(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage:
    """Where `torch.load` puts what it reads."""
    is_on_gpu = location.startswith("cuda")
    restored = _RESTORE_LOCATION(storage, "cpu" if is_on_gpu else location)
    restored.is_on_gpu = is_on_gpu
    return restored


def _checkpoint_metadata(tensor: torch.Tensor) -> object:
    """A checkpoint reads this first within an op, where a tensor gives its true device, and then outside."""
    with torch._C.DisableTorchFunction():
        return checkpoint._default_meta_extractor(tensor)


@contextmanager
def installed() -> Iterator[None]:
    with (
        patch.object(torch.autocast, "__init__", _autocast),
        patch.object(torch, "is_autocast_enabled", partial(_ask_cpu, _IS_AUTOCAST_ENABLED)),
        patch.object(torch, "get_autocast_dtype", partial(_ask_cpu, _GET_AUTOCAST_DTYPE)),
        patch.object(torch.serialization, "default_restore_location", _restore_location),
        patch.dict(checkpoint._allowed_determinism_checks_to_fns, default=_checkpoint_metadata),
    ):
        yield
