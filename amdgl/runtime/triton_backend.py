"""Makes amdgl the back end of an installed Triton, from TTIR or from TTGIR on.

Triton keeps its front end, its cache and its launcher. Its later stages are replaced, and they fill in the
metadata that the launcher reads.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from amdgl.cache import digest, source_digest
from amdgl.codegen import start
from amdgl.compiler import compile
from amdgl.diagnostics import CompileError, TooMuchLds
from amdgl.options import CODE_OPTIONS, CodeOptions, Options, checked_options
from amdgl.pipeline import Pipeline
from amdgl.runtime.kernel import Kernel
from amdgl.targets import find_target

if TYPE_CHECKING:
    from triton._C.libtriton import ir
    from triton.backends.amd.compiler import HIPOptions
    from triton.backends.compiler import BaseBackend

Start = Literal["ttir", "ttgir"]
TritonMetadata = dict[str, object]
Stage = Callable[..., str | bytes]

_METADATA_FIELDS = ("name", "num_warps", "num_ctas", "shared", "tensordesc_meta", "parameters", "messages")
_NO_SCRATCH = {
    "global_scratch_size": 0,
    "global_scratch_align": 1,
    "profile_scratch_size": 0,
    "profile_scratch_align": 1,
}


def use_in_triton(
    pipeline: Pipeline | None = None,
    code_generator: str = "triton",
    *,
    start_from: Start = "ttgir",
    **options: Unpack[CodeOptions],
) -> "TritonHook":
    """From now on, Triton compiles for AMD GPUs through amdgl. `options` outrank those of Triton's launches.

    From "ttir", amdgl also chooses the layouts and pipelines the loops. The result's `remove()` undoes the
    call, and so does leaving it as a `with` block.
    """
    try:
        from triton.knobs import runtime
    except ImportError:
        raise CompileError("use_in_triton needs Triton 3.9: pip install 'amdgl[triton]'") from None
    if start_from not in ("ttir", "ttgir"):
        raise CompileError(f"start_from must be 'ttir' or 'ttgir', not {start_from!r}")
    start()
    chosen = checked_options({**options, "pipeline": pipeline, "code_generator": code_generator})
    hook = TritonHook(Stages(start_from, chosen), runtime.add_stages_inspection_hook)
    runtime.add_stages_inspection_hook = hook
    return hook


@dataclass(frozen=True)
class TritonHook:
    stages: "Stages"
    previous: Any
    """The hook that was there before. It still runs, first."""

    def remove(self) -> None:
        from triton.knobs import runtime

        if runtime.add_stages_inspection_hook is self:
            runtime.add_stages_inspection_hook = self.previous

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __call__(
        self, backend: "BaseBackend" = None, stages: Any = None, options: "HIPOptions" = None, *others: object
    ) -> tuple[str, str] | None:
        """Without arguments, Triton asks for additions to the keys of its caches on disk and in memory."""
        if backend is None:
            key, hashed = self.previous() if self.previous else ("", "")
            return f"{key}amdgl-{self.stages.digest}", f"{hashed}{self.stages.digest}"
        if self.previous:
            self.previous(backend, stages, options, *others)
        if backend.target.backend == "hip":
            for name, stage in self.stages.by_name().items():
                if name != "ttgir" or "ttir" in stages:  # Triton resolves the layouts of its own Gluon.
                    stages[name] = partial(stage, options=options)
        return None


class _Output(str):
    """The text of a stage, which carries the finished kernel on to the next."""

    kernel: Kernel

    @classmethod
    def of(cls, kernel: Kernel, stage: str) -> Self:
        output = cls(kernel.asm[stage])
        output.kernel = kernel
        return output


@dataclass(frozen=True)
class Stages:
    """Stands in for stages of `triton.compile`. The first that runs does the work of all."""

    start_from: Start
    options: Options
    is_simulated: bool = False
    """A test run is spared the warnings that concern a GPU."""

    def by_name(self) -> dict[str, Stage]:
        later: dict[str, Stage] = {"llir": self.llir, "amdgcn": self.amdgcn, "hsaco": self.hsaco}
        return {"ttgir": self.ttgir, **later} if self.start_from == "ttir" else later

    @cached_property
    def digest(self) -> str:
        """Covers amdgl's source, the settings, and the files that define the user's passes and ops."""
        settings = self.options.copy()
        pipeline = settings.pop("pipeline", None) or Pipeline()
        steps = (*pipeline.optimize, *pipeline.prepare)
        users = {
            getattr(sys.modules.get(each.__module__), "__file__", None) for each in pipeline.foreign_code()
        }
        files = [file.read_bytes() for file in map(Path, sorted(filter(None, users))) if file.is_file()]
        return digest(source_digest(), repr((self.start_from, steps, settings)).encode(), *files).hex()

    def ttgir(self, ttir: object, metadata: TritonMetadata, options: "HIPOptions") -> str:
        counts: Options = {"num_warps": options.num_warps, "num_ctas": options.num_ctas}
        return _Output.of(self._compile(ttir, options, counts), "ttgir")

    def llir(self, ttgir: object, metadata: TritonMetadata, options: "HIPOptions") -> str:
        kernel = ttgir.kernel if isinstance(ttgir, _Output) else self._compile(ttgir, options, {})
        metadata.update({field: getattr(kernel.metadata, field) for field in _METADATA_FIELDS}, **_NO_SCRATCH)
        return _Output.of(kernel, "llir")

    def amdgcn(self, llir: object, metadata: TritonMetadata, options: "HIPOptions") -> str:
        return _Output.of(_kernel_behind(llir, "llir"), "amdgcn")

    def hsaco(self, amdgcn: object, metadata: TritonMetadata, options: "HIPOptions") -> bytes:
        return _kernel_behind(amdgcn, "amdgcn").asm["hsaco"]

    def _compile(self, module: "ir.module", options: "HIPOptions", counts: Options) -> Kernel:
        """`counts` are the warps and CTAs, for a module whose layouts do not fix them."""
        from triton import knobs
        from triton.runtime.errors import OutOfResources

        if options.instrumentation_mode or knobs.compilation.enable_asan:
            raise CompileError(
                "amdgl does not instrument kernels; turn the sanitizer off, or remove the hook"
            )
        target = find_target(options.arch)
        threads = (module.get_int_attr("ttg.total-num-warps") or options.num_warps) * target.wave_size
        if threads > target.max_threads:  # Triton's autotuner skips a configuration that raises this.
            raise OutOfResources(threads, target.max_threads, "threads")
        given = {"use_async_copy": knobs.amd.use_async_copy, **vars(options)}
        # Triton has already applied the options of the stages that it ran itself.
        languages = (None, "TTIR") if counts else (None,)
        names = {name for name, each in CODE_OPTIONS.items() if each.only_for in languages}
        launch = checked_options({name: given.get(name) for name in names - {"num_warps", "num_ctas"}})
        try:
            kernel = compile(str(module), **(launch | counts | self.options))
        except TooMuchLds as fault:
            raise OutOfResources(fault.needed, fault.available, "shared memory") from fault
        for note in () if self.is_simulated else kernel.remarks:
            if not note.is_routine:
                warnings.warn(f"amdgl, compiling {kernel.metadata.name}: {note}", stacklevel=1)
        return kernel


def _kernel_behind(output: object, stage: str) -> Kernel:
    if not isinstance(output, _Output):
        raise CompileError(f"amdgl cannot go on from an overridden {stage}; override the TTGIR instead")
    return output.kernel
