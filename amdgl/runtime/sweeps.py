"""`amdgl.sweep`: many configurations of a kernel, on any executor. All that crosses to a worker pickles."""

import os
from collections.abc import Callable, Iterable, Mapping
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

Configuration = Mapping[str, Any]
Measure = Callable[[Kernel, Configuration], object]


@dataclass(frozen=True)
class Outcome:
    """What became of one configuration."""

    configuration: Configuration
    kernel: Kernel | None = None
    value: Any = None
    """What `measure` returned."""
    error: BaseException | None = None


def sweep(
    source: Source,
    configurations: Iterable[Configuration],
    executor: Executor | None = None,
    *,
    measure: Measure | None = None,
    progress: Progress | bool = True,
    **options: Unpack[Options],
) -> list[Outcome]:
    """Compile `source` once for each configuration, and give the outcomes in the same order.

    A configuration holds keyword arguments of `compile`, which take precedence over `options`; its
    `constexprs` add to theirs.
    `measure(kernel, configuration)` runs in the worker, after the compilation. A failure ends only its own
    configuration. Without an executor, threads do the work.
    """
    if executor is None:
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return sweep(source, configurations, threads, measure=measure, progress=progress, **options)
    report = progress_bar("configurations are done") if progress is True else progress
    options = checked_options(options)
    configurations = [dict(each) for each in configurations]
    futures: list[Future[Outcome]] = []
    try:
        futures += (_submit(executor, source, options, each, measure) for each in configurations)
        for finished, _ in enumerate(as_completed(futures), 1):
            if report:
                report(finished, len(futures))
    finally:
        for future in futures:  # After an interrupt, the executor should not work through its queue.
            future.cancel()
    return list(map(_outcome, futures, configurations))


def _submit(
    executor: Executor, source: Source, shared: Options, configuration: Configuration, measure: Measure | None
) -> "Future[Outcome]":
    try:
        given = dict(configuration)
        source, own = given.pop("source", source), checked_options(given)
        options = shared | own
        options["constexprs"] = {**(shared.get("constexprs") or {}), **(own.get("constexprs") or {})}
        return executor.submit(_attempt, _portable(source, options), options, configuration, measure)
    except (AmdglError, BrokenExecutor) as fault:
        refused: Future[Outcome] = Future()
        refused.set_exception(fault)
        return refused


def _portable(source: Source, options: Options) -> Source:
    """Text in place of a module, which is too deep for `pickle`, or of a kernel that no worker can import."""
    is_local = "<" in getattr(source, "__qualname__", "")
    if isinstance(source, FrontEnd) and (is_local or source.__module__ == "__main__"):
        return compile_to("ttgir", source, **options)
    if isinstance(source, ModuleOp):
        adopt_stock_ops(module := source.clone())
        return print_module(module)
    return source


def _attempt(
    source: Source, options: Options, configuration: Configuration, measure: Measure | None
) -> Outcome:
    kernel = None
    try:
        kernel = compile(source, **options)
        return Outcome(configuration, kernel, measure(kernel, configuration) if measure else None)
    except AmdglError as error:
        return Outcome(configuration, kernel, error=error)


def _outcome(future: "Future[Outcome]", configuration: Configuration) -> Outcome:
    try:
        return future.result()
    except Exception as error:
        return Outcome(configuration, error=error)
