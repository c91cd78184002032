"""Chooses the compiler behind `triton.compile`, and keeps what it makes apart in Triton's caches."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from triton.backends.amd.compiler import HIPBackend
from triton.runtime import Autotuner, JITFunction

from amdgl.runtime.triton_backend import Stages
from amdgl.targets import Target

# Taken before any is replaced, so that a nested simulation does not build on the outer one.
_TRITONS_STAGES = {name: getattr(HIPBackend, f"make_{name}") for name in ("ttgir", "llir", "amdgcn", "hsaco")}
_TRITONS_HASH = HIPBackend.hash


@dataclass(frozen=True)
class _SeparateCache:
    """Hides a cache that each instance of a class has behind another, which only one kind of simulation uses.

    Triton keys these caches by the device's number alone. Without this, a kernel that was compiled or tuned
    for one simulated GPU would be launched on the next, or on a real one.
    """

    name: str
    key: str
    make: Callable[[Any], object]

    def __get__(self, instance: object, owner: type | None = None) -> object:
        if instance is None:
            return self
        return vars(instance).setdefault(f"{self.name} of {self.key}", self.make(instance))

    def __set__(self, instance: object, cache: object) -> None:
        vars(instance).setdefault(self.name, self.make(instance))
        vars(instance)[f"{self.name} of {self.key}"] = cache


@contextmanager
def installed(target: Target, stages: Stages | None, autotune: bool) -> Iterator[None]:
    key = f"simulated-{target.name}-{stages.digest if stages else 'triton'}"
    chosen = _TRITONS_STAGES | (stages.by_name() if stages else {})
    methods: dict[str, Any] = {f"make_{name}": staticmethod(stage) for name, stage in chosen.items()}
    kernels = _SeparateCache("device_caches", key, lambda function: defaultdict(function.create_binder))
    configurations = _SeparateCache("cache", f"{key}-{autotune}", lambda tuner: {})
    with (
        patch.multiple(HIPBackend, **methods),
        patch.object(HIPBackend, "hash", lambda backend: f"{_TRITONS_HASH(backend)}-{key}"),
        patch.object(JITFunction, kernels.name, kernels, create=True),
        patch.object(Autotuner, configurations.name, configurations, create=True),
    ):
        yield
