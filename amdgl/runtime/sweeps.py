"""`amdgl.sweep`: many configurations of a kernel, on any executor. All that crosses to a worker pickles."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any, Unpack

from xdsl.dialects.builtin import ModuleOp

from amdgl.compiler import FrontEnd, Source, compile, compile_to
from amdgl.diagnostics import AmdglError
from amdgl.dialects import print_module
from amdgl.dialects.stock import adopt_stock_ops
from amdgl.options import Options, checked_options
from amdgl.progress import Progress, progress_bar
from amdgl.runtime.kernel import Kernel
from amdgl.simulator import sample_profile
from amdgl.simulator.timing import Profile

Configuration = Mapping[str, Any]
Measure = Callable[[Kernel, Configuration], object]
Launch = Callable[[Configuration], Sequence[Any]]


@dataclass(frozen=True)
class Outcome:
    """What became of one configuration."""

    configuration: Configuration
    kernel: Kernel | None = None
    value: Any = None
    """What `measure` returned."""
    error: BaseException | None = None
    profile: Profile | None = None

    @property
    def cycles(self) -> float:
        """Those modelled for the sweep's `launch`. Without any, it ranks last."""
        return self.profile.cycles if self.profile else math.inf


def sweep(
    source: Source,
    configurations: Iterable[Configuration],
    executor: Executor | None = None,
    *,
    measure: Measure | None = None,
    launch: Launch | None = None,
    progress: Progress | bool = True,
    **options: Unpack[Options],
) -> list[Outcome]:
    """Compile `source` once for each configuration, and give the outcomes in the same order.

    A configuration holds keyword arguments of `compile`, which take precedence over `options`; its
    `constexprs` add to theirs.
    `measure(kernel, configuration)` runs in the worker, after the compilation. A failure ends only its own
    configuration. Without an executor, threads do the work.

    `launch(configuration)` gives a grid and then the kernel's arguments. With it, each outcome has modelled
    `cycles` and a `profile`, and the outcomes are ranked, fastest first. The arrays stay as they are.
    """
    if executor is None:
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return sweep(
                source, configurations, threads, measure=measure, launch=launch, progress=progress, **options
            )
    report = progress_bar("configurations are done") if progress is True else progress
    options = checked_options(options)
    configurations = [dict(each) for each in configurations]
    futures: list[Future[Outcome]] = []
    try:
        futures += (_submit(executor, source, options, each, measure, launch) for each in configurations)
        for finished, _ in enumerate(as_completed(futures), 1):
            if report:
                report(finished, len(futures))
    finally:
        for future in futures:  # After an interrupt, the executor should not work through its queue.
            future.cancel()
    return sorted(map(_outcome, futures, configurations), key=lambda outcome: outcome.cycles)


def _submit(
    executor: Executor,
    source: Source,
    shared: Options,
    configuration: Configuration,
    measure: Measure | None,
    launch: Launch | None,
) -> "Future[Outcome]":
    try:
        given = dict(configuration)
        source, own = given.pop("source", source), checked_options(given)
        options = shared | own
        options["constexprs"] = {**(shared.get("constexprs") or {}), **(own.get("constexprs") or {})}
        return executor.submit(_attempt, *_portable(source, options), configuration, measure, launch)
    except (AmdglError, BrokenExecutor) as fault:
        refused: Future[Outcome] = Future()
        refused.set_exception(fault)
        return refused


def _portable(source: Source, options: Options) -> tuple[Source, Options]:
    """Text in place of a module, which is too deep for `pickle`, or of a kernel that no worker can import."""
    is_local = "<" in getattr(source, "__qualname__", "")
    if isinstance(source, FrontEnd) and (is_local or source.__module__ == "__main__"):
        # Gluon's own options have done their work in the text.
        return compile_to("ttgir", source, **options), options | Options(debug=False, sanitize_overflow=False)
    if isinstance(source, ModuleOp):
        adopt_stock_ops(module := source.clone())
        return print_module(module), options
    return source, options


def _attempt(
    source: Source,
    options: Options,
    configuration: Configuration,
    measure: Measure | None,
    launch: Launch | None,
) -> Outcome:
    kernel = None
    try:
        kernel = compile(source, **options)
        value = measure(kernel, configuration) if measure else None
        profile = sample_profile(kernel, *launch(configuration)) if launch else None
        return Outcome(configuration, kernel, value, profile=profile)
    except AmdglError as error:
        return Outcome(configuration, kernel, error=error)


def _outcome(future: "Future[Outcome]", configuration: Configuration) -> Outcome:
    try:
        return future.result()
    except Exception as error:
        return Outcome(configuration, error=error)
