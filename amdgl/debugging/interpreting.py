"""`amdgl.interpret`: from any source to a launch in the interpreter."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, Unpack, runtime_checkable

import numpy as np
from xdsl.interpreter import InterpreterFunctions

from amdgl.compiler import Source, compile_to, isolate_kernel, parameters_of, read_module
from amdgl.diagnostics import CompileError, reporting_faults
from amdgl.dialects import tt
from amdgl.interpreter.launch import DEFAULT_LIMIT, Interpretation, Settings, run_kernel
from amdgl.interpreter.watching import Watched
from amdgl.options import Options, checked_options
from amdgl.runtime.grid import Counts


@runtime_checkable
class _Specializing(Protocol):
    """A front end that can take a kernel's types from the arguments of a launch."""

    def specialized_for(
        self, arguments: Sequence[object], options: Options
    ) -> tuple[Source, list[object]]: ...


def interpret(
    source: Source,
    grid: Counts,
    *arguments: object,
    after: str | None = None,
    watch: Iterable[Watched] | Watched = (),
    programs: Iterable[Counts] | None = None,
    functions: Sequence[InterpreterFunctions] = (),
    mapped: Sequence[np.ndarray] = (),
    limit: int = DEFAULT_LIMIT,
    strict: bool = False,
    output: Callable[[str], object] | None = print,
    **options: Unpack[Options],
) -> Interpretation:
    """Run a kernel's IR on NumPy arrays, which change in place. Nothing is compiled.

    The source and the options are those of `compile`, and the grid and the arguments those of `simulate`.
    Without a `signature`, a Gluon function takes its types from the arguments, as in a launch. After a
    `HazardError` or a `SimulationError`, the arrays are as they were.

    Args:
        after: Run the IR as it is after the first pass of this name, or at the stage "ttgir".
        watch: The variables and source lines whose values the result keeps.
        programs: The ids of the only programs to run.
        functions: What further ops and library calls do, or ops of amdgl's instead.
        mapped: Further arrays, which the kernel finds at their addresses on the host.
        limit: The ops after which a program counts as endless.
        strict: Whether an undefined value, such as a quotient by zero, is an error even if it is not used.
        output: Called with each line of a `tt.print`.
    """
    options = checked_options(options)
    source, values = specialized(source, arguments, options)
    if after == "llir":
        raise CompileError("LLVM IR cannot be interpreted; use the simulator")
    if after is not None:
        source = compile_to(after, source, **options)
    watch = [watch] if isinstance(watch, Watched) else watch
    settings = Settings(watch, programs, functions, mapped, limit, strict, output)
    return run(read_kernel(source, options), grid, values, settings)


def specialized(
    source: Source, arguments: Sequence[object], options: Options
) -> tuple[Source, Sequence[object]]:
    if isinstance(source, _Specializing) and "signature" not in options:
        return source.specialized_for(arguments, options)
    return source, arguments


def read_kernel(source: Source, options: Options) -> tt.FuncOp:
    with reporting_faults("reading the kernel"):
        return isolate_kernel(read_module(source, options), options)


def run(kernel: tt.FuncOp, grid: Counts, arguments: Sequence[object], settings: Settings) -> Interpretation:
    return run_kernel(kernel, parameters_of(kernel), grid, arguments, settings)
