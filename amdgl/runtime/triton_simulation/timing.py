"""Benchmarks and events, which all read the simulated GPU's clock. One run gives the time of every run."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from unittest.mock import patch

import torch
import triton.testing
from triton.runtime import Autotuner

from amdgl.runtime.gpu import SimulatedGpu

_SHORTEST = 1e-6
"""Torch's own ops take no simulated time, but callers divide by what they measure."""
_BENCH = Autotuner._bench


def _now() -> float:
    return SimulatedGpu.current.milliseconds if SimulatedGpu.current else 0.0


class Event:
    """Stands in for `torch.cuda.Event`."""

    def __init__(self, *flags: bool, **named_flags: bool) -> None:
        self.time = 0.0

    def record(self, stream: object = None) -> None:
        self.time = _now()
        if SimulatedGpu.current:
            SimulatedGpu.current.is_timed = True

    def elapsed_time(self, end_event: "Event") -> float:
        return max(end_event.time - self.time, _SHORTEST)

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def wait(self, stream: object = None) -> None:
        pass


def milliseconds_of(function: Callable[[], object]) -> float:
    start = _now()
    with patch.object(SimulatedGpu.current or SimulatedGpu, "is_timed", True):
        function()
    return max(_now() - start, _SHORTEST)


def do_bench(
    fn: Callable[[], object],
    warmup: float = 0,
    rep: float = 0,
    grad_to_none: Sequence[torch.Tensor] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> float | list[float]:
    for tensor in grad_to_none or ():
        tensor.grad = None
    return triton.testing._summarize_statistics([milliseconds_of(fn)], quantiles, return_mode)


def _bench_until_one_fits(tuner: Autotuner, *arguments: object, **keywords: object) -> list[float]:
    """A tuner makes `nargs` anew for each launch, so it tells one search from the next."""
    if getattr(tuner, "settled_for", None) is tuner.nargs:
        return [math.inf] * 3
    times = _BENCH(tuner, *arguments, **keywords)
    if times != [math.inf] * 3:
        tuner.settled_for = tuner.nargs
    return times


@contextmanager
def installed(autotune: bool) -> Iterator[None]:
    with (
        patch.multiple(
            triton.testing,
            do_bench=do_bench,
            do_bench_cudagraph=lambda fn, *others, **keywords: do_bench(fn, 0, *others, **keywords),
        ),
        # A tuner would keep the first function that it gets.
        patch.object(Autotuner, "do_bench", property(lambda tuner: tuner._do_bench or do_bench)),
        patch.object(Autotuner, "_bench", _BENCH if autotune else _bench_until_one_fits),
    ):
        yield
