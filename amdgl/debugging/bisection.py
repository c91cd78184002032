"""`amdgl.bisect`: the first step of a compilation after which a kernel's result changes.

It looks after every step, not at halves, since a later pass may hide what an earlier one broke.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Unpack, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import InterpreterFunctions

from amdgl.compiler import FrontEnd, Source, compile, isolate_kernel, parameters_of
from amdgl.debugging.interpreting import read_kernel, run, specialized
from amdgl.debugging.results import Arrays, Results, Tolerance
from amdgl.diagnostics import AmdglError, CompileError
from amdgl.dialects import print_module
from amdgl.dialects.queries import ancestors
from amdgl.interpreter.launch import DEFAULT_LIMIT, Settings, bind
from amdgl.options import Options, checked_options
from amdgl.pipeline import Pipeline
from amdgl.runtime.grid import Counts
from amdgl.simulator import simulate

MACHINE_CODE = "machine-code"


class SearchOptions(Options, total=False):
    """The options of `compile`, and those of a comparison."""

    rtol: float | None
    """For floats: by default 1e-9 for f64, and else 1e-3 or two units in the last place."""
    atol: float | None
    """By default, `rtol` times the median size of an array's elements that are not zero."""
    functions: Sequence[InterpreterFunctions]
    mapped: Sequence[np.ndarray]
    limit: int
    """These three are as for `interpret`."""


@dataclass(frozen=True)
class Culprit:
    step: str
    """A pass's name; "lowering" or "code-generation", if that fails; or "machine-code", if that is wrong."""
    number: int
    """Its place among the steps that ran, from 1."""
    symptom: str
    error: AmdglError | None
    """What the step or the kernel raised, if it was not just a wrong value."""
    before: str = field(repr=False)
    """The IR that the step was given, which is right."""
    after: str = field(repr=False)

    def __str__(self) -> str:
        if self.step == MACHINE_CODE:
            hazard = ", unless the kernel itself is at fault" if self.error else ""
            cause = f"the IR stays right, so it is the lowering or the code generator{hazard}"
        elif isinstance(self.error, CompileError):
            cause = f"step {self.number}, '{self.step}', fails"
        else:
            cause = f"the result changes in step {self.number}, the pass '{self.step}'"
        return f"{cause}\n{self.symptom}"

    def is_like(self, other: "Culprit") -> bool:
        """Whether this may be the same fault, in another kernel."""
        return self._likeness == other._likeness

    @property
    def _likeness(self) -> tuple[object, ...]:
        is_refusal = isinstance(self.error, CompileError)
        words = re.sub(r"%\w+|\d+", "", self.error.message) if self.error and is_refusal else ""
        return self.number, self.error and self.error.label, is_refusal, words


def bisect(
    source: Source, grid: Counts, *arguments: object, **options: Unpack[SearchOptions]
) -> Culprit | None:
    """Interpret a kernel before and after each pass, and simulate its code. None means that all agree.

    It takes what `interpret` takes, and leaves the arrays as they were.
    """
    search = Search.of(source, grid, arguments, options)
    return search.find(search.module)


class _Stop(BaseException):
    """Ends the compilation, past all that would report an exception as a fault."""

    def __init__(self, culprit: Culprit | None) -> None:
        self.culprit = culprit


@dataclass(frozen=True)
class _Guarded(Pipeline):
    around: Callable[[str, ModuleOp], AbstractContextManager[object]] = lambda name, module: nullcontext()

    @contextmanager
    def observing(self, name: str, module: ModuleOp) -> Iterator[None]:
        with self.around(name, module), super().observing(name, module):
            yield


@dataclass(frozen=True)
class _Emitted:
    """A front end's module, which goes through other passes than IR does."""

    module: ModuleOp

    def to_module(self, **options: Unpack[Options]) -> ModuleOp:
        return self.module.clone()


@dataclass(frozen=True)
class Search:
    """A launch, for which kernels with one signature can be judged."""

    module: ModuleOp
    is_emitted: bool
    grid: Counts
    arguments: Sequence[object]
    arrays: Arrays
    options: Options
    settings: Settings
    tolerance: Tolerance

    @staticmethod
    def of(source: Source, grid: Counts, arguments: Sequence[object], given: SearchOptions) -> "Search":
        own = SearchOptions.__annotations__.keys() - Options.__annotations__.keys()
        options = checked_options({name: value for name, value in given.items() if name not in own})
        functions, mapped = given.get("functions", ()), given.get("mapped", ())
        settings = Settings(functions=functions, mapped=mapped, limit=given.get("limit", DEFAULT_LIMIT))
        source, arguments = specialized(source, arguments, options)
        kernel = read_kernel(source, options)
        arrays = Arrays(
            bind(kernel, parameters_of(kernel), arguments), kernel.function_type.inputs.data, mapped
        )
        module, tolerance = (
            cast(ModuleOp, [*ancestors(kernel)][-1]),
            Tolerance(given.get("rtol"), given.get("atol")),
        )
        return Search(
            module, isinstance(source, FrontEnd), grid, arguments, arrays, options, settings, tolerance
        )

    def interpret(self, module: ModuleOp, is_reference: bool = False) -> tuple[Results, int]:
        """Also gives the ops of the longest program. A pass may compute undefined values that it drops."""
        kernel, lengths = isolate_kernel(module.clone(), self.options), list[int]()
        settings = self.settings if is_reference else replace(self.settings, strict=False)
        results = self.arrays.after(
            lambda: lengths.append(run(kernel, self.grid, self.arguments, settings).longest_program)
        )
        return results, lengths[0]

    def find(self, module: ModuleOp, suspect: int | None = None) -> Culprit | None:
        """With the number of a suspect, look only before and after that step."""
        wanted, _ = self.interpret(module, is_reference=True)
        walk = _Walk(self, wanted, suspect)
        pipeline = _Guarded(**vars(self.options.get("pipeline") or Pipeline()), around=walk.around)
        options = self.options | Options(pipeline=pipeline)
        try:
            kernel = compile(_Emitted(module) if self.is_emitted else module, **options)
            mapped = self.settings.mapped
            walk.number += 1
            walk.judge(
                MACHINE_CODE,
                walk.right,
                lambda: self.arrays.after(
                    lambda: simulate(kernel, self.grid, *self.arguments, mapped=mapped, output=None)
                ),
            )
        except _Stop as stop:
            return stop.culprit
        return None


class _Walk:
    """Follows one compilation."""

    def __init__(self, search: Search, wanted: Results, suspect: int | None) -> None:
        self.search, self.wanted, self.suspect = search, wanted, suspect
        self.number, self.right = 0, ""

    @contextmanager
    def around(self, name: str, module: ModuleOp) -> Iterator[None]:
        self.number += 1
        if self.number == 1 and self.suspect in (None, 1):
            self.right = print_module(module, locations=False)
        try:
            yield
        except CompileError as error:
            raise _Stop(Culprit(name, self.number, str(error), error, self.right, "")) from None
        is_close = self.suspect is None or self.suspect - self.number in (0, 1)
        if is_close and (text := print_module(module, locations=False)) != self.right:
            self.judge(name, text, lambda: self.search.interpret(module)[0])
            self.right = text
        if self.number == self.suspect:
            raise _Stop(None)

    def judge(self, step: str, text: str, launch: Callable[[], Results]) -> None:
        try:
            symptom, error = self.search.tolerance.difference(launch(), self.wanted), None
        except AmdglError as raised:
            symptom, error = str(raised), raised
        if symptom:
            raise _Stop(Culprit(step, self.number, symptom, error, self.right, text))
