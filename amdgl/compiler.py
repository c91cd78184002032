"""`amdgl.compile`: from any source to a kernel with its metadata."""

import gc
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, Unpack, runtime_checkable

from xdsl.dialects.builtin import ModuleOp

from amdgl.analysis.global_memory.aliasing import NOALIAS
from amdgl.codegen import generate, start
from amdgl.diagnostics import CompileError, collect_remarks, reporting_faults
from amdgl.dialects import parse, print_module, read_source, tt, verify
from amdgl.dialects.queries import (
    callee_of,
    error,
    functions_of,
    inherited_attribute,
    location_of,
    num_ctas_of,
    target_of,
)
from amdgl.dialects.signature import signature_name
from amdgl.dialects.stock import adopt_stock_ops
from amdgl.dialects.types import TensorDescType
from amdgl.fitting import optimize_to_fit
from amdgl.lowering.memory.descriptors import descriptor_metadata
from amdgl.lowering.module import LoweredModule, LoweringOptions, is_kernel, lower_module, total_warps
from amdgl.machine.program import Listed
from amdgl.options import Language, Options, checked_options, remark_on_idle_options
from amdgl.pipeline import CODE_GENERATION, LOWERING, Pipeline, configured
from amdgl.plugins import context_with, installed
from amdgl.runtime.kernel import Kernel, Message, Metadata, Parameter
from amdgl.transforms.base import set_target


@runtime_checkable
class FrontEnd(Protocol):
    """A kernel in another language than IR, such as a `@gluon.jit` function."""

    def to_module(self, **options: Unpack[Options]) -> ModuleOp: ...


Source = str | os.PathLike[str] | ModuleOp | FrontEnd
"""A path to IR, IR text, a module, which is left unchanged, or a `@gluon.jit` function."""


class _Text(NamedTuple):
    ir: str
    filename: str


def compile(source: Source, *leading: object, **options: Unpack[Options]) -> Kernel:
    """Compile one kernel to a code object, or raise `CompileError`. `Options` describes the keywords."""
    options = checked_options(options, leading)
    start()
    pipeline = options.get("pipeline") or Pipeline()
    with collect_remarks() as remarks, reporting_faults("compiling"):
        with _collector_paused():
            module, ttgir = _to_ttgir_and_text(source, options)
            pipeline.run("prepare", module, options)
            lowered = _lower(module, pipeline, options)
        function = _choose_kernel(module, options.get("name"))
        with pipeline.observing(CODE_GENERATION, module):
            code = generate(lowered.text, target_of(function), options.get("code_generator"))
        metadata = _metadata(function, lowered.messages)
    return Kernel(metadata, KernelStages(ttgir, lowered.text, code), tuple(remarks))


def compile_to(stop: str, source: Source, **options: Unpack[Options]) -> str:
    """The IR at the stage "ttgir" or "llir", or after the first pass named `stop`. LLVM does not run."""
    options = checked_options(options)
    pipeline, done = options.get("pipeline") or Pipeline(), ["ttgir"]
    if stop not in ("ttgir", "llir"):
        pipeline = pipeline.up_to(stop).observed_by(lambda name, module, seconds: done.append(name))
    options["pipeline"] = pipeline
    with reporting_faults("compiling"), _collector_paused():
        module = to_ttgir(source, **options)
        if stop not in done:
            pipeline.run("prepare", module, options)
        if stop in done:
            return print_module(module)
        if stop != "llir":
            language = "TTIR" if stop in pipeline.names else "Gluon"
            raise error(module, f"the pass '{stop}' runs only on {language}, and this kernel is not that")
        return _lower(module, pipeline, options).text


def _to_ttgir_and_text(source: Source, options: Options) -> tuple[ModuleOp, str | Callable[[], str]]:
    """Few callers read back the TTGIR that they gave, so that is parsed again and printed when one does."""
    if "pipeline" in options or not isinstance(source, str | os.PathLike):
        module = to_ttgir(source, **options)
        return module, print_module(module)
    text = _text_of(source)
    read = _parse(text, Pipeline())
    is_ttgir = _has_layouts(_choose_kernel(read, options.get("name")))
    module = _with_layouts(read, options)
    return module, partial(_reprint, text, options) if is_ttgir else print_module(module)


def _reprint(text: _Text, options: Options) -> str:
    module = _parse(text, Pipeline())
    isolate_kernel(module, options)
    return print_module(module)


def to_ttgir(source: Source, **options: Unpack[Options]) -> ModuleOp:
    """The first half of `compile`: a module of its own, with layouts, that holds one kernel."""
    return _with_layouts(read_module(source, options), options, isinstance(source, FrontEnd))


def _has_layouts(function: tt.FuncOp) -> bool:
    return inherited_attribute(function, "ttg.num-warps") is not None


def _with_layouts(module: ModuleOp, options: Options, is_gluon: bool = False) -> ModuleOp:
    pipeline = options.get("pipeline") or Pipeline()
    if is_gluon:
        pipeline.run("gluon", module, options)
    function = isolate_kernel(module, options)
    target_of(function)
    has_layouts = _has_layouts(function)
    language: Language = "Gluon" if is_gluon else "TTGIR" if has_layouts else "TTIR"
    remark_on_idle_options(options, language, location_of(function))
    if not has_layouts:
        return optimize_to_fit(module, pipeline, options)
    _check_agreement(function, options.get("num_warps"), options.get("num_ctas"))
    return module


def read_module(source: Source, options: Options) -> ModuleOp:
    """A module of its own, on which no pass has run."""
    if isinstance(source, FrontEnd):
        return source.to_module(**options)
    return _read(source, options.get("pipeline") or Pipeline())


