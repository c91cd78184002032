"""Makes amdgl the back end of an installed Triton, from TTGIR on.

Triton keeps its front end, its TTGIR passes, its cache and its launcher. Its last three stages are replaced,
and they fill in the metadata that the launcher reads.
"""

import hashlib
import sys
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from amdgl.codegen import start
from amdgl.compiler import compile
from amdgl.diagnostics import CompileError, TooMuchLds
from amdgl.options import CODE_OPTIONS, CodeOptions, Options, checked_options
from amdgl.pipeline import Pipeline
from amdgl.runtime.kernel import Kernel

_NO_SCRATCH = {
    "global_scratch_size": 0,
    "global_scratch_align": 1,
    "profile_scratch_size": 0,
    "profile_scratch_align": 1,
}
_IGNORED_OPTIONS = ("waves_per_eu", "llvm_fn_attrs", "allow_flush_denorm")


def use_in_triton(
    pipeline: Pipeline | None = None, code_generator: str = "triton", **options: Unpack[CodeOptions]
) -> "TritonHook":
    """From now on, Triton compiles for AMD GPUs through amdgl. `options` outrank those of Triton's launches.

    The result's `remove()` undoes that, and so does leaving it as a `with` block.
    """
    try:
        from triton.knobs import runtime
    except ImportError:
        raise CompileError("use_in_triton needs Triton 3.9: pip install triton==3.9.0") from None
    start()
    chosen = checked_options({**options, "pipeline": pipeline, "code_generator": code_generator})
    hook = TritonHook(chosen, runtime.add_stages_inspection_hook)
    runtime.add_stages_inspection_hook = hook
    return hook


@dataclass(frozen=True)
class TritonHook:
    options: Options
    previous: Any
    """The hook that was there before. It still runs, first."""

    def remove(self) -> None:
        from triton.knobs import runtime

        if runtime.add_stages_inspection_hook is self:
            runtime.add_stages_inspection_hook = self.previous

    def __enter__(self) -> "TritonHook":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __call__(self, backend: Any = None, stages: Any = None, options: Any = None, *others: Any) -> Any:
        """Without arguments, Triton asks for additions to the keys of its caches on disk and in memory."""
        if backend is None:
            key, digest = self.previous() if self.previous else ("", "")
            return f"{key}amdgl-{self._digest}", f"{digest}{self._digest}"
        if self.previous:
            self.previous(backend, stages, options, *others)
        if backend.target.backend == "hip":
            compilation = _Compilation(self, options)
            stages.update(llir=compilation.llir, amdgcn=compilation.amdgcn, hsaco=compilation.hsaco)
        return None

    @cached_property
    def _digest(self) -> str:
        """Covers amdgl's source, the settings, and the files that define the user's passes and ops."""
        settings = self.options.copy()
        pipeline = settings.pop("pipeline", None) or Pipeline()
        steps = pipeline.prepare
        classes: list[type] = [type(step) for step in steps if not isinstance(step, str)]
        classes += [op for dialect in pipeline.dialects for op in dialect.operations]
        users = {getattr(sys.modules.get(each.__module__), "__file__", None) for each in classes}
        files = [*sorted(Path(__file__).parents[1].rglob("*.py")), *map(Path, sorted(filter(None, users)))]
        digest = hashlib.sha256(repr((steps, settings)).encode())
        for file in filter(Path.is_file, files):
            digest.update(file.read_bytes())
        return digest.hexdigest()


class _Compilation:
    """The last three stages of one `triton.compile`. The first does the work of all."""

    kernel: Kernel

    def __init__(self, hook: TritonHook, options: Any) -> None:
        self.hook = hook
        self.options = options

    def llir(self, module: Any, metadata: dict[str, Any]) -> str:
        from triton import knobs
        from triton.runtime.errors import OutOfResources

        if self.options.instrumentation_mode or knobs.compilation.enable_asan:
            raise CompileError(
                "amdgl does not instrument kernels; turn the sanitizer off, or remove the hook"
            )
        names = CODE_OPTIONS.keys() - {"num_warps", "num_ctas"}  # The TTGIR has these.
        launch = checked_options({name: getattr(self.options, name, None) for name in names})
        try:
            self.kernel = compile(str(module), **(launch | self.hook.options))
        except TooMuchLds as fault:  # Triton's autotuner skips a configuration that raises this.
            raise OutOfResources(fault.needed, fault.available, "shared memory") from fault
        self._warn()
        for field in ("name", "num_warps", "shared", "tensordesc_meta"):
            metadata[field] = getattr(self.kernel.metadata, field)
        metadata.update(_NO_SCRATCH)
        return self.kernel.asm["llir"]

    def amdgcn(self, llir: str, metadata: dict[str, Any]) -> str:
        return self._stage_after("llir", llir, "amdgcn")

    def hsaco(self, amdgcn: str, metadata: dict[str, Any]) -> bytes:
        return self._stage_after("amdgcn", amdgcn, "hsaco")

    def _stage_after(self, earlier: str, text: str, stage: str) -> Any:
        if text != self.kernel.asm[earlier]:
            raise CompileError(f"amdgl cannot go on from an overridden {earlier}; override the TTGIR instead")
        return self.kernel.asm[stage]

    def _warn(self) -> None:
        notes = [f"the option {name} is ignored" for name in _IGNORED_OPTIONS if getattr(self.options, name)]
        if any(message.kind == "print" for message in self.kernel.metadata.messages):
            notes.append("device_print prints only in the simulator")
        for note in [*notes, *self.kernel.remarks]:
            warnings.warn(f"amdgl, compiling {self.kernel.metadata.name}: {note}", stacklevel=1)
