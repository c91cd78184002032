"""Makes `torch.cuda` describe one simulated GPU. Classes stay classes, since libraries use them as types."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Self
from unittest.mock import patch

import torch

from amdgl.runtime.gpu import COMPUTE_UNITS, MEMORY_BYTES, registers_per_cu, threads_per_cu
from amdgl.runtime.triton_simulation.placement import GPU
from amdgl.runtime.triton_simulation.timing import Event
from amdgl.targets import Target

ROCM_VERSION = "7.0.0"
_WITHOUT_EFFECT = (
    "init",
    "set_device",
    "set_stream",
    "synchronize",
    "empty_cache",
    "reset_peak_memory_stats",
)


@dataclass(frozen=True)
class Properties:
    """What `torch.cuda.get_device_properties` gives."""

    name: str
    gcnArchName: str
    major: int
    minor: int
    warp_size: int
    shared_memory_per_block: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    regs_per_multiprocessor: int
    max_threads_per_block: int
    max_threads_per_multi_processor: int
    multi_processor_count: int = COMPUTE_UNITS
    total_memory: int = MEMORY_BYTES
    L2_cache_size: int = 4 << 20


def properties_of(target: Target) -> Properties:
    major, minor, _ = target.version
    return Properties(
        name=f"AMD {target.name} (simulated)",
        gcnArchName=target.name,
        major=major,
        minor=minor,
        warp_size=target.wave_size,
        shared_memory_per_block=target.lds_bytes,
        shared_memory_per_block_optin=target.lds_bytes,
        shared_memory_per_multiprocessor=target.lds_bytes,
        regs_per_multiprocessor=registers_per_cu(target),
        max_threads_per_block=target.max_threads,
        max_threads_per_multi_processor=threads_per_cu(target),
    )


def _giving(answer: object) -> Callable[..., object]:
    return lambda *arguments, **keywords: answer


class Selection(AbstractContextManager["Selection"]):
    """Selects a device or a stream. There is one device, and work is done when it is issued."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


class Stream(Selection):
    device, device_index, cuda_stream = GPU, 0, 0
    synchronize = wait_stream = wait_event = _giving(None)
    query = _giving(True)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


class _GeneratorType(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class Generator(torch._C.Generator, metaclass=_GeneratorType):
    def __new__(cls, device: object = None) -> Self:
        return super().__new__(cls, "cpu")


@contextmanager
def installed(target: Target) -> Iterator[None]:
    properties, stream = properties_of(target), Stream()
    answers = dict.fromkeys(_WITHOUT_EFFECT) | {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "current_stream": stream,
        "default_stream": stream,
        "get_device_properties": properties,
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, properties.minor),
        "get_arch_list": [target.name],
        "mem_get_info": (MEMORY_BYTES, MEMORY_BYTES),
    }
    functions: dict[str, Any] = {name: _giving(answer) for name, answer in answers.items()}
    seed = torch.default_generator.manual_seed
    with (
        patch.multiple(torch.cuda, **functions),
        patch.multiple(torch.cuda, Event=Event, Stream=Stream, stream=Selection, device=Selection),
        patch.multiple(
            torch.cuda,
            manual_seed=seed,
            manual_seed_all=seed,
            get_rng_state=lambda device=None: torch.get_rng_state(),
            set_rng_state=lambda new_state, device=None: torch.set_rng_state(new_state),
        ),
        patch.multiple(torch.cuda.nvtx, range_push=_giving(0), range_pop=_giving(0), mark=_giving(None)),
        patch.object(torch, "Generator", Generator),
        patch.multiple(torch.version, hip=ROCM_VERSION, cuda=None),
    ):
        yield