def isolate_kernel(module: ModuleOp, options: Options) -> tt.FuncOp:
    """Leave the module with the kernel and the target that the options name."""
    function = _choose_kernel(module, options.get("name"))
    _drop_unreachable(module, function)
    if (arch := options.get("arch")) is not None:
        set_target(module, arch)
    return function


def _lower(module: ModuleOp, pipeline: Pipeline, options: Options) -> LoweredModule:
    with pipeline.observing(LOWERING, module):
        return lower_module(module, options=configured(LoweringOptions, options))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that a compilation allocates lives to its end, so looking for garbage only takes time.

    The switch is the whole process's, so it is left alone if there is another thread to notice.
    """
    if threading.active_count() > 1 or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _read(source: Source, pipeline: Pipeline) -> ModuleOp:
    if isinstance(source, ModuleOp):
        adopt_stock_ops(module := source.clone())
        verify(module)
        return module
    if not isinstance(source, str | os.PathLike):
        kinds = "a path, IR text, a ModuleOp or a @gluon.jit function"
        raise CompileError(f"cannot compile a {type(source).__name__}; give {kinds}")
    return _parse(_text_of(source), pipeline)


def _text_of(source: str | os.PathLike[str]) -> _Text:
    if isinstance(source, str) and ("{" in source or "\n" in source or not source.strip()):
        return _Text(source, "<input>")
    return _Text(read_source(os.fspath(source)), os.fspath(source))


def _parse(text: _Text, pipeline: Pipeline) -> ModuleOp:
    """Looking for installed plugins takes longer than most compilations, so it waits until the text fails."""
    try:
        return parse(*text, context_with(pipeline.dialects))
    except CompileError:
        if not installed():
            raise
    return parse(*text, context_with(pipeline.dialects, installed()))


def _choose_kernel(module: ModuleOp, name: str | None) -> tt.FuncOp:
    public = {each.sym_name: each for each in functions_of(module) if each.is_public and each.body.blocks}
    if not public:
        raise error(module, "the module has no kernel: no public tt.func with a body")
    if name is None and len(public) > 1:
        raise error(
            module,
            f"the module has several kernels; choose one of {', '.join(public)} with --kernel or name=",
        )
    if name is not None and name not in public:
        raise error(module, f"the module has no kernel '{name}'; it has {', '.join(public)}")
    function = public[name or next(iter(public))]
    if not is_kernel(function):
        raise error(function, "a kernel takes only scalars, pointers and descriptors, and returns nothing")
    return function


def _drop_unreachable(module: ModuleOp, kernel: tt.FuncOp) -> None:
    functions, reached = functions_of(module), [kernel]
    if len(functions) == 1:
        return
    for function in reached:
        for op in function.walk():
            if isinstance(op, tt.CallOp) and (callee := callee_of(op)) and callee not in reached:
                callee.sym_visibility = "private"
                reached.append(callee)
    for function in functions:
        if function not in reached:
            function.detach()
            function.erase()


def _check_agreement(function: tt.FuncOp, num_warps: int | None, num_ctas: int | None) -> None:
    """Layouts fix the numbers of warps and CTAs."""
    for things, asked, fixed in (
        ("warps", num_warps, inherited_attribute(function, "ttg.num-warps")),
        ("CTAs", num_ctas, num_ctas_of(function)),
    ):
        if asked not in (None, fixed):
            raise error(
                function,
                f"the layouts are for {fixed} {things}, not {asked}; start from TTIR to change that",
            )


def parameters_of(function: tt.FuncOp) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(
            argument.name_hint or f"arg{argument.index}",
            signature_name(argument.type),
            function.argument_attribute(argument.index, "tt.divisibility") or 1,
            bool(function.argument_attribute(argument.index, NOALIAS)),
        )
        for argument in function.args
    )


def _metadata(function: tt.FuncOp, messages: tuple[Message, ...]) -> Metadata:
    target, types = target_of(function), [argument.type for argument in function.args]
    return Metadata(
        name=function.sym_name,
        arch=target.name,
        num_warps=total_warps(function),
        num_ctas=num_ctas_of(function),
        warp_size=target.wave_size,
        shared=inherited_attribute(function, "ttg.shared", 0),
        tensordesc_meta=[descriptor_metadata(each) for each in types if isinstance(each, TensorDescType)],
        parameters=parameters_of(function),
        messages=messages,
    )


class Code(Protocol):
    @property
    def listing(self) -> tuple[Listed, ...] | None: ...

    @property
    def hsaco(self) -> bytes: ...

    @property
    def assembly(self) -> str: ...


@dataclass(frozen=True, eq=False, repr=False)
class KernelStages(Mapping[str, Any]):
    """`Kernel.asm`. The assembly costs a second run of LLVM, so it is made when it is first read."""

    given_ttgir: str | Callable[[], str]
    """The text, or what makes it."""
    llir: str
    code: Code

    @cached_property
    def ttgir(self) -> str:
        return self.given_ttgir if isinstance(self.given_ttgir, str) else self.given_ttgir()

    @property
    def listing(self) -> tuple[Listed, ...] | None:
        """With which the simulator reads the code object, and so needs no assembly."""
        return self.code.listing

    def __getitem__(self, stage: str) -> Any:
        if stage == "amdgcn":
            return self.code.assembly
        if stage == "ttgir":
            return self.ttgir
        return {"llir": self.llir, "hsaco": self.code.hsaco}[stage]

    def __contains__(self, stage: object) -> bool:
        return stage in list(self)

    def __iter__(self) -> Iterator[str]:
        return iter(("ttgir", "llir", "amdgcn", "hsaco"))

    def __len__(self) -> int:
        return 4
