"""`@gluon.jit`: a function that is compiled as a kernel, or inlined into one."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, Unpack

from xdsl.dialects.builtin import ModuleOp

from amdgl.compiler import compile
from amdgl.diagnostics import (
    CompileError,
    Location,
    Remark,
    SimulationError,
    collect_remarks,
    repeat_remarks,
    reporting_faults,
)
from amdgl.dialects import print_module
from amdgl.gluon.builder import Builder, current
from amdgl.gluon.control_flow import Scope
from amdgl.gluon.errors import showing_source
from amdgl.gluon.functions import build_kernel, call_outlined, new_builder
from amdgl.gluon.language._values import is_constexpr_annotation
from amdgl.gluon.namespace import adopted
from amdgl.gluon.signature import from_argument, from_spelling, run_time_values, with_aliasing
from amdgl.gluon.source import Source
from amdgl.gluon.statements import run_function
from amdgl.options import CODE_OPTIONS, Options, advice_on, checked_options
from amdgl.pipeline import Pipeline
from amdgl.runtime.kernel import Kernel
from amdgl.runtime.kernel_cache import cached_kernel

_COMPILE_OPTIONS = (*CODE_OPTIONS, "pipeline", "code_generator")
_ALSO_PARAMETERS = ("arch", "num_warps", "num_ctas", "debug")
"""Options that still take effect if the kernel has a parameter of the same name."""

Grid = Sequence[int] | Callable[[Scope], Sequence[int]]


class GluonJITFunction:
    """`function[grid](*arguments, **options)` compiles it for the arguments and runs it in the simulator."""

    def __init__(
        self,
        fn: Callable[..., object],
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
    ) -> None:
        update_wrapper(self, fn)
        self.fn, self.source, self.signature = fn, Source(fn), inspect.signature(fn)
        self.arg_names = list(self.signature.parameters)
        self.constants = [
            name
            for name, each in self.signature.parameters.items()
            if is_constexpr_annotation(each.annotation)
        ]
        self.unspecialized, self.unaligned = (
            [self.arg_names[each] if isinstance(each, int) else each for each in names or ()]
            for names in (do_not_specialize, do_not_specialize_on_alignment)
        )
        self.debug, self.noinline = bool(debug), bool(noinline)
        self._compiled: dict[tuple[object, ...], tuple[Options, Kernel]] = {}

    def __repr__(self) -> str:
        return f"<gluon function {self.fn.__qualname__}>"

    def __reduce__(self) -> str:
        """Pickles by name, as a function does."""
        return self.fn.__qualname__

    def __get__(self, instance: object, owner: type | None = None) -> "GluonJITFunction | MethodType":
        return self if instance is None else MethodType(self, instance)

    @property
    def location(self) -> Location:
        return Location(*self.source.place_of(self.source.tree))

    def _bind(
        self, arguments: Sequence[object], keywords: Mapping[str, object], fault: type[Exception]
    ) -> Scope:
        try:
            bound = self.signature.bind(*arguments, **keywords)
        except TypeError as mismatch:
            raise fault(f"{self.fn.__name__}({', '.join(self.arg_names)}): {mismatch}") from None
        bound.apply_defaults()
        return bound.arguments

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        """A call from a kernel."""
        current()
        bound = {name: adopted(each) for name, each in self._bind(arguments, keywords, CompileError).items()}
        body = partial(run_function, self.source, constants=self.constants)
        return call_outlined(self.fn.__name__, self, bound, body) if self.noinline else body(bound)

    def __getitem__(self, grid: Grid) -> Callable[..., Kernel]:
        return partial(self.run, grid=grid)

    def warmup(self, /, *arguments: object, grid: Grid = (), **keywords: object) -> Kernel:
        """The kernel that a launch with these arguments would run."""
        return self.run(*arguments, grid=grid, warmup=True, **keywords)

    def run(self, /, *arguments: object, grid: Grid, warmup: bool = False, **keywords: object) -> Kernel:
        """Launch the kernel, and give it. A `grid` that is a function gets the arguments by name."""
        from amdgl.runtime.gpu import SETTINGS, SimulatedGpu
        from amdgl.simulator import simulate

        def take(names: Iterable[str]) -> dict[str, Any]:
            return {name: keywords.pop(name) for name in {*names} & keywords.keys() - {*self.arg_names}}

        shared = {name: adopted(keywords.get(name)) for name in _ALSO_PARAMETERS}
        options, settings = checked_options(shared | take(_COMPILE_OPTIONS)), take(SETTINGS)
        if gpu := SimulatedGpu.current:
            options.setdefault("arch", gpu.target.name)
        self._check_keywords(keywords, [*_COMPILE_OPTIONS, *SETTINGS])
        given = self._bind(arguments, keywords, SimulationError)
        parameters, values = self._specialize_all(given)
        with showing_source():
            kernel = self._compile(parameters, options)
            if not warmup:
                launch = gpu.launch if gpu else simulate
                launch(kernel, adopted(grid(dict(given)) if callable(grid) else grid), *values, **settings)
        return kernel

    def specialized_for(self, arguments: Sequence[object], options: Options) -> "tuple[_Built, list[object]]":
        """The source that a launch with these arguments and `constexprs` compiles, and what it passes."""
        given = self._bind(arguments, options.get("constexprs") or {}, SimulationError)
        parameters, values = self._specialize_all(given)
        builder = self._builder(options)
        try:
            return _Built(self._build(builder, parameters)), values
        finally:
            builder.show_printed()

    def _specialize_all(self, given: Scope) -> tuple[Scope, list[object]]:
        values = tuple(given.values())
        specialized = tuple(self._specialize(name, value) for name, value in given.items())
        return dict(zip(given, with_aliasing(specialized, values))), run_time_values(specialized, values)

    def _check_keywords(self, keywords: Iterable[str], options: Sequence[str]) -> None:
        for name in keywords:
            if name not in self.arg_names:
                advice = advice_on(name, [*self.arg_names, *options], "parameters and options")
                raise SimulationError(
                    f"{self.fn.__name__} has no parameter or option '{name}'; {advice}", self.location
                )

    def _specialize(self, name: str, value: object) -> object:
        if name in self.constants:
            return adopted(value)
        declared = adopted(self.signature.parameters[name].annotation)
        try:
            return from_argument(value, declared, name not in self.unspecialized, name not in self.unaligned)
        except (CompileError, SimulationError) as error:
            raise type(error)(f"argument '{name}': {error.message}", self.location) from None

    def _compile(self, parameters: Scope, options: Options) -> Kernel:
        """Python can reach a constant in ways that no key could list, so the key holds the IR itself."""
        builder = self._builder(options)
        try:
            with collect_remarks() as remarks:
                module = self._build(builder, parameters)
            ir, texts = print_module(module) + str(remarks), (text for text, _ in builder.printed)
            foreign = (options.get("pipeline") or Pipeline()).foreign_code(module)
            key = repr((sorted(options.items()), parameters)), ir, *foreign, *texts
            if key in self._compiled:
                builder.printed.clear()
        finally:
            builder.show_printed()
        if key not in self._compiled:
            build = partial(compile, _Built(module, remarks), **options)
            # No key on disk could hold all that a user's pass or lowering depends on.
            kernel = build() if foreign else cached_kernel(ir, options, build)
            # The options stay alive, so that no other object takes an address that their text shows.
            self._compiled[key] = options, kernel
        return self._compiled[key][1]

    def _builder(self, options: Options) -> Builder:
        debug = self.debug or options.get("debug") or os.environ.get("TRITON_DEBUG") == "1"
        return new_builder(self.source, options | Options(debug=debug))

    def _build(self, builder: Builder, parameters: Scope) -> ModuleOp:
        with showing_source(), reporting_faults("compiling"):
            return build_kernel(builder, self.source, self.fn.__name__, parameters, self.constants)

    def to_module(self, **options: Unpack[Options]) -> ModuleOp:
        """The kernel's TTGIR. `signature` spells the run-time parameters; `constexprs` has the others."""
        with showing_source():
            try:
                parameters = self._read_signature(
                    options.get("signature") or {}, options.get("constexprs") or {}
                )
            except CompileError as error:
                raise CompileError(error.message, self.location) from None
        builder = self._builder(options)
        try:
            return self._build(builder, parameters)
        finally:
            builder.show_printed()

    def _read_signature(self, signature: Mapping[str, object], constexprs: Mapping[str, object]) -> Scope:
        if unknown := [name for name in (*signature, *constexprs) if name not in self.arg_names]:
            raise CompileError(f"there is no parameter {unknown[0]!r}; there are {', '.join(self.arg_names)}")
        parameters = {}
        for name, declared in self.signature.parameters.items():
            is_constant = name in self.constants or signature.get(name) == "constexpr"
            if name in constexprs:
                parameters[name] = adopted(constexprs[name])
            elif name in signature and not is_constant:
                parameters[name] = from_spelling(signature[name])
            elif declared.default is not declared.empty:
                parameters[name] = adopted(declared.default)
            else:
                needs = (
                    "a value in constexprs"
                    if is_constant
                    else "a type in the signature, such as i32 or *fp32:16"
                )
                raise CompileError(f"the parameter '{name}' needs {needs}")
        return parameters


@dataclass
class _Built:
    """A source for `amdgl.compile` whose function has already run."""

    module: ModuleOp
    remarks: Sequence[Remark] = ()

    def to_module(self, **options: Unpack[Options]) -> ModuleOp:
        repeat_remarks(self.remarks)
        return self.module


def jit(
    fn: Callable[..., object] | None = None,
    *,
    version: object = None,
    repr: object = None,
    launch_metadata: object = None,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
) -> Any:
    """Make a function a kernel, or a helper that kernels call.

    The two lists name or number parameters on whose value or alignment no launch specializes. `debug` turns
    on `device_assert` and overflow checks. `version`, `repr` and `launch_metadata` have no effect.
    """

    def decorate(function: Callable[..., object]) -> GluonJITFunction:
        return GluonJITFunction(function, do_not_specialize, do_not_specialize_on_alignment, debug, noinline)

    return decorate if fn is None else decorate(fn)
